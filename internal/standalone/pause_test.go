package standalone

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (f *fixture) pause(ids ...string) task.Change {
	change, err := f.PauseTasks(ctx, task.Selection{IDs: ids})
	f.ok(err)
	return change
}

func (f *fixture) resume(ids ...string) task.Change {
	change, err := f.ResumeTasks(ctx, task.Selection{IDs: ids})
	f.ok(err)
	return change
}

func (f *fixture) waitReasons(ids ...string) (reasons []dispatch.Reason) {
	p, err := f.View(noDispatcher{}).Progress(ctx, task.Selection{IDs: ids}, "")
	f.ok(err)
	for _, why := range p.Waits {
		reasons = append(reasons, why.Reason)
	}
	return reasons
}

func (f *fixture) exit(id string, code int) {
	f.run(id, runner.Result{Version: runner.ResultVersion, ExitCode: code})
}

func (*Suite) TestAPauseHoldsItsTasksAloneUntilTheResume(c *check.C) {
	withStore(c, Options{StepSize: 2}, func(f *fixture) {
		ids := f.addAll(task.Request{Name: "a"}, after("b", "a"), task.Request{Retries: 1}, task.Request{}, task.Request{})
		f.take(ids[2])
		f.claim(ids[2])
		f.ok(f.collectAll(ctx))
		f.is(f.pause(ids[1:4]...).Changed, f.pause(ids[1]).Changed)(3, 0)
		f.stop()
		f.open()
		f.expectStates(ids, "queued waiting running waiting queued")

		f.exit(ids[0], 0)
		f.ok(f.claimed[ids[2]].Finish(runner.Result{Version: runner.ResultVersion, ExitCode: 1}))
		f.ok(f.collectAll(ctx))
		f.expectStates(ids, "succeeded waiting waiting waiting queued")
		f.is(f.task(ids[1]).Reason, f.task(ids[1]).Paused)(dispatch.ReasonPaused, true)
		f.is(f.listed(task.Filter{Search: task.Search{Reason: "paused"}}))(ids[1:4])
		f.is(f.waitReasons(ids...), f.waitReasons(ids[4]))([]dispatch.Reason{dispatch.ReasonPaused}, []dispatch.Reason(nil))
		f.is(f.View(nil).Withheld(ctx))(map[dispatch.Reason]int{dispatch.ReasonDependency: 0, dispatch.ReasonNamedLimit: 0, dispatch.ReasonPaused: 3}, nil)

		f.is(f.resume(ids...).Changed)(3)
		f.expectStates(ids, "succeeded queued queued queued queued")
	})
}

func (*Suite) TestAPauseTakesBackAJobOnlyIfItCanNoLongerStart(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(within("db=2"), within("db"), within("db"))
		f.take(ids[0])
		f.take(ids[1])
		pending := f.specOf(ids[0]).Command[1]
		f.claim(ids[1]) // The store has yet to hear of this start.
		f.pause(ids[:2]...)
		f.c.Check(second(runner.Claim(pending, runner.Options{Volatile: true})), check.NotNil)
		f.unlock(ids[0], dispatch.Outcome{})
		f.ok(f.collectAll(ctx))
		f.expectStates(ids, "waiting running queued")
	})
	withStore(c, Options{Launcher: InPod{}}, func(f *fixture) {
		ids := f.addAll(within("db=1"), within("db"), task.Request{})
		f.take(ids[0])
		f.pause(ids[0], ids[2])
		f.expectStates(ids, "submitted waiting waiting")
		f.is(f.container(ids[0]).Priority > 0)(true)
	})
}

func (*Suite) TestAPauseOutlastsASkipButNoCancel(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(task.Request{Name: "a"}, after("b", "a"), after("c", "a"), task.Request{})
		f.pause(ids[1:]...)
		f.resume(ids[2])
		f.expectStates(ids, "queued waiting waiting waiting")
		f.exit(ids[0], 1)
		f.cancel(ids[3])
		f.retry(ids[0], ids[3])
		f.exit(ids[0], 0)
		f.expectStates(ids, "succeeded waiting queued queued")
	})
}
