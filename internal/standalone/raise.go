package standalone

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file finds how much more a task can have after a limit has killed it.

// retryCeiling returns what a task can ask for at most, as far as is known. Only after
// a limit's kill is that worth asking the scheduler. What it fails to tell is
// found out when it refuses the next job.
func (s *Store) retryCeiling(ctx context.Context, r *record, queueName string, cause queue.Cause) limits {
	most, need := s.configuredCeiling(r), r.asked().Size()
	scheduler := s.opts.Launcher.scheduler()
	if scheduler == nil || cause != queue.CauseMemoryLimit && cause != queue.CauseRunLimit {
		return most
	}
	ctx, cancel := s.inquiry(ctx)
	defer cancel()
	if queueName = cmp.Or(queueName, r.request.Queue); queueName != "" {
		if memory, runTime, err := scheduler.QueueLimits(ctx, queueName); err == nil {
			most = most.within(limits{memory, task.SecondsOf(runTime)})
		}
	}
	if cause == queue.CauseMemoryLimit && len(s.opts.Hosts) == 0 {
		if hosts, err := scheduler.Hosts(ctx); err == nil {
			// A job that asked for all of a host's memory would pend for ever:
			// the host's own system holds some.
			most = most.within(limits{memory: largestMemory(hosts, need) / 20 * 19 / units.MiB * units.MiB})
		}
	}
	return most
}

// configuredCeiling is retryCeiling by the settings alone.
func (s *Store) configuredCeiling(r *record) limits {
	most := limits{cmp.Or(s.opts.MaxMemory, task.MaxBytes), cmp.Or(task.SecondsOf(s.opts.MaxRunTime), task.MaxTimeLimit)}
	return most.within(limits{memory: largestMemory(s.opts.Hosts, r.asked().Size())})
}

// within lowers limits to those that a bound has.
func (l limits) within(bound limits) limits {
	return limits{min(l.memory, cmp.Or(bound.memory, l.memory)), min(l.time, cmp.Or(bound.time, l.time))}
}

// largestMemory returns the memory of the largest host that suits a task, or
// zero if that is unknown.
func largestMemory(hosts []dispatch.Size, need dispatch.Size) (largest int64) {
	for _, host := range hosts {
		if host.Memory == dispatch.Unknown {
			return 0
		} else if fits(need, host) {
			largest = max(largest, host.Memory)
		}
	}
	return largest
}

func helpWithLimit(cause queue.Cause, asked, most limits) string {
	switch {
	case cause == queue.CauseMemoryLimit && asked.memory >= most.memory:
		return "Its hosts, its queue or Standalone.MaxRetryMemory allow no more memory. Make it need less, or retry it with more where it can have that."
	case cause == queue.CauseMemoryLimit:
		return "Retry it with more memory."
	case asked.time == 0 || asked.time >= most.time:
		return "Its queue or Standalone.MaxRetryRunTime allow no more time. Split its work, or submit it to a queue that allows more."
	}
	return "Retry it with more time."
}

// askForLess handles the scheduler's refusal of an attempt that asks for more
// than the task's user did. It queues the task with a smaller raise or, if none
// is worth trying, fails it for the kill that called for more. It reports false
// if the refusal has nothing to do with a raise.
func (r *record) askForLess(why dispatch.Outcome) bool {
	if r.Cancelling || !slices.Contains([]dispatch.Reason{dispatch.ReasonRefused, dispatch.ReasonTooBig, dispatch.ReasonCannotStart}, why.Reason) {
		return false
	}
	var killed task.Attempt
	for _, a := range r.Attempts {
		if !a.StartedAt.IsZero() {
			killed = a
		}
	}
	var what string
	var exhausted bool
	switch {
	case killed.Cause == queue.CauseMemoryLimit && r.Spent.MoreMemory > 0:
		less := halfway(cmp.Or(killed.Memory, killed.PeakMemory), r.Memory, units.MiB)
		r.Memory, what, exhausted = cmp.Or(less, killed.Memory), "memory", less == 0
	case killed.Cause == queue.CauseRunLimit && r.Spent.MoreTime > 0:
		less := halfway(killed.TimeLimit, r.TimeLimit, task.SecondsOf(time.Minute))
		r.TimeLimit, what, exhausted = cmp.Or(less, killed.TimeLimit), "time", less == 0
	default:
		return false
	}
	r.state = task.Queued
	if exhausted {
		r.end(task.Failed, dispatch.Explanation{
			Reason: dispatch.ReasonJobEnded, Sentence: killed.Sentence, Quote: killed.Quote,
			Help: "The scheduler has refused it more " + what + ". Make it need less, or submit it to a queue that allows more.",
		})
	}
	return true
}
