package dispatch

import (
	"cmp"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// diedEarly records a job that died before its container started.
func (l *loop) diedEarly(e *entry, host string) {
	if cause := e.ended.Cause; host == "" && (cause == queue.CauseOwner || cause == queue.CauseAdmin) {
		return // A person killed it while it pended, which says nothing of the hosts.
	}
	// One that dies again where others start has only itself to blame. A start
	// elsewhere proves nothing: a bad host always has room, and so gets every retry.
	own := e.doomed || e.diedAt != 0 && l.avoid.startedOn(host) > e.diedAt
	e.diedAt = cmp.Or(e.diedAt, l.now())
	if l.blameHost(host, e.ID); l.avoid.avoids(host) {
		e.excused = true
		return
	}
	if e.doomed, e.excused = own, !own; own {
		return
	}
	// With no other to compare it with, a container that keeps dying may be
	// the only victim of a broken site. It waits, and spends no more attempts.
	if e.deaths = min(e.deaths+1, 10); e.deaths >= several {
		e.retryAt = l.now() + l.backoff(int(e.deaths))
	}
	l.dying.fail(e)
	if !l.dying.closed() {
		l.dying.probedAt = l.now()
	}
	if len(l.dying.failed) >= several {
		l.close(l.dying, l.words.quoting(ReasonJobsDying, l.words.death(e, *e.ended).String()), false)
	}
}

// containerStarted records the proof that jobs can work.
func (l *loop) containerStarted(e *entry) {
	l.avoid.lastStart, e.diedAt, e.deaths, e.doomed = l.now(), 0, 0, false
	l.relabel = l.relabel || l.dying.closed()
	l.dying.open()
	l.avoidSuspects()
	if e.submittedAt != 0 {
		l.metrics.toRunning.Observe((l.now() - e.submittedAt).Seconds())
	}
}
