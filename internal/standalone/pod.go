package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// InPod is the Launcher for a back end that runs a task's command itself, in
// the task's image. There is no runner, so the job's end is the result.
type InPod struct {
	// Output, if set, fetches the log of a job.
	Output func(context.Context, queue.Job) (io.ReadCloser, error)
	// Mounts holds the clean paths at which jobs see the site's volumes.
	Mounts []string
}

// accept refuses a task's own directory where a pod would not see it. The batch's
// is only where its submitter happened to be.
func (l InPod) accept(r task.Request, common task.Common) error {
	if refusal := task.NeedsLSF(r, common); refusal != nil {
		return refusal
	}
	holdsDir := func(mount string) bool { return strings.HasPrefix(path.Clean(string(r.Dir))+"/", mount+"/") }
	if r.Dir != "" && !slices.ContainsFunc(l.Mounts, holdsDir) {
		return task.Errorf(task.Invalid, "dir", "%.200q would have no effect, since it lies on no volume that Kubernetes.JobTemplate mounts (%s); for a directory of the image, begin the command with cd",
			r.Dir, cmp.Or(strings.Join(l.Mounts, ", "), "it mounts none"))
	}
	return nil
}

func (InPod) prepare(*Store, runner.Order) error { return nil }

func (InPod) describe(_ *Store, t *tx, r *record, _ runner.Ref, spec dispatch.Spec) (dispatch.Spec, error) {
	order, err := t.inputs(r.seq)
	if err != nil {
		return spec, err
	}
	batch, err := t.sharedBy(r.batch)
	spec.Env = append(task.ArrayVariables(r.request.Index, batch.Common), order.Env...)
	spec.MilliCPUs = r.request.MilliCPUs
	return spec, err
}

func (InPod) watch(context.Context, *Store) {}

func (InPod) look(context.Context, *Store, []runner.Ref) error { return nil }

func (InPod) callOff(_ context.Context, _ *Store, _ runner.Ref, job queue.Job) (bool, error) {
	return job.Started, nil
}

func (InPod) inPod() bool { return true }

func (InPod) scheduler() Scheduler { return nil }

func (l InPod) finish(ctx context.Context, s *Store, r *record, how dispatch.Outcome) (dispatch.Container, error) {
	c := r.container()
	if err := l.keepOutput(ctx, s, r.ref(), how.Job); err != nil {
		if s.waited(r.id) < s.opts.SettleTime {
			return c, ctx.Err()
		}
		s.log.WithError(err).WithField("container", r.id).Warn("giving up on a task's output")
		_ = os.WriteFile(s.shared.File(r.ref(), task.Stderr), []byte(err.Error()+"\n"), 0o600)
	}
	return s.conclude(ctx, c, how, func(r *record) {
		if job := how.Job; job.ExitKnown || job.Phase == queue.Ended && job.Cause == "" {
			r.Result, r.attempt().ExitCode = &runner.Result{ExitCode: int(job.ExitCode)}, new(int(job.ExitCode))
		}
	})
}

// keepOutput stores a job's log as the attempt's standard output, if the back end has one.
func (l InPod) keepOutput(ctx context.Context, s *Store, ref runner.Ref, job queue.Job) (err error) {
	if l.Output == nil || job.ID == "" {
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
	log, err := l.Output(ctx, job)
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
