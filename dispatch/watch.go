package dispatch

import (
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A reading is a time on a watch. It is not a moment: a watch stands still
// while the scheduler does not answer.
type reading int64

func (r reading) plus(d time.Duration) reading { return r + reading(d) }

// A watch measures how long the scheduler has been watched. Each good snapshot
// moves it on by at most a poll interval, so an outage or a stall counts for
// little however long it lasts. Every wait for proof is timed by it.
type watch struct {
	now reading
	// runBegan is the reading at the first of the latest unbroken run of good snapshots.
	runBegan reading
	// lastSnapshot is when the latest good refresh began.
	lastSnapshot moment
	// broken is set if a refresh has failed since.
	broken bool
}

// newWatch starts at 1, which leaves the zero reading to mean "none".
func newWatch() watch { return watch{now: 1, runBegan: 1} }

func (w watch) afterFailure() watch {
	w.broken = true
	return w
}

func (w watch) afterSnapshot(began moment, r *rules) watch {
	if w.lastSnapshot != 0 {
		w.now = w.now.plus(min(began.since(w.lastSnapshot), r.poll))
	}
	if w.broken {
		w.runBegan = w.now
	}
	w.lastSnapshot, w.broken = began, false
	return w
}

// brokenRunPenalty is how many settle times more it takes to prove something
// with snapshots that have failures between them.
const brokenRunPenalty = 2

// since returns how much proof the snapshots since a reading add up to.
//
// A scheduler that has just come back may not know all its jobs yet, so a failed
// refresh starts the count again. But one that fails every so often would then
// never prove anything, so all good snapshots count too, less a penalty.
func (w watch) since(from reading, r *rules) time.Duration {
	unbroken := time.Duration(w.now - max(from, w.runBegan))
	if w.broken {
		unbroken = min(unbroken, 0)
	}
	return max(unbroken, time.Duration(w.now-from)-brokenRunPenalty*r.settle)
}

// A pendingTimer follows how long a job has waited, and for what.
type pendingTimer struct {
	wait      queue.Wait
	waitSince reading // Since when the job has shown that wait, if it pends.

	countingFrom reading       // Since when it has pended, or zero while that does not count.
	counted      time.Duration // How long it had pended before.
}

// total is the time that counts toward Limits.PendingTime.
func (t pendingTimer) total(w watch) time.Duration {
	if t.countingFrom == 0 {
		return t.counted
	}
	return t.counted + time.Duration(max(w.now-t.countingFrom, 0))
}

// after returns the timer once a snapshot has shown job. A slow listing can show
// a job that was submitted after it began, so its duration does not count.
func (t pendingTimer) after(job queue.Job, w watch, listingTook time.Duration) pendingTimer {
	switch {
	case job.Phase != queue.Pending:
		t.wait, t.waitSince = "", 0
	case job.Wait != t.wait || t.waitSince == 0:
		t.wait, t.waitSince = job.Wait, w.now
	}
	switch {
	case !countsAsPending(job):
		t.counted, t.countingFrom = t.total(w), 0
	case t.countingFrom == 0:
		t.countingFrom = w.now.plus(listingTook)
	}
	return t
}

// countsAsPending reports whether a job's wait counts toward Limits.PendingTime.
func countsAsPending(job queue.Job) bool {
	return job.Phase == queue.Pending && job.Wait != queue.WaitHeld && job.Wait != queue.WaitHostsDown && job.Wait != queue.WaitSite
}
