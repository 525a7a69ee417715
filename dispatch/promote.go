package dispatch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// promotionsPerPoll bounds the calls that reorder pending jobs. It is also how
// many of each queue's most urgent jobs are kept in order: as they start, the
// next ones move up.
const promotionsPerPoll = 10

// promotion carries priority into a scheduler that starts our jobs first come,
// first served.
type promotion struct {
	reorder        bool  // The pending jobs or their priorities have changed.
	commonPriority int64 // That of every pending job, if they are known to be all alike. Else zero.
	promoting      int
	promotionsLeft int
	orderedAt      moment
	forbidden      bool
}

// byPlace orders pending jobs as the scheduler has them, as far as we know.
func byPlace(a, b *entry) int {
	if n := cmp.Or(cmp.Compare(b.promotedAt, a.promotedAt), cmp.Compare(a.submittedAt, b.submittedAt)); n != 0 {
		return n
	}
	if a.submittedAt == 0 && a.listedAs != b.listedAs { // Both were adopted.
		return cmp.Compare(a.listedAs, b.listedAs)
	}
	return cmp.Compare(a.ID, b.ID)
}

func byUrgency(a, b *entry) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return byPlace(a, b)
}

// hasPlace reports whether a wanted container's job stands in a scheduler's queue.
func (e *entry) hasPlace() bool { return e.share.pendingIn != nil && e.hadJob && e.Priority > 0 }

// commonPriority returns the priority that all pending jobs have. That is zero if
// they differ, or if there are none.
func commonPriority(entries map[string]*entry) (common int64, differ bool) {
	for _, e := range entries {
		if !e.hasPlace() {
			continue
		}
		if common != 0 && common != e.Priority {
			return 0, true
		}
		common = e.Priority
	}
	return common, false
}

// notePriority must be told of each entry that has changed.
func (p *promotion) notePriority(e *entry) {
	if p.commonPriority != 0 && e.hasPlace() && e.Priority != p.commonPriority {
		p.commonPriority, p.reorder = 0, true
	}
}

// outOfPlace returns the jobs to move to the top, in the order to move them.
func outOfPlace(entries map[string]*entry) (moves []*entry) {
	type leaders struct {
		urgent, first []*entry // Who should lead a queue, and who does.
	}
	queues := map[string]*leaders{}
	for _, e := range entries {
		if in := e.share.pendingIn; e.hasPlace() && e.pendingTimer.wait != queue.WaitHeld && e.pendingTimer.wait != queue.WaitNoHost {
			if queues[in.route] == nil {
				queues[in.route] = &leaders{}
			}
			q := queues[in.route]
			q.urgent, q.first = keepBest(q.urgent, e, byUrgency), keepBest(q.first, e, byPlace)
		}
	}
	for _, route := range slices.Sorted(maps.Keys(queues)) {
		q := queues[route]
		// Move the fewest of the urgent ones that leave the rest in order.
		n := 0
		for !leads(q.urgent[n:], q.first, q.urgent[:n]) {
			n++
		}
		for _, e := range slices.Backward(q.urgent[:n]) {
			moves = append(moves, e)
		}
	}
	return moves
}

// leads reports whether want would lead first once moved are taken out of it.
func leads(want, first, moved []*entry) bool {
	rest := slices.DeleteFunc(slices.Clone(first), func(e *entry) bool { return slices.Contains(moved, e) })
	return slices.EqualFunc(want, rest[:len(want)], func(a, b *entry) bool { return a.Priority == b.Priority })
}

// keepBest adds e to a sorted list of bounded length.
func keepBest(best []*entry, e *entry, order func(a, b *entry) int) []*entry {
	if len(best) == promotionsPerPoll && order(e, best[len(best)-1]) >= 0 {
		return best
	}
	i, _ := slices.BinarySearchFunc(best, e, order)
	return slices.Insert(best, i, e)[:min(len(best)+1, promotionsPerPoll)]
}

// scanCost is how long promotion rests, for each entry that it has looked at.
const scanCost = 10 * time.Microsecond

func (l *loop) startPromotions() {
	promoter, ok := l.opts.Backend.(Promoter)
	if !ok || l.forbidden || !l.reorder || l.commonPriority != 0 ||
		l.promoting > 0 || l.promotionsLeft <= 0 || l.jobs.err != nil || !l.jobs.fresh(l.now(), &l.rules) {
		return
	}
	// Looking costs a scan, so it waits for a lull or for the next poll.
	if rested := l.orderedAt.plus(time.Duration(len(l.entries)) * scanCost); l.now() < rested {
		l.passAt(rested)
		return
	} else if l.submitting > 0 && l.orderedAt >= l.tickedAt {
		return
	}
	l.reorder, l.orderedAt = false, l.now()
	// Jobs that are all alike need no order, nor another scan until one differs.
	var differ bool
	if l.commonPriority, differ = commonPriority(l.entries); !differ {
		return
	}
	var tasks []task
	moves := outOfPlace(l.entries)
	for _, e := range moves[max(len(moves)-l.promotionsLeft, 0):] {
		f := l.facts(e)
		if jobs := f.killable(); len(jobs) > 0 {
			tasks = append(tasks, task{entry: e, decision: decision{jobs: jobs}})
		}
	}
	if len(tasks) == 0 {
		return
	}
	l.promotionsLeft -= len(tasks)
	// A move is harmless to whatever else befalls the job, so it claims no entry.
	l.work(&l.promoting, nil, func() func() {
		for _, t := range tasks {
			err := l.calls.command("promote", func(ctx context.Context) error { return promoter.Promote(ctx, t.jobs[0]) })
			if errors.Is(err, errors.ErrUnsupported) {
				return func() {
					l.forbidden = true
					l.opts.Logger.WithError(err).Warn("pending jobs cannot be reordered here, so priority counts only until a job is submitted")
				}
			}
			if err != nil {
				if errors.Is(err, errTimeout) {
					break
				}
				continue
			}
			l.update(func() {
				t.entry.promotedAt = l.now()
				l.metrics.acted(promote)
			})
		}
		return func() { l.reorder = true }
	})
}
