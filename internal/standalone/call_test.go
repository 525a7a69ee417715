package standalone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing/synctest"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// smallSteps makes a big call of a handful of tasks.
var smallSteps = Options{StepSize: 2}

// pipeline has links forward and back, one task after many, and many after one.
func pipeline() task.Batch {
	requests := []task.Request{after("report", "merge"), after("index")}
	requests = append(requests, slices.Repeat([]task.Request{{Name: "align", After: []string{"index"}, Tags: []string{"t"}}}, 5)...)
	b := batchOf(append(requests, after("merge", "align"))...)
	b.Key = "pipeline"
	return b
}

// stepThrough makes a call, and runs between after each of its turns at the
// database, while the call waits for its next.
func (f *fixture) stepThrough(call func(), between func()) {
	done := make(chan struct{})
	f.turn <- struct{}{}
	go func() {
		defer close(done)
		call()
	}()
	for {
		synctest.Wait()
		select {
		case <-done:
			<-f.turn
			return
		default:
		}
		between()
		// Turns go in order of arrival, so each who waits now gets just one.
		regained := make(chan struct{})
		go func() {
			f.turn <- struct{}{}
			close(regained)
		}()
		synctest.Wait()
		<-f.turn
		<-regained
	}
}

// picture is every task's state, and what the counts say.
func (f *fixture) picture() []any {
	page, err := f.List(ctx, task.Filter{})
	f.ok(err)
	var picture []any
	for _, t := range page.Tasks {
		picture = append(picture, t.ID, t.State, t.After)
	}
	counts, err := f.Count(ctx, task.Selection{})
	f.ok(err)
	return append(picture, counts)
}

func (*Suite) TestACallIsWholeOrNothingWhereverItIsCutShort(c *check.C) {
	all := task.Selection{All: true}
	submit := func(ctx context.Context, f *fixture) error { return second(f.Submit(ctx, pipeline())) }
	cancel := func(ctx context.Context, f *fixture) error { return second(f.CancelTasks(ctx, all)) }
	cancelOne := func(ctx context.Context, f *fixture) error {
		return second(f.CancelTasks(ctx, task.Selection{Name: "index"}))
	}
	retry := func(ctx context.Context, f *fixture) error { return second(f.Retry(ctx, task.Retry{Selection: all})) }
	retryOne := func(ctx context.Context, f *fixture) error {
		return second(f.Retry(ctx, task.Retry{Selection: task.Selection{Name: "index"}}))
	}
	type crash struct {
		dir           string
		before, after []any
	}
	var crashes []*crash
	o := Options{StateDir: c.MkDir(), StepSize: 2}
	withStore(c, o, func(f *fixture) {
		for _, call := range []func(context.Context, *fixture) error{submit, cancelOne, retryOne, cancel, retry} {
			before, first := f.picture(), len(crashes)
			f.stepThrough(func() { c.Check(call(ctx, f), check.IsNil) }, func() {
				crashes = append(crashes, &crash{dir: f.crash(), before: before})
			})
			c.Assert(f.picture(), check.Not(check.DeepEquals), before)
			for _, crash := range crashes[first:] {
				crash.after = f.picture()
			}
		}
	})
	whole := 0
	for _, crash := range crashes {
		putBack(c, crash.dir, o.StateDir)
		withStore(c, o, func(f *fixture) {
			if got := f.picture(); !reflect.DeepEqual(got, crash.before) {
				c.Check(got, check.DeepEquals, crash.after)
				whole++
			}
			f.is(f.rows("pieces"), f.rows("news"))(0, 0)
		})
	}
	c.Check(whole > 20 && len(crashes) > whole+20, check.Equals, true, check.Commentf("%d of %d", whole, len(crashes)))
}

func second[T any](_ T, err error) error { return err }

// crash returns a copy of the open store's files, which is what kill -9 leaves.
func (f *fixture) crash() string {
	dir := f.c.MkDir()
	f.ok(os.CopyFS(dir, os.DirFS(f.options.StateDir)))
	return dir
}

// putBack moves a copy of a directory into its place.
func putBack(c *check.C, copied, dir string) {
	c.Assert(errors.Join(os.RemoveAll(dir), os.Rename(copied, dir)), check.IsNil)
}

func (*Suite) TestACallerWhoLeavesLeavesAllOrNothing(c *check.C) {
	outcomes := map[int]int{}
	for leaveAt := range 20 {
		withStore(c, smallSteps, func(f *fixture) {
			caller, leave := context.WithCancel(ctx)
			defer leave()
			turns := 0
			f.stepThrough(func() { _, _ = f.Submit(caller, pipeline()) }, func() {
				if turns++; turns > leaveAt {
					leave()
				}
			})
			synctest.Wait()
			outcomes[f.rows("tasks")]++
			f.is(f.rows("pieces"))(0)
			receipt, err := f.Submit(ctx, pipeline())
			f.is(f.listed(task.Filter{}), err)(receipt.IDs, nil)
		})
	}
	c.Check([]any{len(outcomes), outcomes[0] > 0, outcomes[8] > 0}, check.DeepEquals, []any{2, true, true})
}

