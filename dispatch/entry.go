package dispatch

import (
	"slices"
	"time"
	"unique"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A moment is a time on the loop's monotonic clock, a third the size of a
// time.Time. Zero is before everything.
type moment = time.Duration

// An entry is all that the loop knows of one container. None of it is needed
// after a restart.
type entry struct {
	Container // Its State is empty until the upstream has been asked.
	attempt

	asOf    moment // Container is no older than this.
	changed moment // When State was seen to change.
	stale   bool   // Container may be out of date, so nothing is done with it.
	read    bool   // Container was read directly, for the action now due.

	listedAs uint32 // Its place among the entries, by when a job of each was first listed.

	spec    *Spec
	specFor int    // The attempt that spec describes.
	route   string // The queue that spec leads to.

	want     action // What the last decision asked for.
	doing    action // The one action in flight, or wait.
	failures uint8  // Failed upstream calls in a row.
	retryAt  moment

	waitingSince moment // When its wait for a start began, if it waits.
	lockedAt     moment
	diedAt       moment // When its jobs began to die before it started.
	retiredAt    moment // Set while it is kept only for its timeline.

	deaths  uint8 // Deaths before its start that may not be its own fault.
	doomed  bool  // It dies before its start where others do start.
	adopted bool  // It came to us held, and has yet to be matched with a job.

	forgotten bool // It is no longer its container's entry.

	// Which of the loop's lists it is on.
	inLine, dirty, restless, seeking, retrying, noteDue, clearDue bool

	share    share // What it adds to the loop's totals.
	timeline []event
}

// An attempt is what the loop knows of a container's jobs since its last lock.
type attempt struct {
	searches []search   // Jobs that may be alive though no snapshot shows them.
	ended    *queue.Job // The job that best tells how the attempt ended.
	quietAt  moment     // When a job last ended or was given up.
	kills    *kills
	refusal  *refusal
	verdict  unique.Handle[Explanation] // Why we last asked the upstream to end it.

	submittedAt moment
	promotedAt  moment
	releasedAt  moment
	noted       Reason // What the upstream shows its user.
	notedAt     moment

	// These are readings of the snapshot clock; see jobView.clock.
	stuckSince  time.Duration // Since when the job has shown stuckOn.
	pendingFrom time.Duration // Since when it has pended, if that counts now.
	pended      time.Duration // How long it had pended before that.

	stuckOn queue.Wait

	curious  bool // The search for a deadlock wants its spec.
	hadJob   bool // A job was queued for it.
	started  bool // The container itself began to run.
	credited bool // Its host has been noted as one that works.
	blamed   bool // Its job's early death has been counted.
	excused  bool // That death may well be the site's fault.
}

// kills records our efforts to end a container's jobs.
type kills struct {
	ids    []string
	at     moment
	rounds int    // How many the scheduler took.
	denied string // Its words, if it did not take the last.
}

func (k *kills) has(job queue.Job) bool { return k != nil && slices.Contains(k.ids, job.ID) }

func (s State) held() bool     { return s == Locked || s == Running }
func (s State) finished() bool { return s == Complete || s == Cancelled }

func (c Container) ours() bool { return c.State.held() && !c.Foreign }

// nextAttempt is the attempt that a spec loaded now would describe.
func (c Container) nextAttempt() int {
	if c.State == Queued {
		return c.Attempt + 1
	}
	return c.Attempt
}

// timelineLength bounds a timeline. The oldest events make room.
const timelineLength = 16

// An event is a compact Event. Most explanations are shared by many.
type event struct {
	at    moment
	state State
	why   unique.Handle[Explanation]
}

// latest returns the entry's present explanation, and since when it has held.
func (e *entry) latest() (Explanation, moment) {
	if len(e.timeline) == 0 {
		return Explanation{}, 0
	}
	last := e.timeline[len(e.timeline)-1]
	return last.why.Value(), last.at
}

// record puts why on the timeline and reports whether it is news. A reason
// that only changes its wording, as counts of hosts do, is updated in place.
func (e *entry) record(now moment, why Explanation) bool {
	if n := len(e.timeline); n > 0 {
		last := &e.timeline[n-1]
		if was := last.why.Value(); last.state == e.State && was.Reason == why.Reason {
			if was != why {
				last.why = unique.Make(why)
			}
			return false
		}
		if n == timelineLength {
			e.timeline = slices.Delete(e.timeline, 0, 1)
		}
	}
	e.timeline = append(e.timeline, event{now, e.State, unique.Make(why)})
	return true
}
