package dispatch

import (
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

// nextNote returns the note that the upstream should show in place of the one
// that it does, and from when: zero if there is none. A new note waits for a
// settle time after the lock or the last note, so that short and flickering
// waits cost nothing.
func (v view) nextNote() (why Explanation, due moment) {
	if !v.ours() || v.Priority <= 0 {
		return why, 0
	}
	outdated := v.noted != "" && v.hadJob && v.notedAt < v.submittedAt // It says why there was no job.
	if outdated || v.State == Running || len(v.alive) > 0 && v.job().Phase != queue.Pending {
		if v.noted != "" {
			due = v.now
		}
		return why, due
	}
	if why, _ = v.latest(); why.Reason == v.noted || !slices.Contains(noteworthy, why.Reason) {
		return why, 0
	}
	since := max(v.lockedAt, v.notedAt)
	if v.noted == "" && v.hadJob {
		since = max(since, v.submittedAt)
	}
	return why, since + v.opts.SettleTime
}

// An earlyNote is an entry whose note is not due yet. Every pending job has one
// after a restart, so they wait on a list that is cheap to go through.
type earlyNote struct {
	entry *entry
	due   moment
}

// planNote queues an entry whose note is due, or will be.
func (l *loop) planNote(v view) {
	p := &l.pools
	switch why, due := v.nextNote(); {
	case due == 0:
	case why.Reason == "": // Taking a note away goes first: it has become untrue.
		if !v.clearDue {
			v.clearDue = true
			p.clears.push(v.entry)
		}
	case v.noteDue:
	case due > v.now:
		v.noteDue = true
		p.early = append(p.early, earlyNote{v.entry, due})
	default:
		v.noteDue = true
		p.notes.push(v.entry)
	}
}

// queueDueNotes moves on the early notes whose time has come.
func (l *loop) queueDueNotes() {
	p, now := &l.pools, l.now()
	p.early = slices.DeleteFunc(p.early, func(n earlyNote) bool {
		if n.due <= now {
			p.notes.push(n.entry)
		}
		return n.due <= now
	})
	if len(p.early) == 0 {
		p.early = nil
	}
}

// startNote writes one note at a time, when no real work is waiting.
func (l *loop) startNote() {
	p := &l.pools
	idle := len(p.writes.waiting) == 0 && l.submitting < l.mostSubmits()
	for idle && p.notes.busy == 0 && p.notesLeft > 0 && len(p.clears.waiting)+len(p.notes.waiting) > 0 {
		var e *entry
		if len(p.clears.waiting) > 0 {
			e = p.clears.pop()
			e.clearDue = false
		} else {
			e = p.notes.pop()
			e.noteDue = false
		}
		v := l.view(e)
		why, due := v.nextNote()
		if due > v.now {
			l.planNote(v)
			continue
		}
		if due == 0 || e.doing != wait || e.want != wait && e.want != submit {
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
