package dispatch

import (
	"cmp"
	"context"
	"slices"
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
	wake chan struct{}

	line    []*entry // The head, then the window.
	headLen int
	total   int // The length of the whole queue.
	taken   int // Locks begun since the head was read.

	windowAt            moment
	windowFrom, nextOne Container // What this window and the next come after.
}

func (l *loop) refreshUpstream() {
	u, began := &l.upstream, l.now()
	var changes []Container
	var head, window Page
	var all, roll bool
	var from Container
	l.update(func() {
		all, from = u.goodAt == 0, u.windowFrom
		roll = (l.hungry || u.windowAt != 0) && began-u.windowAt >= l.opts.PollInterval
		if l.hungry {
			from = u.nextOne
		}
	})

	err := l.request("changes", func(ctx context.Context) (err error) {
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
	if roll = roll && full && err == nil; roll {
		if from.ID == "" {
			from = head.Containers[len(head.Containers)-1]
		}
		window, err = l.readQueue(from)
	}

	l.update(func() {
		if u.err = err; err != nil {
			return
		}
		u.freshness = freshness{began: began, goodAt: l.now()}
		var kept []*entry
		switch {
		case !full:
			u.windowAt, u.windowFrom, u.nextOne = 0, Container{}, Container{}
		case !roll:
			kept = u.line[u.headLen:]
		default:
			u.windowAt, u.windowFrom, u.nextOne = began, from, Container{}
			if len(window.Containers) >= pageSize {
				u.nextOne = window.Containers[len(window.Containers)-1]
			}
		}
		l.lineUp(head, window, kept, queued)
	})
}

func (l *loop) readQueue(after Container) (page Page, err error) {
	err = l.request("queue", func(ctx context.Context) (err error) {
		page, err = l.opts.Upstream.Queue(ctx, after, pageSize)
		return err
	})
	return page, err
}

// lineUp replaces the line with the head, followed by a new window or the old.
func (l *loop) lineUp(head, window Page, kept []*entry, began moment) {
	u := &l.upstream
	old, wasInLine := u.line, map[*entry]bool{}
	for _, e := range old {
		e.inLine, wasInLine[e] = false, true
	}
	u.line = nil
	join := func(e *entry) {
		if !e.inLine {
			e.inLine = true
			u.line = append(u.line, e)
		}
		if !wasInLine[e] {
			l.touch(e)
		}
	}
	for i, c := range slices.Concat(head.Containers, window.Containers) {
		e := l.entry(c.ID)
		if began >= e.asOf && !e.doing.writes() { // Else Changes tells what we missed.
			l.become(e, c, began)
		}
		if join(e); i < len(head.Containers) {
			u.headLen = len(u.line)
		}
	}
	u.headLen = min(u.headLen, len(u.line))
	for _, e := range kept {
		join(e)
	}
	for _, e := range old {
		if !e.inLine && !e.ours() {
			// One that has a story is asked how it goes on.
			e.stale = e.stale || e.State == Queued && e.lockedAt != 0
			l.touch(e)
		}
	}
	if u.total = len(head.Containers); u.total >= pageSize {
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

func (a action) writes() bool {
	return a == lock || a == start || a == unlock || a == cancel || a == finish
}

func (c Container) differs(other Container) bool {
	return c.State != other.State || c.Priority != other.Priority || c.Foreign != other.Foreign || c.Attempt != other.Attempt
}

// become gives an entry its container's new state.
func (l *loop) become(e *entry, c Container, asOf moment) {
	was, now := e.Container, l.now()
	if e.asOf = asOf; !was.differs(c) {
		return
	}
	// A change is dated from when it came, so that no slower view undoes it.
	c.ID = was.ID
	e.Container, e.asOf, e.read = c, now, false
	l.touch(e)
	l.reorder = l.reorder || was.Priority != c.Priority
	if c.nextAttempt() != e.specFor && !c.State.finished() {
		e.spec = nil
	}
	if was.State == c.State && was.Foreign == c.Foreign {
		return
	}
	e.changed = now

	if c.ours() && !was.ours() {
		if was.State != "" {
			e.attempt = attempt{searches: e.searches}
		}
		// Unless we have just locked it, someone may have submitted a job.
		e.lockedAt, e.adopted = now, e.doing != lock
		if c.Noted {
			e.noted = notedBefore
		}
	}
	if ran := c.State == Running || c.State == Complete || c.State == Queued && c.Ran; ran && !e.started && e.lockedAt != 0 && !c.Foreign {
		e.started, e.waitingSince = true, 0
		if was.ours() {
			l.containerStarted(e)
		}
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
