package dispatch

import (
	"slices"
	"time"

	"github.com/sirupsen/logrus"
)

// pass decides for each entry that was touched, and starts what work there is
// room for.
func (l *loop) pass() {
	if !l.ready() {
		return
	}
	for len(l.dirty) > 0 {
		batch := l.dirty
		l.dirty = nil
		// Deaths that come together are all counted before any is acted on.
		for _, e := range batch {
			l.review(e)
		}
		l.followHosts()
		for _, e := range batch {
			e.inDirty = false
			l.evaluate(e)
		}
	}
	l.startKills()
	l.startWrites()
	l.startSubmissions()
	l.startReads()
	l.startLoads()
	l.startPromotions()
	l.startNote()
	l.grantTurns() // Go runs first whom it woke last, and a burst waits only for these.
}

// ready reports whether both views have loaded once.
func (l *loop) ready() bool { return l.jobs.goodAt != 0 && l.upstream.goodAt != 0 }

// explainNotReady gives a reason to the containers that no pass has reached.
func (l *loop) explainNotReady() {
	why, down := l.viewTrouble()
	if !down {
		why = l.words.usual[ReasonSeekingJob]
	}
	for _, e := range l.dirty {
		if e.State != "" {
			e.timeline.record(l.now(), e.State, why)
			l.recount(e)
		}
	}
}

// jobsOf returns all that is known of an entry's jobs.
func (l *loop) jobsOf(e *entry) jobSet { return e.with(l.jobs.snapshot.Of(e.ID), l.keepsEndedJobs) }

// facts gathers what a decision on an entry depends on.
func (l *loop) facts(e *entry) facts {
	now, past := l.now(), e.readSetbacks()
	f := facts{
		rules: &l.rules, now: now, Container: e.Container, currency: e.currency,
		spec: e.spec, inLine: e.inLine, retryAt: e.retryAt, unexplained: len(e.timeline) == 0, endedByUs: e.cancelledByUs(),

		jobSet: l.jobsOf(e), listedAt: l.jobs.began, listingFresh: l.jobs.fresh(now, &l.rules), releasedAt: past.releasedAt,
		stuckFor: l.jobs.watch.since(e.pendingTimer.waitSince, &l.rules), pendedFor: e.pendingTimer.total(l.jobs.watch),

		refusal: past.refusal, earlyDeaths: past.deaths.excused, excluded: len(past.keptOff) > 0, withdrawn: e.withdrawn && !e.started,
		hosts: &l.hosts, deadlock: l.deadlock, starter: l.reportsStarts, rival: l.rival.suspected(),
	}
	deaths := &l.blame.deaths
	f.sizedAfter = time.Duration(l.hosts.askedAt - e.pendingTimer.waitSince)
	f.keepLock = e.deathExcused && l.blame.keepsLock(e.origin, e.ended.Host, past.deaths.excused, e.Attempt)
	f.endangered = l.dangerAt != 0 && f.awaitsStart() && deaths.dangerSince(e.origin) > e.submittedAt
	f.shutOut = slices.ContainsFunc(past.keptOff, func(host string) bool { return !deaths.avoids(host) })
	f.needsSpec = e.sampled && e.ours() || f.limitsNeedSpec() || e.origin == unknownOrigin && l.hasDeathToJudge(e, &f.jobSet)
	if len(l.supply.kinds) > 0 && f.ours() && f.mayHaveJob() {
		// The demand is counted by size, and a lost job judged by whether it is preemptible.
		f.prospect, f.needsSpec = l.supply.prospect(e, f.job()), true
	}
	return f
}

// evaluate decides for one entry, and puts it where the action will find it.
func (l *loop) evaluate(e *entry) {
	if e.doing != wait { // It is touched again when that is done.
		l.recount(e)
		return
	}
	f := l.facts(e)
	d := decide(&f)
	if d.reason != "" {
		l.say(e, f.prospect.addTo(l.words.explain(e, &f, d.reason)))
	}
	if d.needsSizes {
		signal(l.sizesWanted)
	}
	isNew := d.action != e.want
	e.want = d.action
	if d.action != retire {
		e.retiredAt = 0
	}
	switch d.action {
	case wait:
		e.justRead, e.Memo = false, ""
		if d.reason == ReasonRival {
			l.rival = l.rival.afterWait(f.now)
		}
	case retire:
		l.retire(e, f.now, &l.rules)
	case resubmit:
		e.beginAttempt(attempt{note: e.note, presence: presence{lockedHere: e.lockedHere}})
		e.spec = nil
		l.touch(e)
	case lock, submit:
		l.relabel = l.relabel || isNew
		if d.action == submit && !e.inRetries {
			e.inRetries = true
			l.retries = append(l.retries, e)
		}
	default:
		if isNew {
			l.pools.of(d.action).push(e)
		}
	}
	l.recount(e)
	l.planNote(e)
	l.recheck(e, d.recheckAt)
}

// say gives an entry its explanation.
func (l *loop) say(e *entry, why Explanation) {
	first := len(e.timeline) == 0
	news := e.timeline.record(l.now(), e.State, why)
	// Even a line that is dropped makes 1.5 kB of garbage, and every entry may have news at once.
	if news && !first && l.isLogged(logrus.DebugLevel) {
		l.log(e, why).WithField("state", e.State).Debug("new reason")
	}
}
