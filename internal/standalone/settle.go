package standalone

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/death"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file gathers the evidence on an attempt, and carries out the verdict.

// reported is what the shared directory has told of the present attempt, kept
// until its verdict.
type reported struct {
	Result *runner.Result `json:"result,omitempty"`
	Stop   *runner.Stop   `json:"stop,omitempty"`
	// LateJobs holds the jobs that started and found the attempt taken.
	LateJobs []string `json:"late_jobs,omitempty"`
	// Purged is set if the attempt's files went before any start was recorded.
	Purged bool `json:"purged,omitempty"`
	// Resubmitted is set if the attempt has had more than one job.
	Resubmitted bool `json:"resubmitted,omitempty"`
	// Lagging is set if the job was over, or taken for lost, before any record of its start showed.
	Lagging bool `json:"lagging,omitempty"`
}

// start makes a submitted task Running, with no word from a runner.
func (r *record) start(job queue.Job) {
	r.state, r.Lagging = task.Running, job.Phase == queue.Ended
	a := r.attempt()
	a.StartedAt, a.JobID, a.Host = now(), cmp.Or(job.ID, a.JobID), job.Host
	if job.Details().StartedAt != 0 {
		a.StartedAt = notBefore(job.Details().StartedAt, a.CreatedAt)
	}
}

// notBefore converts a scheduler's time, which is in whole seconds and by another
// clock, and so may seem to precede what led to it.
func notBefore(unixSeconds int64, earliest time.Time) time.Time {
	if t := time.Unix(unixSeconds, 0).UTC(); t.After(earliest) {
		return t
	}
	return earliest
}

// wordOn returns what a job's end says of the present attempt. That is nothing
// if the job is an earlier attempt's, or a copy that found the attempt taken.
func (r *record) wordOn(job queue.Job) queue.Job {
	own := r.attempt().JobID
	earlier := slices.ContainsFunc(r.Attempts, func(a task.Attempt) bool { return a.JobID == job.ID })
	if job.ID != "" && job.ID != own && (earlier || own != "" && r.state == task.Running) {
		return queue.Job{ID: own, Phase: queue.Ended, Cause: queue.CauseVanished}
	}
	return job
}

// evidence gathers what is stored, with the scheduler's word if there is one.
func (s *Store) evidence(r *record, job *queue.Job) evidence {
	a := r.attempt()
	e := evidence{
		started: r.state == task.Running, result: r.Result, stop: r.Stop, startedAgain: slices.Contains(r.LateJobs, a.JobID),
		peak: a.PeakMemory, job: job, settle: s.opts.SettleTime, inPod: s.opts.Launcher.inPod(),
		cancelling: r.Cancelling, asked: limits{a.Memory, a.TimeLimit}, retries: r.request.Retries, spent: r.Spent,
	}
	e.preemptible, e.lagging = r.request.Preemptible, r.Lagging
	for _, earlier := range r.Attempts {
		if isLoss(earlier.Cause) {
			e.losses++
		}
	}
	if r.Stop != nil {
		e.ran = r.Stop.At.Sub(a.StartedAt)
	} else if !a.EndedAt.IsZero() {
		e.ran = a.EndedAt.Sub(a.StartedAt)
	}
	if job != nil {
		e.peak = max(e.peak, job.PeakMemory)
		// An earlier job may have run the command, and its records not have shown before the purge.
		e.started = e.started || r.Purged && (r.Resubmitted || !neverRan(*job))
	}
	return e
}

// neverRan reports whether a job's end shows that its runner did not get as
// far as the command, or could not be run itself.
func neverRan(job queue.Job) bool {
	if namesCause(job) { // Its exit code may be that of a second start.
		return job.Host == ""
	}
	return job.ExitKnown && job.ExitCode >= runner.ExitSetup && job.ExitCode <= runner.ExitNotFound
}

// conclude ends the attempt that c names, whose job is over, unless it is too
// early to tell how. note, if set, first adds to the record what the caller knows.
func (s *Store) conclude(ctx context.Context, c dispatch.Container, how dispatch.Outcome, note func(*record)) (dispatch.Container, error) {
	gather := func(r *record) (e evidence, ok bool) {
		if r == nil || !held(r.state) || len(r.Attempts) != c.Attempt || r.container().State != c.State {
			return e, false
		}
		if note != nil {
			note(r)
		}
		return s.evidence(r, new(r.wordOn(how.Job))), true
	}
	r, err := s.Upstream().peek(ctx, c.ID)
	e, ok := gather(r)
	if err != nil || !ok {
		return containerOf(c.ID, r), err
	}
	var waited time.Duration
	if e.started {
		waited = s.waited(c.ID)
	}
	e.waited = waited
	foreseen := judge(e)
	if foreseen.next == task.Running {
		return r.container(), nil
	}
	most := s.retryCeiling(ctx, r, e.job.Queue, foreseen.cause) // It may ask the scheduler, so it cannot be part of the write.
	return s.Upstream().edit(ctx, c.ID, func(r *record) bool {
		e, ok := gather(r)
		e.waited, e.most = waited, most
		return ok && r.settle(e, how.Sentence)
	})
}

