package dispatch

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A candidate is a container that wants a job.
type candidate struct {
	id      string
	attempt int
	locked  bool  // We hold it already.
	spec    *Spec // Nil until it is loaded.
	origin  origin
	route   string

	lockedAt  moment   // When it was last locked, if it was.
	retryAt   moment   // Until when it backs off.
	restedAt  moment   // Since when it has waited without being tried.
	refusal   *refusal // Why the scheduler took no job for it.
	hasFailed bool     // It has been refused, or its job has died.

	reason Explanation // What it was last told.
}

func (c *candidate) shape() shape { return shapeOf(c.spec, c.origin) }

// needsOnlyLock reports whether it is locked just to be cancelled.
func (c *candidate) needsOnlyLock() bool { return c.spec.Unrunnable != "" }

// suspect reports whether it is likely to be refused again.
func (c *candidate) suspect() bool { return c.refusal != nil && c.refusal.err.lasting() }

// room is what the candidates compete for.
type room struct {
	rules *rules
	words phrasebook
	now   moment
	blame *blame // Only read.

	halt Explanation // Why nothing at all may be submitted, if so.

	freeSlots     int // For submissions.
	suspectSlots  int // How many of those may go to candidates that have been refused.
	nextSubmit    moment
	jobs          int
	supervisors   int
	pendingIn     func(route string) int
	anyJobPending bool
	deadlock      deadlock

	// earlierJobsShown is set once any job that an earlier process submitted has had time to show.
	earlierJobsShown bool
	// unjudged holds the origins that have just lost a container on a host that is not known yet.
	unjudged map[origin]moment
}

// admissions is what admit decides.
type admissions struct {
	granted []string // Container ids, in order.
	waits   []waiter // Those whose reason is new.
	// needsSpec is the candidate whose turn it is, but whose spec is not loaded.
	needsSpec string
	// stop is why no more could be granted. Its Reason is empty if there was room left.
	stop Explanation
	// queueFull is set if someone waits for room among a queue's pending jobs.
	queueFull bool
}

type waiter struct {
	id  string
	why Explanation
}

// admit chooses which candidates get a job now, taking them in the order given.
// With explainAll, it also gives each of the others its reason. It does no I/O,
// reads no clock and changes nothing.
func admit(r room, candidates iter.Seq[*candidate], explainAll bool) (out admissions) {
	a := admitter{room: r, line: candidates}
	out.stop = a.stopper()
	for c := range candidates {
		stopped := out.stop.Reason != ""
		if stopped && !explainAll {
			break
		}
		why := a.obstacle(c)
		out.queueFull = out.queueFull || why.Reason == ReasonPendingLimit
		switch {
		case why.Reason != "":
		case stopped:
			why = out.stop
		case c.spec == nil: // Those behind it wait too, to keep their order.
			out.needsSpec, out.stop = c.id, r.words.usual[ReasonInLine]
			why = out.stop
		default:
			a.grant(c)
			out.granted, out.stop = append(out.granted, c.id), a.stopper()
			continue
		}
		if why != c.reason {
			out.waits = append(out.waits, waiter{c.id, why})
		}
	}
	return out
}

// An admitter is one call of admit: the room, less what has been granted so far.
type admitter struct {
	room
	line         iter.Seq[*candidate]
	grantedIn    map[string]int   // By route.
	usedGates    map[*gate]*gate  // Copies of the closed gates that some have passed.
	chosenProbes map[*gate]string // Container ids.
}

// current returns a gate as the grants so far have left it.
func (a *admitter) current(g *gate) *gate { return cmp.Or(a.usedGates[g], g) }

// stopper says why nobody may be submitted just now, if so.
func (a *admitter) stopper() Explanation {
	if a.halt.Reason != "" {
		return a.halt
	}
	for _, g := range []*gate{&a.blame.outage, &a.blame.deaths.site} {
		if a.current(g).barsAll(a.now, a.rules) {
			return g.why
		}
	}
	atJobLimit := a.rules.Jobs > 0 && a.jobs >= a.rules.Jobs
	switch {
	case atJobLimit && a.deadlock.declared && (a.deadlock.crowding || !a.anyJobPending):
		return a.words.usual[ReasonDeadlock]
	case atJobLimit:
		return a.words.usual[ReasonJobLimit]
	case a.now < a.nextSubmit:
		return a.words.usual[ReasonRateLimit]
	case a.freeSlots <= 0:
		return a.words.usual[ReasonInLine]
	}
	return Explanation{}
}

