package standalone

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func runOf(requests ...task.Request) task.Batch {
	b := batchOf(requests...)
	b.Run = "r"
	return b
}

func (f *fixture) submitted(b task.Batch) task.Receipt {
	receipt, err := f.Submit(ctx, b)
	f.ok(err)
	return receipt
}

func version(name string, n int, prerequisites ...string) task.Request {
	return task.Request{Name: name, Command: task.Strings{"make", fmt.Sprint(n)}, After: prerequisites}
}

func byID(ids ...string) task.Selection { return task.Selection{IDs: ids} }

func (*Suite) TestASuccessorWaitsForEveryEarlierJobOfItsName(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		first := f.submitted(runOf(version("a", 1))).IDs[0]
		f.take(first)
		second := f.submitted(runOf(version("a", 2))).IDs[0]
		third := f.submitted(runOf(version("a", 3))).IDs[0]
		f.is(f.states(first, second, third), f.container(first).Priority)([]task.State{task.Submitted, task.Retired, task.Waiting}, int64(0))
		f.is(f.task(third).Sentence)("It waits until task " + first + ", which it replaces, has been stopped.")

		f.cancel(first) // It must not keep the task from retiring.
		f.unlock(first, ended(queue.CauseUnwanted))
		f.is(f.states(first, third), f.retry(first, second).Changed)([]task.State{task.Retired, task.Queued}, 0)
		f.is(f.listed(task.Filter{}), f.task(first).ReplacedBy)([]string{third}, second)
	})
}

func (*Suite) TestARepeatedKeyGivesARunsFirstReceipt(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		f.submitted(runOf(version("a", 1)))
		b := runOf(version("b", 1), version("a", 1))
		b.Key = "k"
		first := f.submitted(b)
		f.run(first.IDs[0], runner.Result{ExitCode: 1})
		first.Repeat = true
		f.is(f.submitted(b), f.task(first.IDs[0]).State)(first, task.Failed)
		b.Run = "other"
		f.is(codeOf(second(f.Submit(ctx, b))))(task.Conflict)
	})
}

func (*Suite) TestNewSizesInTheFileReachOnlyTasksThatHaveNotStarted(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		sized := func(memory int64, tag string) task.Batch {
			tags := []string{tag}
			return runOf(task.Request{Name: "done", Memory: memory, Tags: tags}, task.Request{Name: "pending", Memory: memory, Tags: tags})
		}
		ids := f.submitted(sized(900*gib, "old")).IDs
		f.run(ids[0], runner.Result{})
		f.take(ids[1])
		f.is(*f.submitted(sized(9*gib, "new")).Change)(task.RunChange{Updated: 2, Unfinished: 1})
		f.ok(f.completeWithdrawals(ctx))
		f.unlock(ids[1], ended(queue.CauseUnwanted))
		f.is(f.task(ids[0]).Memory, f.specOf(ids[1]).Memory, f.task(ids[1]).State)(int64(900*gib), int64(9*gib), task.Queued)
		f.is(f.listed(task.Filter{Selection: task.Selection{Tags: []string{"new"}}}), f.rows("counts WHERE scope = 'tag:old'"))(ids, 0)

		// What modify has set stands until the file says something new.
		f.ok(second(f.Modify(ctx, task.Modify{Selection: byID(ids[1]), Settings: task.Settings{Memory: gib}})))
		f.is(f.submitted(sized(9*gib, "new")).Change.Unchanged, f.task(ids[1]).Memory)(2, int64(gib))
	})
}

func (*Suite) TestModifyNeverStopsACommandThatHasStarted(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(task.Request{}, task.Request{}, task.Request{})
		started, pending, queued := ids[0], ids[1], ids[2]
		f.take(started)
		f.take(pending)
		order := f.specOf(pending).Command[1]
		modify := func(s task.Settings) task.Change {
			change, err := f.Modify(ctx, task.Modify{Selection: task.Selection{All: true}, Settings: s})
			f.ok(err)
			return change
		}
		f.is(modify(task.Settings{Priority: new(5)}), f.container(pending).Priority)(task.Change{Matched: 3, Changed: 3}, int64(5+priorityBase))

		f.claim(started) // The store has yet to hear of it.
		f.is(modify(task.Settings{Queue: new("long")}))(task.Change{Matched: 3, Changed: 3, Withdrawn: 1, Started: 1})
		f.is(f.task(started).State, f.task(started).Cancelling, f.container(pending).Priority)(task.Running, false, int64(0))
		_, err := runner.Claim(order, runner.Options{Volatile: true})
		c.Check(err, check.NotNil, check.Commentf("a job that was called off can start"))
		f.unlock(pending, ended(queue.CauseUnwanted))
		f.is(f.states(pending, queued), f.specOf(pending).Queue, f.specOf(queued).Queue)([]task.State{task.Queued, task.Queued}, "long", "long")
	})
}

