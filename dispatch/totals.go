package dispatch

import "github.com/lsf-dispatch/lsf-dispatch/queue"

// totals are sums over all entries, kept up as each one changes.
type totals struct {
	counts      map[stateReason]*int
	jobs        int // Containers that have a job, or may have, or are getting one.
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

// A share is what one entry adds to the totals.
type share struct {
	count                        *int
	pendingIn                    *gate
	job, supervisor, unspecified bool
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

func (l *loop) recount(v view) {
	submitting := v.doing == lock || v.doing == submit
	s := share{
		job:         submitting || v.mayHaveJob() && !v.Foreign,
		supervisor:  v.supervisor() && (submitting || v.ours() && v.mayHaveJob()),
		unspecified: v.spec == nil && v.limitsNeedSpec(),
	}
	if submitting || v.awaitsStart() {
		s.pendingIn = l.gate(v.route)
	}
	if why, _ := v.latest(); v.retiredAt == 0 && why.Reason != "" && (v.State == Queued || v.State.held()) {
		key := stateReason{v.State, why.Reason}
		if s.count = l.totals.counts[key]; s.count == nil {
			s.count = new(int)
			l.totals.counts[key] = s.count
		}
	}
	l.reorder = l.reorder || s.pendingIn != v.share.pendingIn
	l.totals.add(v.share, -1)
	l.totals.add(s, 1)
	v.share, l.totals.changed = s, true
}

// awaitsStart reports whether the container has a job that has not started, as
// far as we know.
func (v view) awaitsStart() bool {
	if v.State != Locked || v.Foreign || !v.mayHaveJob() {
		return false
	}
	phase := v.job().Phase
	return phase == queue.Pending || phase == queue.Accepted || phase == ""
}

func (v view) limitsNeedSpec() bool {
	limits := v.opts.Limits
	return limits.Supervisors > 0 && v.ours() && v.Priority > 0 && v.mayHaveJob() ||
		limits.PendingJobs > 0 && v.Priority > 0 && v.awaitsStart()
}
