package standalone

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var aPolicy = workerPolicy{time.Unix(1000, 0), runner.Pace(250 * time.Millisecond)}

// working is a worker that has been at the first of so many tasks for a time.
func working(held int, typical, busy time.Duration) *worker {
	w := &worker{State: task.Running, Typical: typical, ActiveAt: aPolicy.now.Add(-busy)}
	if typical > 0 {
		w.Done = 1
	}
	for i := range held {
		w.Held = append(w.Held, holding{Turn: i + 1, Started: i == 0})
	}
	return w
}

func (*Suite) TestWhatWorkersAreGiven(c *check.C) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		workers []*worker
		line    line
		want    []int
	}{
		"one each before any backlog":   {[]*worker{working(0, ms, 0), working(0, ms, 0)}, line{queued: 2}, []int{1, 1}},
		"one spare until it is timed":   {[]*worker{working(0, 0, 0)}, line{queued: 100}, []int{2}},
		"five seconds of work":          {[]*worker{working(1, time.Second, 0)}, line{queued: 100}, []int{5}},
		"at most 500":                   {[]*worker{working(1, ms, 0)}, line{queued: 1e6}, []int{500}},
		"a fair part near the end":      {[]*worker{working(1, ms, 0), working(1, ms, 0)}, line{queued: 30}, []int{10, 10}},
		"none behind a stall":           {[]*worker{working(2, ms, time.Minute)}, line{queued: 100}, []int{0}},
		"an urgent task is squeezed in": {[]*worker{working(50, time.Second, 0)}, line{queued: 1, priority: 5}, []int{1}},
	} {
		given := map[*worker]int{}
		for _, g := range aPolicy.share(tc.workers, tc.line) {
			given[g.to] += g.n
		}
		for i, w := range tc.workers {
			c.Check(given[w], check.Equals, tc.want[i], check.Commentf(name))
		}
	}
}

func (*Suite) TestWhatIsAskedBack(c *check.C) {
	c.Check(aPolicy.toRecall(working(4, time.Second, 0), line{}, false), check.HasLen, 0)
	c.Check(aPolicy.toRecall(working(5, time.Second, 0), line{}, true), check.DeepEquals, []int{3, 4})
	c.Check(aPolicy.toRecall(working(4, time.Second, time.Minute), line{}, false), check.DeepEquals, []int{1, 2, 3})
	c.Check(aPolicy.toRecall(working(4, time.Second, time.Minute), line{queued: 9}, false), check.DeepEquals, []int{2, 3})
	c.Check(aPolicy.toRecall(working(2, time.Second, time.Minute), line{queued: 9, priority: 1}, false), check.DeepEquals, []int{1})
}

func (*Suite) TestHowManyWorkers(c *check.C) {
	for name, tc := range map[string]struct {
		running, pending, queued int
		typical                  time.Duration
		want                     int
	}{
		"one for a chain":        {0, 0, 1, 0, 1},
		"a first wave":           {0, 0, 1000, 0, 16},
		"a full cluster":         {8, 8, 1000, time.Second, 0},
		"as many pend as run":    {100, 10, 1e6, time.Second, 90},
		"none for the last bits": {8, 0, 1000, time.Millisecond, 0},
		"surplus":                {8, 8, 3, time.Second, -5},
	} {
		var workers []*worker
		for range tc.running {
			workers = append(workers, working(1, tc.typical, 0))
		}
		for range tc.pending {
			workers = append(workers, &worker{State: task.Submitted})
		}
		c.Check(aPolicy.staffing(workers, tc.queued), check.Equals, tc.want, check.Commentf(name))
	}
}

func (*Suite) TestAWorkersTimeSuitsItsQueue(c *check.C) {
	const m = time.Minute
	for _, tc := range []struct{ task, queue, route, limit, shift time.Duration }{
		{0, 0, 0, 0, time.Hour},
		{0, 10 * m, 0, 0, 5 * m},
		{5 * m, 0, 0, 65 * m, time.Hour - shiftMargin},
		{5 * m, 10 * m, 0, 10 * m, 5*m - shiftMargin},
		{10 * m, 10 * m, 0, 10 * m, 0},
		{5 * m, 0, 30 * m, 20 * m, 15*m - shiftMargin},
	} {
		limit, shift := shiftFor(tc.task, tc.queue, func(d time.Duration) bool { return tc.route == 0 || d <= tc.route })
		c.Check([]time.Duration{limit, shift}, check.DeepEquals, []time.Duration{tc.limit, tc.shift}, check.Commentf("%+v", tc))
	}
}

