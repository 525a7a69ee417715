package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// submit gives a container a submit slot, in which it is locked if need be and
// then at once submitted.
func (l *loop) submit(e *entry) {
	t := task{decision: decision{action: e.want}, entry: e, container: e.Container}
	c, now := e.candidate(), l.now()
	e.doing, e.want = e.want, wait
	if !c.needsOnlyLock() {
		l.blame.letThrough(&c, now)
		l.nextSubmit = l.rules.nextSubmitAfter(now)
	}
	suspects := 0
	if c.suspect() {
		suspects = 1
	}
	l.suspects += suspects
	l.turnsIssued++
	next := turn{e, l.turnsIssued, make(chan *Submission, 1)}
	if t.action == lock {
		l.say(e, l.words.usual[ReasonSubmitting])
		l.upstream.taken++
		if l.upstream.taken == pageSize/2 {
			signal(l.upstream.wake)
		}
	} else {
		l.await(next)
	}
	l.recount(e)

	l.work(&l.submitting, []task{t}, func() func() {
		if t.action == lock {
			c, err := l.write(t)
			l.update(func() {
				written := l.wrote(e, c, err)
				if written && c.State == Locked && !c.Foreign {
					e.justRead, e.doing = true, submit
					l.metrics.acted(lock)
					l.await(next)
					return
				}
				close(next.granted)
				if err == nil && c.State == Queued {
					l.retryLater(e)
				}
			})
		}
		var s *Submission
		select {
		case s = <-next.granted:
		case <-l.ctx.Done():
		}
		if s == nil {
			return func() { l.suspects -= suspects }
		}
		var id string
		err := l.calls.command("submit", func(ctx context.Context) (err error) {
			id, err = l.opts.Backend.Submit(ctx, *s)
			return err
		})
		if recorder, ok := l.opts.Upstream.(JobRecorder); ok && err == nil {
			c := Container{ID: s.Container, State: Locked, Attempt: s.Attempt}
			_ = l.calls.request("record", func(ctx context.Context) error { return recorder.RecordJob(ctx, c, id) })
		}
		return func() {
			l.submitted(e, id, err)
			l.suspects -= suspects
			l.underWay--
		}
	})
}

// mostSubmits is how many submissions may be under way at once.
func (l *loop) mostSubmits() int { return cmp.Or(l.rules.ConcurrentSubmits, concurrentSubmits) }

// submitSlots is three quarters as many again. Those are locked meanwhile, so that
// the scheduler seldom waits for the upstream, though submissions tend to end together.
func (l *loop) submitSlots() int { return l.mostSubmits() * 7 / 4 }

// A turn is a submit slot's claim to call the back end. It is granted what to
// submit, or nil if there no longer is anything.
type turn struct {
	entry   *entry
	number  int // In the order of admission.
	granted chan *Submission
}

// await puts a turn in its place, since locks do not come back in the order in
// which they were asked for.
func (l *loop) await(t turn) {
	l.turns = append(l.turns, t)
	slices.SortFunc(l.turns, func(a, b turn) int { return cmp.Compare(a.number, b.number) })
}

// grantTurns lets the first turns that wait call the back end, as far as there is room.
func (l *loop) grantTurns() {
	for len(l.turns) > 0 && l.underWay < l.mostSubmits() {
		t := l.turns[0]
		l.turns = slices.Delete(l.turns, 0, 1)
		s := l.submission(t.entry)
		t.granted <- s
		if s != nil {
			l.underWay++
		}
	}
}

// submission returns what to submit for a Locked container, or nil if it turns
// out to need something else.
func (l *loop) submission(e *entry) *Submission {
	jobs := l.jobsOf(e)
	wantsJob := e.State == Locked && !e.Foreign && e.Priority > 0 && !jobs.mayHaveJob()
	if !wantsJob || e.spec == nil || e.spec.Unrunnable != "" || l.paused || l.rival.suspected() {
		return nil
	}
	e.submittedAt = l.now()
	withdrawable := e.spec.withdrawableAt(e.Attempt)
	avoid := l.blame.deaths.keepOff(e.ID, e.origin, e.readSetbacks().deaths, l.hosts.usableBy(e.spec, withdrawable), withdrawable)
	if len(avoid) > 0 || e.setbacks != nil {
		e.editSetbacks().keptOff = avoid
	}
	return &Submission{Container: e.ID, Attempt: e.Attempt, Spec: *e.spec, Avoid: avoid}
}

func (l *loop) submitted(e *entry, id string, err error) {
	listed := l.jobs.snapshot.Of(e.ID)
	if err == nil {
		e.hadJob = true
		l.accepted(e)
		l.opts.Logger.WithField("container", e.ID).WithField("job", id).WithField("attempt", e.Attempt).Info("job submitted")
		// A quick snapshot may have been ahead of this answer.
		seen := e.ended != nil && e.ended.ID == id ||
			slices.ContainsFunc(listed, func(j queue.Job) bool { return j.ID == id && j.Alive() }) ||
			slices.ContainsFunc(e.searches, func(s search) bool { return s.job.ID == id })
		if !seen {
			l.seek(e, search{job: queue.Job{ID: id, Container: e.ID, Phase: queue.Accepted}, long: true})
		}
		return
	}

	refusal := &SubmitError{Class: OutcomeUnknown, Text: err.Error()}
	if known := (*SubmitError)(nil); errors.As(err, &known) {
		*refusal = *known
	}
	if errors.Is(err, errTimeout) { // Whatever it said before it hung.
		refusal.Class, refusal.Everywhere, refusal.Text = OutcomeUnknown, true, err.Error()
	}
	l.metrics.refusals.WithLabelValues(string(refusal.Class)).Inc()
	if refusal.Class != OutcomeUnknown || refusal.Everywhere {
		l.refused(e, refusal)
	}
	if refusal.Class != OutcomeUnknown {
		return
	}
	e.lockedHere = false // It may have made any number of jobs.
	if slices.ContainsFunc(listed, queue.Job.Alive) {
		l.accepted(e)
	} else {
		l.seek(e, search{doubt: refusal})
	}
}

// accepted records that the scheduler took a container's job.
func (l *loop) accepted(e *entry) {
	opened := l.blame.accepted(e.submittal())
	l.relabel, l.reorder = l.relabel || opened, true
	if e.setbacks != nil {
		e.setbacks.refusal = nil
	}
	e.dropLaunch()
	l.metrics.acted(submit)
	if e.waitingSince != 0 {
		l.metrics.toSubmitted.Observe(l.now().since(e.waitingSince).Seconds())
	}
}

// refused records that a submission made no job.
func (l *loop) refused(e *entry, err *SubmitError) {
	past, wasClosed := e.editSetbacks(), l.blame.closedFor(e.route)
	story := l.blame.refused(e.submittal(), err, *cmp.Or(past.refusal, &refusal{}), l.now())
	past.refusal, past.failedAt = &story, story.at
	l.relabel = l.relabel || wasClosed != l.blame.closedFor(e.route)
}
