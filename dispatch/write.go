package dispatch

import (
	"context"
	"errors"
	"unique"
)

// startWrites settles containers upstream, one call each.
func (l *loop) startWrites() {
	if l.pools.failures >= mostFailures {
		return
	}
	l.drain(&l.pools.writes, writeWorkers, 1, func(tasks []task) {
		t := tasks[0]
		if t.action == release {
			l.release(t)
			return
		}
		if t.action == cancel || t.action == finish {
			t.entry.verdict = unique.Make(t.outcome.Explanation)
		}
		if t.action == unlock {
			t.entry.noteUnlock(t.reason)
		}
		l.work(&l.pools.writes.busy, tasks, func() func() {
			c, err := l.write(t)
			return func() {
				if !l.wrote(t.entry, c, err) {
					return
				}
				if c.State == t.container.State { // It cannot tell yet.
					t.entry.retryAt = l.now().plus(l.rules.poll)
					return
				}
				l.metrics.acted(t.action)
				// The upstream may have known of a result that we did not.
				if c.State.finished() {
					l.log(t.entry, l.words.ending(t.entry)).WithField("state", c.State).Info("container ended")
				} else if c.State == Queued {
					l.log(t.entry, t.outcome.Explanation).Info("container queued again")
				}
				if c.State == Queued && c.Priority > 0 {
					signal(l.upstream.wake)
				}
			}
		})
	})
}

// noteUnlock comes before the call, since the unlock may take effect even if that fails.
func (e *entry) noteUnlock(reason Reason) {
	e.unlockedByUs = true
	if reason != ReasonWithdrawn {
		return
	}
	e.withdrawn = true
	if past := e.setbacks; past != nil && len(past.keptOff) > 0 && findsNoHost(e.pendingTimer.wait) {
		past.deaths.steeredInVain = true
	}
}

func (l *loop) write(t task) (c Container, err error) {
	upstream := l.opts.Upstream
	err = l.calls.request(t.action.String(), func(ctx context.Context) (err error) {
		switch t.action {
		case lock:
			c, err = upstream.Lock(ctx, t.container)
		case start:
			c, err = upstream.(Starter).Start(ctx, t.container, t.outcome.Job)
		case unlock:
			c, err = upstream.Unlock(ctx, t.container, t.outcome)
		case cancel:
			c, err = upstream.Cancel(ctx, t.container, t.outcome)
		default:
			c, err = upstream.Finish(ctx, t.container, t.outcome)
		}
		return err
	})
	return c, err
}

// wrote takes in the result of a write, and reports whether it succeeded. One
// that failed may still have happened, so the container is read again.
func (l *loop) wrote(e *entry, c Container, err error) bool {
	e.justRead, e.Memo = false, ""
	if err != nil {
		e.stale, e.asOf = true, l.now()
		l.pools.failures++
		l.retryLater(e)
		if e.doing == lock {
			e.lockInDoubt = true
			l.say(e, l.words.quoting(ReasonBackingOff, err.Error()))
		}
		return false
	}
	e.failedCalls, l.pools.failures = 0, 0
	l.become(e, c, l.now())
	return true
}

// release has the back end drop a container's ended jobs.
func (l *loop) release(t task) {
	l.work(&l.pools.writes.busy, []task{t}, func() func() {
		err := l.calls.command("release", func(ctx context.Context) (err error) {
			for _, job := range t.jobs {
				err = errors.Join(err, l.opts.Backend.(Releaser).Release(ctx, job))
			}
			return err
		})
		return func() {
			if err != nil {
				t.entry.retryAt = l.now().plus(l.rules.poll)
				return
			}
			t.entry.editSetbacks().releasedAt = l.now()
			l.metrics.acted(release)
		}
	})
}

// cancel is an operator's cancel. It runs beside whatever the loop is doing
// with the container, so its result is taken in like a poll's.
func (l *loop) cancel(ctx context.Context, id string) error {
	if !l.opts.Upstream.Owns(id) {
		return ErrNotFound
	}
	found, err := l.opts.Upstream.Get(ctx, []string{id})
	switch {
	case err != nil:
		return err
	case len(found) == 0 || found[0].State == NotFound:
		return ErrNotFound
	case found[0].Foreign:
		return errors.New("another dispatcher holds it")
	case found[0].State.finished():
		return nil
	}
	why, began := l.words.usual[ReasonOperator], l.now()
	c, err := l.opts.Upstream.Cancel(ctx, found[0], Outcome{Explanation: why})
	if err != nil {
		return err
	}
	if !c.State.finished() {
		return errors.New("its state changed meanwhile; try again")
	}
	l.update(func() {
		e := l.entry(id)
		e.verdict = unique.Make(why)
		l.hear(c, began)
		l.touch(e)
		l.metrics.acted(cancel)
	})
	return nil
}
