package dispatch

import (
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
	var s *Submission
	if t.action == lock {
		l.say(e, l.words.usual[ReasonSubmitting])
		if l.upstream.taken++; l.upstream.taken == pageSize/2 {
			signal(l.upstream.wake)
		}
	} else {
		s = l.submission(e)
	}
	l.recount(l.view(e))

	l.work(&l.submitting, []task{t}, func() func() {
		if t.action == lock {
			c, err := l.write(t)
			l.update(func() {
				if l.wrote(e, c, err) && c.State == Locked && !c.Foreign {
					e.read = true
					l.metrics.acted(lock)
					s = l.submission(e)
				} else if err == nil && c.State == Queued {
					l.retryLater(e)
				}
			})
		}
		if s == nil {
			return func() {}
		}
		var id string
		err := l.command("submit", func(ctx context.Context) (err error) {
			id, err = l.opts.Backend.Submit(ctx, *s)
			return err
		})
		return func() { l.submitted(e, id, err) }
	})
}

// submission returns what to submit for a Locked container, or nil if it turns
// out to need something else.
func (l *loop) submission(e *entry) *Submission {
	if e.spec == nil || e.spec.Unrunnable != "" || e.Priority <= 0 || l.view(e).mayHaveJob() {
		return nil
	}
	e.doing, e.submittedAt = submit, l.now()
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
