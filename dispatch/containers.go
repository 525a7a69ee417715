package dispatch

import (
	"cmp"
	"context"
)

// pageSize is how much of the upstream's queue we look at in one place.
const pageSize = 500

// upstreamView is the loop's view of the upstream, apart from its entries.
//
// Of the queue it tracks the head. While all of that must wait, as for a closed
// scheduler queue, it also rolls a window over the rest, a page each poll
// interval, in search of work that need not.
type upstreamView struct {
	freshness
	firstGoodAt moment
	wake        chan struct{}

	line    []*entry // The head, then the window.
	headLen int
	total   int // The length of the whole queue.
	taken   int // Locks begun since the head was read.

	windowAt             moment
	windowFrom, nextFrom Container // What this window and the next come after.
}

func (l *loop) refreshUpstream() {
	u, began := &l.upstream, l.now()
	var changes []Container
	var head, window Page
	var all, roll bool
	var from Container
	l.update(func() {
		all, from = u.goodAt == 0, u.windowFrom
		roll = (l.needsMoreWork || u.windowAt != 0) && began.since(u.windowAt) >= l.opts.PollInterval
		if l.needsMoreWork {
			from = u.nextFrom
		}
	})

	err := l.calls.request("changes", func(ctx context.Context) (err error) {
		changes, err = l.opts.Upstream.Changes(ctx, all)
		return err
	})
	l.update(func() {
		for _, c := range changes {
			l.hear(c, began)
		}
	})
	queued := l.now()
	if err == nil {
		head, err = l.readQueue(Container{})
	}
	full := len(head.Containers) >= pageSize
	roll = roll && full && err == nil
	if roll {
		if from.ID == "" {
			from = head.Containers[len(head.Containers)-1]
		}
		window, err = l.readQueue(from)
	}

	l.update(func() {
		u.err = err
		if err != nil {
			return
		}
		u.freshness = freshness{began: began, goodAt: l.now()}
		u.firstGoodAt = cmp.Or(u.firstGoodAt, u.goodAt)
		var kept []*entry
		switch {
		case !full:
			u.windowAt, u.windowFrom, u.nextFrom = 0, Container{}, Container{}
		case !roll:
			kept = u.line[u.headLen:]
		default:
			u.windowAt, u.windowFrom, u.nextFrom = began, from, Container{}
			if len(window.Containers) >= pageSize {
				u.nextFrom = window.Containers[len(window.Containers)-1]
			}
		}
		l.lineUp(head, window, kept, queued)
	})
}

func (l *loop) readQueue(after Container) (page Page, err error) {
	err = l.calls.request("queue", func(ctx context.Context) (err error) {
		page, err = l.opts.Upstream.Queue(ctx, after, pageSize)
		return err
	})
	return page, err
}

// lineUp replaces the line with the head, followed by a new window or the old.
func (l *loop) lineUp(head, window Page, kept []*entry, began moment) {
	u := &l.upstream
	old, wasInLine := u.line, make(map[*entry]bool, len(u.line))
	for _, e := range old {
		e.inLine, wasInLine[e] = false, true
	}
	u.line = make([]*entry, 0, len(old))
	join := func(e *entry) {
		if !e.inLine {
			e.inLine = true
			u.line = append(u.line, e)
		}
		if !wasInLine[e] {
			l.touch(e)
		}
	}
	joinAll := func(containers []Container) {
		for _, c := range containers {
			e := l.entry(c.ID)
			if began >= e.asOf && !e.doing.writes() { // Else Changes tells what we missed.
				l.become(e, c, began)
			}
			join(e)
		}
	}
	joinAll(head.Containers)
	if len(head.Containers) > 0 {
		u.headLen = len(u.line)
	}
	joinAll(window.Containers)
	u.headLen = min(u.headLen, len(u.line))
	for _, e := range kept {
		join(e)
	}
	for _, e := range old {
		if !e.inLine && !e.ours() {
			// One that we once held is read, so that its timeline says what became of it.
			e.stale = e.stale || e.State == Queued && e.lockedAt != 0
			l.touch(e)
		}
	}
	u.total = len(head.Containers)
	if u.total >= pageSize {
		u.total = max(head.Total, len(u.line))
	}
	u.taken, l.relabel = 0, true
}

// hear takes in what a poll or read that began at some moment says of a
// container. It never overrides something later, least of all a write of ours:
// where the two differ, the container is read again.
func (l *loop) hear(c Container, began moment) {
	if l.entries[c.ID] == nil && !c.ours() {
		return
	}
	e := l.entry(c.ID)
	if began >= e.asOf && !e.doing.writes() {
		l.become(e, c, began)
	} else if e.differs(c) {
		e.stale = true
		l.touch(e)
	}
}

// become gives an entry its container's new state.
func (l *loop) become(e *entry, c Container, asOf moment) {
	was, now := e.Container, l.now()
	e.asOf, e.JobID = asOf, c.JobID
	if !was.differs(c) {
		return
	}
	// A change is dated from when it came, so that no slower view undoes it.
	c.ID = was.ID
	e.Container, e.asOf, e.justRead = c, now, false
	l.touch(e)
	l.reorder = l.reorder || was.Priority != c.Priority
	if (c.nextAttempt() != int(e.specFor) || c.Revision != was.Revision) && !c.State.finished() {
		e.spec = nil
	}
	newLock := c.ours() && (!was.ours() || c.Attempt > was.Attempt)
	if was.State == c.State && was.Foreign == c.Foreign && !newLock {
		return
	}
	e.changedAt = now

	if newLock {
		l.beginHolding(e, was)
	}
	ran := c.State == Running || c.State == Complete || c.State == Queued && c.Ran
	if ran && !e.started && e.lockedAt != 0 && !c.Foreign {
		e.started, e.waitingSince = true, 0
		if was.ours() {
			l.containerStarted(e)
		}
	}
	wantedUntilNow := was.Priority > 0 && e.kills == nil && e.verdict == noVerdict
	if c.State == Cancelled && c.NeverRan && was.ours() && wantedUntilNow && !e.doing.writes() {
		l.containerLost(e)
	}
	if c.State == Queued || c.State == Locked {
		e.waitingSince = cmp.Or(e.waitingSince, now)
	} else {
		e.waitingSince = 0
	}
	if !c.State.finished() {
		e.verdict = noVerdict
	} else if was.ours() && !e.doing.writes() {
		l.log(e, l.words.ending(e)).WithField("state", c.State).Info("container ended")
	}
}

// beginHolding starts the attempt of a container that has been locked in our name.
func (l *loop) beginHolding(e *entry, was Container) {
	now := l.now()
	if was.State != "" {
		e.beginAttempt(attempt{presence: presence{searches: e.searches}})
	}
	// Unless we have just locked it, someone may have submitted a job.
	e.lockedAt, e.lockedHere, e.adopted = now, e.doing == lock, e.doing != lock
	if e.Noted {
		e.note.reason = notedBefore
	}
	// What the first poll finds, or what lands just after, is an earlier process's.
	inherited := l.upstream.firstGoodAt == 0 || now.since(l.upstream.firstGoodAt) < l.rules.poll
	if e.adopted && !e.lockInDoubt && !inherited {
		l.sightRival(e.ID + " was locked with our token, but not by this process")
	}
	e.lockInDoubt = false
}
