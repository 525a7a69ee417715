package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// workerSetup is the site that a seed describes. Odd seeds have an LSF that tells
// the truth, so that every cause can be checked; even ones have all its faults.
func workerSetup(seed uint64) setup {
	s, r := verdictSetup(seed), rand.New(rand.NewPCG(seed, 5))
	s.only = append(s.only, stoppingIsSafe)
	s.cluster.Hosts = hosts(2, pick(r, 1, 2))
	s.cluster.Queues = []fakelsf.Queue{{Name: "normal", MaxRunTime: pick(r, 0, 0, 10*time.Minute)}, {Name: "other"}}
	if seed%2 == 0 {
		s.cluster.Dialect, s.cluster.MaxPending = fakelsf.IBM, pick(r, 0, 0, 3)
	}
	build := s.site
	s.site = func(w *world) site {
		built := build(w)
		built.(*builtInSite).thorough = seed%2 == 1
		return built
	}
	return s
}

const longestBatch = 8

// addPacked submits a few packed tasks, which may be a chain.
func (s *builtInSite) addPacked(r *rand.Rand) {
	if s.store == nil {
		return
	}
	model := task.Request{
		Command: task.Strings{"work"}, Memory: 1 << 30, Workers: pick(r, 1, 2, 0), Pack: new(true),
		Priority: pick(r, 0, 0, 10), Retries: r.IntN(2), TimeLimit: pick[task.Seconds](r, 0, 0, 0, 60),
	}
	batch, chain := task.Batch{Dir: "/", Env: task.Strings{"PASSWORD=" + usersSecret}}, r.IntN(4) == 0
	for i := range pick(r, 1, 3, longestBatch) {
		if model.Name = fmt.Sprint("step", i); chain && i > 0 {
			model.After = []string{fmt.Sprint("step", i-1)}
		}
		batch.Tasks = append(batch.Tasks, model)
	}
	receipt, err := s.store.Submit(context.Background(), batch)
	must(err)
	for _, id := range receipt.IDs {
		p := plan{
			setup: about(r, time.Second), work: about(r, pick(r, time.Second, time.Second, 5*time.Second, 20*time.Second, 80*time.Second)),
			ignoredSignals: pick(r, 0, 0, 0, 1, 9), flaw: pick(r, append(make([]flaw, 20), givesUp, givesUp, diesRunning)...),
		}
		s.tasks[id] = task.Task{}
		s.mu.Lock()
		s.habits[id] = habits{traps: r.IntN(2) == 0, hog: r.IntN(30) == 0}
		s.mu.Unlock()
		s.w.locked(func() { s.w.ids, s.w.plans[id] = append(s.w.ids, id), p })
	}
	s.look(s.store.Upstream(), byUser, "", receipt.IDs...)
}

// workerMishaps are those of all sites, those of the built-in queue, and those that only workers can have.
func workerMishaps(s *builtInSite, r *rand.Rand) []mishap {
	own := func(name string, weight int, happen func()) mishap {
		return mishap{name, weight, func(*world, *rand.Rand) func() { happen(); return nil }}
	}
	var all []mishap
	for _, e := range verdictEvents(s.w, r) {
		all = append(all, own(e.name, e.weight, e.happen))
	}
	all = append(all,
		own("user cancels or retries", 3, func() {
			if ids := s.w.ids; len(ids) > 0 {
				s.setPriority(pick(r, ids[max(len(ids)-10, 0):]...), pick(r, 0, 0, 1))
			}
		}),
		own("service crashes", 4, func() { s.w.crash(); s.w.pass(about(r, pick(r, time.Second, settle))); s.w.restart() }),
		own("journals are purged unread", 1, func() {
			s.w.crash()
			s.w.pass(about(r, poll))
			s.shared.purge(filepath.Join(s.dir, "shared", storeID))
			s.w.restart()
		}),
		own("worker dies at once", 3, func() { s.withSomeWorker(r, func(j *builtInJob) { j.die() }) }),
		own("LSF takes a live worker for dead", 3, func() { s.withSomeWorker(r, func(j *builtInJob) { j.disown() }) }),
	)
	var chosen []mishap
	for _, m := range all {
		if r.IntN(2) == 0 {
			chosen = append(chosen, slices.Repeat([]mishap{m}, m.weight)...)
		}
	}
	if !s.thorough {
		chosen = append(chosen, chooseMishaps(r)...)
	}
	return chosen
}

func (s *builtInSite) withSomeWorker(r *rand.Rand, strike func(*builtInJob)) {
	s.mu.Lock()
	names := slices.Sorted(maps.Keys(s.workerJobs))
	var j *builtInJob
	if len(names) > 0 {
		j = s.workerJobs[pick(r, names...)]
	}
	s.mu.Unlock()
	if j != nil {
		strike(j)
	}
}

