package dispatch

import "cmp"

// A refusal is the story of a container's failed submissions in one attempt.
type refusal struct {
	err     *SubmitError
	at      moment
	retryAt moment
	count   int
	strikes int  // Times that it was refused again after another job got through.
	final   bool // The fault is the container's own.
}

// strikesNeeded asks for more proof where the words do not point at the job.
var strikesNeeded = map[Refusal]int{JobSuspect: 1, SiteFault: 2, OutcomeUnknown: 3}

// lasting reports whether a refusal could be about this very job.
func (e *SubmitError) lasting() bool { return e.Class != TryLater && !e.Everywhere }

const (
	// refusedToAlarm is how many containers, refused in a row, turn health red.
	refusedToAlarm = 3
	// loneRefusalSettles is for how many settle times it takes just one.
	loneRefusalSettles = 2
	// refusedToClose is how many close their queue's gate. Up to then each backs
	// off by itself, and holds up no other.
	refusedToClose = 100
)

// A queueGate is the gate of one scheduler queue.
type queueGate struct {
	gate
	acceptedAt moment // When the latest submission that got through began.

	// The refusals since then.
	latest                 Explanation
	refusedFrom, refusedTo moment
}

func (q *queueGate) reopen() { *q = queueGate{acceptedAt: q.acceptedAt} }

// problem says why the queue seems to take no job at all, if so.
func (q *queueGate) problem(r *rules) (Explanation, bool) {
	if q.closed() && q.trouble != passingTrouble {
		return q.why, true
	}
	alarming := len(q.failed) >= refusedToAlarm || q.refusedTo.since(q.refusedFrom) >= loneRefusalSettles*r.settle
	return q.latest, alarming && q.latest.Reason != ""
}

func (b *blame) queue(route string) *queueGate {
	if b.queues[route] == nil {
		b.queues[route] = &queueGate{}
	}
	return b.queues[route]
}

// A submittal is one call that asked the scheduler for a job.
type submittal struct {
	container, route string
	shape            shape
	began            moment
}

// accepted records that the scheduler took a job, and reports whether a gate opened.
func (b *blame) accepted(s submittal) (opened bool) {
	// One that set out before the trouble began says nothing about it.
	if s.began >= b.outage.closedAt {
		opened = b.outage.closed()
		b.outage.open()
	}
	q := b.queue(s.route)
	q.acceptedAt = max(q.acceptedAt, s.began)
	if s.began >= q.closedAt {
		opened = opened || q.closed()
		q.reopen()
	}
	return opened
}

// refused records that a submission made no job, and returns the container's
// story with that added.
//
// Words alone seldom tell whose fault it is: an overloaded site hook refuses just
// as one does that dislikes the job. So the fault is the container's only if it
// is refused, another job is then accepted, and it is refused again.
func (b *blame) refused(s submittal, err *SubmitError, story refusal, now moment) refusal {
	q := b.queue(s.route)
	switch {
	case !err.lasting() || story.err == nil || story.err.Class != err.Class:
		story.strikes = 0
	case q.acceptedAt >= story.at && q.acceptedAt <= s.began:
		story.strikes++
	}
	story.err, story.at, story.retryAt = err, now, 0
	story.count++
	story.final = err.Class == JobFault || err.lasting() && story.strikes >= strikesNeeded[err.Class]

	if err.Class != OutcomeUnknown {
		b.deaths.site.giveBackProbe(s.container, now)
		if streak := b.deaths.streaks[s.shape.origin]; streak != nil {
			streak.giveBackProbe(s.container, now)
		}
	}
	if !err.Everywhere && err.Class != OutcomeUnknown && s.began >= b.outage.closedAt {
		b.outage.open() // At least it answers.
	}
	switch {
	case story.final:
	case err.Everywhere:
		b.outage.close(b.words.refused(outageReason(err.Class), err), passingTrouble, now, b.rules)
	case err.Class == TryLater:
		q.close(b.words.refused(ReasonTryLater, err), passingTrouble, now, b.rules)
	case story.strikes > 0: // Others get through, so it holds up nobody.
		story.retryAt = now.plus(b.rules.backoff(story.count, longestBackoff))
	default:
		b.holdAgainstQueue(q, s, err, now)
		if !q.closed() {
			story.retryAt = now.plus(b.rules.backoff(story.count, longestBackoff))
		}
	}
	return story
}

func outageReason(class Refusal) Reason {
	switch class {
	case OutcomeUnknown:
		return ReasonSchedulerDown
	case TryLater:
		return ReasonTryLater
	default:
		return ReasonSiteFault
	}
}

// holdAgainstQueue counts a refusal that nothing yet shows to be the job's own.
func (b *blame) holdAgainstQueue(q *queueGate, s submittal, err *SubmitError, now moment) {
	q.remember(s.container, s.shape, now)
	why := b.words.refused(ReasonSiteFault, err)
	// One with options of its own is more likely at fault than the site.
	if s.shape.options == "" {
		q.latest, q.refusedFrom, q.refusedTo = why, cmp.Or(q.refusedFrom, now), now
	}
	switch {
	case err.Class == SiteFault:
		q.close(why, wrongSettings, now, b.rules)
	case len(q.failed) >= refusedToClose:
		q.close(why, manyRefusals, now, b.rules)
	}
}

// backsOff reports whether a refused container should not be tried yet. Once
// another job has got through, its next try is the one that tells.
func (b *blame) backsOff(story *refusal, route string, now moment) bool {
	q := b.queues[route]
	return story != nil && q != nil && now < story.retryAt && q.acceptedAt < story.at
}
