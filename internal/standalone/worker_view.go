package standalone

import (
	"cmp"
	"context"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Workers lists the live workers, oldest first.
func (v *View) Workers(ctx context.Context) ([]task.Worker, error) {
	list := []task.Worker{}
	for _, w := range v.crew.all() {
		list = append(list, v.describeWorker(ctx, w))
	}
	return list, ctx.Err()
}

func (v *View) describeWorker(ctx context.Context, w *worker) task.Worker {
	shown := task.Worker{
		ID: w.id, State: w.State, Explanation: awaitsTurn, JobID: w.JobID, Host: w.Host, Queue: w.Queue,
		Held: len(w.Held), Done: w.Done, CreatedAt: w.CreatedAt, StartedAt: w.StartedAt,
	}
	if w.State == task.Running {
		shown.Explanation = because(dispatch.ReasonRunning, "It is running%s.", on(w.Host))
	}
	if live, err := v.dispatcher.Explain(ctx, w.id); err == nil && live.State == liveStates[w.State] && live.Reason != "" {
		shown.Explanation, shown.Queue = live.Explanation, cmp.Or(live.Queue, w.Queue)
	}
	if i := slices.IndexFunc(w.Held, func(h holding) bool { return h.Started }); i >= 0 {
		shown.Task = v.ids.id(w.Held[i].Seq)
	}
	return shown
}

// WorkerCounts counts the live workers by state.
func (s *Store) WorkerCounts() task.Counts {
	counts := task.Counts{}
	for _, w := range s.crew.all() {
		counts[w.State]++
	}
	return counts
}

// explainPacked says why a packed task waits, by what becomes of its workers. It
// reports false if they add nothing to what the task's record says.
func (v *View) explainPacked(ctx context.Context, r *record) (dispatch.Explanation, bool) {
	var running int
	var cause *worker // Its holder, or else the first worker that it waits for.
	for _, w := range v.crew.all() {
		switch {
		case w.id == r.holder(), cause == nil && r.state == task.Queued && w.Kind == r.kind && w.pending():
			cause = w
		case w.Kind == r.kind && w.open():
			running++
		}
	}
	switch {
	case r.Cancelling, r.Result != nil:
		return dispatch.Explanation{}, false
	case r.state != task.Queued && cause == nil:
		return dispatch.Explanation{}, false
	case r.state != task.Queued:
		why := v.describeWorker(ctx, cause).Explanation
		why.Sentence = "Its worker is " + cause.id + ". " + why.Sentence
		return why, why.Reason != dispatch.ReasonRunning
	case v.crew.paused.Load():
		return v.lineReason(), true
	case running > 0:
		return because(dispatch.ReasonInLine, "It waits for its turn at %s.", english.Plural(running, "running worker", "")), true
	case cause == nil:
		return because(dispatch.ReasonInLine, "It waits for a worker."), true
	}
	why := v.describeWorker(ctx, cause).Explanation
	why.Sentence = "It waits for " + cause.id + " to start. " + why.Sentence
	return why, true
}
