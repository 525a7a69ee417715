package standalone

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func after(name string, before ...string) task.Request {
	return task.Request{Name: name, After: before}
}

func (*Suite) TestDependenciesHoldSkipAndRevive(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(after("report", "merge"), after("merge", "align"), after("align"), after("align"))
		report, merge, a, b := ids[0], ids[1], ids[2], ids[3]
		f.is(f.states(ids...), f.task(merge).After)([]task.State{task.Waiting, task.Waiting, task.Queued, task.Queued}, []string{a, b})
		f.run(a, runner.Result{ExitCode: 1})
		f.run(b, runner.Result{ExitCode: 1})
		f.is(f.states(report, merge), f.task(merge).Sentence)([]task.State{task.Skipped, task.Skipped},
			"It did not run, because task "+a+" before it failed.")

		f.is(f.retry(merge), f.retry(a))(task.Change{Matched: 1}, task.Change{Matched: 1, Changed: 1})
		f.is(f.task(merge).Sentence)("It did not run, because task " + b + " before it failed.")
		f.is(f.retry(b, report))(task.Change{Matched: 2, Changed: 2, Dependents: 1})
		f.run(a, runner.Result{})
		f.is(f.states(merge))([]task.State{task.Waiting})
		f.run(b, runner.Result{})
		f.is(f.states(report, merge))([]task.State{task.Waiting, task.Queued})
		f.is(f.cancel(merge))(task.Change{Matched: 1, Changed: 1, Dependents: 1})

		later := f.addAll(after("x", a[:5]), after("y", merge), after("z", "y"))
		f.is(f.states(later...))([]task.State{task.Queued, task.Skipped, task.Skipped})
	})
}

func (*Suite) TestABadBatchStoresNothing(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		wide := slices.Concat(slices.Repeat([]task.Request{after("a")}, 1500), slices.Repeat([]task.Request{after("b", "a")}, 1500))
		for want, requests := range map[string][]task.Request{
			`tasks\[1\].after: "nope" is neither .*`:    {{}, after("a", "nope")},
			`tasks\[1\].after: .* circle`:               {{}, after("a", "b"), after("b", "a")},
			`tasks\[0\].after: .* circle`:               {after("a", "a")},
			`tasks\[\d+\].after: a batch has at most.*`: wide,
			`tasks\[1\].cpus: must be from 0 .*`:        {{}, {CPUs: -1}},
		} {
			_, err := f.Submit(ctx, batchOf(requests...))
			c.Check(err, check.ErrorMatches, want)
		}
		f.is(f.rows("tasks"), f.rows("batches"), f.rows("counts"))(0, 0, 0)
	})
}

func (*Suite) TestAKeyQueuesABatchOnce(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		b := batchOf(task.Request{}, task.Request{})
		b.Key = "run7"
		first, err := f.Submit(ctx, b)
		f.ok(err)
		f.stop()
		f.open()
		b.Env = task.Strings{"SHLVL=2"}
		again, err := f.Submit(ctx, b)
		f.is(again, err)(task.Receipt{Batch: first.Batch, IDs: first.IDs, Repeat: true}, nil)
		b.Tasks[1].CPUs = 2
		_, err = f.Submit(ctx, b)
		f.is(codeOf(err), f.rows("tasks"))(task.Conflict, 2)
	})
}

func (*Suite) TestARefusedWriteSparesThoseThatShareItsCommit(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		var wg sync.WaitGroup
		errs := make([]error, 10)
		f.turn <- struct{}{}
		for i := range errs {
			wg.Go(func() { _, errs[i] = f.Submit(ctx, batchOf(after("", []string{"nope"}[:i%2]...))) })
		}
		synctest.Wait()
		<-f.turn
		wg.Wait()
		for i, err := range errs {
			f.is(err != nil)(i%2 == 1)
		}
		counts, err := f.Count(ctx, task.Selection{})
		f.is(counts, err, f.rows("tasks"))(task.Counts{task.Queued: 5}, nil, 5)
	})
}

func (*Suite) TestSelections(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(
			task.Request{Name: "a%1", Tags: []string{"x", "k=v", "x"}}, task.Request{Name: "ab", Tags: []string{"x"}},
			task.Request{Name: "b", Tags: []string{"k=w"}})
		ids = append(ids, f.add(task.Request{Tags: []string{"x"}}))
		f.run(ids[1], runner.Result{})
		for _, tc := range []struct {
			sel  task.Selection
			want []int
		}{
			{task.Selection{}, []int{0, 1, 2, 3}},
			{task.Selection{Tags: []string{"x"}}, []int{0, 1, 3}},
			{task.Selection{Tags: []string{"x", "k=v"}}, []int{0}},
			{task.Selection{Tags: []string{"x"}, Batch: 1}, []int{0, 1}},
			{task.Selection{Tags: []string{"x"}, States: []task.State{task.Queued, task.Queued}}, []int{0, 3}},
			{task.Selection{Batch: 2}, []int{3}},
			{task.Selection{Batch: 9}, nil},
			{task.Selection{TagKeys: []string{"k"}}, []int{0, 2}},
			{task.Selection{NamePrefix: "a%"}, []int{0}},
			{task.Selection{Name: "a"}, nil},
			{task.Selection{IDs: []string{ids[3], strings.ToUpper(ids[2][:4]), ids[3][:9]}}, []int{2, 3}},
			{task.Selection{IDs: ids[1:], Tags: []string{"x"}}, []int{1, 3}},
		} {
			var want []string
			for _, i := range tc.want {
				want = append(want, ids[i])
			}
			counts, err := f.Count(ctx, tc.sel)
			f.is(f.listed(task.Filter{Selection: tc.sel, Limit: 1}), counts.Sum(), err)(want, len(want), nil)
			slices.Reverse(want)
			f.is(f.listed(task.Filter{Selection: tc.sel, Limit: 2, Newest: true}))(want)
		}
		_, err := f.CancelTasks(ctx, task.Selection{})
		f.is(codeOf(err))(task.Invalid)
		change, err := f.CancelTasks(ctx, task.Selection{All: true})
		f.is(change, err)(task.Change{Matched: 4, Changed: 3}, nil)
	})
}

