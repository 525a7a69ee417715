package standalone

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var runSeeds = flag.Int("run-seeds", 12, "how many runs the property test edits")

// An author edits a random graph and submits it, whole or in parts, while its tasks
// start, fail, and are cancelled and retried, and while the service crashes.
func (*Suite) TestAnEditedRunEndsAsAFreshOneAndRepeatsNothing(c *check.C) {
	if testing.Short() {
		c.Skip("it is among the largest simulations")
	}
	var kinds task.RunChange
	for seed := range uint64(*runSeeds) {
		withStore(c, Options{StepSize: 3}, func(f *fixture) {
			c.Logf("seed %d", seed)
			random := rand.New(rand.NewPCG(seed, 0))
			a, w := &author{Rand: random, steps: map[string]task.Request{}}, newWorkplace(f, random, "edited")
			for range 10 {
				a.edit()
			}
			for range 10 {
				a.edit()
				change := w.submitAmidTrouble(a.someVersion(w.present()))
				kinds.Changed, kinds.Failed, kinds.Dependent = kinds.Changed+change.Changed, kinds.Failed+change.Failed, kinds.Dependent+change.Dependent
				for range random.IntN(30) {
					w.act(true)
				}
				if busy := slices.Sorted(maps.Keys(w.jobs)); len(busy) > 0 { // Chance alone seldom edits a task that is running.
					a.changeCommand(busy[random.IntN(len(busy))])
				}
			}
			last := a.version(func(string) bool { return true })
			last.Prune = true
			w.submit(last, func(submit func()) { submit() })
			w.drain()
			f.is(w.submit(last, func(submit func()) { submit() }))(task.RunChange{Unchanged: len(last.Tasks)})

			fresh := newWorkplace(f, random, "fresh")
			fresh.submit(last, func(submit func()) { submit() })
			fresh.drain()
			f.is(w.endState())(fresh.endState())
			f.is(f.rows("pieces"), f.rows("news"), f.rows("links WHERE NOT met"), w.counts().Sum())(0, 0, 0, len(last.Tasks))
		})
		if c.Failed() {
			return
		}
	}
	c.Check(min(kinds.Changed, kinds.Failed, kinds.Dependent) > *runSeeds, check.Equals, true, check.Commentf("%+v", kinds))
}

// author has a graph in layers, each of whose tasks comes after some of earlier ones.
// A task is named for its layer, as in b.3, and has that letter for a tag.
type author struct {
	*rand.Rand
	steps map[string]task.Request
}

const layers = "abcd"

func (a *author) edit() {
	layer := a.IntN(len(layers))
	name := fmt.Sprintf("%c.%d", layers[layer], a.IntN(4))
	r, known := a.steps[name]
	switch choice := a.IntN(6); {
	case known && choice == 0 && len(a.steps) > 1:
		delete(a.steps, name)
		return
	case known && choice == 1:
		r.Memory, r.Priority = int64(1+a.IntN(3))*gib, a.IntN(3)
	case known && choice <= 3:
		r.Command = task.Strings{"make", fmt.Sprint(a.IntN(3))}
	default:
		r = task.Request{Name: name, Command: task.Strings{"make"}, Tags: []string{name[:1]}}
		for range min(layer, 2) {
			earlier := string(layers[a.IntN(layer)])
			switch kind := a.IntN(5); {
			case kind == 0:
				r.After = append(r.After, earlier+".*")
			case kind == 1:
				r.AfterTag = append(r.AfterTag, earlier)
			case kind == 2 && layer == len(layers)-1:
				r.AfterAny = append(r.AfterAny, earlier+".*")
			default:
				r.After = append(r.After, fmt.Sprintf("%s.%d", earlier, a.IntN(4)))
			}
		}
	}
	a.steps[name] = r
}

func (a *author) changeCommand(name string) {
	if r, known := a.steps[name]; known {
		r.Command = task.Strings{"make", fmt.Sprint(a.Int())}
		a.steps[name] = r
	}
}

// version returns the chosen tasks in a random order, less the dependencies that name nothing.
func (a *author) version(chosen func(name string) bool) (b task.Batch) {
	names := slices.Sorted(maps.Keys(a.steps))
	existing := func(entries []string) []string {
		return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, strings.TrimSuffix(entry, "*")) })
		})
	}
	for _, i := range a.Perm(len(names)) {
		if r := a.steps[names[i]]; chosen(r.Name) {
			r.After, r.AfterAny, r.AfterTag = existing(r.After), existing(r.AfterAny), existing(r.AfterTag)
			b.Tasks = append(b.Tasks, r)
		}
	}
	return b
}