// meanwhile starts work during a call, once it is due, and checks that it ends first.
func (f *fixture) meanwhile(call func(), due func() bool, work func()) {
	var wg sync.WaitGroup
	started, finished := false, false
	f.stepThrough(func() {
		call()
		f.c.Check(finished, check.Equals, true, check.Commentf("the call did not let other work by"))
	}, func() {
		if !started && due() {
			started = true
			wg.Go(func() {
				work()
				finished = true
			})
			synctest.Wait()
		}
	})
	wg.Wait()
}

// decided is for one who holds the turn.
func (f *fixture) decided() bool {
	c, err := (&tx{database: f.db}).bigCall()
	f.ok(err)
	return c.ID != 0
}

func (*Suite) TestOtherWorkGoesOnDuringABigCall(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		many := task.Selection{Tags: []string{"many"}}
		for _, call := range []func() error{
			func() error {
				return second(f.Submit(ctx, batchOf(slices.Repeat([]task.Request{{Tags: many.Tags}}, 100)...)))
			},
			func() error { return second(f.CancelTasks(ctx, many)) },
			func() error { return second(f.Retry(ctx, task.Retry{Selection: many})) },
		} {
			f.meanwhile(func() { c.Check(call(), check.IsNil) }, f.decided, func() {
				ids := f.addAll(task.Request{}, task.Request{})
				f.run(ids[0], runner.Result{})
				f.cancel(ids[1])
				f.is(f.states(ids...))([]task.State{task.Succeeded, task.Cancelled})
			})
		}
	})
}

func (*Suite) TestATaskThatABigCancelHasYetToReachDoesNotStart(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		ids := f.addAll(make([]task.Request, 50)...)
		f.meanwhile(func() { f.is(f.cancel(ids[:49]...))(task.Change{Matched: 49, Changed: 49}) }, f.decided, func() {
			doomed, err := f.Upstream().Lock(ctx, dispatch.Container{ID: ids[48]})
			f.is(doomed.State, err)(dispatch.Cancelled, nil)
			f.take(ids[49])
		})
	})
}

func (*Suite) TestABigCancelSparesATaskThatHasLeftTheChosenState(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		ids := f.addAll(make([]task.Request, 50)...)
		f.take(ids[49])
		f.claim(ids[49])
		f.meanwhile(func() {
			f.ok(second(f.CancelTasks(ctx, task.Selection{States: []task.State{task.Queued, task.Submitted}})))
		}, f.decided, func() { f.ok(f.collectAll(ctx)) })
		f.is(f.task(ids[49]).State, f.task(ids[49]).Cancelling)(task.Running, false)
	})
}

func (*Suite) TestABigRetryReachesEachTaskOnceAndBeforeItRuns(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		ids := f.addAll(slices.Concat([]task.Request{after("first")}, make([]task.Request, 60), []task.Request{after("last", "first")})...)
		f.cancel(ids[:61]...)
		f.meanwhile(func() {
			change, err := f.Retry(ctx, task.Retry{Selection: task.Selection{All: true}, Settings: task.Settings{Memory: gib}})
			f.is(change, err)(task.Change{Matched: 62, Changed: 62}, nil)
		}, func() bool { return f.decided() && f.queuedNow() > 0 }, func() {
			f.run(ids[0], runner.Result{})
			f.is(f.task(ids[61]).State)(task.Skipped)
		})
		f.is(f.task(ids[61]).State, f.specOf(ids[61]).Memory)(task.Queued, int64(gib))
	})
}

func (f *fixture) queuedNow() int {
	n, err := (&tx{database: f.db}).total(task.Queued)
	f.ok(err)
	return n
}

func (*Suite) TestOneEndReachesManyDependentsInSteps(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		ids := f.addAll(append([]task.Request{after("a")}, slices.Repeat([]task.Request{after("b", "a")}, 20)...)...)
		f.run(ids[0], runner.Result{ExitCode: 1})
		synctest.Wait()
		f.is(slices.Compact(f.states(ids...)))([]task.State{task.Failed, task.Skipped})
		f.is(f.retry(ids[0]))(task.Change{Matched: 1, Changed: 1, Dependents: 20})
		f.run(ids[0], runner.Result{})
		synctest.Wait()
		f.is(slices.Compact(f.states(ids...)), f.rows("links"))([]task.State{task.Succeeded, task.Queued}, 0)
	})
}

