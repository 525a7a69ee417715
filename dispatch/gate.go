package dispatch

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A gate stands before one scheduler queue, or all of them. While it is closed
// nothing is locked for what lies behind it, but for a probe now and then.
type gate struct {
	why      Explanation // Zero while it is open.
	passing  bool        // The trouble cannot be any one container's own.
	closedAt moment
	probes   int
	probedAt moment
	next     moment // When the next probe is due.
	wantedAt moment // When a container last waited to pass.

	// failed holds the containers that have failed here since the last success,
	// and shapes what they asked for.
	failed  map[string]bool
	shapes  map[shape]bool
	suspect Explanation // The latest of those failures.

	acceptedAt moment // When the latest submission that got through began.
	pending    int    // Jobs behind it that have not started.
}

// A shape is what of a spec a scheduler may object to.
type shape struct {
	Size
	runTime time.Duration
}

const (
	// several failures in a row, of different containers, point at the site.
	several = 3
	// mostSuspects bounds how many are locked while it is not known whether
	// the fault is theirs or the site's. Up to then they block nobody.
	mostSuspects = 100
)

// A refusal is the story of a container's failed submissions in one attempt.
type refusal struct {
	err     *SubmitError
	at      moment
	retryAt moment
	count   int
	strikes int  // Times that it was refused again after another job got through.
	final   bool // The fault is the container's own.
}

func (e *entry) refusedAt() moment {
	if e.refusal == nil {
		return 0
	}
	return e.refusal.at
}

func (g *gate) closed() bool { return g.why.Reason != "" }

func (g *gate) open() { *g = gate{acceptedAt: g.acceptedAt, pending: g.pending} }

func (g *gate) fail(e *entry) {
	if g.failed == nil {
		g.failed, g.shapes = map[string]bool{}, map[shape]bool{}
	}
	if len(g.failed) < mostSuspects {
		g.failed[e.ID] = true
	}
	if e.spec != nil && len(g.shapes) < mostSuspects {
		g.shapes[shape{e.spec.Size, e.spec.RunTime}] = true
	}
}

func (l *loop) gate(route string) *gate {
	g := l.gates[route]
	if g == nil {
		g = &gate{}
		l.gates[route] = g
	}
	return g
}

func (l *loop) gatesOf(e *entry) [3]*gate { return [...]*gate{l.outage, l.dying, l.gate(e.route)} }

// allGates returns the gates in a fixed order.
func (l *loop) allGates() []*gate {
	gates := []*gate{l.outage, l.dying}
	for _, route := range slices.Sorted(maps.Keys(l.gates)) {
		gates = append(gates, l.gates[route])
	}
	return gates
}

func (l *loop) close(g *gate, why Explanation, passing bool) {
	if !g.closed() {
		g.closedAt, g.probedAt, g.next = l.now(), l.now(), l.now()+l.opts.PollInterval
	}
	g.why, g.passing, l.relabel = why, passing, true
}

// lets reports whether a container may pass a gate, if only as a probe.
func (l *loop) lets(g *gate, e *entry) bool {
	now, poll := l.now(), l.opts.PollInterval
	switch {
	case !g.closed():
		return true
	case !g.passing && len(g.shapes) < mostSuspects && !g.shapes[shape{e.spec.Size, e.spec.RunTime}]:
		return now >= g.probedAt+poll // Unlike those that failed, so worth a try soon.
	case g.probes%2 == 1 && (e.State == Locked || e.diedAt != 0):
		// All that were tried may be at fault themselves, so every other probe
		// is left to a new container, if there is one.
		return now >= g.next+poll
	}
	return now >= g.next
}

func (l *loop) probe(g *gate) {
	if g.closed() {
		g.probes++
		g.probedAt, g.next = l.now(), l.now()+l.backoff(g.probes+1)
	}
}

// expireGates opens the gates at which nothing has waited for a while, since no
// probe would. Whether jobs still die may take longer to show.
func (l *loop) expireGates() {
	if _, down := l.viewTrouble(); down || l.jobs.doubts > 0 || l.submitting > 0 {
		return
	}
	for _, g := range l.allGates() {
		patience := l.opts.SettleTime
		if g == l.dying {
			patience *= 5
		}
		if l.now() > max(g.wantedAt, g.probedAt)+max(patience, 2*l.opts.PollInterval) {
			g.open()
		}
	}
}

