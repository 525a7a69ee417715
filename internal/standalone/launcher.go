package standalone

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Launcher is how a task's command is started, and how its end is learned:
// [ThroughRunner] or [InPod].
type Launcher interface {
	// accept refuses a task that asks for what cannot be done this way.
	accept(r task.Request, common task.Common) error
	// prepare readies what the job of a new attempt needs.
	prepare(s *Store, order runner.Order) error
	// describe completes the spec of an attempt's job.
	describe(s *Store, t *tx, r *record, ref runner.Ref, spec dispatch.Spec) (dispatch.Spec, error)
	// watch stores the starts and ends of attempts as they come, until ctx ends.
	watch(ctx context.Context, s *Store)
	// look stores at once what can be learned of those attempts.
	look(ctx context.Context, s *Store, attempts []runner.Ref) error
	// callOff sees to it that an attempt can no longer start, and reports
	// whether it has started already.
	callOff(ctx context.Context, s *Store, ref runner.Ref, job queue.Job) (started bool, err error)
	// keepOutput saves what a job has printed, if it would go with the job.
	keepOutput(ctx context.Context, s *Store, ref runner.Ref, job queue.Job) error
	// inPod is for the evidence of that name.
	inPod() bool
	// scheduler returns nil if there is none to ask.
	scheduler() Scheduler
	// finish ends a running attempt whose job is over, unless it cannot tell how yet.
	finish(ctx context.Context, s *Store, r *record, how dispatch.Outcome) (dispatch.Container, error)
}

// ThroughRunner is the Launcher whose jobs run a runner, which leaves its
// records and the task's output in the shared directory.
type ThroughRunner struct {
	// Command calls [runner.Main] with one more argument.
	Command []string
	// Scheduler, if set, is asked about limits and forgotten jobs.
	Scheduler Scheduler
	// Env holds variables for every task, unless it names them itself.
	Env []string
}

func (ThroughRunner) accept(task.Request, task.Common) error { return nil }

func (l ThroughRunner) prepare(s *Store, order runner.Order) error {
	if err := s.mendShared(); err != nil {
		return err
	}
	order.Env = slices.Concat(l.Env, order.Env)
	return s.shared.Post(order)
}

func (l ThroughRunner) describe(s *Store, t *tx, r *record, ref runner.Ref, spec dispatch.Spec) (_ dispatch.Spec, err error) {
	spec = l.running(s, ref, spec)
	spec.SubmitterEnv, err = t.submitterEnv(r)
	return spec, err
}

// running returns the spec of a job whose runner takes that attempt's order.
func (l ThroughRunner) running(s *Store, ref runner.Ref, spec dispatch.Spec) dispatch.Spec {
	spec.Image, spec.Dir, spec.ChecksLock = "", "", true
	spec.Command = append(slices.Clone(l.Command), s.shared.OrderPath(ref))
	spec.Report = s.shared.File(ref, task.Report)
	return spec
}

func (ThroughRunner) watch(ctx context.Context, s *Store) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { s.tendHiring(ctx) })
	wg.Go(func() { s.feedWorkers(ctx) })
	wg.Go(func() { s.every(ctx, s.opts.SettleTime/2, "zip the files of finished tasks", s.zipFinished) })
	s.every(ctx, s.opts.ScanInterval, "read results", s.collectAll)
}

func (ThroughRunner) look(ctx context.Context, s *Store, attempts []runner.Ref) error {
	var records []string
	for _, ref := range attempts {
		records = append(records, ref.Records()...)
	}
	var purged []runner.Ref
	for _, ref := range attempts {
		if gone, err := s.shared.Purged(ref); err != nil {
			return err
		} else if gone {
			purged = append(purged, ref)
		}
	}
	err := s.collect(ctx, records)
	for _, ref := range purged {
		if err != nil {
			break
		}
		_, err = s.Upstream().edit(ctx, ref.Task, func(r *record) bool {
			if !r.at(dispatch.Container{Attempt: ref.Attempt}, task.Submitted) {
				return false
			}
			r.Purged = true
			return true
		})
	}
	return err
}

func (l ThroughRunner) callOff(ctx context.Context, s *Store, ref runner.Ref, _ queue.Job) (started bool, err error) {
	if started, err = s.shared.Void(ref); err != nil {
		return false, fmt.Errorf("cannot call off task %s: %w", ref.Task, err)
	}
	return started, l.look(ctx, s, []runner.Ref{ref})
}

func (ThroughRunner) keepOutput(context.Context, *Store, runner.Ref, queue.Job) error { return nil }

func (ThroughRunner) inPod() bool { return false }

func (l ThroughRunner) scheduler() Scheduler { return l.Scheduler }

func (l ThroughRunner) finish(ctx context.Context, s *Store, r *record, how dispatch.Outcome) (dispatch.Container, error) {
	c := r.container()
	if err := s.collect(ctx, r.ref().Records()); err != nil {
		return c, err
	}
	r, err := s.Upstream().peek(ctx, c.ID)
	if err != nil || r == nil || !held(r.state) {
		return containerOf(c.ID, r), err
	}
	if l.Scheduler != nil {
		job, over := s.inquire(ctx, l.Scheduler, r, how.Job)
		if !over {
			return r.container(), nil
		}
		how.Job = job
	}
	return s.conclude(ctx, c, how, nil)
}