// hired waits for the first worker in line.
func (f *fixture) hired() string {
	time.Sleep(time.Second)
	page, err := f.Upstream().Queue(ctx, dispatch.Container{}, 100)
	f.ok(err)
	f.c.Assert(len(page.Containers) > 0 && runner.IsWorker(page.Containers[0].ID), check.Equals, true)
	return page.Containers[0].ID
}

// startWorker runs the real worker around commands that print their names and
// take a second. The result waits until it has left.
func (f *fixture) startWorker() (wait func()) {
	id := f.hired()
	f.take(id)
	order := f.specOf(id).Command[1]
	var wg sync.WaitGroup
	wg.Go(func() {
		runner.Run(order, runner.Options{Volatile: true, JobID: "7", Plain: func(e runner.Execution) runner.Result {
			_, _ = e.Stdout.WriteString(e.Name)
			time.Sleep(time.Second)
			return runner.Result{}
		}}, nil, &runner.Meter{})
	})
	return func() {
		wg.Wait()
		time.Sleep(2 * time.Second)
	}
}

func (f *fixture) printed(id string, attempt int) string {
	source, err := f.Source(ctx, id, task.Output{Attempt: attempt})
	f.ok(err)
	var out bytes.Buffer
	f.ok(source.Copy(ctx, &out))
	return out.String()
}

func (f *fixture) inShared(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(f.shared.Path, "tasks", pattern))
	f.ok(err)
	return paths
}

func named(names ...string) (requests []task.Request) {
	for _, name := range names {
		requests = append(requests, task.Request{Name: name, Dir: "/", Workers: 1})
	}
	return requests
}

func (*Suite) TestAPausedTaskIsTakenBackFromItsWorker(c *check.C) {
	withStore(c, Options{Retention: time.Minute}, func(f *fixture) {
		ids := f.addAll(named("a", "b", "c", "d", "e")...)
		wait := f.startWorker()
		time.Sleep(200 * time.Millisecond)
		f.is(f.states(ids[:3]...))([]task.State{task.Running, task.Submitted, task.Queued})
		_, err := f.PauseTasks(ctx, task.Selection{IDs: ids[1:2]})
		f.ok(err)
		wait()
		f.is(f.states(ids[:3]...), len(f.task(ids[1]).Attempts))([]task.State{task.Succeeded, task.Waiting, task.Succeeded}, 0)
		f.is(f.printed(ids[0], 1), f.printed(ids[2], 1), f.printed(ids[4], 1))("a", "c", "e")

		time.Sleep(5 * time.Minute)
		f.is(len(f.inShared("workers/*")), f.rows("workers"), f.rows("worker_inputs"))(0, 0, 0)
	})
}

func (*Suite) TestARunReplacesATaskInAWorkersBacklog(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		requests := named("a", "b", "c")
		old := f.submitted(runOf(requests...)).IDs
		wait := f.startWorker()
		time.Sleep(200 * time.Millisecond)
		f.is(f.states(old[:2]...))([]task.State{task.Running, task.Submitted})
		requests[1].Command = task.Strings{"mended"}
		f.submitted(runOf(requests...))
		wait()
		f.is(f.states(old[:2]...), len(f.task(old[1]).Attempts))([]task.State{task.Succeeded, task.Retired}, 0)
	})
}

func (*Suite) TestATaskInAWorkersBacklogStartsOver(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		first := f.add(task.Request{})
		f.run(first, runner.Result{Version: runner.ResultVersion})
		requests := named("a", "b", "c")
		requests[1].After = []string{first}
		id := f.addAll(requests...)[1]
		wait := f.startWorker()
		time.Sleep(200 * time.Millisecond)
		f.is(f.task(id).State)(task.Submitted)
		f.ok(second(f.Retry(ctx, task.Retry{Selection: byID(first), Succeeded: true})))
		wait()
		f.is(f.states(first, id), len(f.task(id).Attempts))([]task.State{task.Queued, task.Waiting}, 0)
	})
}

