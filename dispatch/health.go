package dispatch

import (
	"fmt"
	"slices"
	"time"
)

// stale reports whether a view is too old to lock more work by, with the cause.
// One failed refresh is not enough, unless none has ever succeeded.
func (l *loop) stale(f freshness) (string, bool) {
	age, lapse := l.now()-max(f.goodAt, l.startedAt), 3*l.opts.PollInterval
	if f.err != nil && (f.goodAt == 0 || age > lapse) {
		return f.err.Error(), true
	}
	if patience := max(l.opts.SettleTime, lapse); age > patience {
		return "no answer for over " + patience.String(), true
	}
	return "", false
}

// viewTrouble explains the first view that is stale, if any.
func (l *loop) viewTrouble() (Explanation, bool) {
	if cause, stale := l.stale(l.jobs.freshness); stale {
		return l.words.quoting(ReasonSchedulerDown, cause), true
	}
	if cause, stale := l.stale(l.upstream.freshness); stale {
		return l.words.quoting(ReasonUpstreamDown, cause), true
	}
	return Explanation{}, false
}

// keepsFailing returns the latest error of a kind of call that fails every
// time. That is over once none is being retried.
func (l *loop) keepsFailing(name string) error {
	c := l.complaints[name]
	if c == nil || l.now()-c.errAt > 2*l.backoff(c.inARow) {
		return nil
	}
	// A lone container, backing off, would take thirty polls to fail so often.
	if c.inARow >= mostFailures || c.inARow >= several && c.errAt-c.since >= killEvery*l.opts.PollInterval {
		return c.err
	}
	return nil
}

// problemReasons are the reasons that a problem can have.
var problemReasons = []Reason{
	ReasonSchedulerDown, ReasonUpstreamDown, ReasonTryLater, ReasonSiteFault, ReasonJobsDying, ReasonJobsVanished,
}

// findProblems returns what keeps the work from going well, once for each reason.
func (l *loop) findProblems() []Explanation {
	problems := []Explanation{}
	add := func(why Explanation) {
		if !hasReason(problems, why.Reason) {
			problems = append(problems, why)
		}
	}
	if cause, stale := l.stale(l.jobs.freshness); stale {
		add(l.words.quoting(ReasonSchedulerDown, cause))
	}
	if cause, stale := l.stale(l.upstream.freshness); stale {
		add(l.words.quoting(ReasonUpstreamDown, cause))
	}
	for _, name := range []string{"get", "load", "lock", "start", "unlock", "cancel", "finish"} {
		if err := l.keepsFailing(name); err != nil { // Though it can be polled, as on a full disk.
			why := l.words.quoting(ReasonUpstreamDown, err.Error())
			why.Sentence = "The upstream queue fails every request of one kind, which holds up the work."
			add(why)
		}
	}
	for _, g := range l.allGates() {
		switch {
		case g.closed() && (g == l.outage || !g.passing): // One full queue is no illness.
			add(g.why)
		case len(g.failed) >= several && g.suspect.Reason != "":
			add(g.suspect)
		}
	}
	if err := l.keepsFailing("kill"); err != nil && l.jobs.err == nil {
		why := l.words.quoting(ReasonSiteFault, err.Error())
		why.Sentence = "Jobs that are no longer wanted cannot be killed."
		add(why)
	}
	if n := l.jobs.vanished; n >= manyVanished {
		why := l.words.usual[ReasonJobsVanished]
		why.Help = fmt.Sprintf("%d are missing; each is given up after %v.", n, (5 * l.opts.SettleTime).Round(time.Millisecond))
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
