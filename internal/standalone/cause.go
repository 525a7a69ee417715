package standalone

import (
	"slices"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// causeOf returns why an attempt failed, or "" if it did not, and whether that
// is inferred for want of the scheduler's word.
func causeOf(e evidence) (cause queue.Cause, inferred bool) {
	switch {
	case e.job == nil:
		return ownCause(*e.result), false
	case !e.started, namesCause(*e.job):
		return e.job.Cause, false // A command that catches a kill and exits with 0 has still not done its work.
	case e.requeued():
		return queue.CausePreempted, false
	case e.job.Cause == queue.CauseOther && (e.job.Text != "" || e.inPod):
		return queue.CauseOther, false
	}
	if cause := e.byMeasure(); cause != "" {
		return cause, true
	}
	switch {
	case e.toldToStop():
		return queue.CauseSignal, false
	case e.result == nil && (e.job.Cause == "" || e.job.Cause == queue.CauseExitCode):
		return queue.CauseOther, false // The job's exit code is not the command's.
	case e.result == nil, e.job.Cause == queue.CauseSignal:
		return e.job.Cause, false
	case ownCause(*e.result) == "" && !e.jobDone() && e.job.Cause != queue.CauseVanished:
		return queue.CauseSignal, false // One that the runner missed.
	}
	return ownCause(*e.result), false
}

// namesCause reports whether the scheduler says who or what ended a job, and
// not merely how it exited.
func namesCause(job queue.Job) bool {
	return !slices.Contains([]queue.Cause{"", queue.CauseExitCode, queue.CauseSignal, queue.CauseVanished, queue.CauseOther}, job.Cause)
}

// ownCause is what a result says, taken by itself.
func ownCause(r runner.Result) queue.Cause {
	switch {
	case r.Signal != 0:
		return queue.CauseSignal
	case r.Setup, r.SiteFault:
		return queue.CauseOther
	case r.ExitCode != 0 || r.Error != "":
		return queue.CauseExitCode
	}
	return ""
}

// fromOldRunner reports whether the result is from a runner that did not record
// which signal came, and exited with the command's own code.
func (e evidence) fromOldRunner() bool {
	return !e.inPod && e.result != nil && e.result.Version < runner.ResultVersion
}

// toldToStop reports whether a signal asked the job to end.
func (e evidence) toldToStop() bool {
	return e.stop != nil || e.fromOldRunner() && e.result.Interrupted
}

// requeued reports whether the scheduler cut the command short, and then
// started its job again. A command that had come to its own end stands by that.
func (e evidence) requeued() bool {
	if e.fromOldRunner() {
		return e.toldToStop() && e.result.ExitCode != 0 && e.jobDone() // Only a second start can have exited with 0.
	}
	return e.startedAgain && (e.toldToStop() || e.result == nil)
}

// signal returns the signal that asked the job to end, as far as anyone tells.
func (e evidence) signal() syscall.Signal {
	switch {
	case e.stop != nil:
		return syscall.Signal(e.stop.Signal)
	case e.toldToStop():
		return signalOf(e.result.ExitCode)
	case e.result == nil && e.job.ExitKnown:
		return signalOf(int(e.job.ExitCode))
	}
	return 0
}

// signalOf returns the signal that a shell's exit code stands for, if any.
func signalOf(code int) syscall.Signal {
	if code > 128 && code < 128+32 {
		return syscall.Signal(code - 128)
	}
	return 0
}

// byMeasure says why a job was killed where the scheduler does not: volclava
// never does, and LSF forgets. It returns "" if the measures tell nothing.
func (e evidence) byMeasure() queue.Cause {
	// The runner's samples and clock are not the scheduler's.
	reached := func(used, limit int64) bool { return limit > 0 && used >= limit-limit/20 }
	atMemory := reached(e.peak, e.asked.memory)
	atTime := reached(int64(e.ran), int64(e.asked.time.Duration()))
	signalled := e.toldToStop() || e.result != nil && e.result.Interrupted
	failed := e.result == nil && !e.jobDone() || e.result != nil && e.result.ExitCode != 0
	noResultOrSIGKILL := e.result == nil || signalOf(e.result.ExitCode) == syscall.SIGKILL

	switch signal := e.signal(); {
	// LSF scales a run limit by the host's speed, so it may come much earlier
	// than was asked. It is never less than a minute before that.
	case signal == syscall.SIGUSR2 && (e.ran == 0 || e.ran >= max(e.asked.time.Duration(), time.Minute)/4):
		return queue.CauseRunLimit
	case signal == syscall.SIGXCPU:
		return queue.CauseOtherLimit
	case atMemory && (e.toldToStop() || failed && (noResultOrSIGKILL || e.job.Cause == queue.CauseVanished)):
		return queue.CauseMemoryLimit
	case atTime && signalled:
		return queue.CauseRunLimit
	case signal == syscall.SIGINT: // The first that bkill sends.
		return queue.CauseOwner
	}
	return ""
}
