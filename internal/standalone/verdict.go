package standalone

import (
	"cmp"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file and cause.go are the policy on how an attempt ends. They do no I/O
// and read no clock. docs/verdicts.md shows the policy as a table.

const (
	// maxFalseStarts bounds the attempts that end before their command starts.
	// The dispatcher keeps an attempt through the site's faults, so these are
	// deaths that follow the task from host to host.
	maxFalseStarts = 5
	// maxFreeLosses bounds the free attempts of a preemptible task, which may
	// itself be what gets its pod evicted or brings its host down.
	maxFreeLosses = 50
	// maxDoublings bounds the attempts with more memory, and those with more time.
	maxDoublings = 3
	// fileSystemLag is how long a record is awaited that must have been written.
	// NFS may show a directory as it was a minute ago, and some sites allow more.
	fileSystemLag = 5 * time.Minute
	// leastSiteLimit is less memory than any site allows a job that asks for none.
	leastSiteLimit = 64 << 20
)

// evidence is all that is known of an attempt.
type evidence struct {
	// started is false if the command surely never ran, and never will.
	started bool
	// result and stop are the runner's records, if they have come.
	result *runner.Result
	stop   *runner.Stop
	// startedAgain is set if the attempt's own job has started a second time.
	startedAgain bool
	// lagging is set if this attempt's records have been seen to show late.
	lagging bool
	// peak is the most memory that anyone measured. ran is how long the command
	// ran until it ended or was told to, or zero if that is unknown.
	peak int64
	ran  time.Duration

	// job is the scheduler's word, or nil until it says that the job is over.
	// waited is how long ago that was, and settle how long is usual to wait.
	job            *queue.Job
	waited, settle time.Duration
	// inPod is set if there is no runner, so that no record can be late. A pod
	// is preempted by an eviction, which it may bring on itself, and so pays for.
	inPod bool
	// sharedJob is set if the job was a worker, whose time other tasks have used too.
	sharedJob bool

	// preemptible is set if the task may use spot nodes. losses counts its earlier
	// attempts that were preempted or lost their host.
	preemptible bool
	losses      int

	// cancelling is set if the task's user has cancelled it.
	cancelling bool
	// asked is what the attempt asked for, and most what another could.
	asked, most limits
	retries     int
	spent       allowances
}

// limits are what a scheduler kills a job for passing. Zero is none.
type limits struct {
	memory int64
	time   task.Seconds
}

// verdict is how an attempt ended, and what follows.
type verdict struct {
	// next is the task's state: Running if it is too early to tell, Queued for
	// another attempt, or else final.
	next task.State
	// cause is why the attempt failed. inferred is set if the scheduler did
	// not name it, so that it rests on the runner's measures.
	cause    queue.Cause
	inferred bool
	// ask is for the next attempt, and spent counts that one too.
	ask   limits
	spent allowances
}

// judge gives the verdict on an attempt. It depends on nothing but the
// evidence, so it is the same whenever the service comes to ask.
func judge(e evidence) verdict {
	v := verdict{next: task.Running, ask: e.asked, spent: e.spent}
	if e.speaksForItself() {
		e.job = nil // So that the verdict is the one that it would have had at once.
	} else if e.job == nil || e.awaitsRecord() {
		return v
	}
	v.cause, v.inferred = causeOf(e)

	again := false
	switch {
	case e.started && v.cause == "":
		v.next = task.Succeeded
		return v
	case e.cancelling:
		v.next = task.Cancelled
		return v
	case v.cause == queue.CauseOwner, v.cause == queue.CauseAdmin:
	case v.cause == queue.CausePreempted && !e.inPod, isLoss(v.cause) && e.preemptible && e.losses < maxFreeLosses:
		again = true
	case e.sharedJob && (v.cause == queue.CauseRunLimit || v.cause == queue.CauseOtherLimit):
		again = true // In a job of its own, so this comes only once.
	case v.cause == queue.CauseMemoryLimit:
		again = double(&v.ask.memory, cmp.Or(e.asked.memory, e.peak), e.most.memory, &v.spent.MoreMemory)
	case v.cause == queue.CauseRunLimit:
		// With no limit of its own it met the queue's, which no request can pass.
		again = double(&v.ask.time, e.asked.time, e.most.time, &v.spent.MoreTime)
	case !e.started && (v.cause == "" && e.job.Phase != queue.Ended || v.cause == queue.CauseUnwanted):
		again = true // The dispatcher has given it back, and nothing went wrong.
	case !e.started, e.result != nil && e.result.SiteFault:
		v.spent.FalseStarts++
		again = v.spent.FalseStarts < maxFalseStarts
	case v.cause == queue.CauseUnwanted, e.mayHaveSucceeded():
	case e.spent.Retries < e.retries:
		v.spent.Retries++
		again = true
	}
	v.next = task.Failed
	if again {
		v.next = task.Queued
	}
	return v
}

// isLoss reports whether the cause is that a job's host was taken from it.
func isLoss(cause queue.Cause) bool {
	return cause == queue.CausePreempted || cause == queue.CauseHostLost
}

// speaksForItself reports whether the result stands, whatever the scheduler
// may say. No signal came to the job then, but the kernel can still have killed
// one process for the task's memory, and only the scheduler knows of that.
func (e evidence) speaksForItself() bool {
	r := e.result
	if r == nil || r.Version < runner.ResultVersion || r.Interrupted {
		return false
	}
	failedAround := r.Setup || r.SiteFault || r.Error != "" && r.Document == nil && signalOf(r.ExitCode) == 0
	belowAnyLimit := e.asked.memory == 0 && r.PeakMemory < leastSiteLimit && signalOf(r.ExitCode) == 0
	return r.ExitCode == 0 || failedAround || belowAnyLimit
}

// awaitsRecord reports whether a record may yet show that would change the verdict.
func (e evidence) awaitsRecord() bool {
	switch {
	case !e.started, e.inPod, e.requeued():
		return false
	case e.stop != nil:
		// A runner that was told to stop never exits with 0. So it is likely
		// that the job started again, and found nothing to do.
		return e.jobDone() && !e.cancelling && e.waited < max(e.settle, fileSystemLag)
	case e.result != nil:
		return false
	case e.preemptible && e.job.Text == capacity.InstanceGone:
		return false // Nothing more can be written, and its owner allows another run.
	case e.jobDone(), e.job.Cause == queue.CausePreempted, e.job.Cause == queue.CauseOther && e.job.Text == "":
		// The scheduler tells nothing against the command, and the runner has not
		// said that a signal came. So it may have succeeded, even amid a requeue,
		// and must not be failed or run again in haste.
		return e.waited < max(e.settle, fileSystemLag)
	case e.lagging && !e.cancelling:
		// The scheduler's word may be of a copy, or of a kill that came too late.
		return e.waited < max(e.settle, fileSystemLag)
	}
	return e.waited < e.settle
}

// jobDone reports whether the scheduler says that the job exited with 0.
func (e evidence) jobDone() bool { return e.job != nil && e.job.Cause == "" }

// mayHaveSucceeded reports whether all that is wrong is that the result is
// lost. To run the command again is then for a person to decide.
func (e evidence) mayHaveSucceeded() bool {
	return e.started && e.result == nil && e.stop == nil && !e.startedAgain && e.jobDone()
}

// double sets next to twice base, within the limit, if that is more than base.
func double[N ~int64](next *N, base, limit N, spent *int) bool {
	more := min(2*base, limit)
	if more <= base || *spent >= maxDoublings {
		return false
	}
	*next = more
	*spent++
	return true
}

// halfway returns what to ask for after the scheduler has refused a raise from
// had to refused, in whole units. It returns zero if the raise that is left
// would be less than a tenth, and so hardly worth running for.
func halfway[N ~int64](had, refused, unit N) N {
	less := (had + refused) / 2 / unit * unit
	if less-had <= had/10 {
		return 0
	}
	return less
}
