package standalone

import (
	"context"
	"errors"
	"os"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// scheduler has one queue and one host. Each report says that its job was bkilled.
type scheduler struct {
	queue limits
	host  int64
}

func (s scheduler) Hosts(context.Context) ([]dispatch.Size, error) {
	if s.host == 0 {
		return nil, errors.ErrUnsupported
	}
	return []dispatch.Size{{CPUs: 8, Memory: s.host}}, nil
}

func (scheduler) QueueFor(spec dispatch.Spec) string { return spec.Queue }

func (scheduler) DefaultQueue(context.Context) string { return "" }

func (s scheduler) QueueLimits(context.Context, string) (int64, time.Duration, error) {
	return s.queue.memory, s.queue.time.Duration(), nil
}

func (scheduler) ReadReport(report []byte, id string) (queue.Job, bool) {
	return queue.Job{ID: id, Phase: queue.Ended, Cause: queue.CauseOwner}, len(report) > 0
}

func (scheduler) RequestedEnd(context.Context, string) queue.Cause { return "" }

func (scheduler) Inspect(context.Context, []queue.Job) ([]queue.Job, error) { return nil, nil }

func with(s scheduler) Options {
	return Options{Launcher: ThroughRunner{Command: []string{"run"}, Scheduler: s}}
}

func (f *fixture) refuse(id string, reason dispatch.Reason) {
	_, err := f.Upstream().Cancel(ctx, f.container(id), dispatch.Outcome{Explanation: because(reason, "Ask for less.")})
	f.ok(err)
}

func (*Suite) TestARetryAsksForNoMoreThanCanBeHad(c *check.C) {
	for _, tc := range []struct {
		scheduler scheduler
		cause     queue.Cause
		want      limits
	}{
		{scheduler{queue: limits{time: 12 * 3600}}, queue.CauseRunLimit, limits{15 * gib, 12 * 3600}},
		{scheduler{queue: limits{memory: 16 * gib}, host: 20 * gib}, queue.CauseMemoryLimit, limits{16 * gib, 8 * 3600}},
		{scheduler{host: 20 * gib}, queue.CauseMemoryLimit, limits{19 * gib, 8 * 3600}},
	} {
		withStore(c, with(tc.scheduler), func(f *fixture) {
			id := f.add(task.Request{Memory: 15 * gib, TimeLimit: 8 * 3600, Queue: "normal"})
			for range 2 {
				f.run(id, shot)
				f.finish(id, ended(tc.cause))
			}
			t := f.task(id)
			f.is(t.State, t.Last().Cause, limits{t.Last().Memory, t.Last().TimeLimit})(task.Failed, tc.cause, tc.want)
			c.Check(t.Help, check.Matches, ".* allow no more .*")
		})
	}
}

func (*Suite) TestARefusedRaiseIsHalvedAndTheKillStaysTheCause(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{TimeLimit: 8 * 3600})
		f.run(id, shot)
		f.finish(id, ended(queue.CauseRunLimit))
		var asked []time.Duration
		for f.task(id).State == task.Queued {
			asked = append(asked, f.specOf(id).RunTime/time.Hour)
			f.take(id)
			f.refuse(id, dispatch.ReasonRefused)
		}
		t := f.task(id)
		f.is(asked, t.State, t.Sentence)([]time.Duration{16, 12, 10, 9}, task.Failed, "Its job on node1 was killed at its run time limit of 8h.")

		// What its user asks for is not the queue's to lower.
		_, err := f.Retry(ctx, task.Retry{Selection: task.Selection{IDs: []string{id}}, Settings: task.Settings{TimeLimit: 20 * 3600}})
		f.ok(err)
		f.take(id)
		f.refuse(id, dispatch.ReasonRefused)
		f.is(f.task(id).State, f.task(id).Sentence)(task.Failed, "Ask for less.")
	})
}

func (*Suite) TestTheJobIsStoredAndTheRunnerHasTheLastWord(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{Memory: gib})
		f.take(id)
		f.ok(f.Upstream().RecordJob(ctx, f.container(id), "6"))
		f.stop()
		f.open()
		f.is(f.container(id).JobID)("6")
		f.claim(id)
		locked := f.container(id)
		f.ok(f.Upstream().RecordJob(ctx, locked, "8"))
		f.is(f.container(id).JobID)("7")

		f.ok(f.claimed[id].Finish(runner.Result{ExitCode: 1}))
		copyKilled := ended(queue.CauseMemoryLimit)
		copyKilled.Job.ID = "8"
		f.is(f.finish(id, copyKilled), f.task(id).Last().Cause)(dispatch.Complete, queue.CauseExitCode)
	})
}

func (*Suite) TestOnlyTheAttemptsOwnJobCanHaveBeenRequeued(c *check.C) {
	for job, want := range map[string]dispatch.State{"7": dispatch.Queued, "8": dispatch.Running} {
		withStore(c, Options{}, func(f *fixture) {
			id := f.add(task.Request{})
			f.take(id)
			f.claim(id)
			_, err := runner.Claim(f.specOf(id).Command[1], runner.Options{JobID: job})
			f.is(err, f.container(id).JobID)(runner.ErrClaimed, "7")
			f.is(f.finish(id, ended("")))(want)
		})
	}
}

func (*Suite) TestAForgottenJobIsJudgedByItsReport(c *check.C) {
	withStore(c, with(scheduler{}), func(f *fixture) {
		id := f.add(task.Request{Retries: 1})
		f.run(id, shot)
		f.ok(os.WriteFile(f.specOf(id).Report, []byte("a report"), 0o600))
		f.is(f.finish(id, ended(queue.CauseVanished)), f.task(id).Last().Cause)(dispatch.Cancelled, queue.CauseOwner)
	})
}

func (*Suite) TestAPurgedAttemptsSecondJobSaysNothingOfItsFirst(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		locked, how := f.container(id), ended(queue.CauseExitCode)
		how.Job.ExitCode, how.Job.ExitKnown = runner.ExitSetup, true
		f.ok(f.Upstream().RecordJob(ctx, locked, "6"))
		f.ok(f.Upstream().RecordJob(ctx, locked, how.Job.ID))
		f.ok(os.RemoveAll(f.shared.Task(id)))
		f.ok(second(f.Upstream().Unlock(ctx, locked, how)))
		f.finish(id, how)
		time.Sleep(fileSystemLag)
		f.finish(id, how)
		f.is(f.task(id).State)(task.Failed)
		c.Check(f.task(id).Sentence, check.Matches, ".*nobody can tell whether its command ran.*")
	})
}

func (*Suite) TestAPurgedAttemptRunsAgainOnlyIfItSurelyNeverRan(c *check.C) {
	for code, want := range map[int32]task.State{runner.ExitSetup: task.Queued, runner.ExitNotFound: task.Queued, 0: task.Failed, 1: task.Failed} {
		withStore(c, Options{}, func(f *fixture) {
			id := f.add(task.Request{})
			f.take(id)
			locked, how := f.container(id), ended("")
			if how.Job.ExitCode, how.Job.ExitKnown = code, true; code != 0 {
				how.Job.Cause = queue.CauseExitCode
			}
			f.ok(os.RemoveAll(f.shared.Task(id)))
			after, err := f.Upstream().Unlock(ctx, locked, how)
			f.is(after.State, err)(dispatch.Running, nil)
			f.finish(id, how)
			time.Sleep(fileSystemLag)
			f.finish(id, how)
			f.is(f.task(id).State)(want)
		})
	}
}
