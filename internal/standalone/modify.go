package standalone

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Modify gives new settings to those tasks of a selection that have not started. If
// any of them cannot take the settings, none does. Pending jobs that no longer fit
// their tasks are taken back.
func (s *Store) Modify(ctx context.Context, m task.Modify) (change task.Change, err error) {
	if err := m.Validate(); err != nil {
		return change, err
	}
	began := now()
	var pending []int64
	vet := s.vetting(m.Settings)
	st := steering{
		Selection: m.Selection, states: among(m.States, []task.State{task.Waiting, task.Queued, task.Submitted}),
		call: call{Modify: &modifyCall{Settings: m.Settings, Withdraw: s.canWithdraw()}},
		vet: func(r *record) error {
			if r.state == task.Submitted && r.modifiable(s.canWithdraw()) && asksOtherwise(r.asked(), m.Apply(r.asked())) {
				pending = append(pending, r.seq)
			}
			return vet(r)
		},
	}
	err = s.steer(ctx, &st, func(done step) { change.Changed += done.changed })
	if change.Matched = st.matched; err != nil || len(pending) == 0 {
		return change, err
	}
	if err := s.completeWithdrawals(ctx); err != nil {
		return change, task.Errorf(task.Internal, "", "the call was accepted, and the service will take the pending jobs back once it can: %v", err)
	}
	err = s.eachRecord(ctx, distinct(pending), func(_ *tx, r *record) error {
		sameAttempt := len(r.Attempts) > 0 && !r.attempt().CreatedAt.After(began)
		// A job that is still Submitted could not be called off. A worker has only been asked.
		if sameAttempt && r.Then == "" && (held(r.state) && r.holder() == "" || !r.attempt().StartedAt.IsZero()) {
			change.Started++
		} else {
			change.Withdrawn++
		}
		return nil
	})
	return change, err
}

// vetting returns what refuses a task that could not have been submitted with those settings.
func (s *Store) vetting(settings task.Settings) func(*record) error {
	if settings == (task.Settings{}) {
		return nil
	}
	return func(r *record) error {
		next := settings.Apply(r.request)
		next.Dir = "" // It cannot be changed, and may be the batch's, which no launcher judges.
		err := next.Validate()
		if err == nil {
			err = s.opts.Launcher.accept(next, task.Common{})
		}
		if err == nil && s.opts.Admit != nil {
			err = s.opts.Admit(&next)
		}
		if refusal, ok := errors.AsType[*task.Error](err); ok {
			return task.Errorf(task.Invalid, refusal.Field, "%s (task %s)", refusal.Message, r.id)
		} else if err != nil {
			return task.Errorf(task.Invalid, "", "%v (task %s)", err, r.id)
		}
		return nil
	}
}

// modifyCall is what the pieces of a modify share.
type modifyCall struct {
	task.Settings
	// Withdraw is set if a pending job can be taken back.
	Withdraw bool `json:"withdraw,omitempty"`
}

func (c *modifyCall) apply(t *tx, seqs []int64) (changed int, err error) {
	err = t.each(seqs, func(r *record) error {
		next := c.Apply(r.request)
		if !r.modifiable(c.Withdraw || !asksOtherwise(r.request, next)) {
			return nil
		}
		changed++
		asked := r.asked()
		if c.Memory > 0 {
			r.Memory = 0
		}
		if c.TimeLimit > 0 {
			r.TimeLimit = 0
		}
		return t.amend(r, next, asked)
	})
	return changed, err
}

// modifiable reports whether new settings would count for the task's next start.
func (r *record) modifiable(canWithdraw bool) bool {
	if r.Cancelling {
		return r.Then == thenQueue || r.Then == thenStartOver
	}
	return r.state.Unstarted() && (canWithdraw || r.state != task.Submitted)
}

// asksOtherwise reports whether two requests call for different jobs.
func asksOtherwise(a, b task.Request) bool { return !reflect.DeepEqual(SpecOf(a), SpecOf(b)) }

// amend gives a task another request, and takes back any pending job that was made for
// what it asked before, if that differs.
func (t *tx) amend(r *record, next, asked task.Request) error {
	if err := t.saveRequest(r, next); err != nil {
		return err
	}
	if asksOtherwise(asked, r.asked()) {
		if err := t.withdrawJob(r); err != nil {
			return err
		}
	}
	return t.save(r)
}

// saveRequest stores another request for a task. The caller must save the record too.
func (t *tx) saveRequest(r *record, next task.Request) error {
	if !slices.Equal(next.Tags, r.request.Tags) {
		if err := t.exec(`DELETE FROM tags WHERE seq = ?`, r.seq); err != nil {
			return err
		}
		if err := t.addTags(r.seq, next.Tags, r.stored); err != nil {
			return err
		}
	}
	t.count(r, r.stored, -1)
	r.request = next
	r.Revision++
	t.count(r, r.stored, +1)
	return t.exec(`UPDATE tasks SET request = ?, priority = ? WHERE seq = ?`, toJSON{r.request}, r.request.Priority, r.seq)
}
