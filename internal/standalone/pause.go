package standalone

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A paused task is Waiting whenever it would be Queued, so the dispatcher never
// sees it, and it has no place within a limit.

// pausing is the part of a task's progress that concerns a pause.
type pausing struct {
	Paused bool `json:"paused,omitempty"`
	// WaitsForResume is set while it is both paused and Waiting, and so in the table paused.
	WaitsForResume bool `json:"waits_for_resume,omitempty"`
}

// scopePaused counts the tasks that wait for a resume.
const scopePaused = "paused"

var pausedByUser = dispatch.Explanation{
	Reason: dispatch.ReasonPaused, Sentence: "It has been paused.", NeedsPerson: true,
	Help: "The resume command lets it go on, if given its id or a selection that has it.",
}

// PauseTasks keeps the unfinished tasks of a selection from starting, and takes back
// their pending jobs. One that runs, or has a pod, goes on, but gets no further
// attempt until it is resumed.
func (s *Store) PauseTasks(ctx context.Context, sel task.Selection) (task.Change, error) {
	return s.setPaused(ctx, sel, task.Unfinished(), true)
}

// ResumeTasks ends the pause of a selection's tasks. That of the dispatcher stays.
func (s *Store) ResumeTasks(ctx context.Context, sel task.Selection) (task.Change, error) {
	return s.setPaused(ctx, sel, append(task.Unfinished(), task.Skipped), false)
}

func (s *Store) setPaused(ctx context.Context, sel task.Selection, eligible []task.State, paused bool) (change task.Change, err error) {
	st := steering{Selection: sel, states: among(sel.States, eligible), call: call{Pause: &pauseCall{Paused: paused}}}
	err = s.steer(ctx, &st, func(done step) { change.Changed += done.changed })
	if change.Matched = st.matched; err != nil || !paused {
		return change, err
	}
	if err := s.completeWithdrawals(ctx); err != nil {
		return change, task.Errorf(task.Internal, "", "the tasks are paused, and the service will take their pending jobs back once it can: %v", err)
	}
	return change, nil
}

// pauseCall is what the pieces of a pause or a resume share.
type pauseCall struct {
	Paused bool `json:"paused"`
}

func (c *pauseCall) apply(t *tx, seqs []int64) (changed int, err error) {
	err = t.each(seqs, func(r *record) error {
		if r.Paused == c.Paused || c.Paused && r.state.Finished() {
			return nil
		}
		changed++
		r.Paused = c.Paused
		if r.state == task.Waiting && !r.Paused {
			if err := t.placeBehindLinks(r); err != nil {
				return err
			}
		}
		if err := t.save(r); err != nil || !r.Paused {
			return err
		}
		return t.withdrawJob(r)
	})
	return changed, err
}

// keepPause makes a paused task Waiting in place of Queued. A pause ends with the
// task, unless that is skipped: a retry of another task can bring it back unasked.
func (t *tx) keepPause(r *record) error {
	if r.state.Finished() && r.state != task.Skipped {
		r.Paused = false
	}
	if r.Paused && r.state == task.Queued {
		r.state = task.Waiting
	}
	waits := r.Paused && r.state == task.Waiting
	if waits == r.WaitsForResume {
		return nil
	}
	r.WaitsForResume = waits
	if waits {
		t.counts[tally{scopePaused, task.Waiting}]++
		return t.exec(`INSERT INTO paused (seq) VALUES (?)`, r.seq)
	}
	t.counts[tally{scopePaused, task.Waiting}]--
	return t.exec(`DELETE FROM paused WHERE seq = ?`, r.seq)
}
