package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

type actor string

const (
	byDispatcher actor = "dispatcher"
	byJob        actor = "job"
	byUser       actor = "user" // An operator too.
	byOther      actor = "another dispatcher"
)

// A step is one accepted write upstream, and the truth that it left.
type step struct {
	at       time.Time
	id       string
	by       actor
	from, to dispatch.State
	wanted   bool // Its priority is above zero.
	foreign  bool
	attempts int
	why      string // What its user is shown.
}

func (s step) held() bool { return (s.to == dispatch.Locked || s.to == dispatch.Running) && !s.foreign }

func (s step) finished() bool {
	return s.to == dispatch.Complete || s.to == dispatch.Cancelled || s.to == dispatch.NotFound
}

func (w *world) record(s step) {
	s.at = time.Now()
	w.locked(func() { w.steps = append(w.steps, s) })
}

// truth returns the latest step of each container.
func (w *world) truth() map[string]step {
	latest := map[string]step{}
	w.locked(func() {
		for _, s := range w.steps {
			latest[s.id] = s
		}
	})
	return latest
}

func (w *world) state(id string) dispatch.State { return w.truth()[id].to }

// count returns how many containers are in a state.
func (w *world) count(state dispatch.State) (n int) {
	for _, s := range w.truth() {
		if s.to == state {
			n++
		}
	}
	return n
}

// A culprit is who kept a job from running its container to the end.
type culprit string

const (
	itself     culprit = "its own flaw"
	theSite    culprit = "a broken host"
	anAccident culprit = "an accident" // A person, a limit, or the loss of its host.
)

// blame records who is about to cut a job short. An accident counts above all.
func (w *world) blame(job fakelsf.Job, who culprit) {
	w.locked(func() {
		if w.exits[job.Serial] != anAccident {
			w.exits[job.Serial] = who
		}
	})
}

// A life is the span of one job, as far as LSF is concerned.
type life struct {
	fakelsf.Job // As it was last.
	span
	culprit culprit
	killed  bool // By the dispatcher.
	planted bool // It came from no bsub of the dispatcher's.
}

func (l *life) aliveAt(t time.Time) bool { return l.from.Before(t) && l.to.After(t) }

// A story is everything that happened to one container.
type story struct {
	id string
	plan
	steps  []step
	jobs   []*life
	events []fakelsf.Event // Of its jobs, and its bsubs.
	liedTo bool            // A bsub claimed a job that never was.
}

// stories sorts the recorded history by container, in order of submission.
func (w *world) stories() (all []*story) {
	byID, lives := map[string]*story{}, map[int]*life{}
	for _, id := range w.ids {
		byID[id] = &story{id: id, plan: w.plans[id]}
		all = append(all, byID[id])
	}
	for _, s := range w.steps {
		if story := byID[s.id]; story != nil { // The dispatcher may have asked for anything.
			story.steps = append(story.steps, s)
		}
	}
	for _, ev := range w.history {
		if s := byID[jobName(ev.Command)]; s != nil {
			s.events = append(s.events, ev)
			s.liedTo = s.liedTo || ev.Fault == fakelsf.Lie
		}
		s := byID[ev.Job.Name]
		if s == nil || !isOurs(ev.Job.User) {
			continue
		}
		s.events = append(s.events, ev)
		l := lives[ev.Job.Serial]
		if l == nil {
			l = &life{span: span{ev.Time, ev.Time.Add(forever)}, planted: len(ev.Job.Args) == 0, culprit: w.exits[ev.Job.Serial]}
			lives[ev.Job.Serial], s.jobs = l, append(s.jobs, l)
		}
		l.Job, l.killed = ev.Job, l.killed || ev.Kind == fakelsf.JobKilled && ev.By == "root"
		if (ev.Job.ExitReason != "" || ev.Job.ExitCode == 137) && !l.killed { // A limit, or a person.
			l.culprit = anAccident
		}
		if (ev.Kind == fakelsf.JobEnded || ev.Kind == fakelsf.JobForgotten) && ev.Time.Before(l.to) {
			l.to = ev.Time
		}
	}
	return all
}

// during returns the steps whose truth held at some time from one to another.
func (s *story) during(from, to time.Time) (steps []step) {
	for i, st := range s.steps {
		if !st.at.After(to) && (i == len(s.steps)-1 || !s.steps[i+1].at.Before(from)) {
			steps = append(steps, st)
		}
	}
	return steps
}

// lockBefore returns when the attempt under way at t began.
func (s *story) lockBefore(t time.Time) (at time.Time) {
	for _, st := range s.steps {
		if st.from == dispatch.Queued && st.to == dispatch.Locked && !st.at.After(t) {
			at = st.at
		}
	}
	return at
}

// jobsOf returns the jobs that were alive at some time of the attempt that a step ends.
func (s *story) jobsOf(end step) []*life {
	began := s.lockBefore(end.at)
	return slices.DeleteFunc(slices.Clone(s.jobs), func(l *life) bool { return l.to.Before(began) || l.from.After(end.at) })
}

// stateAt returns the step whose truth held at t.
func (s *story) stateAt(t time.Time) (latest step) {
	for _, st := range s.steps {
		if !st.at.After(t) {
			latest = st
		}
	}
	return latest
}

func (s *story) aliveAt(t time.Time) (jobs []*life) {
	return slices.DeleteFunc(slices.Clone(s.jobs), func(l *life) bool { return !l.aliveAt(t) })
}

func (s *story) last() step { return s.steps[len(s.steps)-1] }

// tell returns a container's story, with the dispatcher's comings and goings.
func (w *world) tell(s *story) string {
	var lines []string
	add := func(at time.Time, format string, args ...any) {
		lines = append(lines, fmt.Sprintf("%10.3fs ", at.Sub(w.began).Seconds())+fmt.Sprintf(format, args...))
	}
	for _, st := range s.steps {
		add(st.at, "%s: %s -> %s wanted=%v attempts=%d %s", st.by, st.from, st.to, st.wanted, st.attempts, st.why)
	}
	for _, ev := range s.events {
		switch ev.Kind {
		case fakelsf.CommandBegan:
			add(ev.Time, "bsub began")
		case fakelsf.CommandEnded:
			add(ev.Time, "bsub exit %d %s %q", ev.Result.Exit, ev.Fault, ev.Result.Stdout+ev.Result.Stderr)
		case fakelsf.JobSignalled, fakelsf.JobExited:
		default:
			add(ev.Time, "job %d %s (%s %s %s) %s", ev.Job.ID, ev.Kind, ev.Job.Status, ev.Job.Host, ev.Job.ExitReason, ev.By)
			if who := w.exits[ev.Job.Serial]; ev.Kind == fakelsf.JobEnded && who != "" {
				add(ev.Time, "job %d met %s", ev.Job.ID, who)
			}
		}
	}
	for _, o := range w.outages {
		if o.to.After(s.steps[0].at) && o.to.Sub(o.from) < forever {
			add(o.from, "the dispatcher stops, for %v", o.to.Sub(o.from).Round(time.Millisecond))
		}
	}
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(a[:10], b[:10]) })
	return fmt.Sprintf("%s %+v\n%s\n", s.id, s.plan, strings.Join(lines, "\n"))
}
