package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

type promise string

const (
	oneJob         promise = "One job"
	noFalseDeaths  promise = "No false deaths"
	noLeftovers    promise = "No leftovers"
	outagesAreFree promise = "Outages cost nothing"
	stoppingIsSafe promise = "Stopping is safe"
	onlyOurs       promise = "Only ours"
	secretsStayPut promise = "Secrets stay put"
	alwaysAReason  promise = "Always a reason"
)

type violation struct {
	promise promise
	id      string // Of the container, if it concerns one.
	what    string
}

func (w *world) violate(p promise, id string, at time.Time, format string, args ...any) {
	what := fmt.Sprintf("at %.3fs, ", at.Sub(w.began).Seconds()) + fmt.Sprintf(format, args...)
	w.locked(func() { w.found = append(w.found, violation{p, id, what}) })
}

// verdict checks the recorded history, and describes the first violation of
// each promise. The checkers know only the fakes' truth, not our reasoning.
func (w *world) verdict() string {
	stories := w.stories()
	for _, s := range stories {
		w.checkOneJob(s)
		w.checkKills(s)
		w.checkWrites(s)
		w.checkCost(s)
	}
	w.checkCommands()
	w.checkSecrets()

	var report strings.Builder
	told := map[promise]bool{}
	for _, v := range w.found {
		if told[v.promise] {
			continue
		}
		told[v.promise] = true
		fmt.Fprintf(&report, "seed %d breaks %q: %s\n", w.seed, v.promise, v.what)
		if i := slices.IndexFunc(stories, func(s *story) bool { return s.id == v.id }); i >= 0 {
			report.WriteString(w.tell(stories[i]))
		}
	}
	return report.String()
}

// checkOneJob: no job is queued while another of the container's is alive.
func (w *world) checkOneJob(s *story) {
	for _, job := range s.jobs {
		for _, other := range s.aliveAt(job.from) {
			if !job.planted && !other.planted {
				w.violate(oneJob, s.id, job.from, "job %d was queued while job %d was alive", job.ID, other.ID)
			}
		}
	}
}

// checkKills: a job is killed only if its container stopped wanting it, or if
// it is a pending copy. One that ended its own container may first clean up.
func (w *world) checkKills(s *story) {
	for _, ev := range s.events {
		if ev.Kind != fakelsf.JobKilled || ev.By != "root" {
			continue
		}
		steps := s.during(s.lockBefore(ev.Job.Submitted), ev.Time)
		i := slices.IndexFunc(steps, func(st step) bool {
			return st.at.After(s.lockBefore(ev.Job.Submitted)) && (!st.wanted || !st.held())
		})
		copied := slices.ContainsFunc(s.jobs, func(other *life) bool {
			return other.Serial != ev.Job.Serial && other.from.Before(ev.Time) && other.to.After(ev.Time.Add(-settle))
		})
		switch {
		case copied && (ev.Job.Starts != 1 || ev.Job.Started.IsZero() || ev.Time.Sub(ev.Job.Started) < settle):
		case i < 0:
			w.violate(noFalseDeaths, s.id, ev.Time, "job %d was killed though its container wanted it", ev.Job.ID)
		case steps[i].by == byJob && steps[i].wanted && ev.Time.Sub(steps[i].at) < settle &&
			ev.Job.Started.Before(steps[i].at.Add(-settle)) && ev.Job.Starts == 1 && ev.Job.Status != fakelsf.Pending && s.neverUnwanted():
			w.violate(noFalseDeaths, s.id, ev.Time, "job %d was killed while it cleaned up", ev.Job.ID)
		}
	}
	// Of several copies, one is left to run the container.
	allKilled := len(s.jobs) > 1 && !slices.ContainsFunc(s.jobs, func(l *life) bool { return !l.killed })
	if allKilled && s.neverUnwanted() && !s.last().finished() {
		w.violate(noFalseDeaths, s.id, s.last().at, "every copy of its job was killed")
	}
}

