package standalone

import (
	"cmp"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file is the policy on workers. It does no I/O and reads no clock.

// Times, in units of the pace, which is a quarter of a second.
const (
	// backlogPaces is how much work a worker holds, so that it goes on while the service is away.
	backlogPaces = 20
	// stallPaces is after how long a task counts as holding up those behind it.
	stallPaces = 8
	// worthPaces is the least work for each running worker that is worth hiring more for.
	worthPaces = 8
	// surplusPaces is how long a pending worker is surplus before it is withdrawn.
	surplusPaces = 8
	// eagerPaces is for how long after its hiring a worker's start is looked for at short intervals.
	eagerPaces = 60
)

const (
	// mostBacklog bounds the tasks that one worker holds, and mostHeld those that all of a kind do.
	mostBacklog, mostHeld = 500, 50_000
	// firstWave is how many workers a kind may have before any has started. Beyond
	// it, as many may pend as run, so that their number doubles while LSF starts them.
	firstWave = 16
	// longestShift bounds how long a worker begins tasks, so that other work gets its slot.
	longestShift = time.Hour
	// shiftMargin is left of a job's time for its start and its end.
	shiftMargin = 15 * time.Second
)

// line is the queued tasks of one kind.
type line struct {
	queued int
	// priority is that of the first.
	priority int
}

// workerPolicy makes the decisions on workers as of one time. pace is the unit of its durations.
type workerPolicy struct {
	now  time.Time
	pace runner.Pace
}

// busyFor returns how long a worker has been at its present task.
func (p workerPolicy) busyFor(w *worker) time.Duration {
	if len(w.Held) == 0 {
		return 0
	}
	return p.now.Sub(w.ActiveAt)
}

// expected returns how long the worker's next tasks are likely to take.
func (p workerPolicy) expected(w *worker) time.Duration {
	if p.stalled(w) {
		return max(w.Typical, p.busyFor(w))
	}
	return w.Typical
}

func (p workerPolicy) stalled(w *worker) bool { return p.busyFor(w) >= p.pace.Times(stallPaces) }

// A grant is so many tasks from the head of the line, for one worker.
type grant struct {
	to *worker
	n  int
}

// share says who gets the queued tasks of a kind, in order. Idle workers come
// first. Backlogs are then filled, each with no more than its part of the line,
// so that they shrink towards the end and all workers finish together.
func (p workerPolicy) share(open []*worker, l line) (grants []grant) {
	open = slices.Clone(open)
	slices.SortStableFunc(open, func(a, b *worker) int {
		// Of the idle ones, the latest to have worked looks at its inbox most often.
		return cmp.Or(cmp.Compare(len(a.Held), len(b.Held)), b.ActiveAt.Compare(a.ActiveAt))
	})
	left := l.queued
	give := func(w *worker, n int) {
		if n = min(n, left); n > 0 {
			grants, left = append(grants, grant{w, n}), left-n
		}
	}
	for _, w := range open {
		if len(w.Held) == 0 {
			give(w, 1)
		}
	}
	part := min(left/(len(open)+1), mostBacklog, mostHeld/max(len(open), 1))
	for _, w := range open {
		backlog := 1
		if w.Done > 0 && !p.stalled(w) {
			backlog = max(1, int(p.pace.Times(backlogPaces)/max(w.Typical, 1)))
		}
		room := min(backlog, part) - max(len(w.Held)-1, 0)
		if !p.stalled(w) && holdsLessUrgent(w, l) && len(w.Held) <= mostBacklog { // It runs the most urgent first.
			room = max(room, 1)
		}
		give(w, room)
	}
	return grants
}

// waitingIn returns the places in Held of the tasks that wait behind another,
// and have not been asked back.
func waitingIn(w *worker) (places []int) {
	for i, h := range w.Held {
		if !h.Started && h.Recall == 0 {
			places = append(places, i)
		}
	}
	if len(places) == len(w.Held) && len(places) > 0 {
		return places[1:] // The first is about to start.
	}
	return places
}

func holdsLessUrgent(w *worker, l line) bool {
	return slices.ContainsFunc(w.Held[min(1, len(w.Held)):], func(h holding) bool { return !h.Started && h.Priority < l.priority })
}

// toRecall returns the places in Held of the tasks that would start sooner
// elsewhere, or that stand in the way of more urgent ones.
func (p workerPolicy) toRecall(w *worker, l line, anotherIsIdle bool) []int {
	switch {
	case p.stalled(w) && (l.queued == 0 || holdsLessUrgent(w, l)):
		return waitingIn(w)
	case p.stalled(w):
		places := waitingIn(w)
		return places[min(1, len(places)):]
	case l.queued == 0 && anotherIsIdle && !slices.ContainsFunc(w.Held, func(h holding) bool { return h.Recall > 0 }):
		if places := waitingIn(w); time.Duration(len(places))*w.Typical > p.pace.Times(1) {
			return places[len(places)/2:]
		}
	}
	return nil
}

// nextLook returns how long the service can leave a worker's journal unread: a
// part of the time for which it has work, or for which it has been silent.
func (p workerPolicy) nextLook(w *worker, workers int) time.Duration {
	if w.State == task.Submitted { // The spool tells of its start too, if a little later.
		wait := p.pace.Times(8)
		if p.now.Sub(w.CreatedAt) < p.pace.Times(eagerPaces) {
			wait = p.pace.Times(1) / 4
		}
		return max(wait, p.pace.Times(workers)/100)
	}
	if len(w.Held) == 0 {
		return p.pace.Times(4) // It can only say that it has left.
	}
	work := time.Duration(len(w.Held)) * w.Typical
	return min(max(work/4, p.busyFor(w)/4, p.pace.Quickest()), p.pace.Times(2))
}

// staffing returns how many more workers a kind should have. Below zero, so
// many of its pending ones are surplus.
func (p workerPolicy) staffing(workers []*worker, queued int) int {
	var running, idle, pending int
	var expected time.Duration
	measured := false
	for _, w := range workers {
		switch {
		case w.pending():
			pending++
		case w.open():
			running, expected, measured = running+1, max(expected, p.expected(w)), measured || w.Done > 0
			if len(w.Held) == 0 {
				idle++
			}
		}
	}
	unserved := max(queued-idle, 0)
	if pending >= unserved {
		return unserved - pending
	}
	if measured && float64(unserved)*float64(expected) < float64(p.pace.Times(worthPaces*running)) {
		return 0 // They will be done before the scheduler has started another.
	}
	return max(min(unserved, max(firstWave-running, running))-pending, 0)
}

// shiftFor returns the time limit for a worker's job, and for how long the worker
// may begin tasks so that each still has its whole time. taskLimit and queueLimit
// may be zero, for none. allowed reports whether a job can have a time limit and
// still go where the task's own job would.
func shiftFor(taskLimit, queueLimit time.Duration, allowed func(time.Duration) bool) (jobLimit, shift time.Duration) {
	if taskLimit == 0 {
		return 0, min(longestShift, cmp.Or(queueLimit/2, longestShift))
	}
	spare := longestShift
	if queueLimit > 0 {
		spare = min(spare, queueLimit-taskLimit)
	}
	for ; spare > shiftMargin; spare /= 2 {
		// LSF counts whole minutes.
		if limit := (taskLimit + spare).Truncate(time.Minute); limit-taskLimit > shiftMargin && allowed(limit) {
			return limit, limit - taskLimit - shiftMargin
		}
	}
	return taskLimit, 0
}
