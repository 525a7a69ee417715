package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	trueVerdicts  promise = "True verdicts"
	nothingIsLost promise = "Nothing acknowledged is lost"
)

// takeStock compares the store with what it has acknowledged and shown before.
func (s *builtInSite) takeStock(store *standalone.Store) {
	for id, before := range s.tasks {
		t, err := store.Get(context.Background(), id)
		if last := before.Last(); last.Worker != "" && last.EndedAt.IsZero() { // Its worker may give it back.
			before.Attempts = before.Attempts[:last.Number-1]
		}
		switch {
		case err != nil:
			s.w.violate(nothingIsLost, id, time.Now(), "the task is gone: %v", err)
			continue
		case len(t.Attempts) < len(before.Attempts), before.State == task.Succeeded && t.State != task.Succeeded:
			s.w.violate(nothingIsLost, id, time.Now(), "it was %s after %d attempts, and is now %s after %d", before.State, len(before.Attempts), t.State, len(t.Attempts))
		}
		s.tasks[id] = t
	}
}

// checkVerdicts holds each task's record against what its command truly did.
func (s *builtInSite) checkVerdicts() {
	s.mu.Lock() // The command of a killed job may still be writing down its end.
	defer s.mu.Unlock()
	for _, id := range s.w.ids {
		t, runs := s.tasks[id], s.runs[id]
		untrue := func(at time.Time, format string, args ...any) {
			s.w.violate(trueVerdicts, id, at, "%s; it is %s, with the attempts %+v", fmt.Sprintf(format, args...), t.State, t.Attempts)
		}
		s.checkOnlyRunsAreCharged(t)
		succeeded := false
		for i, r := range runs {
			if r.attempt > len(t.Attempts) {
				untrue(r.from, "attempt %d ran, and is not on record", r.attempt)
				continue
			}
			success := t.State == task.Succeeded && r.attempt == len(t.Attempts)
			succeeded = succeeded || success && r.ownEnd && r.code == 0
			if slices.ContainsFunc(runs[:i], func(earlier *run) bool { return earlier.attempt == r.attempt }) {
				untrue(r.from, "attempt %d ran twice", r.attempt)
			}
			if what := s.misjudged(t, r); what != "" {
				untrue(r.to, "in attempt %d %s", r.attempt, what)
			}
		}
		switch {
		case t.State == task.Succeeded && !succeeded:
			untrue(t.EndedAt, "its command did not run to its own end with exit code 0")
		case s.thorough && t.State == task.Failed && len(runs) == 0 && len(s.killed[id]) == 0 && !t.Packed() && !s.shared.purgedDuring(span{t.CreatedAt, t.EndedAt}):
			untrue(t.EndedAt, "it was charged for a command that never started")
		}
		for _, kill := range s.killed[id] {
			if slices.ContainsFunc(runs, func(r *run) bool { return r.from.After(kill.at) && r.serial != kill.serial }) && kill.knowable && s.thorough && !t.Packed() {
				untrue(kill.at, "a person killed its job, and it ran again")
			}
		}
	}
}