func (*Suite) TestSettingsThatOneTaskCannotTakeChangeNone(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		ids := f.addAll(task.Request{CPUs: 4}, task.Request{CPUs: 4}, task.Request{CPUs: 1})
		all, twoPerHost := task.Selection{All: true}, task.Settings{PerHost: new(2)}
		c.Check(second(f.Modify(ctx, task.Modify{Selection: all, Settings: twoPerHost})), check.ErrorMatches, `per_host: .*\(task `+ids[2]+`\)`)
		c.Check(second(f.Modify(ctx, task.Modify{Selection: all})), check.ErrorMatches, `say what to change.*`)
		f.cancel(ids...)
		f.is(codeOf(second(f.Retry(ctx, task.Retry{Selection: all, Settings: twoPerHost}))))(task.Invalid)
		f.is(f.task(ids[0]).PerHost, f.task(ids[0]).State)(0, task.Cancelled)
		f.ok(second(f.Retry(ctx, task.Retry{Selection: byID(ids[0]), Settings: twoPerHost})))
		f.is(f.task(ids[0]).PerHost, f.task(ids[0]).State)(2, task.Queued)
	})
}

func (*Suite) TestACleanUpFollowsEachEndOfWhatItComesAfter(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(after("a.1"), after("a.2", "a.1"), task.Request{AfterAny: []string{"a.*"}})
		f.is(f.task(ids[2]).Sentence)("It waits for the 2 tasks before it to end.")
		f.run(ids[0], runner.Result{ExitCode: 1})
		f.is(f.states(ids...))([]task.State{task.Failed, task.Skipped, task.Queued})
		f.run(ids[2], runner.Result{})
		f.is(f.retry(ids[0]).Dependents, f.states(ids...))(2, []task.State{task.Queued, task.Waiting, task.Waiting})
		f.run(ids[0], runner.Result{})
		f.run(ids[1], runner.Result{})
		f.is(f.task(ids[2]).State)(task.Queued)
	})
}

func (*Suite) TestRetryOfWhatSucceededReachesAcrossBatches(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		ids := f.addAll(after("a"), after("b", "a"), after("beside"))
		ids = append(ids, f.add(after("c", ids[1], ids[2])))
		for _, id := range ids[:3] {
			f.run(id, runner.Result{})
		}
		f.take(ids[3])
		change, err := f.Retry(ctx, task.Retry{Selection: byID(ids[0]), Succeeded: true, Settings: task.Settings{Memory: gib}})
		f.is(change, err)(task.Change{Matched: 1, Changed: 1, Dependents: 2}, nil)
		f.unlock(ids[3], ended(queue.CauseUnwanted))
		f.is(f.states(ids...))([]task.State{task.Queued, task.Waiting, task.Succeeded, task.Waiting})
		f.is(f.specOf(ids[0]).Memory, f.specOf(ids[1]).Memory)(int64(gib), int64(0))
		f.run(ids[0], runner.Result{})
		f.run(ids[1], runner.Result{})
		f.is(f.task(ids[3]).State)(task.Queued)
	})
}

func (*Suite) TestWhatReplacesATaskOutsideRuns(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		fail := func(ids ...string) {
			for _, id := range ids {
				f.run(id, runner.Result{ExitCode: 1})
			}
			time.Sleep(time.Second)
		}
		loop := []string{f.add(after("loop")), f.add(after("loop"))}
		time.Sleep(time.Second)
		old := f.addAll(after("a"), after("b", "a"), after("twin"), after("twin"), task.Request{Name: "x", Index: 1}, task.Request{Name: "y", Dir: "/1"}, task.Request{})
		newer := f.addAll(after("b"), task.Request{Name: "x", Index: 2}, task.Request{Name: "y", Dir: "/2"}, task.Request{})
		fail(append(append(loop, old[0]), old[2:]...)...)
		change, err := f.Retry(ctx, task.Retry{Selection: task.Selection{All: true}})
		f.is(change, err)(task.Change{Matched: 13, Changed: 8, Replaced: 1}, nil)
		f.run(old[0], runner.Result{})
		f.is(f.task(old[1]).State, f.task(old[1]).ReplacedBy)(task.Skipped, newer[0])

		f.ok(second(f.Retry(ctx, task.Retry{Selection: byID(old[1]), Replaced: true})))
		f.is(f.task(old[1]).State)(task.Queued)
		fail(loop[0])
		mended := f.add(after("loop"))
		f.is(f.task(loop[0]).ReplacedBy)(mended)

		f.add(after("a"))
		change, err = f.Retry(ctx, task.Retry{Selection: byID(old[0]), Succeeded: true})
		f.is(change, err)(task.Change{Matched: 1, Replaced: 1}, nil)
	})
}