// obstacle says why one container may not be submitted, if so.
func (a *admitter) obstacle(c *candidate) Explanation {
	relockedTooSoon := !c.locked && c.lockedAt != 0 && a.now.since(c.lockedAt) < a.rules.minRetryPeriod
	switch {
	case a.halt.Reason == ReasonPaused || a.halt.Reason == ReasonRival:
		return a.halt
	case !c.locked && c.attempt > 0 && !a.earlierJobsShown:
		return a.words.usual[ReasonEarlierJob]
	case a.now < c.retryAt, relockedTooSoon:
		return a.words.usual[ReasonBackingOff]
	case c.spec == nil || c.needsOnlyLock():
		return Explanation{}
	}
	for _, g := range a.blame.gatesFor(c.route, c.origin) {
		if g != nil && a.bars(g, c) {
			return g.why
		}
	}
	queueFull := a.rules.PendingJobs > 0 && a.pendingIn(c.route)+a.grantedIn[c.route] >= a.rules.PendingJobs
	switch {
	case a.now < a.unjudged[c.origin]:
		why := a.words.usual[ReasonBackingOff]
		why.Sentence = "A container like it has just been cancelled before its start, and it waits a moment to learn on which host."
		return why
	case a.blame.backsOff(c.refusal, c.route, a.now), c.suspect() && a.suspectSlots <= 0:
		return a.words.refused(ReasonRefused, c.refusal.err)
	case a.rules.Supervisors > 0 && c.spec.Supervisor && a.supervisors >= a.rules.Supervisors:
		return a.words.usual[ReasonSupervisorLimit]
	case queueFull && a.deadlock.explains(queue.WaitBusy) && !c.spec.Supervisor:
		return a.words.usual[ReasonDeadlock]
	case queueFull:
		return a.words.usual[ReasonPendingLimit]
	}
	return Explanation{}
}

func (a *admitter) bars(g *gate, c *candidate) bool {
	way := a.current(g).passageFor(c, a.now, a.rules)
	// For two poll intervals a costly probe is kept for the one that suits it best.
	// That one may be held back by something else, so after that any will do.
	if way == asProbe && g.trouble == costlyDeaths && a.now < g.nextProbe.plus(a.rules.polls(2)) {
		return c.id != a.costlyProbe(g)
	}
	return way == barred
}

// costlyProbe chooses whom to risk: one that is unlike those that died, else the
// one that has waited longest. A lost container's replacement is then tried
// last, so that every request loses one try before any loses two. One that is
// likely to be refused would show nothing, and is passed over.
func (a *admitter) costlyProbe(g *gate) string {
	if id, chosen := a.chosenProbes[g]; chosen {
		return id
	}
	var best candidate
	for c := range a.line {
		if c.spec == nil || c.needsOnlyLock() || a.now < c.retryAt || c.suspect() {
			continue
		}
		gates := a.blame.gatesFor(c.route, c.origin)
		if !slices.Contains(gates[:], g) {
			continue
		}
		if best.id == "" || cmp.Or(cmp.Compare(g.likenessOf(best.shape()), g.likenessOf(c.shape())), cmp.Compare(c.restedAt, best.restedAt)) < 0 {
			best = *c
		}
	}
	if a.chosenProbes == nil {
		a.chosenProbes = map[*gate]string{}
	}
	a.chosenProbes[g] = best.id
	return best.id
}

// grant takes what a candidate will use out of the room.
func (a *admitter) grant(c *candidate) {
	if a.grantedIn == nil {
		a.grantedIn, a.usedGates = map[string]int{}, map[*gate]*gate{}
	}
	a.freeSlots--
	a.jobs++
	a.grantedIn[c.route]++
	if c.suspect() {
		a.suspectSlots--
	}
	if c.spec.Supervisor {
		a.supervisors++
	}
	if c.needsOnlyLock() {
		return
	}
	a.nextSubmit = a.rules.nextSubmitAfter(a.now)
	for _, g := range a.blame.gatesFor(c.route, c.origin) {
		if g != nil && g.closed() {
			used := *a.current(g)
			used.letThrough(c, a.now, a.rules)
			a.usedGates[g] = &used
		}
	}
}

// nextSubmitAfter is the earliest that the rate limit allows another submission.
func (r *rules) nextSubmitAfter(now moment) moment {
	if r.SubmitsPerSecond <= 0 {
		return 0
	}
	return now.plus(time.Duration(float64(time.Second) / r.SubmitsPerSecond))
}
