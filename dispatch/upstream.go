// Package dispatch keeps a scheduler's jobs in step with an upstream's
// containers. It compares a view of both sides, so a restart needs no saved
// state. At most one action per container is in flight, each under a deadline.
// It knows no particular [Upstream] or [Backend].
package dispatch

import (
	"context"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// State is where a container is in its life, according to its upstream.
type State string

// The states of a container.
const (
	Queued    State = "queued"
	Locked    State = "locked"
	Running   State = "running"
	Complete  State = "complete" // Its command ran to an end, whatever the exit code.
	Cancelled State = "cancelled"
	NotFound  State = "not_found" // The upstream says that there is no such container.
)

// Container is the part of a unit of work that changes.
type Container struct {
	// ID is also the name of the container's jobs.
	ID    string
	State State
	// Priority orders the queue, highest first. Zero means "do not run".
	Priority int64
	// Attempt is how many times the container has been locked.
	Attempt int
	// Revision changes when the upstream changes the container's Spec, if it ever does.
	Revision int32
	// Foreign is set if someone else holds it Locked or Running.
	Foreign bool
	// Ran is set on a Queued container whose last attempt did start. Without
	// it, one that goes from Locked back to Queued has died before its start.
	Ran bool
	// NeverRan is set on a Cancelled container that is known never to have
	// started. If its job had a host, that job is taken to have cancelled it.
	NeverRan bool
	// Noted is set if it is known to carry a note from [Upstream.Note].
	Noted bool
	// JobID is the job of the present attempt, if the upstream is a
	// [JobRecorder]. A new process asks the scheduler for it by id, and so
	// learns how a job ended while no dispatcher ran.
	JobID string
	// Memo is the upstream's own. What Get puts here comes back in Finish.
	Memo string
}

// Size is what a container asks for, or what a host has. Sizes are in bytes.
type Size struct {
	CPUs    int   `json:"cpus"`
	Memory  int64 `json:"memory"`
	Scratch int64 `json:"scratch"`
	GPUs    int   `json:"gpus"`
}

// Spec is what it takes to run one attempt of a container. A zero field was
// not asked for.
type Spec struct {
	Size
	// MilliCPUs is set if the job gets a fraction of a CPU. CPUs is then rounded up.
	MilliCPUs int
	// Name is a label for people.
	Name    string
	RunTime time.Duration
	// Queue is the scheduler queue that the container itself names.
	Queue       string
	Partitions  []string
	Preemptible bool
	// Supervisor marks a workflow runner, which waits for other containers.
	Supervisor bool
	// Fits is set if the upstream knows of a kind of host that is big enough.
	Fits bool
	// User says whose container it is, if the upstream serves several. Failures
	// to start that share a User or an Image may be that one's fault alone.
	User string
	// ChecksLock is set if a job cannot start the container once its attempt is
	// over. Such a container may be unlocked while its job still pends.
	ChecksLock bool
	// MaxAttempts is how many attempts the upstream allows, if it has a limit.
	MaxAttempts int
	// Image and Dir are where Command runs. Only a back end that runs Command in
	// an image itself acts on them.
	Image, Dir string
	// Command is what the job runs. Other users of the scheduler may see it.
	Command []string
	// Env holds NAME=value pairs for the job. They are secret.
	Env []string
	// SubmitterEnv holds variables of whoever queued the container. The
	// scheduler's command gets them in place of the service's, where it can.
	SubmitterEnv []string
	// Arguments are the container's own options, in the scheduler's words. They
	// may ask for what no size shows, such as a licence.
	Arguments []string
	// PerHost is set if the CPUs may lie on several hosts. It is what each of
	// those must have, and so is what to compare with a host's size.
	PerHost Size
	// Report is a file for the scheduler's report on the job.
	Report string
	// Unrunnable says why the container can never run, if so.
	Unrunnable string
}

// Page is a stretch of the upstream's queue.
type Page struct {
	Containers []Container
	// Total counts the whole queue. It may be some polls old.
	Total int
}

// Outcome is why an attempt is over, and the job that it concerns, if any.
type Outcome struct {
	Explanation
	Job queue.Job
}

// Upstream is where containers come from. Its methods are called concurrently,
// but Changes and Queue by one goroutine.
//
// A method that writes returns the container as it then is, even if that is
// not what was asked: a write that no longer applies is no error. After an
// error the write may or may not have happened, and the caller reads again.
type Upstream interface {
	// Owns reports whether id has the form of this upstream's ids. It makes
	// no call.
	Owns(id string) bool

	// Changes returns the present state of each container that we hold, or
	// held, and that has changed in state or priority since the last call
	// that succeeded. Repeats are harmless; omissions are not. With all set,
	// it starts afresh and returns every container that we hold.
	Changes(ctx context.Context, all bool) ([]Container, error)
	// Queue returns the Queued containers with a priority above zero, most
	// urgent first, that come after the given one (from the head if that is
	// the zero Container). Fewer than limit means that there are no more.
	Queue(ctx context.Context, after Container, limit int) (Page, error)
	// Get reads containers directly. It returns one for each id, in any
	// order, with state NotFound where the upstream says so.
	Get(ctx context.Context, ids []string) ([]Container, error)
	// Load returns specs by container id: for the next attempt of a Queued
	// container, else for the present one. It leaves out unknown containers.
	Load(ctx context.Context, containers []Container) (map[string]Spec, error)

	// Lock takes a Queued container for a new attempt. It returns it Locked
	// and not Foreign only if this very call may have locked it.
	Lock(ctx context.Context, c Container) (Container, error)
	// Unlock gives back a Locked container that has no job alive, or whose job
	// only pends if its Spec says ChecksLock. It first records why, if why.Job failed.
	Unlock(ctx context.Context, c Container, why Outcome) (Container, error)
	// Cancel ends a container that is Queued or that we hold, and records
	// why. It never overwrites another ending.
	Cancel(ctx context.Context, c Container, why Outcome) (Container, error)
	// Finish ends a Running container whose job is over. c comes from a Get
	// begun after that. The upstream chooses Complete, Cancelled or, to retry,
	// Queued. If it cannot tell yet it returns Running, and is asked again.
	Finish(ctx context.Context, c Container, how Outcome) (Container, error)
	// Note shows the user why a container that we hold waits. The zero
	// Explanation takes the note away.
	Note(ctx context.Context, c Container, why Explanation) error
}

// Watcher is an Upstream or a Backend that can tell when to poll sooner. A
// Backend should be one only if a listing costs its scheduler nothing.
type Watcher interface {
	// Watch calls wake whenever something may have changed, until ctx ends.
	// wake never blocks. Calls may be lost, late or needless.
	Watch(ctx context.Context, wake func())
}

// JobRecorder is an Upstream that stores the id of each attempt's job.
type JobRecorder interface {
	// RecordJob stores the id of the job that was just accepted for a held
	// container's attempt, in place of any earlier one. It is not repeated if
	// it fails.
	RecordJob(ctx context.Context, c Container, jobID string) error
}

// Starter is an Upstream whose containers do not report their own start.
type Starter interface {
	// Start makes a Locked container Running, because its job has Started.
	Start(ctx context.Context, c Container, job queue.Job) (Container, error)
}
