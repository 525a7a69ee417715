package standalone

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/upstreamtest"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var (
	_   = check.Suite(&Suite{})
	_   = check.Suite(&upstreamtest.Suite{With: withSite})
	ctx = context.Background()
)

const gib = 1 << 30

// fixture is an open store, with the test in the parts of dispatcher and runner.
type fixture struct {
	*Store
	c       *check.C
	options Options
	stop    func()
	claimed map[string]*runner.Attempt
}

// withStore runs body in a bubble, with a store whose background work runs.
func withStore(c *check.C, o Options, body func(*fixture)) {
	o.StateDir, o.Volatile = cmp.Or(o.StateDir, c.MkDir()), true
	if o.Launcher == nil {
		o.Launcher = ThroughRunner{Command: []string{"run"}}
	}
	testkit.InBubble(rootT, func(context.Context) {
		f := &fixture{c: c, options: o, claimed: map[string]*runner.Attempt{}}
		f.open()
		defer func() { f.stop() }()
		body(f)
	})
}

func (f *fixture) open() {
	store, err := Open(f.options)
	f.ok(err)
	running, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { f.c.Check(store.Run(running), check.IsNil) })
	synctest.Wait()
	f.Store, f.stop = store, func() {
		cancel()
		wg.Wait()
		f.c.Check(store.Close(), check.IsNil)
	}
}

func withSite(c *check.C, body func(upstreamtest.Site)) {
	withStore(c, Options{}, func(f *fixture) {
		body(upstreamtest.Site{
			Upstream: f.Upstream(),
			Add:      func(priority int) string { return f.add(task.Request{CPUs: 2, Priority: priority}) },
			Withdraw: func(id string) { f.cancel(id) },
			Start:    f.claim,
			Complete: func(id string) { f.ok(f.claimed[id].Finish(runner.Result{})) },
			Restart:  func() dispatch.Upstream { f.stop(); f.open(); return f.Upstream() },
			Unknown:  f.ids.id(1_000_000),
		})
	})
}

func (f *fixture) ok(err error) { f.c.Assert(err, check.IsNil) }

func (f *fixture) is(got ...any) func(want ...any) {
	return func(want ...any) { f.c.Check(got, check.DeepEquals, want) }
}

func batchOf(requests ...task.Request) task.Batch {
	for i := range requests {
		if requests[i].Command == nil {
			requests[i].Command = task.Strings{"true"}
		}
	}
	return task.Batch{Tasks: requests}
}

func (f *fixture) addAll(requests ...task.Request) []string {
	receipt, err := f.Submit(ctx, batchOf(requests...))
	f.ok(err)
	return receipt.IDs
}

func (f *fixture) add(r task.Request) string { return f.addAll(r)[0] }

func (f *fixture) task(id string) task.Task {
	t, err := f.Get(ctx, id)
	f.ok(err)
	return t
}

func (f *fixture) states(ids ...string) (states []task.State) {
	for _, id := range ids {
		states = append(states, f.task(id).State)
	}
	return states
}

func (f *fixture) container(id string) dispatch.Container {
	found, err := f.Upstream().Get(ctx, []string{id})
	f.ok(err)
	return found[0]
}

func (f *fixture) specOf(id string) dispatch.Spec {
	specs, err := f.Upstream().Load(ctx, []dispatch.Container{{ID: id}})
	f.ok(err)
	return specs[id]
}

func (f *fixture) take(id string) {
	locked, err := f.Upstream().Lock(ctx, f.container(id))
	f.ok(err)
	f.c.Assert(locked.State, check.Equals, dispatch.Locked)
}

func (f *fixture) claim(id string) {
	a, err := runner.Claim(f.specOf(id).Command[1], runner.Options{Host: "node1", JobID: "7", Volatile: true})
	f.ok(err)
	f.claimed[id] = a
}

// run takes a task through one attempt, up to the result's being stored.
func (f *fixture) run(id string, result runner.Result) {
	f.take(id)
	f.claim(id)
	f.ok(f.claimed[id].Finish(result))
	f.ok(f.collectAll(ctx))
}

func ended(cause queue.Cause) dispatch.Outcome {
	return dispatch.Outcome{
		Explanation: because(dispatch.ReasonJobEnded, "Its job ended."),
		Job:         queue.Job{ID: "7", Phase: queue.Ended, Cause: cause, Text: "LSF's words"},
	}
}

func (f *fixture) finish(id string, how dispatch.Outcome) dispatch.State {
	c, err := f.Upstream().Finish(ctx, f.container(id), how)
	f.ok(err)
	return c.State
}

func (f *fixture) unlock(id string, why dispatch.Outcome) dispatch.State {
	c, err := f.Upstream().Unlock(ctx, f.container(id), why)
	f.ok(err)
	return c.State
}

func (f *fixture) cancel(ids ...string) task.Change {
	change, err := f.CancelTasks(ctx, task.Selection{IDs: ids})
	f.ok(err)
	return change
}

func (f *fixture) retry(ids ...string) task.Change {
	change, err := f.Retry(ctx, task.Retry{Selection: task.Selection{IDs: ids}})
	f.ok(err)
	return change
}

func (f *fixture) listed(filter task.Filter) (ids []string) {
	for {
		page, err := f.List(ctx, filter)
		f.ok(err)
		for _, t := range page.Tasks {
			ids = append(ids, t.ID)
		}
		if filter.After = page.Next; page.Next == "" {
			return ids
		}
	}
}

func (f *fixture) sql(statements string) {
	_, err := read(ctx, f.Store, func(t *tx) (int, error) { return 0, t.script(statements) })
	f.ok(err)
}

func (f *fixture) rows(table string) int {
	n, err := read(ctx, f.Store, func(t *tx) (int, error) { return queryOne[int](t.database, `SELECT count(*) FROM `+table) })
	f.ok(err)
	return n
}

func codeOf(err error) task.Code {
	if refusal, ok := errors.AsType[*task.Error](err); ok {
		return refusal.Code
	}
	return ""
}
