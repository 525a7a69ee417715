package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// submit gives a container a submit slot, in which it is locked if need be and
// then at once submitted.
func (l *loop) submit(e *entry) {
	t := task{decision: decision{action: e.want}, entry: e, container: e.Container}
	e.doing, e.want = e.want, wait
	if e.spec.Unrunnable == "" {
		for _, g := range l.gatesOf(e) {
			l.probe(g)
		}
		if rate := l.opts.Limits.SubmitsPerSecond; rate > 0 {
			l.nextSubmit = l.now() + time.Duration(float64(time.Second)/rate)
		}
	}
	next := turn{e, make(chan *Submission, 1)}
	if t.action == lock {
		l.say(e, l.words.usual[ReasonSubmitting])
		if l.upstream.taken++; l.upstream.taken == pageSize/2 {
			signal(l.upstream.wake)
		}
	} else {
		l.await(next)
	}
	l.recount(l.view(e))

	l.work(&l.submitting, []task{t}, func() func() {
		if t.action == lock {
			c, err := l.write(t)
			l.update(func() {
				if l.wrote(e, c, err) && c.State == Locked && !c.Foreign {
					e.read, e.doing = true, submit
					l.metrics.acted(lock)
					l.await(next)
					return
				}
				if close(next.granted); err == nil && c.State == Queued {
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
			return func() {}
		}
		var id string
		err := l.command("submit", func(ctx context.Context) (err error) {
			id, err = l.opts.Backend.Submit(ctx, *s)
			return err
		})
		if recorder, ok := l.opts.Upstream.(JobRecorder); ok && err == nil {
			c := Container{ID: s.Container, State: Locked, Attempt: s.Attempt}
			_ = l.request("record", func(ctx context.Context) error { return recorder.RecordJob(ctx, c, id) })
		}
		return func() {
			l.submitted(e, id, err)
			l.underWay--
			l.grantTurns()
		}
	})
}

// mostSubmits is how many submissions may be under way at once.
func (l *loop) mostSubmits() int { return cmp.Or(l.opts.Limits.ConcurrentSubmits, concurrentSubmits) }

// submitSlots is a quarter more. Those few are locked meanwhile, so that the
// scheduler never waits for the upstream.
func (l *loop) submitSlots() int { return l.mostSubmits() * 5 / 4 }

// A turn is a submit slot's claim to call the back end. It is granted what to
// submit, or nil if there no longer is anything.
type turn struct {
	entry   *entry
	granted chan *Submission
}

func (l *loop) await(t turn) {
	l.turns = append(l.turns, t)
	l.grantTurns()
}

func (l *loop) grantTurns() {
	for len(l.turns) > 0 && l.underWay < l.mostSubmits() {
		t := l.turns[0]
		l.turns = slices.Delete(l.turns, 0, 1)
		s := l.submission(t.entry)
		if t.granted <- s; s != nil {
			l.underWay++
		}
	}
}

// submission returns what to submit for a Locked container, or nil if it turns
// out to need something else.
func (l *loop) submission(e *entry) *Submission {
	if l.paused || e.State != Locked || e.Foreign || e.spec == nil || e.spec.Unrunnable != "" || e.Priority <= 0 || l.view(e).mayHaveJob() {
		return nil
	}
	e.submittedAt = l.now()
	return &Submission{Container: e.ID, Attempt: e.Attempt, Spec: *e.spec, Avoid: l.avoid.hosts()}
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
	if slices.ContainsFunc(listed, queue.Job.Alive) {
		l.accepted(e)
	} else {
		l.seek(e, search{doubt: refusal})
	}
}
