package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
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
	noOneWaits     promise = "No one waits for another's fault"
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
		w.checkWaits(s)
	}
	w.checkBkills(stories)
	w.checkCommands()
	w.checkSecrets()

	var report strings.Builder
	told := map[promise]bool{}
	for _, v := range w.found {
		if told[v.promise] || w.only != nil && !slices.Contains(w.only, v.promise) {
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
// it is stuck or a pending copy. One that ended its own container may first clean up.
func (w *world) checkKills(s *story) {
	for _, ev := range s.events {
		if ev.Kind != fakelsf.JobKilled || ev.By != "root" || w.troubleOf(strconv.Itoa(ev.Job.ID)).stuck {
			continue
		}
		steps := s.during(s.lockBefore(ev.Job.Submitted), ev.Time)
		i := slices.IndexFunc(steps, func(st step) bool {
			return st.at.After(s.lockBefore(ev.Job.Submitted)) && (!st.wanted || !st.held())
		})
		copied := slices.ContainsFunc(s.jobs, func(other *life) bool {
			return other.Serial != ev.Job.Serial && other.from.Before(ev.Time) && other.to.After(ev.Time.Add(-settle))
		})
		hasNoProcess := ev.Job.Status == fakelsf.Pending || ev.Job.Status == fakelsf.Held
		switch {
		case copied && (ev.Job.Starts != 1 || ev.Job.Started.IsZero() || ev.Time.Sub(ev.Job.Started) < settle):
		case i < 0:
			w.violate(noFalseDeaths, s.id, ev.Time, "job %d was killed though its container wanted it", ev.Job.ID)
		case !slices.ContainsFunc(steps, func(st step) bool { return !st.held() }) && !w.seemedUnwanted(s, ev.Time):
			w.violate(noFalseDeaths, s.id, ev.Time, "job %d was killed for a hold that was long over", ev.Job.ID)
		case steps[i].by == byJob && steps[i].wanted && ev.Time.Sub(steps[i].at) < settle &&
			ev.Job.Started.Before(steps[i].at.Add(-settle)) && ev.Job.Starts == 1 && !hasNoProcess && s.neverUnwanted():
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

// seemedUnwanted reports whether a container had priority 0 so recently that the
// dispatcher may not know better. A command can take its whole deadline to land,
// and trouble upstream hides all news.
func (w *world) seemedUnwanted(s *story, at time.Time) bool {
	from := at.Add(-3 * settle)
	for _, troubled := range slices.Backward(w.apiTroubledAt) {
		if troubled.Before(at) && troubled.After(from) {
			from = troubled.Add(-3 * settle)
		}
	}
	return slices.ContainsFunc(s.during(from, at), func(st step) bool { return !st.wanted })
}

// checkWrites: the dispatcher unlocks or ends a container only for a cause that
// is true, and says what it is.
func (w *world) checkWrites(s *story) {
	for _, st := range s.steps {
		if st.by != byDispatcher || st.from == st.to || st.held() {
			continue
		}
		if mistake := w.mistakeIn(s, st); mistake != "" {
			w.violate(noFalseDeaths, s.id, st.at, "%s", mistake)
		}
		// The Arvados adapter has words for a cancel that comes with none.
		if st.to == dispatch.Cancelled && (!strings.Contains(st.why, ".") || strings.Contains(st.why, "Cancelled by the dispatcher.")) {
			w.violate(alwaysAReason, s.id, st.at, "it was cancelled with no sentence to say why")
		}
	}
}

// mistakeIn says what is wrong with the dispatcher's ending of an attempt, if anything.
func (w *world) mistakeIn(s *story, st step) string {
	_, isArvados := w.site.(*arvadosSite)
	alive := slices.DeleteFunc(s.aliveAt(st.at), func(l *life) bool { return l.planted })
	jobOver := len(alive) == 0 && (s.liedTo || len(s.jobsOf(st)) > 0)
	// An upstream turns the unlock of a container's last attempt into a cancel.
	unlocked := st.to == dispatch.Queued || st.from == dispatch.Locked && st.attempts >= w.site.mostAttempts()
	unwanted := w.seemedUnwanted(s, st.at)
	switch {
	case st.from == dispatch.Complete || st.from == dispatch.Cancelled:
		return "its ending was overwritten"
	case st.to == dispatch.Cancelled && (s.flaw == tooBig || s.flaw == overLimit || w.pendedTooLong(s, st.at)):
	case w.isWithdrawal(s, st):
	case st.to == dispatch.Queued && len(alive) > 0:
		return fmt.Sprintf("it was unlocked while job %d was alive", alive[0].ID)
	case jobOver && (unlocked || st.from == dispatch.Running):
	// Arvados's priority 0 may be a mere hold, so it calls for an unlock, or for
	// the cancel of running work that cannot be killed. The queue's is for good.
	case unwanted && (unlocked || !isArvados):
	case unwanted && st.from == dispatch.Running && len(w.bkillsOf(s.id, st.at)) >= ordinaryKills:
	case !isArvados && st.to == dispatch.Cancelled && jobOver && s.metWith(st, anAccident): // A person's kill is final there.
	default:
		return fmt.Sprintf("it went from %s to %s for no cause", st.from, st.to)
	}
	return ""
}

// metWith reports whether a job of the attempt that a step ends was cut short by someone.
func (s *story) metWith(end step, who culprit) bool {
	return slices.ContainsFunc(s.jobsOf(end), func(l *life) bool { return l.culprit == who })
}

// isWithdrawal reports whether a step takes back a job for a true cause: it was
// told to keep off some hosts, or jobs have been cancelling their containers.
func (w *world) isWithdrawal(s *story, st step) bool {
	if st.by != byDispatcher || st.from != dispatch.Locked || st.to != dispatch.Queued {
		return false
	}
	// The job may end while the unlock is on its way, or have been a lie.
	recent := slices.DeleteFunc(s.jobsOf(st), func(l *life) bool { return l.to.Before(st.at.Add(-settle)) })
	steered := slices.ContainsFunc(recent, func(l *life) bool { return strings.Contains(strings.Join(l.Args, " "), "hname") })
	losses := 0
	for _, other := range w.steps {
		if other.at.Before(st.at) && other.from == dispatch.Locked && other.to == dispatch.Cancelled && other.by != byDispatcher {
			losses++
		}
	}
	return len(recent) > 0 && (steered || losses > 0)
}

func (w *world) pendedTooLong(s *story, at time.Time) bool {
	limit := w.limits.PendingTime
	return limit > 0 && slices.ContainsFunc(s.jobs, func(l *life) bool {
		return l.from.Add(limit).Before(at) && (l.Starts != 1 || l.Started.Sub(l.from) > limit-settle/2)
	})
}

// checkCommands: only our own jobs are touched, and none by a stopping process.
func (w *world) checkCommands() {
	for _, ev := range w.history {
		if ev.By != "root" && ev.Kind != fakelsf.JobMoved {
			continue
		}
		switch ev.Kind {
		case fakelsf.JobKilled, fakelsf.JobMoved:
			if _, known := w.plans[ev.Job.Name]; !known || !isOurs(ev.Job.User) {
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