// settle carries out the verdict on the present attempt, and reports false if
// there is none yet. ending is the dispatcher's account of the job's end.
func (r *record) settle(e evidence, ending string) bool {
	v := judge(e)
	if v.next == task.Running {
		return false
	}
	a := r.closeAttempt(*cmp.Or(e.job, &queue.Job{}))
	a.Cause = v.cause
	if v.next == task.Cancelled && (v.cause == queue.CauseOwner || v.cause == queue.CauseSignal) {
		a.Cause = queue.CauseUnwanted // The kill was ours, though a new process cannot know that.
	}
	a.Sentence = r.sentence(e, v, ending)
	r.Spent = v.spent
	if v.ask != e.asked {
		r.Memory, r.TimeLimit = v.ask.memory, v.ask.time
	}
	r.reported = reported{}
	r.Alone = r.Alone || a.Worker != "" && slices.Contains([]queue.Cause{queue.CauseMemoryLimit, queue.CauseRunLimit, queue.CauseOtherLimit}, v.cause)

	why := dispatch.Explanation{Reason: dispatch.ReasonJobEnded, Sentence: a.Sentence, Quote: a.Quote, Help: help(e, v)}
	switch {
	case v.next == task.Queued:
		r.state = task.Queued
		return true
	case v.next == task.Cancelled:
		why = cancelledByUser
	case v.spent.FalseStarts >= maxFalseStarts:
		why.Reason, why.Sentence = dispatch.ReasonCannotStart, fmt.Sprintf("Its job ended %d times before the command could start.", maxFalseStarts)
		why.Help = "Check that compute nodes see this program and the shared directory; the job's report may say more."
		if e.inPod {
			why.Help = "Ask the cluster's administrator why its pods are turned away, or fail in an init container."
		}
	case e.started && (v.cause == "" || v.cause == queue.CauseExitCode):
		why.Reason = dispatch.ReasonComplete
	}
	r.end(v.next, why)
	return true
}

// closeAttempt completes the present attempt with what its job tells.
func (r *record) closeAttempt(job queue.Job) *task.Attempt {
	a := r.attempt()
	if job.Details().EndedAt != 0 && !a.StartedAt.IsZero() {
		a.EndedAt = notBefore(job.Details().EndedAt, a.StartedAt)
	}
	a.EndedAt = cmp.Or(a.EndedAt, now())
	a.JobID, a.Host = cmp.Or(a.JobID, job.ID), cmp.Or(a.Host, job.Host)
	a.Queue = cmp.Or(job.Queue, a.Queue)
	a.PeakMemory, a.Quote = max(a.PeakMemory, job.PeakMemory), job.Text
	// A job that exits with 0 and leaves no result may be a copy that did nothing.
	if a.ExitCode == nil && job.ExitKnown && job.ExitCode != 0 {
		a.ExitCode = new(int(job.ExitCode))
	}
	return a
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
	started := r.state == task.Running || r.Purged
	if held(r.state) {
		a := r.closeAttempt(why.Job)
		a.Cause, a.Sentence, a.Quote = queue.CauseUnwanted, why.Sentence, why.Quote
	}
	r.reported = reported{}
	if started || !r.askForLess(why) {
		r.end(state, why.Explanation)
	}
}

// sentence says how the present attempt, which is closed, ended.
func (r *record) sentence(e evidence, v verdict, ending string) string {
	a, where := r.attempt(), on(r.attempt().Host)
	facts := death.Facts{
		Cause: a.Cause, Scheduler: "the scheduler", ExitCode: a.ExitCode,
		Memory: a.Memory, PeakMemory: a.PeakMemory, TimeLimit: a.TimeLimit.Duration(),
	}
	if e.stop != nil {
		facts.ExitCode = new(128 + e.stop.Signal)
	}
	switch {
	case !e.started:
		return strings.TrimSpace("The command never started. " + ending)
	case a.Cause == "":
		return fmt.Sprintf("It succeeded%s.", where)
	case e.sharedJob && (a.Cause == queue.CauseRunLimit || a.Cause == queue.CauseOtherLimit):
		return fmt.Sprintf("Its worker%s was killed at a limit that all its tasks had used up together.", where)
	case a.Cause == queue.CausePreempted && !e.inPod:
		return fmt.Sprintf("Its job%s was requeued or preempted by the scheduler.", where)
	case a.Cause == queue.CauseOwner && v.inferred:
		return fmt.Sprintf("Its job%s was killed with the signal that bkill sends; the scheduler does not say by whom.", where)
	case a.Cause == queue.CauseOwner && e.job.Text == "":
		return fmt.Sprintf("Its job%s was killed by its owner or an administrator.", where)
	case a.Cause != queue.CauseUnwanted && v.inferred:
		return fmt.Sprintf("Its job%s %s, to judge by the runner's measures.", where, facts.Phrase())
	case r.Purged && e.result == nil && !namesCause(*e.job):
		return "Its files were removed from the shared directory, so nobody can tell whether its command ran."
	case a.Cause != queue.CauseExitCode && a.Cause != queue.CauseOther:
	case e.result == nil:
		facts.Cause = "" // The job's exit code is not the command's.
	case e.result.Error != "":
		return fmt.Sprintf("It failed%s: %s.", where, e.result.Error)
	case a.Cause == queue.CauseOther && (e.toldToStop() || e.result.ExitCode == 0):
		return fmt.Sprintf("Its job%s was ended by the scheduler.", where)
	default:
		return fmt.Sprintf("It failed%s with exit code %d.", where, e.result.ExitCode)
	}
	return fmt.Sprintf("Its job%s %s.", where, facts.Phrase())
}

// help says what to do about a task that has failed.
func help(e evidence, v verdict) string {
	switch {
	case v.cause == queue.CauseMemoryLimit, v.cause == queue.CauseRunLimit:
		return helpWithLimit(v.cause, e.asked, e.most)
	case e.job != nil && e.job.Details().Help != "":
		return e.job.Details().Help
	case e.mayHaveSucceeded():
		return "Its job exited with 0, so it may have done its work. Look at its output before you retry it."
	case v.cause != "" && e.result != nil && e.result.ExitCode == 0:
		return "Its command exited with 0, but only after it was told to stop, so its work may be unfinished."
	}
	return ""
}
