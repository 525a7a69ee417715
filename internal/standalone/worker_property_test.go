package standalone

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// The author of TestAnEditedRunEndsAsAFreshOneAndRepeatsNothing packs the tasks. So every
// kind of change also meets tasks that real workers hold, run and give back.
func (*Suite) TestAnEditedRunOfPackedTasksEndsUpToDate(c *check.C) {
	for seed := range uint64(*runSeeds) / 2 {
		withStore(c, Options{StepSize: 3, Pack: true}, func(f *fixture) {
			c.Logf("seed %d", seed)
			random := rand.New(rand.NewPCG(seed, 1))
			a, w := &author{Rand: random, steps: map[string]task.Request{}}, newWorkshop(f, random)
			defer w.workers.Wait()
			for range 25 {
				a.edit()
			}
			for range 10 {
				a.edit()
				w.submitRun(a)
				for range random.IntN(6) {
					w.work(time.Duration(random.IntN(1500)) * time.Millisecond)
					w.meddle()
				}
			}
			w.ok(second(w.ResumeTasks(ctx, task.Selection{Run: w.name})))
			w.submitRun(a)
			for deadline := time.Now().Add(time.Hour); w.counts().Sum(task.Unfinished()...) > 0; w.work(time.Second) {
				c.Assert(time.Now().Before(deadline), check.Equals, true, check.Commentf("the run does not end: %v", w.tasks(task.Unfinished()...)))
			}
			w.checkUpToDate()
		})
		if c.Failed() {
			return
		}
	}
}

// workshop is a workplace whose tasks are run by real workers, which start at once.
type workshop struct {
	*workplace
	workers sync.WaitGroup

	mu sync.Mutex
	// last holds the latest start of each task's command, by name.
	last map[string]*commandRun
}

type commandRun struct {
	command  string
	from, to time.Time
	killed   bool
}

func newWorkshop(f *fixture, random *rand.Rand) *workshop {
	return &workshop{workplace: newWorkplace(f, random, "packed"), last: map[string]*commandRun{}}
}

// submitRun submits the whole graph, in which one layer may share a limit.
func (w *workshop) submitRun(a *author) {
	b, limited := a.version(func(string) bool { return true }), layers[w.IntN(len(layers))]
	for i := range b.Tasks {
		if b.Tasks[i].Dir = "/"; b.Tasks[i].Name[0] == limited {
			b.Tasks[i].Limits = []string{"db=2"}
		}
	}
	b.Run, b.Prune = w.name, true
	w.submitted(b)
}

// work starts two workers at most, and lets time pass.
func (w *workshop) work(d time.Duration) {
	page, err := w.Upstream().Queue(ctx, dispatch.Container{}, 2)
	w.ok(err)
	for _, queued := range page.Containers {
		locked, err := w.Upstream().Lock(ctx, queued)
		if w.ok(err); locked.State == dispatch.Locked {
			order := w.specOf(queued.ID).Command[1]
			w.workers.Go(func() {
				runner.Run(order, runner.Options{Volatile: true, JobID: queued.ID, Plain: w.command}, nil, &runner.Meter{})
			})
		}
	}
	time.Sleep(d)
}

func (w *workshop) command(e runner.Execution) (result runner.Result) {
	run := &commandRun{command: fmt.Sprint(e.Command), from: time.Now()}
	w.mu.Lock()
	earlier := w.last[e.Name]
	w.c.Check(earlier == nil || !earlier.to.IsZero(), check.Equals, true, check.Commentf("%s runs twice at once", e.Name))
	w.last[e.Name] = run
	w.mu.Unlock()
	select {
	case <-time.After(1200 * time.Millisecond):
	case <-e.Signals:
		result.ExitCode = 143
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	run.to, run.killed = time.Now(), result.ExitCode != 0
	return result
}

// meddle does to one task what a user might, or restarts the service.
func (w *workshop) meddle() {
	all := w.tasks()
	one := byID(all[w.IntN(len(all))].ID)
	if underWay := w.tasks(task.Submitted, task.Running); len(underWay) > 0 && w.IntN(2) == 0 {
		one = byID(underWay[w.IntN(len(underWay))].ID)
	}
	switch w.IntN(8) {
	case 0:
		w.cancel(one.IDs[0])
	case 1:
		w.retry(one.IDs[0])
	case 2:
		w.ok(second(w.Retry(ctx, task.Retry{Selection: one, Succeeded: true})))
	case 3:
		w.ok(second(w.Modify(ctx, task.Modify{Selection: one, Settings: task.Settings{Memory: int64(1+w.IntN(2)) * gib}})))
	case 4:
		w.ok(second(w.PauseTasks(ctx, one)))
	case 5:
		w.ok(second(w.ResumeTasks(ctx, task.Selection{Run: w.name})))
	case 6:
		w.ok(second(w.Forget(ctx, task.Selection{Run: w.name, States: []task.State{task.Retired}})))
	default:
		w.stop()
		w.open()
	}
}

// checkUpToDate: each task's present command ran to its end, after all that it comes after.
func (w *workshop) checkUpToDate() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, t := range w.present() {
		run := w.last[name]
		w.c.Assert(run, check.NotNil, check.Commentf("%s never ran, and is %s", name, t.State))
		w.is(name, t.State, run.command, run.killed)(name, task.Succeeded, fmt.Sprint(t.Command), false)
		for _, earlier := range w.namesOf(t.After) {
			w.c.Check(run.from.Before(w.last[earlier].to), check.Equals, false, check.Commentf("%s is older than %s", name, earlier))
		}
	}
}
