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

// noteState is what the upstream shows a container's user.
type noteState struct {
	reason Reason
	at     moment
}

// noteworthy are the reasons of a Locked container that its user is told.
var noteworthy = []Reason{
	ReasonSubmitted, ReasonClusterBusy, ReasonSchedulerLimit, ReasonCondition, ReasonHostsDown,
	ReasonJobHeld, ReasonNoSuitableHost, ReasonDeadlock, ReasonPending, ReasonCannotStart,
	ReasonPaused, ReasonSchedulerDown, ReasonTryLater, ReasonSiteFault, ReasonJobsDying, ReasonRefused,
	ReasonRival, ReasonOtherUser,
}

// nextNote returns the note that the upstream should show in place of the one
// that it does, and from when: zero if there is none. A new note waits for a
// settle time after the lock or the last note, so that short and flickering
// waits cost nothing.
func nextNote(e *entry, jobs *jobSet, now moment, r *rules) (why Explanation, due moment) {
	if !e.ours() || e.Priority <= 0 {
		return why, 0
	}
	hasNote := e.note.reason != ""
	outdated := hasNote && e.hadJob && e.note.at < e.submittedAt // It says why there was no job.
	if outdated || e.State == Running || len(jobs.alive) > 0 && jobs.job().Phase != queue.Pending {
		if hasNote {
			due = now
		}
		return why, due
	}
	why, _ = e.timeline.latest()
	if why.Reason == e.note.reason || !slices.Contains(noteworthy, why.Reason) {
		return why, 0
	}
	since := max(e.lockedAt, e.note.at)
	if !hasNote && e.hadJob {
		since = max(since, e.submittedAt)
	}
	return why, since.plus(r.settle)
}

// An earlyNote is an entry whose note is not due yet. Every pending job has one
// after a restart, so they wait on a list that is cheap to go through.
type earlyNote struct {
	entry *entry
	due   moment
}

// planNote queues an entry whose note is due, or will be.
func (l *loop) planNote(e *entry) {
	p, jobs, now := &l.pools, l.jobsOf(e), l.now()
	switch why, due := nextNote(e, &jobs, now, &l.rules); {
	case due == 0:
	case why.Reason == "": // Taking a note away goes first: it has become untrue.
		if !e.inClears {
			e.inClears = true
			p.clears.push(e)
		}
	case e.inNotes:
	case due > now:
		e.inNotes = true
		p.early = append(p.early, earlyNote{e, due})
	default:
		e.inNotes = true
		p.notes.push(e)
	}
}

// queueDueNotes moves on the early notes whose time has come.
func (p *pools) queueDueNotes(now moment) {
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
			e.inClears = false
		} else {
			e = p.notes.pop()
			e.inNotes = false
		}
		jobs, now := l.jobsOf(e), l.now()
		why, due := nextNote(e, &jobs, now, &l.rules)
		if due > now {
			l.planNote(e)
			continue
		}
		if due == 0 || e.doing != wait || e.want != wait && e.want != submit {
			continue // It is queued again when next decided, if need be.
		}
		p.notesLeft--
		e.doing = note
		c := e.Container
		l.work(&p.notes.busy, []task{{entry: e}}, func() func() {
			err := l.calls.request("note", func(ctx context.Context) error { return l.opts.Upstream.Note(ctx, c, why) })
			return func() {
				e.note.at = l.now()
				if err != nil {
					e.note.reason = notedBefore // It may or may not have been written.
					p.notesLeft -= notesPerPoll / mostFailures
					return
				}
				e.note.reason = why.Reason
				l.metrics.acted(note)
			}
		})
	}
}
