package standalone

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/death"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	// maxFalseStarts bounds the attempts whose jobs end before their command starts.
	maxFalseStarts = 5
	// maxDoublings bounds the attempts with more memory, and those with more time.
	maxDoublings = 3
)

// killSignals are those by which schedulers end jobs.
var killSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU}

// looksKilled reports whether the scheduler may have had a hand in a result.
// The kernel may kill just one process of a pipeline, which then fails plainly.
func looksKilled(r runner.Result, memory int64) bool {
	return r.Interrupted || slices.Contains(killSignals, syscall.Signal(r.ExitCode-128)) ||
		r.ExitCode != 0 && nearLimit(r.PeakMemory, memory)
}

func nearLimit(used, limit int64) bool { return limit > 0 && used >= limit-limit/10 }

// start makes a submitted task Running, with no word from a runner.
func (r *record) start(job queue.Job) {
	r.state = task.Running
	a := r.attempt()
	a.StartedAt, a.JobID, a.Host = now(), job.ID, job.Host
}

// closeAttempt completes the present attempt with what its job tells.
func (r *record) closeAttempt(job queue.Job) *task.Attempt {
	a := r.attempt()
	a.EndedAt = cmp.Or(a.EndedAt, now())
	a.JobID, a.Host = cmp.Or(a.JobID, job.ID), cmp.Or(a.Host, job.Host)
	a.PeakMemory, a.Quote = max(a.PeakMemory, job.PeakMemory), job.Text
	// A job that exits with 0 and leaves no result is a copy that did nothing.
	if a.ExitCode == nil && job.ExitKnown && job.ExitCode != 0 {
		a.ExitCode = new(int(job.ExitCode))
	}
	return a
}

// giveBack ends an attempt that never started.
func (r *record) giveBack(why dispatch.Outcome) {
	a := r.closeAttempt(why.Job)
	a.Cause, a.Sentence = why.Job.Cause, strings.TrimSpace("The command never started. "+why.Sentence)
	if (why.Reason == dispatch.ReasonJobEnded || a.Cause != "") && a.Cause != queue.CauseUnwanted {
		r.Spent.FalseStarts++
	}
	switch {
	case r.Cancelling:
		r.end(task.Cancelled, cancelledByUser)
	case r.Spent.FalseStarts >= maxFalseStarts:
		r.end(task.Failed, dispatch.Explanation{
			Reason:   dispatch.ReasonCannotStart,
			Sentence: fmt.Sprintf("Its job ended %d times before the command could start.", maxFalseStarts),
			Quote:    a.Quote,
			Help:     "Check that compute nodes see this program and the shared directory; the job's report may say more.",
		})
	default:
		r.state = task.Queued
	}
}

// abandon ends a task because the dispatcher says so.
func (r *record) abandon(why dispatch.Outcome) {
	state := task.Failed
	if r.Cancelling {
		why.Explanation = cancelledByUser
	}
	if slices.Contains([]dispatch.Reason{dispatch.ReasonCancelled, dispatch.ReasonOperator, dispatch.ReasonNotWanted}, why.Reason) {
		state = task.Cancelled
	}
	if held(r.state) {
		a := r.closeAttempt(why.Job)
		a.Cause, a.Sentence, a.Quote = queue.CauseUnwanted, why.Sentence, why.Quote
	}
	r.end(state, why.Explanation)
}

// settle ends an attempt that started, by its result, if it has one, and by
// how its job ended, if that is known. It ends the task or queues it again.
func (s *Store) settle(r *record, how dispatch.Outcome) {
	a, result := r.closeAttempt(how.Job), r.Result
	r.Result = nil
	a.Cause = causeOf(*a, result, how.Job.Cause)
	if r.Cancelling && (result == nil || looksKilled(*result, 0)) {
		a.Cause = queue.CauseUnwanted
	}
	a.Sentence = sentenceOf(*a, result)
	why := dispatch.Explanation{Reason: dispatch.ReasonJobEnded, Sentence: a.Sentence, Quote: a.Quote}
	if a.Cause == "" || a.Cause == queue.CauseExitCode {
		why.Reason = dispatch.ReasonComplete
	}
	switch {
	case a.Cause == "":
		r.end(task.Succeeded, why)
	case r.Cancelling:
		r.end(task.Cancelled, cancelledByUser)
	case s.tryAgain(r):
		r.state = task.Queued
	default:
		why.Help = helps[a.Cause]
		r.end(task.Failed, why)
	}
}