// someVersion may leave out tasks that the run has.
func (a *author) someVersion(present map[string]task.Task) task.Batch {
	part := a.version(func(name string) bool { return present[name].ID == "" || a.IntN(2) == 0 })
	if len(part.Tasks) > 0 && a.IntN(2) == 0 {
		return part
	}
	whole := a.version(func(string) bool { return true })
	whole.Prune = a.IntN(2) == 0
	return whole
}

// workplace runs a run's tasks. Each empties its file at its start, and at its end
// writes a hash of its command and of the files that its prerequisites had then.
type workplace struct {
	*fixture
	*rand.Rand
	name  string
	files map[string]string
	// jobs holds the commands that are running, by the task's name.
	jobs map[string]job

	// excuses counts, by name, the events that justify another start of a task, and
	// starts its starts. grounds is what those came to at its last start, for it and
	// for the tasks before it.
	excuses, starts map[string]int
	grounds         map[string]string
}

type job struct{ id, result string }

func newWorkplace(f *fixture, random *rand.Rand, run string) *workplace {
	return &workplace{f, random, run, map[string]string{}, map[string]job{}, map[string]int{}, map[string]int{}, map[string]string{}}
}

func (w *workplace) tasks(states ...task.State) []task.Task {
	page, err := w.List(ctx, task.Filter{Selection: task.Selection{Run: w.name, States: states}, Limit: task.MaxPage})
	w.ok(err)
	return page.Tasks
}

func (w *workplace) counts() task.Counts {
	counts, err := w.Count(ctx, task.Selection{Run: w.name})
	w.ok(err)
	return counts
}

// present returns the run's tasks by name, without those that are on their way out.
func (w *workplace) present() map[string]task.Task {
	present := map[string]task.Task{}
	for _, t := range w.tasks() {
		r, err := w.Upstream().peek(ctx, t.ID)
		if w.ok(err); r.Then != thenRetire {
			w.c.Assert(present[t.Name].ID, check.Equals, "", check.Commentf("two tasks are named %s", t.Name))
			present[t.Name] = t
		}
	}
	return present
}

func (w *workplace) namesOf(ids []string) (names []string) {
	for _, id := range ids {
		names = append(names, w.task(id).Name)
	}
	slices.Sort(names)
	return names
}

func (w *workplace) definitions() map[string]string {
	all := map[string]string{}
	for name, t := range w.present() {
		all[name] = fmt.Sprint(t.Command, w.namesOf(t.After), w.namesOf(t.AfterAny))
	}
	return all
}

func (w *workplace) endState() map[string]string {
	all := w.definitions()
	for name, t := range w.present() {
		all[name] += fmt.Sprint(" ", t.State, " ", t.Tags, " ", w.files[name])
	}
	return all
}

// submit has around make the call, and excuses the tasks whose definitions it changes.
func (w *workplace) submit(b task.Batch, around func(submit func())) (change task.RunChange) {
	b.Run = w.name
	before := w.definitions()
	around(func() {
		receipt, err := w.Submit(ctx, b)
		if w.c.Check(err, check.IsNil) {
			change = *receipt.Change
		}
	})
	after := w.definitions()
	for name := range before {
		if before[name] != after[name] {
			w.excuses[name]++
		}
	}
	return change
}

func (w *workplace) submitAmidTrouble(b task.Batch) task.RunChange {
	return w.submit(b, []func(func()){w.crashDuring, w.workDuring, func(call func()) { call() }}[w.IntN(3)])
}

// crashDuring leaves the store as kill -9 would at some turn of the call.
func (w *workplace) crashDuring(call func()) {
	var crashed string
	turns, at := 0, w.IntN(25)
	w.stepThrough(call, func() {
		if turns++; turns > at && crashed == "" {
			crashed = w.crash()
		}
	})
	if crashed == "" {
		crashed = w.crash()
	}
	w.stop()
	putBack(w.c, crashed, w.options.StateDir)
	w.open()
}