func (*Suite) TestPrefixes(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(make([]task.Request, 300)...)
		for _, id := range ids {
			c.Assert(f.task(id[:2]).ID, check.Equals, id)
		}
		_, err := f.Get(ctx, ids[0][:1])
		c.Check(err, check.ErrorMatches, "several ids begin with .*")
		f.is(errors.Is(err, fs.ErrInvalid))(true)
		for _, id := range []string{"", "%", "u", ids[0] + "0"} {
			_, err = f.Get(ctx, id)
			f.is(errors.Is(err, dispatch.ErrNotFound))(true)
		}
	})
}

func FuzzIDs(f *testing.F) {
	f.Add("k3f9x2ab-7qm4zd", int64(1))
	n, _ := newNamer("7qm4zd")
	f.Fuzz(func(t *testing.T, id string, seq int64) {
		if got, ok := n.seq(id); ok && n.id(got) != id {
			t.Errorf("%q is taken for %q", id, n.id(got))
		}
		if got, ok := n.seq(n.id(seq & idMask)); !ok || got != seq&idMask {
			t.Errorf("%d comes back as %d", seq&idMask, got)
		}
	})
}

func (*Suite) TestRetention(c *check.C) {
	withStore(c, Options{Retention: 24 * time.Hour, ScanInterval: time.Hour}, func(f *fixture) {
		old := f.addAll(slices.Repeat([]task.Request{{Tags: []string{"t"}, Env: task.Strings{"A=b"}}}, expireChunk+1)...)
		f.run(old[0], runner.Result{ExitCode: 1, Document: []byte("{}")})
		f.cancel(old...)
		time.Sleep(12 * time.Hour)
		ids := f.addAll(after("", old[0]), task.Request{})
		time.Sleep(11 * time.Hour)
		f.is(f.rows("tasks"))(len(old) + 2)
		time.Sleep(3 * time.Hour)
		_, err := os.Stat(f.shared.Task(old[0]))
		f.is(f.listed(task.Filter{}), errors.Is(err, fs.ErrNotExist))(ids, true)
		f.is(f.retry(ids[0]).Changed, f.task(ids[0]).Help)(0, "Submit both again.")

		time.Sleep(30 * time.Hour)
		f.is(f.listed(task.Filter{}))(ids) // The skipped one stays for as long as its batch is unfinished.
		f.cancel(ids[1])
		time.Sleep(26 * time.Hour)
		for _, table := range []string{"tasks", "batches", "inputs", "results", "tags", "links", "counts", "litter"} {
			f.is(table, f.rows(table))(table, 0)
		}
		f.is(slices.Contains(old, f.add(task.Request{})))(false)
	})
}

// Whatever happens, a task's state follows from those before it, and the
// stored counts agree with the tasks.
func (*Suite) TestDependenciesAndCountsStayConsistent(c *check.C) {
	for seed := range uint64(15) {
		random := rand.New(rand.NewPCG(seed, 0))
		withStore(c, Options{StepSize: int(seed % 3)}, func(f *fixture) {
			ids := f.addAll(task.Request{})
			pick := func() string { return ids[random.IntN(len(ids))] }
			for range 40 {
				switch id, move := pick(), random.IntN(6); {
				case move == 0:
					a, b := fmt.Sprint("a", len(ids)), fmt.Sprint("b", len(ids)) // So that none replaces another.
					ids = append(ids, f.addAll(after(b, a, pick()), task.Request{Name: a, Tags: []string{"t"}, After: []string{id}})...)
				case move == 1:
					f.cancel(id)
				case move == 2:
					f.retry(id, pick())
				case f.task(id).State == task.Queued:
					f.run(id, runner.Result{ExitCode: move / 5})
				}
				synctest.Wait()
				checkConsistency(f, check.Commentf("seed %d", seed))
			}
		})
	}
}

func checkConsistency(f *fixture, comment check.CommentInterface) {
	page, err := f.List(ctx, task.Filter{})
	f.ok(err)
	states, all, tagged := map[string]task.State{}, task.Counts{}, task.Counts{}
	for _, t := range page.Tasks {
		states[t.ID] = t.State
		if all[t.State]++; t.Tags != nil {
			tagged[t.State]++
		}
	}
	for _, t := range page.Tasks {
		want := task.Queued
		for _, id := range t.After {
			if slices.Contains(task.Unsuccessful(), states[id]) {
				want = task.Skipped
			} else if !states[id].Finished() && want == task.Queued {
				want = task.Waiting
			}
		}
		if got := t.State; got == task.Succeeded || got == task.Failed {
			f.c.Assert(want, check.Equals, task.Queued, comment)
		} else if got != task.Cancelled {
			f.c.Assert(got, check.Equals, want, comment)
		}
	}
	gotAll, _ := f.Count(ctx, task.Selection{})
	gotTagged, _ := f.Count(ctx, task.Selection{Tags: []string{"t"}})
	f.c.Assert([]task.Counts{gotAll, gotTagged}, check.DeepEquals, []task.Counts{all, tagged}, comment)
}
