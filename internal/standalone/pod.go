package standalone

import (
	"cmp"
	"context"
	"fmt"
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
	// Output, if set, copies the logs of jobs.
	Output PodLogs
	// Mounts holds the clean paths at which jobs see the site's volumes.
	Mounts []string
}

// PodLogs copies what jobs print to an attempt's files.
type PodLogs interface {
	// FollowLogs copies while jobs run, until ctx ends. locate names the files of a
	// container's present attempt, or reports false if it has none.
	FollowLogs(ctx context.Context, locate func(container string) (stdout, stderr string, ok bool))
	// KeepLog completes one job's copy. It may be repeated.
	KeepLog(ctx context.Context, job queue.Job, stdout, stderr string) error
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

func (l InPod) watch(ctx context.Context, s *Store) {
	if l.Output == nil {
		return
	}
	l.Output.FollowLogs(ctx, func(container string) (stdout, stderr string, ok bool) {
		r, err := s.Upstream().peek(ctx, container)
		if err != nil || r == nil || !held(r.state) {
			return "", "", false
		}
		return s.shared.File(r.ref(), task.Stdout), s.shared.File(r.ref(), task.Stderr), true
	})
}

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
		_ = os.WriteFile(s.shared.File(r.ref(), task.Stderr), []byte("Some of the output may be missing: "+err.Error()+"\n"), 0o600)
	}
	return s.conclude(ctx, c, how, func(r *record) {
		if job := how.Job; job.ExitKnown || job.Phase == queue.Ended && job.Cause == "" {
			r.Result, r.attempt().ExitCode = &runner.Result{ExitCode: int(job.ExitCode)}, new(int(job.ExitCode))
		}
	})
}

// keepOutput stores a job's log as the attempt's standard output, if the back end has one.
func (l InPod) keepOutput(ctx context.Context, s *Store, ref runner.Ref, job queue.Job) error {
	if l.Output == nil || job.ID == "" {
		return nil
	}
	err := os.MkdirAll(s.shared.Task(ref.Task), 0o700)
	if err == nil {
		err = l.Output.KeepLog(ctx, job, s.shared.File(ref, task.Stdout), s.shared.File(ref, task.Stderr))
	}
	if err != nil {
		return fmt.Errorf("cannot keep the output of job %s: %w", job.ID, err)
	}
	return nil
}
