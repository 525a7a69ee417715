package standalone

import (
	"math/rand/v2"
	"slices"
	"testing/synctest"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func within(limits ...string) task.Request { return task.Request{Limits: limits} }

func (f *fixture) setLimit(name string, most int) []task.Limit {
	all, err := f.ChangeLimits(ctx, task.LimitChange{Set: map[string]int{name: most}})
	f.ok(err)
	return all.Limits
}

func (*Suite) TestANamedLimitHoldsAcrossBatchesAndCanBeChanged(c *check.C) {
	withStore(c, Options{StepSize: 2}, func(f *fixture) {
		ids := f.addAll(slices.Repeat([]task.Request{within("db=2")}, 3)...)
		ids = append(ids, f.addAll(within("db"), task.Request{Limits: []string{" db = 2 "}, Priority: 1}, within())...)
		f.expectStates(ids, "queued queued waiting waiting waiting queued")
		f.is(f.task(ids[4]).Limits, f.task(ids[4]).Sentence)([]string{"db"}, "Only 2 tasks with the limit db may be under way at once.")
		f.is(f.waitReasons(ids...), f.waitReasons(ids[0], ids[5]))([]dispatch.Reason{dispatch.ReasonNamedLimit}, []dispatch.Reason(nil))
		f.exit(ids[0], 0)
		f.expectStates(ids, "succeeded queued waiting waiting queued queued")

		f.take(ids[1])
		f.is(f.setLimit("db", 1))([]task.Limit{{Name: "db", Most: 1, Taken: 1, Waiting: 3}})
		f.is(f.task(ids[4]).Sentence)("Only 1 task with the limit db may be under way at once.")
		_, err := f.ChangeLimits(ctx, task.LimitChange{Lift: []string{"db"}})
		f.ok(err)
		f.expectStates(ids, "succeeded submitted queued queued queued queued")
		f.is(f.setLimit("db", 2))([]task.Limit{{Name: "db", Most: 2, Taken: 2, Waiting: 2}})
		f.expectStates(ids, "succeeded submitted waiting waiting queued queued")
	})
}

func (*Suite) TestARunsNextSubmitChangesTheLimitsOfTasksThatHaveNotStarted(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		submit := func(limits ...string) []string {
			b := batchOf(task.Request{Name: "a", Limits: limits}, task.Request{Name: "b", Limits: limits}, task.Request{Name: "c", Limits: limits})
			b.Run = "r"
			receipt, err := f.Submit(ctx, b)
			f.ok(err)
			return receipt.IDs
		}
		ids := submit()
		f.is(submit("db=1"))(ids)
		f.expectStates(ids, "queued waiting waiting")
		submit("db=2")
		f.expectStates(ids, "queued queued waiting")
		submit("other=1")
		f.expectStates(ids, "queued waiting waiting")
		submit()
		f.expectStates(ids, "queued queued queued")
		f.is(f.rows("limit_tasks"))(0)
	})
}

func (*Suite) TestALimitThatIsRaisedFarIsFilledAfterACrashToo(c *check.C) {
	withStore(c, Options{StepSize: 2}, func(f *fixture) {
		ids := f.addAll(slices.Repeat([]task.Request{within("db=1")}, 7)...)
		f.sql(`UPDATE limits SET most = 6`)
		f.stop()
		f.open()
		f.expectStates(ids, "queued queued queued queued queued queued waiting")
	})
}

func (*Suite) TestALimitOfNoSenseChangesNothing(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		for text, want := range map[string]string{
			"db=0": "pause them", "db=-1": "whole number", "db=": "whole number", "db=1.5": "whole number", "db=four": "whole number",
			"db=9999999999": "whole number", "a=1,b=2": "whole number", "=4": "needs a name", "4": "needs a name", "": "needs a name",
			"db 4": "say NAME=N", "d\x1bb=4": "say NAME=N", "batch:1=4": "arrays' own", "db": "no limit named db", "ok=2": "both 1 and 2",
		} {
			_, err := f.Submit(ctx, batchOf(within("ok=1"), within(text)))
			c.Check(err, check.ErrorMatches, `tasks\[1\]\.limits: .*`+want+".*")
		}
		for want, change := range map[string]task.LimitChange{
			"from 1 to": {}, "pause them": {Set: map[string]int{"db": 0}}, "no limit named .db": {Set: map[string]int{"ok": 1}, Lift: []string{"db"}},
			"no limit named .batch:7": {Set: map[string]int{"batch:7": 1}}, "both": {Set: map[string]int{"db": 1}, Lift: []string{"db"}},
		} {
			c.Check(second(f.ChangeLimits(ctx, change)), check.ErrorMatches, ".*"+want+".*")
		}
		f.is(f.rows("tasks"), f.rows("limits"))(0, 0)
	})
}

// Whatever is done, no limit is passed, and no task waits while all its limits have room.
func (*Suite) TestSeveralLimitsAndPausesHoldUpNothingElse(c *check.C) {
	kinds := []task.Request{within("a"), within("b"), within("a", "b"), within("b", "a"), within()}
	for seed := range 8 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		withStore(c, Options{StepSize: 3}, func(f *fixture) {
			most := map[string]int{"a": 2, "b": 1}
			f.setLimit("a", 2)
			f.setLimit("b", 1)
			ids := f.addAll(slices.Concat(kinds, kinds, kinds)...)
			for range 50 {
				switch id := ids[random.IntN(len(ids))]; random.IntN(7) {
				case 0:
					f.cancel(id)
				case 1:
					f.retry(id)
				case 2:
					f.pause(id)
				case 3:
					f.resume(ids...)
				case 4:
					name := []string{"a", "b"}[random.IntN(2)]
					most[name] = 1 + random.IntN(4)
					f.setLimit(name, most[name])
				default:
					if f.task(id).State == task.Queued {
						f.exit(id, 1)
					}
				}
				synctest.Wait()
				page, err := f.List(ctx, task.Filter{})
				f.ok(err)
				taken := map[string]int{}
				for _, t := range page.Tasks {
					for _, name := range t.Limits {
						if t.State == task.Queued {
							taken[name]++
						}
					}
				}
				c.Assert(taken["a"] <= most["a"] && taken["b"] <= most["b"], check.Equals, true, check.Commentf("seed %d: %v of %v", seed, taken, most))
				for _, t := range page.Tasks {
					mustWait := t.Paused || slices.ContainsFunc(t.Limits, func(name string) bool { return taken[name] == most[name] })
					c.Assert(t.State == task.Waiting && !mustWait || t.State == task.Queued && t.Paused, check.Equals, false, check.Commentf("seed %d: %+v", seed, t))
				}
			}
		})
	}
}
