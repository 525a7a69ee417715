package standalone

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Forget removes the finished tasks of a selection, retired ones too, and then their
// files in the shared directory.
func (s *Store) Forget(ctx context.Context, sel task.Selection) (change task.Change, err error) {
	finished := append(task.Unsuccessful(), task.Succeeded, task.Retired)
	// It goes alone, since the pieces of a big call count on the tasks that they name.
	st := steering{Selection: sel, states: among(sel.States, finished), call: call{Forget: &forgetCall{}}, alone: true}
	err = s.steer(ctx, &st, func(done step) { change.Changed += done.changed })
	if change.Matched = st.matched; err != nil {
		return change, err
	}
	if err := s.sweep(ctx); err != nil {
		return change, task.Errorf(task.Internal, "", "the call was accepted, and the service will remove the tasks' files once it can: %v", err)
	}
	return change, nil
}

// forgetCall is what the pieces of a forget share.
type forgetCall struct{}

func (*forgetCall) apply(t *tx, seqs []int64) (changed int, err error) {
	err = t.each(seqs, func(r *record) error {
		if untold, err := t.hasUntoldNews(r.seq); err != nil || untold || !r.state.Finished() {
			return err
		}
		changed++
		return t.remove(r)
	})
	return changed, err
}
