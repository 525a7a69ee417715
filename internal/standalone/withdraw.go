package standalone

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A pending job can start at any moment, and we hear of that late. So before it is
// killed its attempt is called off, in the one step that also tells whether it has
// started. A task that has is left to run.

// canWithdraw reports whether there is such a step. A pod starts its command unasked.
func (s *Store) canWithdraw() bool { return !s.opts.Launcher.inPod() }

// withdrawJob has a Submitted task queued again, unless it turns out to have started.
// That takes the shared directory, so it is only noted here.
func (t *tx) withdrawJob(r *record) error {
	if r.state != task.Submitted || r.Cancelling {
		return nil
	} else if r.holder() != "" {
		return t.recall(r)
	}
	return t.exec(`INSERT OR REPLACE INTO withdrawals (seq, attempt) VALUES (?, ?)`, r.seq, len(r.Attempts))
}

type withdrawal struct {
	seq     int64
	attempt int
	// calledOff is set once the attempt can no longer start.
	calledOff bool
}

// completeWithdrawals carries out what withdrawJob has noted. It is safe to repeat, and to call
// from several goroutines.
func (s *Store) completeWithdrawals(ctx context.Context) error {
	for {
		due, err := read(ctx, s, func(t *tx) ([]withdrawal, error) {
			return queryRows(t.database, func(w *withdrawal) []any { return []any{&w.seq, &w.attempt} },
				`SELECT seq, attempt FROM withdrawals ORDER BY seq LIMIT ?`, t.stepSize)
		})
		if err != nil || len(due) == 0 {
			return err
		}
		for i := range due {
			if err := s.callOff(ctx, &due[i]); err != nil {
				return err
			}
		}
		err = commitOnly(ctx, s, func(t *tx) (err error) {
			for i := 0; i < len(due) && err == nil; i++ {
				err = t.completeWithdrawal(due[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

// applies reports whether the task is still pending in the attempt that is meant.
func (w withdrawal) applies(r *record) bool {
	return r != nil && r.state == task.Submitted && len(r.Attempts) == w.attempt && !r.Cancelling && !r.Purged && r.holder() == ""
}

func (s *Store) callOff(ctx context.Context, w *withdrawal) error {
	r, err := s.Upstream().peek(ctx, s.ids.id(w.seq))
	if err != nil || !w.applies(r) || !s.canWithdraw() {
		return err
	}
	started, err := s.opts.Launcher.callOff(ctx, s, runner.Ref{Task: r.id, Attempt: w.attempt}, queue.Job{})
	w.calledOff = !started
	return err
}

func (t *tx) completeWithdrawal(w withdrawal) error {
	if err := t.exec(`DELETE FROM withdrawals WHERE seq = ? AND attempt = ?`, w.seq, w.attempt); err != nil {
		return err
	}
	r, err := t.get(w.seq)
	if err != nil || !w.calledOff || !w.applies(r) {
		return err
	}
	r.stopThen(thenQueue)
	return t.save(r)
}