func (s *story) neverUnwanted() bool {
	return !slices.ContainsFunc(s.steps, func(st step) bool {
		return st.from != "" && (!st.wanted && !st.finished() || (st.by == byUser || st.by == byOther) && st.from != st.to)
	})
}

// checkWrites: the dispatcher unlocks or ends a container only for a cause that
// is true, and says what it is.
func (w *world) checkWrites(s *story) {
	for _, st := range s.steps {
		if st.by != byDispatcher || st.from == st.to || st.held() {
			continue
		}
		began := s.lockBefore(st.at)
		unwanted := slices.ContainsFunc(s.during(began, st.at), func(st step) bool { return !st.wanted })
		alive := slices.DeleteFunc(s.aliveAt(st.at), func(l *life) bool { return l.planted })
		jobOver := len(alive) == 0 && (s.liedTo || slices.ContainsFunc(s.jobs, func(l *life) bool { return l.to.After(began) }))
		switch {
		case st.from == dispatch.Complete || st.from == dispatch.Cancelled:
			w.violate(noFalseDeaths, s.id, st.at, "its ending was overwritten")
		case st.to == dispatch.Queued && len(alive) > 0:
			w.violate(noFalseDeaths, s.id, st.at, "it was unlocked while job %d was alive", alive[0].ID)
		case unwanted, jobOver && (st.to == dispatch.Queued || st.from == dispatch.Running || st.attempts >= w.site.mostAttempts()):
		case st.to == dispatch.Cancelled && (s.flaw == tooBig || s.flaw == overLimit || w.pendedTooLong(s, st.at)):
		default:
			w.violate(noFalseDeaths, s.id, st.at, "it went from %s to %s for no cause", st.from, st.to)
		}
		// The Arvados adapter has words for a cancel that comes with none.
		if st.to == dispatch.Cancelled && (!strings.Contains(st.why, ".") || strings.Contains(st.why, "Cancelled by the dispatcher.")) {
			w.violate(alwaysAReason, s.id, st.at, "it was cancelled with no sentence to say why")
		}
	}
}

func (w *world) pendedTooLong(s *story, at time.Time) bool {
	limit := w.limits.PendingTime
	return limit > 0 && slices.ContainsFunc(s.jobs, func(l *life) bool {
		return l.from.Add(limit).Before(at) && (l.Starts != 1 || l.Started.Sub(l.from) > limit-settle/2)
	})
}

// checkCost: a sound container that no user held, and whose own job came to no
// harm, is not cancelled and takes one attempt, whatever went on around it.
func (w *world) checkCost(s *story) {
	harmed := slices.ContainsFunc(s.jobs, func(l *life) bool {
		lost := l.Forgotten && l.Status != fakelsf.Done
		return l.planted || l.Starts > 1 || !l.killed && (l.Status == fakelsf.Exited || lost)
	})
	last := s.last()
	if s.flaw != "" || harmed || s.liedTo || !s.neverUnwanted() || w.pendedTooLong(s, last.at) ||
		slices.ContainsFunc(s.steps, func(st step) bool { return st.foreign }) {
		return
	}
	if last.to == dispatch.Cancelled || last.attempts > 1 {
		w.violate(outagesAreFree, s.id, last.at, "it is %s after %d attempts", last.to, last.attempts)
	}
}

// checkCommands: only our own jobs are touched, and none by a stopping process.
func (w *world) checkCommands() {
	for _, ev := range w.history {
		if ev.By != "root" && ev.Kind != fakelsf.JobMoved {
			continue
		}
		switch ev.Kind {
		case fakelsf.JobKilled, fakelsf.JobMoved:
			if _, known := w.plans[ev.Job.Name]; !known || ev.Job.User != submitUser {
				w.violate(onlyOurs, "", ev.Time, "job %d (%s of %s) was %s", ev.Job.ID, ev.Job.Name, ev.Job.User, ev.Kind)
			}
		case fakelsf.CommandBegan:
			if ev.Command.Args[0] == "bkill" && slices.Contains(ev.Command.Args, "0") {
				w.violate(onlyOurs, "", ev.Time, "bkill was given id 0")
			}
			if w.stoppedFor(0, ev.Time) {
				w.violate(stoppingIsSafe, "", ev.Time, "a stopping dispatcher ran %q", ev.Command.Args)
			}
		default:
		}
	}
	for _, st := range w.steps {
		// A request that was already on its way may still land.
		if st.by == byDispatcher && w.stoppedFor(longestDelay, st.at) {
			w.violate(stoppingIsSafe, st.id, st.at, "a stopped dispatcher wrote upstream")
		}
	}
}

