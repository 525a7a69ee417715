package dispatch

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
