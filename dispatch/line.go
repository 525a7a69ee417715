package dispatch

import (
	"cmp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// admission is the loop's state of who is submitted next.
type admission struct {
	retries     []*entry // Locked, and in need of a job.
	submitting  int      // Submit slots in use.
	suspects    int      // Those of them that hold a container which has been refused.
	underWay    int      // Those of them that are calling the back end.
	turns       []turn   // Those that wait to.
	turnsIssued int      // Since the start.
	nextSubmit  moment   // The earliest that the rate limit allows.

	unjudged         map[origin]moment // See room.
	earlierJobsShown bool              // See room.

	relabel       bool // Every candidate's reason is to be brought up to date.
	reroute       bool // So is its queue, since the back end's rules may have changed.
	needsMoreWork bool // There is room to submit, but all in line must wait.
}

// mostDoubts bounds the submissions whose outcome is unknown. They make no more
// progress for being many.
const mostDoubts = 100

// startSubmissions fills the free submit slots, and tells the rest why they wait.
func (l *loop) startSubmissions() {
	relabel, now := l.relabel, l.now()
	l.relabel = false
	l.earlierJobsShown = l.earlierJobsShown || l.jobs.watch.since(newWatch().now, &l.rules) >= l.rules.settle
	if relabel {
		l.refreshCandidates(now)
	}
	out := admit(l.room(), func(yield func(*candidate) bool) {
		var c candidate // One serves for all, which spares a long line its garbage.
		for e := range l.candidates {
			c = e.candidate()
			if !yield(&c) {
				return
			}
		}
	}, relabel)

	for _, id := range out.granted {
		l.submit(l.entries[id])
	}
	for _, w := range out.waits {
		l.say(l.entries[w.id], w.why)
		l.recount(l.entries[w.id])
	}
	if out.needsSpec != "" {
		l.loadAhead(l.entries[out.needsSpec])
	}
	noOtherQueue := out.queueFull && l.opts.OneQueue != nil && l.opts.OneQueue()
	l.needsMoreWork = out.stop.Reason == "" && !noOtherQueue
	if out.stop.Reason == ReasonRateLimit {
		l.passAt(l.nextSubmit)
	}
}

// candidates yields the entries that want a job: first those that are already
// locked, and then the line.
func (l *loop) candidates(yield func(*entry) bool) {
	idle := func(e *entry) bool { return (e.doing == wait || e.doing == load) && !e.forgotten }
	for _, e := range l.retries {
		if e.want == submit && idle(e) && !yield(e) {
			return
		}
	}
	for _, e := range l.upstream.line {
		if e.want == lock && idle(e) && !yield(e) {
			return
		}
	}
}

func (e *entry) candidate() candidate {
	past := e.readSetbacks()
	return candidate{
		id: e.ID, attempt: e.Attempt, locked: e.State == Locked, spec: e.spec, origin: e.origin, route: e.route,
		lockedAt: e.lockedAt, retryAt: e.retryAt, restedAt: max(e.waitingSince, past.failedAt),
		refusal: past.refusal, hasFailed: past.failedAt != 0, reason: e.timeline.reasonIn(e.State),
	}
}

// refreshCandidates puts first whoever failed longest ago, so that probes rotate.
// It also notes at which gates work waits.
func (l *loop) refreshCandidates(now moment) {
	l.retries = slices.DeleteFunc(l.retries, func(e *entry) bool {
		e.inRetries = e.want == submit
		return !e.inRetries
	})
	slices.SortStableFunc(l.retries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.readSetbacks().failedAt, b.readSetbacks().failedAt), cmp.Compare(b.Priority, a.Priority))
	})
	for e := range l.candidates {
		l.rival = l.rival.afterWait(now)
		if e.spec == nil {
			continue
		}
		if l.reroute {
			e.route = l.opts.Backend.QueueFor(*e.spec)
		}
		for _, g := range l.blame.gatesFor(e.route, e.origin) {
			if g != nil {
				g.activeAt = now
			}
		}
	}
	l.reroute = false
}

func (l *loop) room() room {
	r := room{
		rules: &l.rules, words: l.words, now: l.now(), blame: l.blame, halt: l.halt(),
		freeSlots: l.submitSlots() - l.submitting, suspectSlots: max(l.mostSubmits()/2, 1) - l.suspects, nextSubmit: l.nextSubmit,
		jobs: l.totals.jobs, supervisors: l.totals.supervisors, pendingIn: l.totals.pendingIn,
		anyJobPending: l.jobs.phases[queue.Pending] > 0, deadlock: l.deadlock,
		earlierJobsShown: l.earlierJobsShown, unjudged: l.unjudged,
	}
	if l.totals.unspecified > 0 || l.jobs.doubts >= mostDoubts {
		r.freeSlots = 0
	}
	return r
}

// halt says why nothing at all may be submitted, if so.
func (l *loop) halt() Explanation {
	why, down := l.viewTrouble()
	switch {
	case l.paused:
		return l.words.usual[ReasonPaused]
	case l.rival.suspected():
		return l.words.usual[ReasonRival]
	case down:
		return why
	case l.pools.failures >= mostFailures:
		return l.words.usual[ReasonUpstreamDown]
	}
	return Explanation{}
}

// loadAhead loads the spec of a candidate, and of the next ones that lack theirs.
func (l *loop) loadAhead(first *entry) {
	if first.doing == load || l.pools.loads.busy >= loadWorkers {
		return
	}
	var tasks []task
	for _, e := range l.upstream.line[max(slices.Index(l.upstream.line, first), 0):] {
		if len(tasks) < loadBatch && e.want == lock && e.doing == wait && e.spec == nil && l.now() >= e.retryAt {
			e.doing = load
			tasks = append(tasks, task{entry: e, container: e.Container})
		}
	}
	if len(tasks) > 0 {
		l.load(tasks)
	}
}