// workDuring lets tasks start and end between the call's turns. Which version of a task
// starts then is a matter of chance, so no start counts as a repeat.
func (w *workplace) workDuring(call func()) {
	var wg sync.WaitGroup
	wg.Go(call)
	defer wg.Wait()
	for range 3 {
		for _, t := range w.tasks(task.Queued, task.Running) {
			if t.State == task.Queued {
				delete(w.grounds, t.Name)
			}
			w.advance(t, false)
		}
	}
}

// act does one thing at random. In bad times tasks fail, and people step in.
func (w *workplace) act(badTimes bool) {
	all := w.tasks()
	if len(all) == 0 {
		return
	}
	for _, t := range all {
		w.c.Assert(t.State == task.Queued && w.jobs[t.Name].id != "", check.Equals, false, check.Commentf("%s may start beside its old job", t.Name))
	}
	t := all[w.IntN(len(all))]
	switch choice := w.IntN(40); {
	case badTimes && choice == 0:
		w.excuses[t.Name] += w.cancel(t.ID).Changed
	case badTimes && choice == 1:
		w.retry(t.ID)
	case badTimes && choice == 2:
		redo := func() {
			_, err := w.Retry(ctx, task.Retry{Selection: task.Selection{IDs: []string{t.ID}}, Succeeded: true})
			w.c.Check(err, check.IsNil)
		}
		[]func(func()){w.crashDuring, w.workDuring}[w.IntN(2)](redo)
		w.excuses[t.Name]++ // Only now, since the task may have run to its end before a slow call began.
	default:
		if active := w.tasks(task.Queued, task.Submitted, task.Running); len(active) > 0 {
			w.advance(active[w.IntN(len(active))], badTimes && w.IntN(5) == 0)
		}
	}
}

func (w *workplace) drain() {
	for range 1000 {
		if w.counts().Sum(task.Unfinished()...) == 0 {
			return
		}
		w.act(false)
	}
	w.c.Fatalf("the run does not end: %v", w.counts())
}

// advance takes a task one step through its attempt.
func (w *workplace) advance(t task.Task, fail bool) {
	switch {
	case t.State == task.Queued:
		locked, err := w.Upstream().Lock(ctx, w.container(t.ID))
		if w.ok(err); locked.Attempt > len(t.Attempts) && w.IntN(3) > 0 {
			w.start(w.task(t.ID))
		}
	case t.State == task.Submitted && t.Cancelling:
		w.unlock(t.ID, ended(queue.CauseUnwanted))
	case t.State == task.Submitted:
		w.start(t)
	default:
		w.end(t, fail || t.Cancelling && w.IntN(3) > 0) // Some succeed before the kill reaches them.
	}
}

func (w *workplace) start(t task.Task) {
	if t.Cancelling {
		return
	}
	w.c.Assert(w.jobs[t.Name].id, check.Equals, "", check.Commentf("two jobs of %s run at once", t.Name))
	inputs, grounds := fmt.Sprint(t.Command), fmt.Sprint(t.Command, w.excuses[t.Name])
	for _, name := range w.namesOf(slices.Concat(t.After, t.AfterAny)) {
		inputs, grounds = inputs+name+w.files[name], grounds+fmt.Sprint(name, w.starts[name])
	}
	// A clean-up step also follows a task that was skipped once more, without a start.
	if len(t.AfterAny) == 0 {
		w.c.Assert(grounds, check.Not(check.Equals), w.grounds[t.Name], check.Commentf("%s runs again for no reason", t.Name))
	}
	w.starts[t.Name]++
	w.grounds[t.Name], w.files[t.Name] = grounds, ""
	w.jobs[t.Name] = job{t.ID, fmt.Sprintf("%.4x", sha256.Sum256([]byte(inputs)))}
	w.claim(t.ID)
	w.ok(w.collectAll(ctx))
}

func (w *workplace) end(t task.Task, fail bool) {
	var result runner.Result
	if !fail {
		w.files[t.Name] = w.jobs[t.Name].result
	} else if result.ExitCode = 1; !t.Cancelling {
		w.excuses[t.Name]++
	}
	delete(w.jobs, t.Name)
	w.ok(w.claimed[t.ID].Finish(result))
	w.ok(w.collectAll(ctx))
	if w.task(t.ID).State == task.Running {
		w.finish(t.ID, ended(queue.CauseExitCode))
	}
}
