package standalone

import (
	"cmp"
	"context"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Scheduler is what the queue may ask a back end itself. It does so only after
// an attempt has come to a bad end, and to fit a new worker to its queue.
type Scheduler interface {
	dispatch.Sizer
	// Inspect is that of [queue.Source].
	Inspect(ctx context.Context, jobs []queue.Job) ([]queue.Job, error)
	// QueueFor is that of [dispatch.Backend]: it returns "" for the default queue.
	QueueFor(dispatch.Spec) string
	// DefaultQueue names that queue, or returns "" if it cannot tell.
	DefaultQueue(context.Context) string
	// QueueLimits returns the most that a job may ask of a queue, or zero for no limit.
	QueueLimits(ctx context.Context, name string) (memory int64, runTime time.Duration, err error)
	// RequestedEnd returns the cause that stands for what a person asked to have
	// done to a job, or "" if there is none or it cannot tell. A kill is final.
	RequestedEnd(ctx context.Context, id string) queue.Cause
	// ReadReport returns how the job with that id ended, by its report, if that tells.
	ReadReport(report []byte, id string) (queue.Job, bool)
}

// inquiry bounds the questions to the scheduler. The dispatcher gives a whole
// call twice the settle time, unless it is told otherwise.
func (s *Store) inquiry(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, s.opts.SettleTime)
}

// inquire finds out more about the end of the present attempt's job, where what
// the dispatcher has told says little. It reports false if the job may not be
// over after all.
func (s *Store) inquire(ctx context.Context, scheduler Scheduler, r *record, told queue.Job) (job queue.Job, over bool) {
	ctx, cancel := s.inquiry(ctx)
	defer cancel()
	job = r.wordOn(told)
	lookAgain := func() (over bool) {
		found, err := scheduler.Inspect(ctx, []queue.Job{{ID: job.ID, Container: r.id}})
		if len(found) == 1 {
			job = found[0]
		}
		return err == nil && (len(found) == 0 || !job.Alive())
	}
	if job.ID != told.ID && !lookAgain() { // The dispatcher spoke of a copy.
		return job, false
	}
	if job.Cause == queue.CauseVanished {
		// The scheduler forgets a job within hours, but its report stays.
		report, _ := s.shared.FS.ReadFile(s.shared.File(r.ref(), task.Report))
		if reported, ok := scheduler.ReadReport(report, r.attempt().JobID); ok {
			job = reported
		}
	}

	e := s.evidence(r, nil)
	cutShort := e.toldToStop() || e.result == nil && job.Cause != ""
	if !cutShort || namesCause(job) || job.Text != "" {
		return job, true
	}
	request := scheduler.RequestedEnd(ctx, job.ID)
	// A job that is being requeued can show as failed for a moment, and then pend.
	if request == queue.CausePreempted && job.Cause != "" {
		if !lookAgain() || job.Cause != "" && !e.startedAgain && s.waited(r.id) < s.opts.SettleTime {
			return job, false
		}
	}
	job.Cause = cmp.Or(request, job.Cause)
	return job, true
}