func (*Suite) TestARunOutlastsRetentionWhileItIsInUse(c *check.C) {
	withStore(c, Options{Retention: time.Minute, ScanInterval: time.Minute}, func(f *fixture) {
		pass := func(d time.Duration) int {
			time.Sleep(d)
			f.ok(f.expire(ctx))
			return f.rows("tasks")
		}
		f.submitted(runOf(version("a", 0)))
		b := runOf(version("a", 1), version("b", 1))
		ids := f.submitted(b).IDs
		f.run(ids[0], runner.Result{})
		f.is(pass(2 * time.Minute))(2) // Only the retired one has gone.
		f.run(ids[1], runner.Result{})
		f.is(pass(50*time.Second), f.submitted(b).Change.Unchanged, pass(50*time.Second))(2, 2, 2)
		f.is(pass(20*time.Second), f.rows("runs"), f.rows("batches"), f.rows("counts"))(0, 0, 0, 0)
	})
}

func (*Suite) TestForgetRemovesOnlyWhatIsFinished(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		b := runOf(after("a"), after("b", "a"))
		ids := f.submitted(b).IDs
		f.run(ids[0], runner.Result{})
		change, err := f.Forget(ctx, task.Selection{Run: "r"})
		f.is(change, err, f.listed(task.Filter{}))(task.Change{Matched: 2, Changed: 1}, nil, ids[1:])
		f.is(errors.Is(second(os.Stat(f.shared.Task(ids[0]))), os.ErrNotExist), codeOf(second(f.Forget(ctx, task.Selection{}))))(true, task.Invalid)

		// The task after it is done again, even if that takes a submit of its own.
		f.is(f.submitted(runOf(after("a"))).Change.New, f.submitted(b).Change.Changed)(1, 1)
	})
}

func (*Suite) TestRunsAndBatchesAreListedByTheirLatestSubmit(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		f.submitted(runOf(version("a", 1)))
		f.addAll(task.Request{Command: task.Strings{"echo", "hi"}}, after("z"))
		f.cancel(f.add(after("named")))
		f.submitted(runOf(version("a", 2)))
		var all []task.Run
		for filter := (task.RunFilter{Limit: 2}); ; {
			page, err := f.Runs(ctx, filter)
			f.ok(err)
			if all, filter.After = append(all, page.Runs...), page.Next; page.Next == "" {
				break
			}
		}
		f.is(all)([]task.Run{
			{Name: "r", Batch: 4, CreatedAt: now(), Counts: task.Counts{task.Queued: 1}},
			{Batch: 3, Label: "named", CreatedAt: now(), Counts: task.Counts{task.Cancelled: 1}},
			{Batch: 2, Label: "echo hi", CreatedAt: now(), Counts: task.Counts{task.Queued: 2}},
		})
		page, err := f.Runs(ctx, task.RunFilter{Run: "none"})
		f.is(page.Runs, err, codeOf(second(f.Runs(ctx, task.RunFilter{After: "x"}))))([]task.Run{}, nil, task.Invalid)
	})
}

func (*Suite) TestASubmitToARunIsWholeOrNothingWhereverItIsCutShort(c *check.C) {
	o := Options{StateDir: c.MkDir(), StepSize: 1}
	var crashes []string
	var before, whole []any
	withStore(c, o, func(f *fixture) {
		ids := f.submitted(runOf(version("a", 1), version("b", 1, "a"), version("c", 1, "b"))).IDs
		f.run(ids[0], runner.Result{})
		f.run(ids[1], runner.Result{})
		before = f.picture()
		f.stepThrough(func() { f.c.Check(second(f.Submit(ctx, runOf(version("a", 2)))), check.IsNil) },
			func() { crashes = append(crashes, f.crash()) })
		whole = f.picture()
		f.is(f.states(ids...))([]task.State{task.Retired, task.Waiting, task.Waiting})
	})
	completed := 0
	for _, crash := range crashes {
		putBack(c, crash, o.StateDir)
		withStore(c, o, func(f *fixture) {
			if got := f.picture(); !reflect.DeepEqual(got, before) {
				c.Check(got, check.DeepEquals, whole)
				completed++
			}
		})
	}
	c.Check(completed > 5 && len(crashes) > completed+5, check.Equals, true, check.Commentf("%d of %d", completed, len(crashes)))
}
