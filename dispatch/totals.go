package dispatch

// totals are sums over all entries, kept up as each one changes.
type totals struct {
	counts      map[stateReason]*int
	queues      map[string]*queueTotal // By route.
	jobs        int                    // Containers that have a job, or may have, or are getting one.
	supervisors int
	unspecified int // Containers that a limit cannot count until their spec is loaded.

	oldest   *entry // Who has waited longest, as found at oldestAt.
	oldestAt moment
	changed  bool // An entry has been recounted since.
}

type stateReason struct {
	state  State
	reason Reason
}

type queueTotal struct {
	route   string
	pending int // Jobs that have not started.
}

// A share is what one entry adds to the totals.
type share struct {
	count                        *int
	pendingIn                    *queueTotal
	job, supervisor, unspecified bool
}

func newTotals() totals {
	return totals{counts: map[stateReason]*int{}, queues: map[string]*queueTotal{}}
}

func (t *totals) pendingIn(route string) int {
	if q := t.queues[route]; q != nil {
		return q.pending
	}
	return 0
}

func (t *totals) add(s share, n int) {
	if s.count != nil {
		*s.count += n
	}
	if s.pendingIn != nil {
		s.pendingIn.pending += n
	}
	if s.job {
		t.jobs += n
	}
	if s.supervisor {
		t.supervisors += n
	}
	if s.unspecified {
		t.unspecified += n
	}
}

// recount replaces an entry's share of the totals.
func (l *loop) recount(e *entry) {
	t, f := &l.totals, facts{rules: &l.rules, Container: e.Container, spec: e.spec, jobSet: l.jobsOf(e)}
	submitting := e.doing == lock || e.doing == submit
	s := share{
		job:         submitting || f.mayHaveJob() && !e.Foreign,
		supervisor:  f.supervisor() && (submitting || e.ours() && f.mayHaveJob()),
		unspecified: e.spec == nil && f.limitsNeedSpec(),
	}
	if submitting || f.awaitsStart() {
		if t.queues[e.route] == nil {
			t.queues[e.route] = &queueTotal{route: e.route}
		}
		s.pendingIn = t.queues[e.route]
	}
	if why, _ := e.timeline.latest(); e.retiredAt == 0 && why.Reason != "" && (e.State == Queued || e.State.held()) {
		key := stateReason{e.State, why.Reason}
		if t.counts[key] == nil {
			t.counts[key] = new(int)
		}
		s.count = t.counts[key]
	}
	// A job on its way has no place yet, and a scan for the order would hold it up.
	l.reorder = l.reorder || s.pendingIn != e.share.pendingIn && !submitting
	t.add(e.share, -1)
	t.add(s, 1)
	e.share, t.changed = s, true
	l.notePriority(e)
}