// misjudged says what is wrong with the verdict on a run, if anything.
func (s *builtInSite) misjudged(t task.Task, r *run) string {
	if r.job.isWorker() {
		return s.misjudgedInWorker(t, r)
	}
	a, last := t.Attempts[r.attempt-1], r.attempt == len(t.Attempts)
	job, requeued := s.fateOf(r)
	neverStarted := strings.HasPrefix(a.Sentence, "The command never started")
	byPerson := job.ExitReason == "TERM_OWNER" || job.ExitReason == "TERM_ADMIN" || job.ExitReason == "TERM_FORCE_ADMIN"
	// Records that were never written, or that were purged, excuse a verdict that errs on the safe side.
	life := span{a.CreatedAt, r.to.Add(time.Hour)}
	if seen := s.settledAt(t.ID, r.attempt); !seen.IsZero() {
		life.to = seen
	}
	switch {
	case neverStarted:
		return "the command ran, and is said never to have started"
	case !last && a.Sentence == "":
		return "the command ran, and was started again for no stated reason"
	case a.Cause == queue.CauseUnwanted || t.State == task.Cancelled || a.Sentence == "":
	case r.ownEnd && r.code == 0 && !r.signalled && r.delivered && !s.shared.purgedDuring(life):
		if a.Cause != "" && (s.thorough || job.ExitReason == "") {
			return "the command succeeded, and is said to have failed"
		}
	case !s.thorough || !s.shared.soundDuring(life):
	case a.Cause == queue.CauseExitCode && (!r.ownEnd || *a.ExitCode != r.code):
		return "the command is blamed for an exit code that is not its own"
	case a.Cause == queue.CauseOwner && !byPerson && !s.wasKilled(t.ID, r.serial):
		return "nobody killed the job, and a person is said to have"
	case r.ownEnd:
	case job.ExitReason == "TERM_MEMLIMIT" && (a.Cause != queue.CauseMemoryLimit && a.Cause != queue.CausePreempted || last) && !s.wasKilled(t.ID, r.serial):
		return "the job was killed at its memory limit, and got no more"
	case requeued && job.ExitReason == "" && (a.Cause != queue.CausePreempted || last):
		return "the job was requeued, and the task was charged for that"
	}
	return ""
}

// fateOf returns the job of a run as it was last, and whether it was requeued after the run began.
func (s *builtInSite) fateOf(r *run) (job fakelsf.Job, requeued bool) {
	for _, ev := range s.w.history {
		if ev.Job.Serial == r.serial {
			job, requeued = ev.Job, requeued || ev.Kind == fakelsf.JobRequeued && ev.Time.After(r.from)
		}
	}
	return job, requeued
}

// settledAt returns when an attempt was first seen to be over, if it was.
func (s *builtInSite) settledAt(id string, attempt int) time.Time {
	for _, st := range s.w.steps {
		if st.id == id && (st.attempts == attempt && !st.held() || st.attempts > attempt) {
			return st.at
		}
	}
	return time.Time{}
}

// personsDir is where a person runs LSF's commands, which tells them from the dispatcher's.
const personsDir = "/home/person"

// A kill is a person's bkill of a task's job.
type kill struct {
	at     time.Time
	serial int
	// knowable is false if the service could not have learned of it.
	knowable bool
}

func (s *builtInSite) wasKilled(id string, serial int) bool {
	return slices.ContainsFunc(s.killed[id], func(k kill) bool { return k.serial == serial })
}

func (s *builtInSite) bkill(job fakelsf.Job) {
	s.mu.Lock()
	// A job whose id was not stored cannot be asked for after a restart.
	knowable := job.ExitReason == "" && s.recorded[job.Name] == strconv.Itoa(job.ID)
	if runs := s.runs[job.Name]; len(runs) > 0 && runs[len(runs)-1].attempt >= s.latest[job.Name].attempts {
		// A command that has ended has its own verdict, and a copy of its job does not count.
		last := runs[len(runs)-1]
		knowable = knowable && last.serial == job.Serial && last.to.After(time.Now().Add(settle))
	} else if s.w.setup.cluster.Dialect == fakelsf.Volclava && job.Starts > 0 {
		knowable = false // Between a job's start and its runner's, it looks like any early death.
	}
	s.mu.Unlock()
	ctx, giveUp := context.WithTimeout(context.Background(), poll) // LSF may be down, or the command hang.
	defer giveUp()
	if s.w.cluster.Run(ctx, fakelsf.Command{User: submitUser, Dir: personsDir, Args: []string{"bkill", strconv.Itoa(job.ID)}}).Exit == 0 {
		s.killed[job.Name] = append(s.killed[job.Name], kill{time.Now(), job.Serial, knowable})
	}
}

// putBackOldDatabase is an operator who copies an old database over that of a
// stopped service, tries to start it, and then puts the right one back.
func (s *builtInSite) putBackOldDatabase() {
	path := filepath.Join(s.dir, "queue.db")
	if s.oldDatabase == nil {
		s.oldDatabase, _ = os.ReadFile(path)
		return
	}
	if os.Rename(path, path+".right") != nil || os.WriteFile(path, s.oldDatabase, 0o600) != nil {
		panic("cannot replace the database")
	}
	if store, err := standalone.Open(s.options(context.Background(), nil)); err == nil {
		s.takeStock(store)
		_ = store.Close()
	}
	if err := os.Rename(path+".right", path); err != nil {
		panic(err)
	}
}

