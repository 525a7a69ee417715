package dispatch

import (
	"fmt"
	"slices"
	"time"
)

// lapsePolls is for how many poll intervals a view's refreshes may fail before
// that counts as trouble.
const lapsePolls = 3

// trouble says why a view is too old to lock more work by, or returns "". One
// failed refresh is not enough, unless none has ever succeeded.
func (f freshness) trouble(now, startedAt moment, r *rules) string {
	age, lapse := now.since(max(f.goodAt, startedAt)), r.polls(lapsePolls)
	if f.err != nil && (f.goodAt == 0 || age > lapse) {
		return f.err.Error()
	}
	if patience := max(r.settle, lapse); age > patience {
		return "no answer for over " + patience.String()
	}
	return ""
}

// viewTroubles explains each view that is too old.
func (l *loop) viewTroubles() (found []Explanation) {
	now := l.now()
	if cause := l.jobs.trouble(now, l.startedAt, &l.rules); cause != "" {
		found = append(found, l.words.quoting(ReasonSchedulerDown, cause))
	}
	if cause := l.upstream.trouble(now, l.startedAt, &l.rules); cause != "" {
		found = append(found, l.words.quoting(ReasonUpstreamDown, cause))
	}
	return found
}

// viewTrouble explains the first, if any.
func (l *loop) viewTrouble() (Explanation, bool) {
	if found := l.viewTroubles(); len(found) > 0 {
		return found[0], true
	}
	return Explanation{}, false
}

// problemReasons are the reasons that a problem can have.
var problemReasons = []Reason{
	ReasonSchedulerDown, ReasonUpstreamDown, ReasonTryLater, ReasonSiteFault, ReasonJobsDying, ReasonJobsVanished,
	ReasonRival, ReasonOtherUser,
}

// findProblems returns what keeps the work from going well, once for each reason.
func (l *loop) findProblems() []Explanation {
	problems, now := []Explanation{}, l.now()
	add := func(found ...Explanation) {
		for _, why := range found {
			if !hasReason(problems, why.Reason) {
				problems = append(problems, why)
			}
		}
	}
	add(l.viewTroubles()...)
	if l.rival.suspected() {
		add(l.words.quoting(ReasonRival, l.rival.sign))
	}
	// An upstream may answer polls and yet fail these, as on a full disk.
	for _, name := range []string{"get", "load", "lock", "start", "unlock", "cancel", "finish"} {
		if calls := l.calls.record(name); calls.keepsFailing(now, &l.rules) {
			why := l.words.quoting(ReasonUpstreamDown, calls.err.Error())
			why.Sentence = "The queue that the work comes from fails every request of one kind, so the work is held up."
			add(why)
		}
	}
	add(l.blame.problems()...)
	if job := l.jobs.blocked; job.ID != "" {
		add(l.words.waiting(job))
	}
	if calls := l.calls.record("kill"); calls.keepsFailing(now, &l.rules) && l.jobs.err == nil {
		why := l.words.quoting(ReasonSiteFault, calls.err.Error())
		why.Sentence = "Jobs that are no longer wanted cannot be killed."
		add(why)
	}
	if n := len(l.jobs.ofOthers); n > 0 {
		first := l.jobs.ofOthers[0]
		why, jobs := l.words.usual[ReasonOtherUser], l.jobsOf(first)
		why.Sentence = fmt.Sprintf("The jobs of %s, such as %s, belong to user %s, and can be neither watched nor killed.",
			plural(n, "container"), first.ID, jobs.otherUser())
		add(why)
	}
	if n := l.jobs.vanished; n >= manyVanished {
		why := l.words.usual[ReasonJobsVanished]
		why.Help = fmt.Sprintf("%d are missing; each is given up after %v.", n, (longSearch * l.rules.settle).Round(time.Millisecond))
		add(why)
	}
	return problems
}

func hasReason(list []Explanation, reason Reason) bool {
	return slices.ContainsFunc(list, func(why Explanation) bool { return why.Reason == reason })
}

// logProblems says when a problem begins and when it ends, and nothing between.
func (l *loop) logProblems() {
	now := l.findProblems()
	for _, why := range now {
		if !hasReason(l.problems, why.Reason) {
			l.opts.Logger.WithField("reason", why.Reason).WithField("why", why.String()).Error("problem found")
		}
	}
	for _, why := range l.problems {
		if !hasReason(now, why.Reason) {
			l.opts.Logger.WithField("reason", why.Reason).Info("problem over")
		}
	}
	l.problems = now
}
