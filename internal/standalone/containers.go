package standalone

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file is the View as the management API sees it: tasks as containers.

var taskStates = map[dispatch.State][]task.State{
	"":                 task.States(),
	dispatch.Queued:    {task.Waiting, task.Queued},
	dispatch.Locked:    {task.Submitted},
	dispatch.Running:   {task.Running},
	dispatch.Complete:  {task.Succeeded, task.Failed},
	dispatch.Cancelled: task.Unsuccessful(),
}

// Containers lists tasks, newest first.
func (v *View) Containers(ctx context.Context, f dispatch.Filter) ([]dispatch.Summary, error) {
	filter := task.Filter{
		Selection: task.Selection{States: taskStates[f.State]}, Newest: true, After: f.After,
		Search: task.Search{Reason: string(f.Reason), Queue: f.Queue, Host: f.Host, Text: f.Search},
	}
	all, err := v.find(ctx, filter, cmp.Or(f.Limit, task.DefaultPage), func(r *record) bool {
		return f.State == "" || f.State == r.container().State
	})
	summaries := make([]dispatch.Summary, len(all))
	for i, one := range all {
		summaries[i] = one.summary()
	}
	return summaries, err
}

func (one found) summary() dispatch.Summary {
	t, r, live, last := one.Task, one.record, one.live, one.Last()
	s := dispatch.Summary{
		ID: t.ID, Name: fmt.Sprintf("%.*s", task.MaxLabel, t.Label()), State: r.container().State, Priority: int64(t.Priority), Attempt: last.Number,
		Explanation: t.Explanation, Queue: cmp.Or(live.Queue, t.Queue),
		Since: cmp.Or(live.Since, t.EndedAt, last.EndedAt, last.StartedAt, last.CreatedAt, t.CreatedAt),
	}
	if s.State != dispatch.Queued {
		s.Host, s.JobID = last.Host, last.JobID
	}
	return s
}

// Explain describes the task with that id or unique prefix. Its timeline is
// the stored history, with the waits that the dispatcher remembers.
func (v *View) Explain(ctx context.Context, id string) (dispatch.Detail, error) {
	if runner.IsWorker(id) {
		return v.dispatcher.Explain(ctx, id)
	}
	r, err := read(ctx, v.Store, func(t *tx) (*record, error) { return t.lookup(id) })
	if err != nil {
		return dispatch.Detail{}, err
	}
	d := dispatch.Detail{Summary: v.describe(ctx, r, v.lineReason()).summary(), Size: SpecOf(r.asked()).Size, Jobs: []queue.Job{}, Timeline: r.history()}
	if live, err := v.dispatcher.Explain(ctx, r.id); err == nil {
		d.Jobs = append(d.Jobs, live.Jobs...)
		for _, e := range live.Timeline {
			stored := e.Reason == dispatch.ReasonRunning || e.Reason == dispatch.ReasonJobEnded ||
				e.State == dispatch.Complete || e.State == dispatch.Cancelled
			if !stored && !r.outdates(e) {
				d.Timeline = append(d.Timeline, e)
			}
		}
		slices.SortStableFunc(d.Timeline, func(a, b dispatch.Event) int { return a.Time.Compare(b.Time) })
	}
	return d, nil
}

// outdates reports whether the dispatcher spoke of waiting when the command had
// begun already: a runner's word takes a moment to reach it.
func (r *record) outdates(e dispatch.Event) bool {
	var during task.Attempt
	for _, a := range r.Attempts {
		if !a.CreatedAt.After(e.Time) {
			during = a
		}
	}
	return e.State == dispatch.Locked && !during.StartedAt.IsZero() && e.Time.After(during.StartedAt)
}

func (r *record) history() []dispatch.Event {
	events := []dispatch.Event{{Time: r.created, State: dispatch.Queued, Explanation: because(dispatch.ReasonInLine, "It entered the queue.")}}
	for _, a := range r.Attempts {
		if !a.StartedAt.IsZero() {
			why := because(dispatch.ReasonRunning, "Attempt %d started%s.", a.Number, on(a.Host))
			events = append(events, dispatch.Event{Time: a.StartedAt, State: dispatch.Running, Explanation: why})
		}
		if a.Sentence != "" && (a.Number < len(r.Attempts) || a.Sentence != r.Why.Sentence) {
			why := dispatch.Explanation{Reason: dispatch.ReasonJobEnded, Sentence: a.Sentence, Quote: a.Quote}
			events = append(events, dispatch.Event{Time: a.EndedAt, State: dispatch.Queued, Explanation: why})
		}
	}
	if r.state.Finished() {
		events = append(events, dispatch.Event{Time: r.ended, State: r.container().State, Explanation: r.Why})
	}
	return r.withActions(events)
}

// Cancel cancels the task with that id or unique prefix, unless it is finished.
func (v *View) Cancel(ctx context.Context, id string) error {
	_, err := v.CancelTasks(ctx, task.Selection{IDs: []string{id}})
	return err
}

// Output opens a stream of the task's latest attempt. If there is none so far,
// the error matches [fs.ErrNotExist].
func (v *View) Output(ctx context.Context, id, stream string) (io.ReadCloser, error) {
	src, err := v.Source(ctx, id, task.Output{Stream: stream})
	if err != nil {
		return nil, err
	}
	f, err := src.open(ctx)
	if err != nil {
		return nil, err
	}
	return f, nil
}