// accepted records that the scheduler took a container's job.
func (l *loop) accepted(e *entry) {
	for _, g := range []*gate{l.outage, l.gate(e.route)} {
		g.acceptedAt = max(g.acceptedAt, e.submittedAt)
		// One that set out before the trouble began says nothing about it.
		if e.submittedAt >= g.closedAt {
			l.relabel = l.relabel || g.closed()
			g.open()
		}
	}
	e.refusal, l.reorder = nil, true
	e.dropLaunch()
	l.metrics.acted(submit)
	if e.waitingSince != 0 {
		l.metrics.toSubmitted.Observe((l.now() - e.waitingSince).Seconds())
	}
}

// refused records that a submission made no job, and works out whose fault
// that is. Words alone seldom tell: an overloaded site hook refuses just as one
// does that dislikes the job. So the fault is the container's only if it is
// refused, another job is then accepted, and it is refused again.
func (l *loop) refused(e *entry, err *SubmitError) {
	g, now := l.gate(e.route), l.now()
	r := e.refusal
	if r == nil {
		r = &refusal{}
		e.refusal = r
	}
	lasting := err.Class != TryLater && !err.Everywhere
	switch {
	case !lasting || r.err == nil || r.err.Class != err.Class:
		r.strikes = 0
	case g.acceptedAt >= r.at && g.acceptedAt <= e.submittedAt:
		r.strikes++
	}
	r.err, r.at, r.retryAt = err, now, 0
	r.count++
	r.final = err.Class == JobFault || r.strikes >= strikesNeeded[err.Class] && lasting

	if !err.Everywhere && err.Class != OutcomeUnknown && e.submittedAt >= l.outage.closedAt {
		l.outage.open() // At least it answers.
	}
	switch {
	case r.final:
	case err.Class == OutcomeUnknown && err.Everywhere:
		l.close(l.outage, l.words.refused(ReasonSchedulerDown, err), true)
	case err.Class == TryLater && err.Everywhere:
		l.close(l.outage, l.words.refused(ReasonTryLater, err), true)
	case err.Class == TryLater:
		l.close(g, l.words.refused(ReasonTryLater, err), true)
	case err.Everywhere:
		l.close(l.outage, l.words.refused(ReasonSiteFault, err), true)
	case r.strikes > 0: // Others get through, so it holds up nobody.
		r.retryAt = now + l.backoff(r.count)
	default:
		g.fail(e)
		g.suspect = l.words.refused(ReasonSiteFault, err)
		if err.Class == SiteFault || len(g.failed) >= mostSuspects {
			l.close(g, g.suspect, false)
		} else {
			r.retryAt, g.probedAt = now+l.backoff(r.count), now
		}
	}
}

// strikesNeeded asks for more proof where the words do not point at the job.
var strikesNeeded = map[Refusal]int{JobSuspect: 1, SiteFault: 2, OutcomeUnknown: 3}

// diedEarly records a job that died before its container started.
func (l *loop) diedEarly(e *entry, host string) {
	// One that dies again where others start has only itself to blame. A start
	// elsewhere proves nothing: a bad host always has room, and so gets every retry.
	own := e.doomed || e.diedAt != 0 && l.avoid.startedOn(host) > e.diedAt
	e.diedAt = cmp.Or(e.diedAt, l.now())
	if l.blameHost(host, e.ID); l.avoid.avoids(host) {
		e.excused = true
		return
	}
	if e.doomed, e.excused = own, !own; own {
		return
	}
	// With no other to compare it with, a container that keeps dying may be
	// the only victim of a broken site. It waits, and spends no more attempts.
	if e.deaths = min(e.deaths+1, 10); e.deaths >= several {
		e.retryAt = l.now() + l.backoff(int(e.deaths))
	}
	l.dying.fail(e)
	if !l.dying.closed() {
		l.dying.probedAt = l.now()
	}
	if len(l.dying.failed) >= several {
		l.close(l.dying, l.words.quoting(ReasonJobsDying, l.words.death(e, *e.ended).String()), false)
	}
}

func (l *loop) containerStarted(e *entry) {
	l.avoid.lastStart, e.diedAt, e.deaths, e.doomed = l.now(), 0, 0, false
	l.relabel = l.relabel || l.dying.closed()
	l.dying.open()
	l.avoidSuspects()
	if e.submittedAt != 0 {
		l.metrics.toRunning.Observe((l.now() - e.submittedAt).Seconds())
	}
}
