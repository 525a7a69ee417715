// Package queue keeps the one cached snapshot of a scheduler's jobs. A lookup
// never blocks and never causes a call, and a failed call changes nothing. The
// package knows no scheduler: a [Source] turns its words into a [Job].
package queue

import "unique"

// Job is one scheduler job, in terms that fit any scheduler.
type Job struct {
	// ID is the scheduler's name for the job. Schedulers reuse ids, so only
	// ID and Container together identify a job.
	ID string `json:"id"`
	// Container is the id of the container that the job was submitted for.
	Container string `json:"container"`
	Phase     Phase  `json:"phase"`
	// Wait says what kind of thing a Pending job waits for.
	Wait Wait `json:"wait,omitempty"`
	// Text is the scheduler's own words on why the job waits or ended.
	Text  string `json:"text,omitempty"`
	Queue string `json:"queue,omitempty"`
	Host  string `json:"host,omitempty"`
	// Cause says why an Ended job failed. It is empty after a success.
	Cause Cause `json:"cause,omitempty"`
	// PeakMemory is in bytes, or zero if unknown.
	PeakMemory int64 `json:"peak_memory,omitempty"`
	// ExitCode means something only if ExitKnown is set.
	ExitCode  int32 `json:"exit_code,omitempty"`
	ExitKnown bool  `json:"exit_known,omitempty"`
	// Started is set by a scheduler that runs the container's own command
	// and has seen it begin. One that runs a launcher cannot know.
	Started bool `json:"started,omitempty"`
	// Stuck is set on a job that is alive but will get no further, and that
	// its scheduler would never end. The dispatcher kills it.
	Stuck bool `json:"-"`

	details unique.Handle[Details]
}

// Details are what few Sources tell. They cost a job without them one word.
type Details struct {
	// Help says what to do about the job's wait or its end.
	Help string
	// StartedAt and EndedAt are the command's own times, in Unix seconds, from
	// a scheduler that sets Started. Zero is unknown.
	StartedAt, EndedAt int64
}

// Details returns the job's, which may all be zero.
func (j Job) Details() Details {
	if j.details == (unique.Handle[Details]{}) {
		return Details{}
	}
	return j.details.Value()
}

// With returns the job with those details in place of its own.
func (j Job) With(d Details) Job {
	j.details = unique.Handle[Details]{}
	if d != (Details{}) {
		j.details = unique.Make(d)
	}
	return j
}

// Alive reports whether the job may run now or later.
func (j Job) Alive() bool { return j.Phase != Ended }

// Phase is where a job is in its life.
type Phase string

// A Source reports any phase but Accepted and Missing.
const (
	Accepted    Phase = "accepted"    // Submitted, and never yet in a snapshot.
	Pending     Phase = "pending"     // Queued or held before its start.
	Running     Phase = "running"     // Started on a host.
	Suspended   Phase = "suspended"   // Started, then stopped for now.
	Unreachable Phase = "unreachable" // Its host is out of contact; it may well run.
	Missing     Phase = "missing"     // Neither listed nor found by id, with no end record.
	Ended       Phase = "ended"       // The scheduler says that it is over.
)

// Wait is the kind of thing that a pending job waits for.
type Wait string

// A pending job whose reason is not understood has the empty Wait.
const (
	WaitTurn      Wait = "turn"       // The scheduler has yet to consider it.
	WaitBusy      Wait = "busy"       // Slots or resources are in use.
	WaitLimit     Wait = "limit"      // A limit on the user, group or queue.
	WaitCondition Wait = "condition"  // A dependency, start time or time window.
	WaitHostsDown Wait = "hosts_down" // Hosts are closed or out of service.
	WaitStarting  Wait = "starting"   // It has a host, which is getting ready.
	WaitHeld      Wait = "held"       // Nothing happens until a person acts.
	WaitSite      Wait = "site"       // The site's set-up keeps it from starting, through no fault of its own.
	WaitNoHost    Wait = "no_host"    // No host suits it now, and perhaps none ever will.
	WaitNever     Wait = "never"      // It cannot start as submitted.
)

// Cause is why a job failed.
type Cause string

// A Source reports any cause but CauseVanished and CauseUnwanted.
const (
	CauseMemoryLimit Cause = "memory_limit"
	CauseRunLimit    Cause = "run_limit"
	CauseOtherLimit  Cause = "other_limit" // CPU time, scratch space, processes and so on.
	CauseOwner       Cause = "killed_by_owner"
	CauseAdmin       Cause = "killed_by_admin"
	CausePreempted   Cause = "preempted"
	CauseHostLost    Cause = "host_lost"
	CauseSignal      Cause = "signal"
	CauseExitCode    Cause = "exit_code"
	CauseOther       Cause = "other"    // See Job.Text.
	CauseVanished    Cause = "vanished" // Gone with no end record.
	CauseUnwanted    Cause = "unwanted" // The dispatcher killed it: not a failure.
)
