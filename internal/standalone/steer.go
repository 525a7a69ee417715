package standalone

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var cancelledByUser = because(dispatch.ReasonCancelled, "It was cancelled.")

// CancelTasks cancels the unfinished tasks of a selection. One that the
// dispatcher holds gets priority zero, and ends once its job is gone.
func (s *Store) CancelTasks(ctx context.Context, sel task.Selection) (task.Change, error) {
	return update(ctx, s, func(t *tx) (change task.Change, err error) {
		var seqs []int64
		if change.Matched, seqs, err = t.targets(sel, task.Unfinished()); err != nil {
			return change, err
		}
		change.Changed = len(seqs)
		err = t.each(seqs, func(r *record) error {
			if r.Cancelling = held(r.state); !r.Cancelling {
				r.end(task.Cancelled, cancelledByUser)
			}
			return t.save(r)
		})
		if err == nil {
			change.Dependents, err = t.propagate()
		}
		return change, err
	})
}

// Retry queues the unsuccessful tasks of a selection again, with their
// allowances renewed, and with them the tasks that were skipped for their sake.
func (s *Store) Retry(ctx context.Context, retry task.Retry) (task.Change, error) {
	if err := retry.Validate(); err != nil {
		return task.Change{}, err
	}
	return update(ctx, s, func(t *tx) (change task.Change, err error) {
		var wave []int64
		if change.Matched, wave, err = t.targets(retry.Selection, task.Unsuccessful()); err != nil {
			return change, err
		}
		selected := wave
		// In waves, so that a task after many others is not weighed once for each.
		for len(wave) > 0 && err == nil {
			var next []int64
			err = t.each(wave, func(r *record) error {
				if !r.state.Finished() {
					return nil
				}
				_, isSelected := slices.BinarySearch(selected, r.seq)
				if isSelected {
					r.Memory, r.TimeLimit = cmp.Or(retry.Memory, r.Memory), cmp.Or(retry.TimeLimit, r.TimeLimit)
				}
				if err := t.revive(r); err != nil || r.state.Finished() {
					return err
				}
				if isSelected {
					change.Changed++
				} else {
					change.Dependents++
				}
				skipped, err := t.dependents(r.seq, task.Skipped)
				next = append(next, skipped...)
				return err
			})
			wave = distinct(next)
		}
		t.ended = nil // What is still skipped was final before, and so were its dependents.
		return change, err
	})
}

// reopen queues a finished task. What it has learned of its needs stays.
func (r *record) reopen() {
	r.state, r.Why, r.ended, r.Spent = task.Queued, dispatch.Explanation{}, time.Time{}, allowances{}
}

// targets counts a selection, and returns those of its tasks that are in one
// of the given states, in order.
func (t *tx) targets(sel task.Selection, states []task.State) (matched int, seqs []int64, err error) {
	if !sel.All && len(sel.IDs)+len(sel.Tags)+len(sel.TagKeys)+len(sel.States) == 0 && sel.Batch == 0 && sel.Name+sel.NamePrefix == "" {
		return 0, nil, task.Errorf(task.Invalid, "ids", "name some tasks by id, tag, batch, state or name, or ask for all")
	}
	q, err := t.compile(sel)
	if err != nil {
		return 0, nil, err
	}
	counts, err := t.tally(q)
	if err != nil {
		return 0, nil, err
	}
	q.states = slices.DeleteFunc(q.states, func(s task.State) bool { return !slices.Contains(states, s) })
	seqs, err = t.page(q, false, counts.Sum())
	return counts.Sum(), seqs, err
}
