package dispatch

import (
	"cmp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// admission is the state that decides who is submitted next.
type admission struct {
	retries    []*entry // Locked, and in need of a job.
	submitting int      // Submit slots in use.
	underWay   int      // Those of them that are calling the back end.
	turns      []turn   // Those that wait to.
	nextSubmit moment   // The earliest that the rate limit allows.

	gates  map[string]*gate // By route.
	outage *gate            // Closed while the scheduler takes no job at all.
	dying  *gate            // Closed while jobs die before their containers start.

	relabel bool // Every candidate's reason is to be brought up to date.
	hungry  bool // There is room to submit, but all in line must wait.
	primed  bool // Any job that an earlier process submitted has had time to show.
}

func newAdmission() admission {
	return admission{gates: map[string]*gate{}, outage: &gate{}, dying: &gate{}}
}

// admit fills the free submit slots, first with containers that are already
// locked and then from the line, and tells the rest why they wait.
func (l *loop) admit() {
	relabel := l.relabel
	l.relabel = false
	l.primed = l.primed || l.jobs.watched(0) >= l.opts.SettleTime
	if relabel {
		l.sortRetries()
	}
	candidates := [][]*entry{l.retries, l.upstream.line}
	why, stopped := l.stopper()
	full := false // Someone waits for room among the pending jobs of a queue.
	for i, list := range candidates {
		for j, e := range list {
			if stopped && !relabel {
				break
			}
			candidate := e.want == lock || e.want == submit
			if candidate && relabel && e.spec != nil {
				e.route = l.opts.Backend.QueueFor(*e.spec) // The rules may have changed.
				for _, g := range l.gatesOf(e) {
					g.wantedAt = l.now()
				}
			}
			if !candidate || e.doing != wait && e.doing != load || i == 1 && e.want == submit {
				continue
			}
			own, waits := l.obstacle(e)
			switch {
			case waits:
				full = full || own.Reason == ReasonPendingLimit
				l.label(e, own)
			case stopped:
				l.label(e, why)
			case e.spec == nil: // Those behind it wait too, to keep their order.
				l.loadAhead(list[j:])
				why, stopped = l.words.usual[ReasonInLine], true
				l.label(e, why)
			default:
				l.submit(e)
				why, stopped = l.stopper()
			}
		}
	}
	l.hungry = !stopped && (!full || l.opts.OneQueue == nil || !l.opts.OneQueue())
	if why.Reason == ReasonRateLimit {
		l.passAt(l.nextSubmit)
	}
}

// sortRetries puts first whoever was tried longest ago, so that probes rotate.
func (l *loop) sortRetries() {
	l.retries = slices.DeleteFunc(l.retries, func(e *entry) bool {
		e.retrying = e.want == submit
		return !e.retrying
	})
	slices.SortStableFunc(l.retries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.refusedAt(), b.refusedAt()), cmp.Compare(b.Priority, a.Priority))
	})
}

// stopper says why nobody may be submitted just now, if so.
func (l *loop) stopper() (Explanation, bool) {
	limits := l.opts.Limits
	var reason Reason
	if l.paused {
		return l.words.usual[ReasonPaused], true
	}
	if why, down := l.viewTrouble(); down {
		return why, true
	}
	if l.pools.failures >= mostFailures {
		return l.words.usual[ReasonUpstreamDown], true
	}
	for _, g := range []*gate{l.outage, l.dying} {
		if g.closed() && l.now() < g.next && (g.passing || l.now() < g.probedAt+l.opts.PollInterval) {
			return g.why, true
		}
	}
	switch {
	case limits.Jobs > 0 && l.totals.jobs >= limits.Jobs && l.deadlock.declared && (l.deadlock.crowding || l.jobs.phases[queue.Pending] == 0):
		reason = ReasonDeadlock
	case limits.Jobs > 0 && l.totals.jobs >= limits.Jobs:
		reason = ReasonJobLimit
	case l.now() < l.nextSubmit:
		reason = ReasonRateLimit
	case l.submitting >= l.submitSlots(), l.totals.unspecified > 0, l.jobs.doubts >= mostSuspects:
		reason = ReasonInLine
	}
	return l.words.usual[reason], reason != ""
}

// obstacle says why one container may not be submitted, if so.
func (l *loop) obstacle(e *entry) (Explanation, bool) {
	limits, now := l.opts.Limits, l.now()
	var reason Reason
	switch {
	case l.paused:
		reason = ReasonPaused
	case e.State == Queued && e.Attempt > 0 && !l.primed:
		reason = ReasonEarlierJob
	case now < e.retryAt, e.State == Queued && e.lockedAt != 0 && now-e.lockedAt < l.opts.MinRetryPeriod:
		reason = ReasonBackingOff
	case e.spec == nil || e.spec.Unrunnable != "": // That one needs only a lock, to be cancelled.
	default:
		for _, g := range l.gatesOf(e) {
			if !l.lets(g, e) {
				return g.why, true
			}
		}
		switch r := e.refusal; {
		case r != nil && r.err != nil && now < r.retryAt && l.gate(e.route).acceptedAt < r.at:
			return l.words.refused(ReasonRefused, r.err), true
		case limits.Supervisors > 0 && e.spec.Supervisor && l.totals.supervisors >= limits.Supervisors:
			reason = ReasonSupervisorLimit
		case limits.PendingJobs > 0 && l.gate(e.route).pending >= limits.PendingJobs && l.deadlock.explains(queue.WaitBusy) && !e.spec.Supervisor:
			reason = ReasonDeadlock
		case limits.PendingJobs > 0 && l.gate(e.route).pending >= limits.PendingJobs:
			reason = ReasonPendingLimit
		}
	}
	return l.words.usual[reason], reason != ""
}

// label gives a waiting candidate its reason.
func (l *loop) label(e *entry, why Explanation) {
	if was, _ := e.latest(); was != why || e.timeline[len(e.timeline)-1].state != e.State {
		l.say(e, why)
		l.recount(l.view(e))
	}
}

// loadAhead loads the specs of the first candidates in list that lack one.
func (l *loop) loadAhead(list []*entry) {
	if list[0].doing == load || l.pools.loads.busy >= loadWorkers {
		return
	}
	var tasks []task
	for _, e := range list {
		if len(tasks) < loadBatch && e.want == lock && e.doing == wait && e.spec == nil && l.now() >= e.retryAt {
			e.doing = load
			tasks = append(tasks, task{entry: e, container: e.Container})
		}
	}
	if len(tasks) > 0 {
		l.load(tasks)
	}
}
