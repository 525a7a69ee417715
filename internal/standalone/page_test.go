package standalone

import (
	"fmt"
	"os"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// This file tests what the web page asks of the store.

func (f *fixture) addToRun(run string, requests ...task.Request) []string {
	batch := batchOf(requests...)
	batch.Run = run
	receipt, err := f.Submit(ctx, batch)
	f.ok(err)
	return receipt.IDs
}

func (f *fixture) failures(run string, batch int64) []Failures {
	outcomes, err := f.Outcomes(ctx, task.RunFilter{Run: run}, batch)
	f.ok(err)
	f.c.Assert(outcomes.Runs, check.HasLen, 1)
	return outcomes.Runs[0].Failures
}

func (f *fixture) failWith(id string, code int) {
	f.run(id, runner.Result{Version: runner.ResultVersion, ExitCode: code})
	f.finish(id, ended(queue.CauseExitCode))
}

func (*Suite) TestFailuresAreCountedByCauseUntilRetriedReplacedOrRemoved(c *check.C) {
	withStore(c, Options{Retention: time.Hour}, func(f *fixture) {
		ids := f.addToRun("r", task.Request{Name: "a"}, task.Request{Name: "b"}, task.Request{Name: "c"}, task.Request{Name: "d"})
		f.failWith(ids[0], 1)
		f.failWith(ids[1], 1)
		f.failWith(ids[2], 3)
		_, err := f.Upstream().Cancel(ctx, f.container(ids[3]), dispatch.Outcome{Explanation: because(dispatch.ReasonTooBig, "It is too big.")})
		f.ok(err)
		all := []Failures{{"exit 1", 2}, {"exit 3", 1}, {"too_big", 1}}
		f.is(f.failures("r", 0), f.failures("", 1))(all, all)
		for reason, want := range map[string][]string{"exit 1": ids[:2], "too_big": ids[3:], "complete": ids[:3], "exit 2": nil} {
			f.is(reason, f.listed(task.Filter{Search: task.Search{Reason: reason}}))(reason, want)
		}

		f.retry(ids[0])
		f.failWith(ids[0], 3)
		f.is(f.failures("r", 0))([]Failures{{"exit 3", 2}, {"exit 1", 1}, {"too_big", 1}})
		again := f.addToRun("r", task.Request{Name: "a", Command: task.Strings{"mended"}})
		f.failWith(again[0], 9)
		counts, err := f.Count(ctx, task.Selection{Run: "r"})
		f.ok(err)
		counted := 0
		for _, group := range f.failures("r", 0) {
			counted += group.Count
		}
		f.is(counted)(counts[task.Failed])

		f.cancelAll()
		time.Sleep(3 * time.Hour)
		f.is(f.rows("tasks"), f.rows("failures"), f.rows("counts"))(0, 0, 0)
	})
}

func (f *fixture) cancelAll() {
	_, err := f.CancelTasks(ctx, task.Selection{All: true})
	f.ok(err)
}

func (*Suite) TestTheFailuresOfFormat1AreCountedAsListShowsThem(c *check.C) {
	dir := c.MkDir()
	c.Assert(os.CopyFS(dir, os.DirFS("testdata/format1")), check.IsNil)
	c.Assert(os.Chmod(dir, 0o700), check.IsNil)
	withStore(c, Options{StateDir: dir}, func(f *fixture) {
		want, got := map[string]int{}, map[string]int{}
		for _, id := range f.listed(task.Filter{Selection: task.Selection{States: []task.State{task.Failed}}}) {
			want[fmt.Sprint(f.task(id).Batch, f.task(id).Brief())]++
		}
		outcomes, err := f.Outcomes(ctx, task.RunFilter{}, 0)
		for _, batch := range outcomes.Runs {
			for _, group := range batch.Failures {
				got[fmt.Sprint(batch.Batch, group.Cause)] += group.Count
			}
		}
		f.is(got, err, len(want) > 0)(want, nil, true)
	})
}

func (*Suite) TestASearchFindsTagsIndexesAndTheQueueOfAFinishedTask(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(task.Request{Tags: []string{"Cohort=<Blue>"}}, task.Request{Name: "align", Index: 7}, task.Request{})
		f.take(ids[2])
		f.claim(ids[2])
		f.ok(f.collectAll(ctx))
		how := ended(queue.CauseOwner)
		how.Job.Queue = "normal"
		f.ok(f.claimed[ids[2]].Finish(runner.Result{ExitCode: 130, Interrupted: true}))
		f.finish(ids[2], how)
		for search, want := range map[task.Search][]string{{Text: "t=<blue"}: ids[:1], {Text: "align[7]"}: ids[1:2], {Queue: "normal"}: ids[2:]} {
			f.is(search, f.listed(task.Filter{Search: search}))(search, want)
		}
		f.is(f.task(ids[2]).State)(task.Failed)
	})
}