func (*Suite) TestARunsNewLimitReachesAWorkersBacklog(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		requests := named("a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n")
		ids := f.submitted(runOf(requests...)).IDs
		wait := f.startWorker()
		time.Sleep(1700 * time.Millisecond)
		c.Check(f.states(ids[2:4]...), check.DeepEquals, []task.State{task.Submitted, task.Submitted})
		for i := range requests {
			requests[i].Limits = []string{"db=1"}
		}
		f.submitted(runOf(requests...))
		time.Sleep(time.Second)
		limits, err := f.Limits(ctx)
		wait()
		f.ok(err)
		f.is(limits.Limits[0].Taken, f.task(ids[13]).State)(1, task.Succeeded)
	})
}

func (*Suite) TestTheTasksOfARefusedWorkerGetJobsOfTheirOwn(c *check.C) {
	withStore(c, Options{Pack: true}, func(f *fixture) {
		id := f.add(task.Request{})
		_, err := f.Upstream().Cancel(ctx, f.container(f.hired()), dispatch.Outcome{Explanation: because(dispatch.ReasonRefused, "No.")})
		f.ok(err)
		f.run(id, runner.Result{Version: runner.ResultVersion})
		f.is(f.task(id).State, f.task(id).Last().Worker)(task.Succeeded, "")
	})
}

func (*Suite) TestPodsRefusePack(c *check.C) {
	withStore(c, Options{Launcher: InPod{}}, func(f *fixture) {
		_, err := f.Submit(ctx, batchOf(task.Request{Pack: new(true)}))
		c.Check(err, check.ErrorMatches, `.*pack.*needs LSF.*`)
	})
}

// keepDatabase makes a backup, and returns a function that restores it.
func (f *fixture) keepDatabase() (putBack func()) {
	f.stop()
	backup := filepath.Join(f.c.MkDir(), "backup")
	f.ok(copyFile(filepath.Join(f.options.StateDir, databaseFile), backup))
	f.open()
	return func() {
		f.stop()
		_, err := Restore(ctx, f.options, backup, func() error { return nil })
		f.ok(err)
		f.open()
	}
}

func (*Suite) TestARestoreFindsWhatWorkersHaveRun(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(named("a", "b")...)
		putBack := f.keepDatabase()
		f.startWorker()()
		putBack()
		f.is(f.states(ids...), f.printed(ids[1], 1))([]task.State{task.Succeeded, task.Succeeded}, "b")
	})
}

func (*Suite) TestAFinishedTaskLeavesOneFile(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		putBack := f.keepDatabase()
		for attempt, text := range []string{"first", "second"} {
			f.retry(id)
			f.run(id, runner.Result{Version: runner.ResultVersion, ExitCode: 1})
			f.ok(os.WriteFile(f.shared.File(runner.Ref{Task: id, Attempt: attempt + 1}, task.Stdout), []byte(text), 0o600))
			time.Sleep(2 * time.Minute)
			f.is(f.inShared("*/*"))([]string{f.zipPath(id)})
		}
		f.is(f.printed(id, 1), f.printed(id, 2))("first", "second")
		putBack()
		f.is(f.task(id).State, len(f.task(id).Attempts))(task.Failed, 2)
	})
}

func (*Suite) TestAWorkerThatIgnoresACancelIsKilled(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids, id := f.addAll(named("a", "b", "c")...), f.hired()
		f.take(id)
		f.claim(id) // It records its start, and does nothing more.
		time.Sleep(time.Second)
		f.cancel(ids[0])
		time.Sleep(3 * time.Minute)
		f.is(f.container(id).Priority, f.finish(id, ended("unwanted")))(int64(0), dispatch.Running)
		time.Sleep(time.Minute)
		f.is(f.finish(id, ended("unwanted")))(dispatch.Complete)
		f.is(f.states(ids...))([]task.State{task.Cancelled, task.Queued, task.Queued})
	})
}