func (w *world) stoppedFor(d time.Duration, t time.Time) bool {
	return slices.ContainsFunc(w.outages, func(o span) bool { return !t.Before(o.from.Add(d)) && t.Before(o.to) })
}

func (w *world) checkSecrets() {
	var commands strings.Builder
	for _, ev := range w.history {
		if ev.Kind == fakelsf.CommandBegan {
			commands.WriteString(strings.Join(ev.Command.Args, " ") + ev.Command.Stdin)
		}
	}
	for _, st := range w.steps {
		w.shown.WriteString(st.why)
	}
	places := [][2]string{{"a command", commands.String()}, {"the log", w.log.String()}, {"a reply", w.shown.String()}}
	for _, id := range w.ids[:min(len(w.ids), 50)] {
		for _, secret := range w.site.secrets(id) {
			for _, place := range places {
				if strings.Contains(place[1], secret) {
					w.violate(secretsStayPut, "", w.began, "a secret is in %s", place[0])
				}
			}
		}
	}
}

// lookAround is an operator asking about every container. All that a healthy
// dispatcher should know of must have a reason.
func (w *world) lookAround() {
	if w.dispatcher == nil {
		return
	}
	now, status, truth := time.Now(), w.dispatcher.Status(), w.truth()
	show := json.NewEncoder(&w.shown)
	_ = show.Encode(status)
	fresh := status.UpstreamAt.After(now.Add(-2*poll)) && status.SnapshotAt.After(now.Add(-2*poll))
	// What ended while it was down may not be in our record yet.
	if n := len(w.outages); n > 0 && now.Sub(w.outages[n-1].to) < settle {
		fresh = false
	}
	for _, id := range w.ids {
		detail, st := w.explain(id), truth[id]
		known := detail.Sentence != "" && slices.Contains(dispatch.Reasons(), detail.Reason)
		if due := fresh && st.held() && now.Sub(st.at) > 3*settle; !known && (due || detail.ID != "") {
			w.violate(alwaysAReason, id, now, "it is %s, and the dispatcher says %+v", st.to, detail.Explanation)
		}
		_ = show.Encode(detail.Explanation)
	}
}

// unsettled returns a container that still needs something, and what.
func (w *world) unsettled() (id, what string) {
	truth := w.truth()
	for _, job := range w.liveJobs("") {
		if st, known := truth[job.Name]; known && !st.foreign {
			return job.Name, fmt.Sprintf("job %d is still %s", job.ID, job.Status)
		}
	}
	for _, id := range w.ids {
		if st := truth[id]; !st.finished() && !st.foreign && (st.wanted || st.to != dispatch.Queued) {
			return id, fmt.Sprintf("it is still %s: %v", st.to, w.explain(id).Explanation)
		}
	}
	if problems := w.problems(); len(problems) > 0 {
		return "", fmt.Sprintf("health is still red: %v", problems)
	}
	return "", ""
}

// settleWithin is the check of No leftovers, for once all faults have stopped.
func (w *world) settleWithin(polls int) {
	w.until(time.Duration(polls)*poll, func() bool { _, what := w.unsettled(); return what == "" })
	if id, what := w.unsettled(); what != "" {
		w.violate(noLeftovers, id, time.Now(), "%s", what)
	}
	families, _ := w.registry.Gather()
	fmt.Fprint(&w.shown, families)
}
