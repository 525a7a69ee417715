package dispatch

import (
	"cmp"
	"context"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// notesPerPoll bounds the notes written upstream in one poll interval.
const notesPerPoll = 100

// notedBefore stands for a note that an earlier process wrote.
const notedBefore Reason = "?"

// noteworthy are the reasons of a Locked container that its user is told.
var noteworthy = []Reason{
	ReasonSubmitted, ReasonClusterBusy, ReasonSchedulerLimit, ReasonCondition, ReasonHostsDown,
	ReasonJobHeld, ReasonNoSuitableHost, ReasonDeadlock, ReasonPending, ReasonCannotStart,
	ReasonPaused, ReasonSchedulerDown, ReasonTryLater, ReasonSiteFault, ReasonJobsDying, ReasonRefused,
}

// dueNote returns the note that the upstream should show in place of the one
// that it does. A new note waits for a settle time after the lock or the last
// note, so that short and flickering waits cost nothing.
func (v view) dueNote() (why Explanation, due, later bool) {
	if !v.ours() || v.Priority <= 0 {
		return why, false, false
	}
	outdated := v.noted != "" && v.hadJob && v.notedAt < v.submittedAt // It says why there was no job.
	if outdated || v.State == Running || len(v.alive) > 0 && v.job().Phase != queue.Pending {
		return why, v.noted != "", false
	}
	if why, _ = v.latest(); why.Reason == v.noted || !slices.Contains(noteworthy, why.Reason) {
		return why, false, false
	}
	since := max(v.lockedAt, v.notedAt)
	if v.noted == "" && v.hadJob {
		since = max(since, v.submittedAt)
	}
	due = v.now-since >= v.opts.SettleTime
	return why, due, !due
}

// planNote queues an entry whose note is due, and reports whether one will be.
func (l *loop) planNote(v view) bool {
	why, due, later := v.dueNote()
	switch {
	case due && why.Reason == "": // Taking a note away goes first: it has become untrue.
		if !v.clearDue {
			v.clearDue = true
			l.pools.clears.push(v.entry)
		}
	case due && !v.noteDue:
		v.noteDue = true
		l.pools.notes.push(v.entry)
	}
	return later
}

// startNote writes one note at a time, when no real work is waiting.
func (l *loop) startNote() {
	p := &l.pools
	idle := len(p.writes.waiting) == 0 && l.submitting < cmp.Or(l.opts.Limits.ConcurrentSubmits, concurrentSubmits)
	for idle && p.notes.busy == 0 && p.notesLeft > 0 && len(p.clears.waiting)+len(p.notes.waiting) > 0 {
		var e *entry
		if len(p.clears.waiting) > 0 {
			e = p.clears.pop()
			e.clearDue = false
		} else {
			e = p.notes.pop()
			e.noteDue = false
		}
		why, due, _ := l.view(e).dueNote()
		if !due || e.doing != wait || e.want != wait && e.want != submit {
			continue // It is queued again when next decided, if need be.
		}
		p.notesLeft--
		e.doing = note
		c := e.Container
		l.work(&p.notes.busy, []task{{entry: e}}, func() func() {
			err := l.request("note", func(ctx context.Context) error { return l.opts.Upstream.Note(ctx, c, why) })
			return func() {
				if e.notedAt = l.now(); err != nil {
					e.noted = notedBefore // It may or may not have been written.
					p.notesLeft -= notesPerPoll / mostFailures
					return
				}
				e.noted = why.Reason
				l.metrics.acted(note)
			}
		})
	}
}