func (*Suite) TestAFullDiskRefusesABigSubmitOrTakesAllOfIt(c *check.C) {
	const n = 2000
	outcomes := map[int]int{}
	for pages := 60; pages < 400; pages += 50 {
		withStore(c, Options{StepSize: 100}, func(f *fixture) {
			f.sql(fmt.Sprint(`PRAGMA max_page_count = `, pages))
			_, err := f.Submit(ctx, batchOf(slices.Repeat([]task.Request{{Tags: []string{"run7"}}}, n)...))
			synctest.Wait()
			stored := f.rows("tasks")
			outcomes[stored]++
			f.is(err == nil, f.rows("pieces"))(stored == n, 0)
		})
	}
	c.Check([]any{len(outcomes), outcomes[0] > 0, outcomes[n] > 0}, check.DeepEquals, []any{2, true, true})
}

func (*Suite) TestABigBatchWithALateFaultStoresNothing(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		b := pipeline()
		b.Tasks = append(b.Tasks, task.Request{Command: task.Strings{"true"}, After: []string{"nope"}})
		_, err := f.Submit(ctx, b)
		c.Check(err, check.ErrorMatches, `tasks\[8\].after: "nope" is neither .*`)
		broken := errors.New("the file is unreadable")
		_, err = f.SubmitAll(ctx, task.Batch{}, func(yield func(task.Request, error) bool) { yield(task.Request{}, broken) })
		synctest.Wait()
		f.is(err, f.rows("tasks"), f.rows("links"), f.rows("batches"), f.rows("pieces"))(broken, 0, 0, 0, 0)
	})
}

// The rows that SQLite writes stand for the work, which time would measure badly.
func (*Suite) TestRetryingAChainWritesATaskAfterAllOfItOnce(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		chain, report := []task.Request{after("n0")}, after("report", "n0")
		for i := 1; i < 100; i++ {
			chain = append(chain, after(fmt.Sprint("n", i), fmt.Sprint("n", i-1)))
			report.After = append(report.After, chain[i].Name)
		}
		ids := f.addAll(append(chain, report)...)
		f.cancel(ids[0])
		f.sql(`CREATE TABLE saves (seq); CREATE TRIGGER note AFTER UPDATE ON tasks BEGIN INSERT INTO saves VALUES (new.seq); END`)
		f.is(f.retry(ids[0]), f.rows("saves"))(task.Change{Matched: 1, Changed: 1, Dependents: 100}, 101)
	})
}

func (*Suite) TestACommonEnvironmentIsStoredOnce(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		b := batchOf(task.Request{}, task.Request{Env: task.Strings{"A=own"}})
		b.Key, b.CommonEnv = "k", task.Strings{"A=common", "B=" + strings.Repeat("x", 1000)}
		receipt, err := f.Submit(ctx, b)
		f.is(f.rows("inputs"), err)(1, nil)
		for i, id := range receipt.IDs {
			f.run(id, runner.Result{})
			b.Tasks[i].Env = slices.Concat(b.CommonEnv, b.Tasks[i].Env)
			f.is(f.claimed[id].Order.Env)(b.Tasks[i].Env)
		}
		b.CommonEnv = nil // As the first release's command sends the same flags.
		again, err := f.Submit(ctx, b)
		f.is(again.Repeat, err)(true, nil)
	})
}

func (*Suite) TestQueriesSpanWindowsAndGaps(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		var ids []string
		for _, gap := range []int{scanWindow - 2, 1, scanWindow, 1 << 30} {
			ids = append(ids, f.addAll(after("a"), after("b"))[0])
			f.sql(fmt.Sprint(`UPDATE store SET next_seq = next_seq + `, gap))
		}
		named := f.addAll(make([]task.Request, 2*idWindow+1)...)
		for _, tc := range []struct {
			sel  task.Selection
			want []string
		}{{task.Selection{Name: "a"}, ids}, {task.Selection{IDs: named}, named}} {
			counts, err := f.Count(ctx, tc.sel)
			f.is(f.listed(task.Filter{Selection: tc.sel, Limit: 700}), counts.Sum(), err)(tc.want, len(tc.want), nil)
			newest := f.listed(task.Filter{Selection: tc.sel, Limit: 700, Newest: true})
			slices.Reverse(newest)
			f.is(newest)(tc.want)
		}
	})
}

func (*Suite) TestACancelReachesTheTasksOfABigSubmitThatAreNotStoredYet(c *check.C) {
	withStore(c, smallSteps, func(f *fixture) {
		var cancelling sync.WaitGroup
		var change task.Change
		begun := false
		// Links are stored first, so for a while the batch has no task.
		f.stepThrough(func() { f.addAll(append(slices.Repeat([]task.Request{after("b", "a")}, 99), after("a"))...) }, func() {
			if !begun && f.decided() {
				begun = true
				cancelling.Go(func() { change, _ = f.CancelTasks(ctx, task.Selection{All: true}) })
				synctest.Wait()
			}
		})
		cancelling.Wait()
		f.is(change)(task.Change{Matched: 100, Changed: 100})
	})
}
