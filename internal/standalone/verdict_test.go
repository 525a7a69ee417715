package standalone

import (
	"os"
	"strings"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A fact changes the evidence on an attempt that asked for 1 GiB and an hour,
// has one retry, and has started.
type fact func(*evidence)

func evidenceOf(facts ...fact) evidence {
	e := evidence{started: true, settle: time.Minute, retries: 1, asked: limits{gib, 3600}, most: limits{64 * gib, 99 * 3600}}
	for _, f := range facts {
		f(&e)
	}
	return e
}

func exit(code int) fact {
	return func(e *evidence) {
		e.result, e.ran = &runner.Result{Version: runner.ResultVersion, ExitCode: code}, time.Minute
	}
}

// got and the other facts about the result must follow exit.
func got(signal syscall.Signal) fact {
	return func(e *evidence) {
		if e.ran = time.Minute; e.result != nil {
			e.result.Interrupted = true
		}
		if signal != syscall.SIGUSR1 {
			e.stop = &runner.Stop{Signal: int(signal)}
		}
	}
}

func lsfSays(cause queue.Cause) fact { return func(e *evidence) { e.job = &queue.Job{Cause: cause} } }
func ranFor(d time.Duration) fact    { return func(e *evidence) { e.ran = d } }
func waited(d time.Duration) fact    { return func(e *evidence) { e.waited = d } }
func peak(bytes int64) fact          { return func(e *evidence) { e.peak = bytes } }
func firstRunner(e *evidence)        { e.result.Version, e.stop = 0, nil }
func notFound(e *evidence)           { e.result.Error = "cannot find the command" }
func siteFault(e *evidence)          { e.result.Setup, e.result.SiteFault = true, true }
func startedAgain(e *evidence)       { e.startedAgain = true }
func lagging(e *evidence)            { e.lagging = true }
func unstarted(e *evidence)          { e.started = false }
func cancelling(e *evidence)         { e.cancelling = true }
func noMemoryAsked(e *evidence)      { e.asked.memory = 0 }
func retriesSpent(e *evidence)       { e.spent.Retries = 1 }
func preemptible(e *evidence)        { e.preemptible = true }
func pod(e *evidence)                { e.inPod = true }

var (
	jobDone = lsfSays("")
	// noReason is how volclava reports every failure.
	noReason  = lsfSays(queue.CauseOther)
	forgotten = lsfSays(queue.CauseVanished)
	settled   = waited(time.Minute)
	sigint    = got(syscall.SIGINT)
)

type example struct {
	facts []fact
	next  task.State
	cause queue.Cause
	spent allowances
	ask   limits // Zero for no change.
}

func given(facts ...fact) example { return example{facts: facts} }

func (x example) then(next task.State, cause queue.Cause) example {
	x.next, x.cause = next, cause
	return x
}

func (x example) waits() example { return x.then(task.Running, "") }

func (x example) spends(spent allowances) example {
	x.spent = spent
	return x
}

func (x example) retried(cause queue.Cause) example {
	return x.then(task.Queued, cause).spends(allowances{Retries: 1})
}

func (x example) getsMemory(bytes int64) example {
	x.ask = limits{bytes, 3600}
	return x.then(task.Queued, queue.CauseMemoryLimit).spends(allowances{MoreMemory: 1})
}

func (x example) getsHours(hours task.Seconds) example {
	x.ask = limits{gib, hours * 3600}
	return x.then(task.Queued, queue.CauseRunLimit).spends(allowances{MoreTime: 1})
}

// verdicts is the table in the manual, with examples of each row.
var verdicts = []struct {
	evidence, verdict string
	examples          []example
}{
	{"Exit 0, and no signal came to the job", "Succeeded, at once.", []example{
		given(exit(0)).then(task.Succeeded, ""),
		given(exit(0), cancelling).then(task.Succeeded, ""),
		given(exit(0), lsfSays(queue.CauseHostLost)).then(task.Succeeded, ""),
		given(exit(0), startedAgain, jobDone).then(task.Succeeded, ""),
		given(exit(0), firstRunner, jobDone).then(task.Succeeded, ""),
		given(exit(0), firstRunner, forgotten).then(task.Succeeded, ""),
	}},
	{"A failure in which the scheduler can have had no part", "It counts at once.", []example{
		given(exit(1), noMemoryAsked).retried(queue.CauseExitCode),
		given(exit(1), noMemoryAsked, lsfSays(queue.CauseOwner)).retried(queue.CauseExitCode),
		given(exit(127), notFound).retried(queue.CauseExitCode),
	}},
	{"Any other end, while the job is not over", "Wait for the scheduler's word.", []example{
		given(exit(1)).waits(),
		given(exit(137), noMemoryAsked).waits(),
		given(exit(1), noMemoryAsked, func(e *evidence) { e.result.PeakMemory = gib }).waits(),
		given(exit(0), sigint).waits(),
		given(exit(0), got(syscall.SIGUSR1)).waits(),
		given(exit(0), firstRunner).waits(),
		given(sigint, startedAgain).waits(),
	}},
	{"The job is over, and a record that could matter has not shown", "Wait: five minutes if the scheduler lists it as requeued, or with no cause or failing exit code, or if not even its start had shown; else the settle time.", []example{
		given(jobDone, waited(299*time.Second)).waits(),
		given(exit(0), sigint, jobDone, waited(299*time.Second)).waits(),
		given(lsfSays(queue.CausePreempted), waited(299*time.Second)).waits(),
		given(forgotten, waited(59*time.Second)).waits(),
		given(lsfSays(queue.CauseOwner), lagging, waited(299*time.Second)).waits(),
		given(noReason, waited(299*time.Second)).waits(),
	}},
	{"Exit 0 after nothing but SIGUSR1, and the job is DONE", "Succeeded.", []example{
		given(exit(0), got(syscall.SIGUSR1), jobDone).then(task.Succeeded, ""),
		given(exit(0), got(syscall.SIGUSR1), forgotten).then(task.Succeeded, ""),
	}},
	{"You cancelled the task", "Cancelled.", []example{
		given(exit(0), sigint, cancelling, jobDone).then(task.Cancelled, queue.CauseOwner),
		given(sigint, cancelling, lsfSays(queue.CauseMemoryLimit)).then(task.Cancelled, queue.CauseMemoryLimit),
		given(unstarted, cancelling, lsfSays(queue.CauseUnwanted)).then(task.Cancelled, queue.CauseUnwanted),
	}},
	{"A person killed the job, pending or running", "Failed, whatever the exit code, and not tried again.", []example{
		given(exit(0), sigint, lsfSays(queue.CauseOwner)).then(task.Failed, queue.CauseOwner),
		given(exit(0), firstRunner, lsfSays(queue.CauseOwner)).then(task.Failed, queue.CauseOwner),
		given(peak(2*gib), lsfSays(queue.CauseAdmin), settled).then(task.Failed, queue.CauseAdmin),
		given(unstarted, lsfSays(queue.CauseOwner)).then(task.Failed, queue.CauseOwner),
		given(exit(0), sigint, noReason).then(task.Failed, queue.CauseOwner),
		given(sigint, peak(gib*9/10), forgotten).then(task.Failed, queue.CauseOwner),
		given(exit(130), sigint, firstRunner, noReason).then(task.Failed, queue.CauseOwner),
		given(exit(0), sigint, jobDone, waited(5*time.Minute)).then(task.Failed, queue.CauseOwner),
	}},
	{"The scheduler requeued, preempted or reclaimed the job", "`preempted`. A new attempt, free of charge.", []example{
		given(exit(0), sigint, startedAgain, jobDone).then(task.Queued, queue.CausePreempted),
		given(startedAgain, jobDone).then(task.Queued, queue.CausePreempted),
		given(sigint, peak(gib), startedAgain, forgotten).then(task.Queued, queue.CausePreempted),
		given(exit(130), sigint, firstRunner, jobDone).then(task.Queued, queue.CausePreempted),
		given(exit(143), lsfSays(queue.CausePreempted)).then(task.Queued, queue.CausePreempted),
		given(unstarted, lsfSays(queue.CausePreempted)).then(task.Queued, queue.CausePreempted),
	}},
	{"A preemptible task was evicted, or lost its host", "A new attempt, free of charge, up to 50 times. No record is awaited from an instance that the cloud says is gone.", []example{
		given(preemptible, lsfSays(queue.CausePreempted), func(e *evidence) { e.job.Text = capacity.InstanceGone }).then(task.Queued, queue.CausePreempted),
		given(preemptible, pod, lsfSays(queue.CausePreempted)).then(task.Queued, queue.CausePreempted),
		given(preemptible, pod, unstarted, lsfSays(queue.CauseHostLost)).then(task.Queued, queue.CauseHostLost),
		given(preemptible, lsfSays(queue.CauseHostLost), settled).then(task.Queued, queue.CauseHostLost),
		given(preemptible, pod, lsfSays(queue.CausePreempted), func(e *evidence) { e.losses = 50 }).retried(queue.CausePreempted),
		given(preemptible, pod, lsfSays(queue.CauseAdmin)).then(task.Failed, queue.CauseAdmin),
	}},
	{"A memory or time limit", "A new attempt with more, while there is more to be had.", []example{
		given(exit(1), lsfSays(queue.CauseMemoryLimit)).getsMemory(2 * gib),
		given(noMemoryAsked, peak(3*gib), settled, lsfSays(queue.CauseMemoryLimit)).getsMemory(6 * gib),
		given(sigint, lsfSays(queue.CauseMemoryLimit), func(e *evidence) { e.most.memory = gib + 5 }).getsMemory(gib + 5),
		given(exit(130), sigint, peak(gib), noReason).getsMemory(2 * gib),
		given(exit(137), peak(gib), lsfSays(queue.CauseSignal)).getsMemory(2 * gib),
		given(exit(0), got(syscall.SIGUSR2), lsfSays(queue.CauseRunLimit)).getsHours(2),
		given(exit(0), got(syscall.SIGUSR2), ranFor(20*time.Minute), noReason).getsHours(2),
		given(exit(0), got(syscall.SIGUSR1), ranFor(59*time.Minute), jobDone).getsHours(2),
		given(sigint, lsfSays(queue.CauseMemoryLimit), func(e *evidence) { e.most.memory = gib }).then(task.Failed, queue.CauseMemoryLimit),
		given(settled, lsfSays(queue.CauseRunLimit), func(e *evidence) { e.asked.time = 0 }).then(task.Failed, queue.CauseRunLimit),
		given(settled, lsfSays(queue.CauseRunLimit), func(e *evidence) { e.spent.MoreTime = 3 }).then(task.Failed, queue.CauseRunLimit).spends(allowances{MoreTime: 3}),
	}},
	{"The command never started", "A new attempt, free of charge. The fifth in all fails the task.", []example{
		given(unstarted, func(e *evidence) { e.job = &queue.Job{Phase: queue.Pending} }).then(task.Queued, ""),
		given(unstarted, func(e *evidence) { e.job = &queue.Job{Phase: queue.Ended} }).then(task.Queued, "").spends(allowances{FalseStarts: 1}),
		given(unstarted, noReason).then(task.Queued, queue.CauseOther).spends(allowances{FalseStarts: 1}),
		given(exit(125), siteFault).then(task.Queued, queue.CauseOther).spends(allowances{FalseStarts: 1}),
		given(unstarted, noReason, func(e *evidence) { e.spent.FalseStarts = 4 }).then(task.Failed, queue.CauseOther).spends(allowances{FalseStarts: 5}),
	}},
	{"The job is DONE, and its result never showed", "Failed, and not tried again: it may have done its work.", []example{
		given(jobDone, waited(5*time.Minute)).then(task.Failed, queue.CauseOther),
	}},
	{"Any other failure", "A new attempt, as often as `--retries` allows.", []example{
		given(exit(1), peak(2*gib), noReason).retried(queue.CauseExitCode),
		given(exit(130), lsfSays(queue.CauseExitCode)).retried(queue.CauseExitCode),
		given(exit(99), startedAgain, jobDone).retried(queue.CauseExitCode),
		given(exit(0), got(syscall.SIGTERM), lsfSays(queue.CauseSignal)).retried(queue.CauseSignal),
		given(exit(0), got(syscall.SIGUSR2), noReason).retried(queue.CauseSignal),
		given(exit(0), got(syscall.SIGXCPU), noReason).retried(queue.CauseOtherLimit),
		given(exit(0), sigint, firstRunner, jobDone).retried(queue.CauseSignal),
		given(exit(0), firstRunner, noReason).retried(queue.CauseSignal),
		given(forgotten, waited(time.Minute)).retried(queue.CauseVanished),
		given(lsfSays(queue.CauseHostLost), waited(time.Minute)).retried(queue.CauseHostLost),
		given(pod, lsfSays(queue.CausePreempted)).retried(queue.CausePreempted),
		given(exit(1), retriesSpent, noReason).then(task.Failed, queue.CauseExitCode).spends(allowances{Retries: 1}),
	}},
}

func (*Suite) TestVerdicts(c *check.C) {
	table := "| Evidence | Verdict |\n|---|---|\n"
	for _, row := range verdicts {
		table += "| " + row.evidence + " | " + row.verdict + " |\n"
		for i, x := range row.examples {
			e := evidenceOf(x.facts...)
			if x.ask == (limits{}) {
				x.ask = e.asked
			}
			v := judge(e)
			c.Check([]any{v.next, v.cause, v.spent, v.ask}, check.DeepEquals, []any{x.next, x.cause, x.spent, x.ask},
				check.Commentf("%s, example %d", row.evidence, i+1))
		}
	}
	manual, err := os.ReadFile("../../docs/verdicts.md")
	c.Assert(err, check.IsNil)
	c.Check(strings.Contains(string(manual), table+"\n"), check.Equals, true, check.Commentf("the manual must have:\n%s", table))
}

// Whatever else is known, only exit code 0 with no call to stop is a success,
// and nothing waits once the job is over and the file system has had its time.
func (*Suite) TestNoEvidenceMakesAFalseSuccessOrAnEndlessWait(c *check.C) {
	none := func(*evidence) {}
	causes := []fact{none}
	for _, cause := range []queue.Cause{
		"", queue.CauseMemoryLimit, queue.CauseRunLimit, queue.CauseOtherLimit, queue.CauseOwner, queue.CauseAdmin, queue.CausePreempted,
		queue.CauseHostLost, queue.CauseSignal, queue.CauseExitCode, queue.CauseOther, queue.CauseVanished, queue.CauseUnwanted,
	} {
		causes = append(causes, lsfSays(cause))
	}
	var try func(facts []fact, choices [][]fact)
	try = func(facts []fact, choices [][]fact) {
		if len(choices) > 0 {
			for _, f := range choices[0] {
				try(append(facts, f), choices[1:])
			}
			return
		}
		e := evidenceOf(facts...)
		v := judge(e)
		falseSuccess := v.next == task.Succeeded && (e.result == nil || e.result.ExitCode != 0 || e.toldToStop())
		if falseSuccess || v.next == task.Running && e.job != nil && e.waited > 0 {
			c.Fatalf("%+v for %+v with %+v and %+v", v, e, e.result, e.job)
		}
	}
	try(nil, [][]fact{
		{none, exit(0), exit(1), exit(130), exit(137)},
		{none, sigint, got(syscall.SIGTERM), got(syscall.SIGUSR1), got(syscall.SIGUSR2)},
		{none, func(e *evidence) {
			if e.result != nil {
				firstRunner(e)
			}
		}},
		causes, {none, startedAgain}, {none, cancelling}, {none, peak(gib)}, {none, ranFor(time.Hour)},
		{none, noMemoryAsked}, {none, waited(time.Hour)},
	})
}
