package dispatch

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Backend is the scheduler that runs jobs. Its methods are called
// concurrently. It may also be a [Sizer], [Promoter], [Releaser],
// [Finder] or [Watcher].
type Backend interface {
	queue.Source

	// QueueFor names the queue that a job with this spec would go to, or
	// returns "" for the default one. It makes no call.
	QueueFor(spec Spec) string
	// Submit queues one job and returns its id. Any error but a
	// [*SubmitError] is taken as an unknown outcome.
	Submit(ctx context.Context, s Submission) (string, error)
	// Kill asks for jobs to end, and returns one result for each, in order:
	// nil if it was signalled or had already ended. With force, the scheduler
	// drops them even if it cannot reach their processes.
	Kill(ctx context.Context, jobs []queue.Job, force bool) []error
}

// Submission is one attempt of a container, ready to be a job.
type Submission struct {
	Container string
	Attempt   int
	Spec      Spec
	// Avoid lists hosts that the job should not land on.
	Avoid []string
}

// Refusal is the class of a failed submission.
type Refusal string

// Only after OutcomeUnknown may a job exist.
const (
	OutcomeUnknown Refusal = "unknown"     // Look for the job before trying again.
	TryLater       Refusal = "try_later"   // It will pass by itself.
	SiteFault      Refusal = "site_fault"  // The site's settings are wrong.
	JobSuspect     Refusal = "job_suspect" // This job's fault, if others are accepted.
	JobFault       Refusal = "job_fault"   // Plainly this job's own request.
)

// SubmitError is a submission that gave no job id.
type SubmitError struct {
	Class Refusal
	// Everywhere is set if the trouble holds for all queues, like an outage.
	Everywhere bool
	// Text is the scheduler's own words.
	Text string
	// Help says what would mend it, where that is known.
	Help string
}

func (e *SubmitError) Error() string { return e.Text }

// Unknown stands in a host's Size for an amount that the scheduler does not tell.
const Unknown = -1

// Sizer is a Backend that knows how big its hosts are.
type Sizer interface {
	// Hosts returns the fixed size of every host, also those out of service.
	// It returns [errors.ErrUnsupported] if this site cannot tell at all.
	Hosts(ctx context.Context) ([]Size, error)
}

// Promoter is a Backend that can reorder our pending jobs.
type Promoter interface {
	// Promote moves a job ahead of our other pending jobs. It returns
	// [errors.ErrUnsupported] if this site does not allow that.
	Promote(ctx context.Context, job queue.Job) error
}

// Finder is a Backend whose scheduler has other users.
type Finder interface {
	// Find looks among other users' unfinished jobs for those named for the given
	// containers, and returns the user by container id. It may be costly. It
	// returns [errors.ErrUnsupported] if this site does not allow it.
	Find(ctx context.Context, containers []string) (map[string]string, error)
}

// Releaser is a Backend that keeps, and lists, ended jobs until told.
type Releaser interface {
	// Release removes an ended job whose outcome the upstream has stored, or
	// that died before its container started. It is repeated until it returns
	// nil, which means that nothing of the job is left; only then may the
	// container have another, which may be for the same attempt.
	Release(ctx context.Context, job queue.Job) error
}