// verdictSetup is the site that a seed describes. LSF tells the truth here, so
// that every verdict can be held to it.
func verdictSetup(seed uint64) setup {
	r := rand.New(rand.NewPCG(seed, 3))
	lag, dialect := pick(r, 0, 0, settle/2, 3*time.Minute), pick(r, fakelsf.IBM, fakelsf.IBM, fakelsf.Volclava)
	// The other promises are not made to a task whose files are taken from it.
	only := []promise{trueVerdicts, nothingIsLost, noLeftovers, onlyOurs, secretsStayPut}
	if dialect != fakelsf.Volclava { // It says EXIT of a job that it is requeueing.
		only = append(only, oneJob)
	}
	return setup{
		only: only, seed: seed, quiet: !*tellAll, cluster: fakelsf.Options{Hosts: hosts(3, 2), ScheduleDelay: about(r, pick(r, 0, 2*poll)), Dialect: dialect},
		site: func(w *world) site {
			s := onBuiltInQueue(w).(*builtInSite)
			s.shared.lag, s.thorough = lag, true
			return s
		},
	}
}

// An event befalls the built-in queue, and needs no mending.
type event struct {
	name   string
	weight int
	happen func()
}

func verdictEvents(w *world, r *rand.Rand) []event {
	s := w.site.(*builtInSite)
	someJob := func(strike func(fakelsf.Job)) func() {
		return func() {
			if jobs := w.liveJobs(""); len(jobs) > 0 {
				strike(pick(r, jobs...))
			}
		}
	}
	return []event{
		{"a person kills a job", 4, someJob(s.bkill)},
		{"job requeued", 4, someJob(func(job fakelsf.Job) { _ = w.cluster.Requeue(job.ID) })},
		{"user cancels", 1, someJob(func(job fakelsf.Job) { s.setPriority(job.Name, 0) })},
		{"shared directory fills", 1, func() { s.shared.fill(about(r, pick(r, poll, 2*settle))) }},
		{"shared directory hangs", 1, func() { s.shared.hang(about(r, pick(r, poll, 2*settle))) }},
		{"shared directory is purged", 1, func() { s.shared.purge(filepath.Join(s.dir, "shared", storeID)) }},
		{"service stops or starts", 4, func() {
			if w.dispatcher == nil {
				w.start()
			} else if w.stop(); r.IntN(2) == 0 {
				s.putBackOldDatabase()
			}
		}},
	}
}

// verdictStorm has jobs killed and requeued for a quarter of an hour, while the
// service comes and goes and the shared directory misbehaves.
func verdictStorm(w *world) {
	r := rand.New(rand.NewPCG(w.seed, 4))
	var chosen []event
	for _, e := range verdictEvents(w, r) {
		if r.IntN(3) > 0 {
			chosen = append(chosen, slices.Repeat([]event{e}, e.weight)...)
		}
	}
	for end := time.Now().Add(15 * time.Minute); time.Now().Before(end); w.pass(about(r, poll)) {
		if n := r.IntN(4); n == 0 {
			w.add(plan{
				setup: pick(r, 0, poll), work: pick(r, 0, 30*time.Second, 3*time.Minute), ignoredSignals: pick(r, 0, 0, 0, 1, 9),
				flaw: pick(r, "", "", "", givesUp),
			})
		} else if n == 1 && len(chosen) > 0 {
			e := pick(r, chosen...)
			w.locked(func() { w.struck[e.name]++ })
			e.happen()
		}
	}
	w.restart()
	w.settleWithin(calmPolls)
}

// TestVerdicts runs one seed for every five that are asked for.
func (*SeedSuite) TestVerdicts(c *check.C) {
	runSeeds(c, 20, 5, func(t *testing.T, seed uint64) *world { return simulate(t, verdictSetup(seed), verdictStorm) })
}