// workerStorm has packed tasks come for five minutes while faults strike. Then
// all is mended, and must settle.
func workerStorm(w *world) {
	s, r := w.site.(*builtInSite), rand.New(rand.NewPCG(w.seed, 6))
	if !s.thorough {
		w.locked(func() { w.spoilCommands(pick(r, 0, .05, .3)) })
	}
	trouble := newTroubles(w, workerMishaps(s, r))
	s.addPacked(r)
	for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); w.pass(about(r, poll)) {
		trouble.mend(time.Now())
		if n := r.IntN(10); n == 0 {
			s.addPacked(r)
		} else if n < 5 {
			trouble.strike(r)
		}
	}
	trouble.mend(time.Now().Add(forever))
	w.locked(func() { w.lsfFault = nil })
	w.restart()
	// Each step of a chain may need two attempts, whose results show only after the lag.
	if !w.until(calmPolls*poll+2*longestBatch*s.shared.lag, func() bool { return s.leftOver() == "" }) {
		w.violate(noLeftovers, "", time.Now(), "%s", s.leftOver())
	}
}

// leftOver says what keeps a queue with workers from being at rest, if anything.
func (s *builtInSite) leftOver() string {
	if jobs := s.w.liveJobs(""); len(jobs) > 0 {
		return fmt.Sprintf("job %d of %s is still %s: %v", jobs[0].ID, jobs[0].Name, jobs[0].Status, s.w.explain(jobs[0].Name).Explanation)
	}
	view := s.store.View(s.w.dispatcher)
	if workers, _ := view.Workers(context.Background()); len(workers) > 0 {
		return fmt.Sprintf("a worker is left: %+v", workers[0])
	}
	page, err := view.List(context.Background(), task.Filter{Selection: task.Selection{States: task.Unfinished()}, Limit: 1})
	if err != nil || len(page.Tasks) > 0 {
		return fmt.Sprintf("a task is left: %+v %v", page.Tasks, err)
	}
	if inboxes, _ := filepath.Glob(filepath.Join(s.dir, "shared", storeID, "tasks", runner.WorkersGroup, "*", "inbox")); len(inboxes) > 0 {
		return "an inbox is left, with the variables of its tasks: " + filepath.Base(filepath.Dir(inboxes[0]))
	}
	return ""
}

// misjudgedInWorker is misjudged for a run in a worker.
func (s *builtInSite) misjudgedInWorker(t task.Task, r *run) string {
	a, last := t.Attempts[r.attempt-1], r.attempt == len(t.Attempts)
	job, _ := s.fateOf(r)
	life := span{a.CreatedAt, r.to.Add(time.Hour)}
	if seen := s.settledAt(t.ID, r.attempt); !seen.IsZero() {
		life.to = seen
	}
	inTime := a.TimeLimit == 0 || r.to.Sub(r.from) < a.TimeLimit.Duration() // A command can outlast the signal at its limit.
	undisturbed := r.ownEnd && inTime && !r.job.disturbedBy(r.to.Add(time.Second)) && s.shared.soundDuring(life) && s.thorough
	switch {
	case a.Worker != r.job.process.Name:
		return "the command ran in " + r.job.process.Name + ", and is said to have been another's"
	case strings.HasPrefix(a.Sentence, "The command never started"):
		return "the command ran, and is said never to have started"
	case !last && a.Sentence == "":
		return "the command ran, and was started again for no stated reason"
	case a.Cause == queue.CauseUnwanted || t.State == task.Cancelled:
	case undisturbed && r.code == 0 && a.Cause != "":
		return "the command succeeded before anything befell its worker, and is said to have failed"
	case undisturbed && r.code != 0 && (a.Cause != queue.CauseExitCode || *a.ExitCode != r.code):
		return "the command failed by itself, and is said to have ended otherwise"
	case a.TimeLimit > 0 && r.to.Sub(r.from) > a.TimeLimit.Duration()+15*time.Second && !r.job.disturbedBy(r.to) && s.shared.soundDuring(life):
		return "the command ran far beyond its time limit"
	case !s.thorough || !s.shared.soundDuring(life) || r.ownEnd:
	case a.Cause == queue.CauseExitCode:
		return "the command is blamed for an exit code that is not its own"
	case job.ExitReason == "TERM_RUNLIMIT" && a.Cause == queue.CauseRunLimit && last:
		return "its worker ran out of time, and the task got no other job"
	case (a.Cause == queue.CauseRunLimit || a.Cause == queue.CauseMemoryLimit) && !last && t.Attempts[r.attempt].Worker != "":
		return "a limit killed it, and it ran in a worker again"
	}
	return ""
}

// checkOnlyRunsAreCharged: a worker's end costs nothing to a task that it merely held.
func (s *builtInSite) checkOnlyRunsAreCharged(t task.Task) {
	for _, a := range t.Attempts {
		ran := slices.ContainsFunc(s.runs[t.ID], func(r *run) bool { return r.attempt == a.Number })
		if a.Worker != "" && !ran && !a.EndedAt.IsZero() && s.shared.soundDuring(span{a.CreatedAt.Add(-settle), a.EndedAt}) {
			s.w.violate(trueVerdicts, t.ID, a.EndedAt, "attempt %d never ran, and is on record: %+v", a.Number, a)
		}
	}
}

// TestWorkers runs one seed for every five that are asked for.
func (*SeedSuite) TestWorkers(c *check.C) {
	runSeeds(c, 20, 5, func(t *testing.T, seed uint64) *world { return simulate(t, workerSetup(seed), workerStorm) })
}