// causeOf returns why an attempt failed, or "" if it did not.
func causeOf(a task.Attempt, result *runner.Result, job queue.Cause) queue.Cause {
	switch job {
	case "", queue.CauseExitCode, queue.CauseSignal, queue.CauseVanished, queue.CauseOther:
	default:
		return job // A command that catches the kill and exits with 0 has still not done its work.
	}
	// The scheduler has forgotten the job, but the figures still speak.
	if job == queue.CauseVanished && result != nil && result.ExitCode != 0 {
		if nearLimit(a.PeakMemory, a.Memory) {
			return queue.CauseMemoryLimit
		} else if a.TimeLimit > 0 && nearLimit(int64(a.EndedAt.Sub(a.StartedAt)), int64(a.TimeLimit.Duration())) {
			return queue.CauseRunLimit
		}
	}
	switch {
	case result == nil && (job == "" || job == queue.CauseExitCode):
		return queue.CauseOther
	case result == nil, job == queue.CauseOther:
		return job
	case result.Signal != 0, job == queue.CauseSignal, job == queue.CauseVanished && result.Interrupted:
		return queue.CauseSignal
	case result.Setup:
		return queue.CauseOther
	case result.ExitCode != 0 || result.Error != "":
		return queue.CauseExitCode
	}
	return ""
}

var helps = map[queue.Cause]string{
	queue.CauseMemoryLimit: "Retry it with more memory.",
	queue.CauseRunLimit:    "Retry it with more time.",
}

func sentenceOf(a task.Attempt, result *runner.Result) string {
	where := on(a.Host)
	facts := death.Facts{
		Cause: a.Cause, Scheduler: "the scheduler", ExitCode: a.ExitCode,
		Memory: a.Memory, PeakMemory: a.PeakMemory, TimeLimit: a.TimeLimit.Duration(),
	}
	switch {
	case a.Cause == "":
		return fmt.Sprintf("It succeeded%s.", where)
	case a.Cause != queue.CauseExitCode && a.Cause != queue.CauseOther:
	case result == nil:
		facts.Cause = "" // The job's exit code is not the command's.
	case result.Error != "":
		return fmt.Sprintf("It failed%s: %s.", where, result.Error)
	default:
		return fmt.Sprintf("It failed%s with exit code %d.", where, result.ExitCode)
	}
	return fmt.Sprintf("Its job%s %s.", where, facts.Phrase())
}

// tryAgain reports whether a failed attempt gets another, and spends the allowance.
func (s *Store) tryAgain(r *record) bool {
	switch a := r.attempt(); a.Cause {
	case queue.CauseMemoryLimit:
		base := cmp.Or(a.Memory, a.PeakMemory)
		return double(&r.Memory, base, s.memoryCap(r), &r.Spent.MoreMemory)
	case queue.CauseRunLimit:
		// With no limit of its own it met the queue's, which no request can pass.
		limit := cmp.Or(task.SecondsOf(s.opts.MaxRunTime), task.MaxTimeLimit)
		return double(&r.TimeLimit, a.TimeLimit, limit, &r.Spent.MoreTime)
	case queue.CauseOwner, queue.CauseAdmin, queue.CauseUnwanted:
		return false // Somebody wanted it stopped.
	}
	if r.Spent.Retries >= r.request.Retries {
		return false
	}
	r.Spent.Retries++
	return true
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

// memoryCap is the most that a retry may ask for, and a declared host can give.
func (s *Store) memoryCap(r *record) int64 {
	limit := cmp.Or(s.opts.MaxMemory, task.MaxBytes)
	need := SpecOf(r.asked()).Size
	var largest int64
	for _, host := range s.opts.Hosts {
		if host.Memory == dispatch.Unknown {
			return limit
		} else if fits(need, host) {
			largest = max(largest, host.Memory)
		}
	}
	return min(limit, cmp.Or(largest, limit))
}
