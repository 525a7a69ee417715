package simulation

import (
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// freeAttempts is how many attempts a broken site may cost a container before the
// dispatcher can know better.
const freeAttempts = 2

// checkCost: trouble that is not a container's own does not end it, and uses up
// only a few of its attempts. Each attempt is excused by what befell that attempt.
func (w *world) checkCost(s *story) {
	if s.flaw != "" {
		return
	}
	lostToSite := 0
	for _, st := range s.steps {
		if st.by != byDispatcher || st.from == st.to || st.held() {
			continue
		}
		jobs := s.jobsOf(st)
		switch {
		case s.liedTo, s.metWith(st, anAccident), w.pendedTooLong(s, st.at):
		case slices.ContainsFunc(jobs, func(l *life) bool { return l.planted }):
		case slices.ContainsFunc(s.during(s.lockBefore(st.at), st.at), func(st step) bool { return !st.wanted }):
		case len(s.aliveAt(st.at)) > 0 && w.isWithdrawal(s, st):
		case s.metWith(st, theSite) && st.to == dispatch.Queued:
			lostToSite++
			// A host that works in between makes a death look like the container's own.
			if lostToSite > freeAttempts+w.breaks/2 {
				w.violate(outagesAreFree, s.id, st.at, "broken hosts have cost it %d attempts", lostToSite)
			}
		case w.isWithdrawal(s, st):
		case s.metWith(st, theSite) && lostToSite < freeAttempts: // Other trouble has used up the rest.
		default:
			w.violate(outagesAreFree, s.id, st.at, "it went from %s to %s, though no harm came to it", st.from, st.to)
		}
	}
}

// A calm is a time in which no fault stands in the way of sound work.
type calm struct {
	span
	polls int // The longest that such work may then go without a job.
}

// calmFromNow begins a calm that lasts to the end.
func (w *world) calmFromNow(polls int) {
	w.calms = append(w.calms, calm{span{time.Now(), time.Now().Add(forever)}, polls})
}

// lastOutOfIDs returns when a cluster with few job ids last had none to give,
// which stands in the way of sound work as a fault does.
func (w *world) lastOutOfIDs() time.Time {
	if w.setup.cluster.MaxJobID == 0 {
		return time.Time{}
	}
	for _, ev := range slices.Backward(w.history) {
		if strings.Contains(ev.Result.Stderr, "No job Id can be used") {
			return ev.Time
		}
	}
	return time.Time{}
}

// checkWaits: in a calm, a sound container that needs a job soon has one.
func (w *world) checkWaits(s *story) {
	if s.flaw != "" {
		return
	}
	needsJob := func(t time.Time) bool {
		st := s.stateAt(t)
		return st.wanted && !st.foreign && (st.to == dispatch.Queued || st.to == dispatch.Locked) && len(s.aliveAt(t)) == 0
	}
	for _, c := range w.calms {
		if full := w.lastOutOfIDs(); full.After(c.from) {
			c.from = full
		}
		// Its need can begin or end only at these times.
		times := []time.Time{c.from, w.ended}
		for _, st := range s.steps {
			times = append(times, st.at)
		}
		for _, l := range s.jobs {
			times = append(times, l.from, l.to)
		}
		times = slices.DeleteFunc(times, func(t time.Time) bool { return t.Before(c.from) || t.After(w.ended) })
		slices.SortFunc(times, time.Time.Compare)
		var waited time.Duration
		for i := 1; i < len(times); i++ {
			waited += times[i].Sub(times[i-1])
			if !needsJob(times[i-1].Add(1)) {
				waited = 0
			}
			if waited > time.Duration(c.polls)*poll {
				w.violate(noOneWaits, s.id, times[i], "it has had no job for %v, where %d polls should do", waited, c.polls)
			}
		}
	}
}