func (*Suite) TestASearchThatRunsOutOfTimeGoesOnWhereItStopped(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		var needles []string
		for range 3 { // Far apart, as when the tasks between have been removed.
			needles = append(needles, f.addAll(task.Request{Name: "hay"}, task.Request{Name: "needle"}, task.Request{Name: "hay"})[1])
			f.sql(fmt.Sprintf(`UPDATE store SET next_seq = next_seq + %d`, 2*scanWindow))
		}
		for newest, want := range map[bool][]string{false: needles, true: {needles[2], needles[1], needles[0]}} {
			var got []string
			filter, replies := task.Filter{Search: task.Search{Text: "needle"}, Newest: newest}, 0
			for searching := true; searching; replies++ {
				rows, err := f.View(scripted{}).Browse(ctx, filter, 0)
				f.ok(err)
				for _, row := range rows.Tasks {
					got = append(got, row.ID)
				}
				filter.After, searching = rows.Next, rows.Searching
			}
			f.is(got, filter.After, replies >= 3)(want, "", true)
		}
	})
}

func (*Suite) TestTheOverviewAgreesWithAListingWhenTheDispatcherLags(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		packed := task.Request{Pack: new(true)}
		ids := f.addAll(task.Request{Name: "a"}, task.Request{}, task.Request{}, task.Request{}, task.Request{}, after("", "a"), packed, packed)
		f.take(ids[0])
		f.take(ids[1])
		f.run(ids[2], runner.Result{})
		busy, held := because(dispatch.ReasonClusterBusy, "Busy."), because(dispatch.ReasonPendingLimit, "Held.")
		v := f.View(scripted{status: func() dispatch.Status { return dispatch.Status{Line: held} }, known: []dispatch.Summary{
			{ID: ids[0], State: dispatch.Locked, Attempt: 1, Explanation: busy},
			{ID: ids[1], State: dispatch.Queued, Explanation: held},
			{ID: ids[2], State: dispatch.Locked, Attempt: 1, Explanation: busy},
			{ID: ids[3], State: dispatch.Queued, Explanation: because(dispatch.ReasonBackingOff, "Later.")},
		}})
		page, err := v.List(ctx, task.Filter{})
		f.ok(err)
		counts, waits := task.Counts{}, map[Wait]int{}
		for _, t := range page.Tasks {
			if counts[t.State]++; !t.State.Finished() {
				waits[Wait{State: t.State, Reason: t.Reason}]++
			}
		}
		overview, err := v.Overview(ctx)
		f.is(overview.Counts, overview.Waits, len(waits), err)(counts, commonestFirst(waits), 6, nil)
	})
}

func (*Suite) TestACancelSkipsWhatItsEffectForetold(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		f.addAll(task.Request{Name: "root", Tags: []string{"x"}}, after("left", "root"), after("right", "root"), after("join", "left", "right"),
			task.Request{Name: "chosen", After: []string{"root"}, Tags: []string{"x"}},
			task.Request{Name: "clean-up", AfterAny: []string{"root"}}, after("last", "clean-up"), task.Request{Name: "other"})
		v, filter := f.View(scripted{}), task.Filter{Search: task.Search{Text: "x"}, Selection: task.Selection{Tags: []string{"x"}}}
		effect, err := v.EffectOfCancel(ctx, filter)
		f.is(effect.Count, effect.Skips.Count, effect.Skips.Tasks[2].Name, err)(2, 3, "join", nil)

		_, err = v.CancelMatches(ctx, filter, 1)
		f.is(codeOf(err))(task.Invalid)
		f.is(v.CancelMatches(ctx, filter, 2))(task.Change{Matched: 2, Changed: 2, Dependents: 3}, nil)
		// A filter that matches nothing must not become a selection of everything.
		nothing := task.Filter{Selection: task.Selection{States: task.Unfinished()}, Search: task.Search{Reason: "exit 1"}}
		f.is(v.CancelMatches(ctx, nothing, 100))(task.Change{}, nil)
		f.is(v.RetryMatches(ctx, nothing, task.Retry{}))(task.Change{}, nil)
	})
}

func (*Suite) TestASampleOfManyLeapsEvenly(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		const step = longestStep + 1
		ids := f.addAll(make([]task.Request, 6*step)...)
		for i := 0; i < len(ids); i += 2 {
			f.ok(f.View(scripted{}).Cancel(ctx, ids[i]))
		}
		sample, err := f.Sample(ctx, "", 1, 3)
		f.is(len(sample.Tasks), sample.Of, err)(3, 3*step, nil)
		for i, t := range sample.Tasks {
			f.is(t.ID)(ids[2*step*i])
		}
	})
}

func (*Suite) TestASampleIsEvenAndHasEveryState(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(make([]task.Request, 12)...)
		for _, id := range ids[:10] {
			f.take(id)
		}
		f.failWith(ids[10], 1)
		sample, err := f.Sample(ctx, "", 1, 4)
		var got []string
		for _, t := range sample.Tasks {
			got = append(got, t.ID)
		}
		f.is(got, sample.Of, err)([]string{ids[0], ids[3], ids[6], ids[9], ids[10]}, 11, nil)
	})
}
