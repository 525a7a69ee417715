package standalone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// finishDirect ends an attempt that had no runner, so that its job is its result.
func (u Upstream) finishDirect(ctx context.Context, r *record, how dispatch.Outcome) (dispatch.Container, error) {
	c := r.container()
	if err := u.s.keepLog(ctx, r.ref(), how.Job); err != nil {
		if !u.s.overdue(r.id) {
			return c, ctx.Err()
		}
		u.s.log.WithError(err).WithField("container", r.id).Warn("giving up on a task's output")
		_ = os.WriteFile(u.s.shared.File(r.ref(), task.Stderr), []byte(err.Error()+"\n"), 0o600)
	}
	return u.edit(ctx, r.id, func(r *record) bool {
		if !r.at(c, task.Running) {
			return false
		}
		if job := how.Job; job.ExitKnown || job.Phase == queue.Ended && job.Cause == "" {
			r.Result = &runner.Result{ExitCode: int(job.ExitCode), Interrupted: job.Cause != "" && job.Cause != queue.CauseExitCode}
			r.attempt().ExitCode = new(int(job.ExitCode))
		}
		u.s.settle(r, how)
		return true
	})
}

// keepLog stores a job's log as the attempt's standard output, if the back end has one.
func (s *Store) keepLog(ctx context.Context, ref runner.Ref, job queue.Job) (err error) {
	if s.opts.Output == nil || job.ID == "" {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot keep the output of job %s: %w", job.ID, err)
		}
	}()
	if err := os.MkdirAll(s.shared.Task(ref.Task), 0o700); err != nil {
		return err
	}
	log, err := s.opts.Output(ctx, job)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	// A repeat writes the same bytes over what is there, and so never shortens it.
	f, err := os.OpenFile(s.shared.File(ref, task.Stdout), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, log); err == nil && !s.opts.Volatile {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
