package standalone

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Dispatcher is what a View needs of the [dispatch.Dispatcher] that works on its store.
type Dispatcher interface {
	Status() dispatch.Status
	Containers(context.Context, dispatch.Filter) ([]dispatch.Summary, error)
	Explain(ctx context.Context, id string) (dispatch.Detail, error)
}

// noDispatcher is a Dispatcher that knows nothing.
type noDispatcher struct{}

func (noDispatcher) Status() dispatch.Status { return dispatch.Status{} }

func (noDispatcher) Containers(context.Context, dispatch.Filter) ([]dispatch.Summary, error) {
	return nil, nil
}

func (noDispatcher) Explain(context.Context, string) (dispatch.Detail, error) {
	return dispatch.Detail{}, dispatch.ErrNotFound
}

// View is the store with the dispatcher's reasons laid over its unfinished
// tasks. It is what the APIs serve.
type View struct {
	*Store
	dispatcher Dispatcher
}

// View joins the store and its dispatcher.
func (s *Store) View(d Dispatcher) *View { return &View{s, d} }

// Get returns the task with that id or unique prefix.
func (v *View) Get(ctx context.Context, id string) (task.Task, error) {
	t, err := v.Store.Get(ctx, id)
	if err != nil {
		return t, err
	} else if !t.Packed() || t.State.Finished() {
		v.addLiveState(ctx, &t, v.lineReason())
		return t, nil
	}
	r, err := v.Upstream().peek(ctx, t.ID)
	if err == nil && r != nil && r.state == t.State {
		t.Explanation = v.describe(ctx, r, v.lineReason()).Explanation
	}
	return t, err
}

// List returns one page of tasks.
func (v *View) List(ctx context.Context, f task.Filter) (task.Page, error) {
	limit := cmp.Or(f.Limit, task.DefaultPage)
	if limit < 0 || limit > task.MaxPage {
		return task.Page{}, task.Errorf(task.Invalid, "limit", "must be from 1 to %d, not %d", task.MaxPage, limit)
	}
	all, err := v.find(ctx, f, limit+1, func(*record) bool { return true })
	page := task.Page{Tasks: []task.Task{}}
	if len(all) > limit {
		all, page.Next = all[:limit], all[limit-1].ID
	}
	for _, one := range all {
		page.Tasks = append(page.Tasks, one.Task)
	}
	return page, err
}

var liveStates = map[task.State]dispatch.State{
	task.Queued: dispatch.Queued, task.Submitted: dispatch.Locked, task.Running: dispatch.Running,
}

// lineReason is why the queued tasks wait that are too far back for the
// dispatcher to know them one by one.
func (v *View) lineReason() dispatch.Explanation {
	return cmp.Or(v.dispatcher.Status().Line, awaitsTurn)
}

// addLiveState adds what the dispatcher knows of a task, unless it lags behind the
// store, and returns that.
func (v *View) addLiveState(ctx context.Context, t *task.Task, inLine dispatch.Explanation) dispatch.Summary {
	state, ok := liveStates[t.State]
	if !ok {
		return dispatch.Summary{}
	} else if t.State == task.Queued {
		t.Explanation = inLine
	}
	live, err := v.dispatcher.Explain(ctx, t.ID)
	if err != nil || live.State != state || live.Attempt != len(t.Attempts) {
		return dispatch.Summary{}
	}
	if !t.Cancelling && t.Reason != dispatch.ReasonJobEnded && live.Reason != "" {
		t.Explanation = live.Explanation
	}
	if held(t.State) {
		if a := &t.Attempts[len(t.Attempts)-1]; a.JobID == "" {
			a.JobID, a.Host = live.JobID, live.Host
		}
	}
	return live.Summary
}

const (
	// longPoll is the longest that Progress waits for a change.
	longPoll = 30 * time.Second
	// recountPause is the least time between two counts for one waiter.
	recountPause = 50 * time.Millisecond
	// problemPause is the time between looks at the dispatcher's problems.
	problemPause = time.Second
)

// Progress counts a selection. While the answer's Version equals since, it
// waits for a change, but no longer than half a minute.
func (v *View) Progress(ctx context.Context, sel task.Selection, since string) (task.Progress, error) {
	deadline := time.Now().Add(longPoll)
	for {
		changed, began := v.nextChange(), time.Now()
		counts, err := v.Count(ctx, sel)
		if err != nil {
			return task.Progress{}, err
		}
		if counts.Sum(task.Unfinished()...) > 0 {
			v.noteWaiter(sel)
		}
		waits, err := v.waits(ctx, sel, counts)
		if err != nil {
			return task.Progress{}, err
		}
		// However costly the selection, a waiter takes a small share of the store's time.
		rest := time.After(max(recountPause, min(10*time.Since(began), problemPause)))
		for waiting := true; waiting; {
			p := v.progress(task.Progress{Counts: counts, Waits: waits})
			if p.Version != since || !time.Now().Before(deadline) {
				return p, nil
			}
			select {
			case <-ctx.Done():
				return p, ctx.Err()
			case <-time.After(problemPause):
			case <-changed:
				waiting = false
			}
		}
		<-rest
	}
}

// progress completes what the store can tell with the present problems, and a version.
func (v *View) progress(p task.Progress) task.Progress {
	status := v.dispatcher.Status()
	p.Problems = WithProblems(status.Problems, v.Problems())
	if status.Paused && p.Counts[task.Queued] > 0 {
		p.Problems = append(p.Problems, status.Line)
	}
	hash := fnv.New64a()
	_ = json.NewEncoder(hash).Encode(p) // Neither the value nor a hash can fail.
	p.Version = fmt.Sprintf("%x", hash.Sum64())
	return p
}
