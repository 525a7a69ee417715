package dispatch

import "slices"

// A pool is a bounded set of workers and the entries that wait for them.
type pool struct {
	waiting []*entry
	busy    int
}

// pools keeps each kind of work apart, so that none waits behind another.
type pools struct {
	kills, writes, reads, loads, notes, clears pool

	failures  int // Upstream writes that have failed in a row, in this poll interval.
	notesLeft int
	early     []earlyNote
}

const (
	killWorkers, killBatch = 2, 1000
	concurrentSubmits      = 8
	writeWorkers           = 4
	readWorkers, readBatch = 2, 500
	loadWorkers, loadBatch = 2, 100
	// After this many failed writes in a row, the rest wait for the next poll.
	mostFailures = 8
)

func (p *pools) of(a action) *pool {
	switch a {
	case kill:
		return &p.kills
	case read:
		return &p.reads
	case load:
		return &p.loads
	}
	return &p.writes
}

func (p *pool) push(e *entry) { p.waiting = append(p.waiting, e) }

func (p *pool) pop() *entry {
	e := p.waiting[0]
	p.waiting[0] = nil
	if p.waiting = p.waiting[1:]; len(p.waiting) == 0 {
		p.waiting = nil
	}
	return e
}

// A task is a decision on its way to a worker, with copies of what it needs.
type task struct {
	decision
	entry     *entry
	container Container
	outcome   Outcome
}

// take removes up to n entries from a pool and marks them busy. It decides once
// more for each, since time has passed while it waited.
func (l *loop) take(p *pool, n int) (tasks []task) {
	for len(tasks) < n && len(p.waiting) > 0 {
		e := p.pop()
		if e.doing != wait || e.want == wait {
			continue
		}
		f := l.facts(e)
		d := decide(&f)
		if d.action != e.want {
			e.want = wait
			l.touch(e)
			signal(l.kick)
		} else if slices.Contains(pooled, d.action) && l.pools.of(d.action) == p {
			e.doing, e.want = d.action, wait
			t := task{decision: d, entry: e, container: e.Container, outcome: Outcome{Job: f.job()}}
			if d.reason != "" {
				t.outcome.Explanation = l.words.explain(e, &f, d.reason)
			}
			tasks = append(tasks, t)
		}
	}
	return tasks
}

var pooled = []action{read, load, kill, start, unlock, cancel, finish, release}

// work runs call on a worker, then under the lock the func that it returns, and
// then frees the entries of tasks.
func (l *loop) work(busy *int, tasks []task, call func() (apply func())) {
	*busy++
	l.wg.Go(func() {
		apply := call()
		l.update(func() {
			apply()
			*busy--
			for _, t := range tasks {
				t.entry.doing = wait
				l.touch(t.entry)
			}
		})
	})
}

// drain hands a pool's entries to its free workers, in batches.
func (l *loop) drain(p *pool, workers, batch int, begin func([]task)) {
	for p.busy < workers {
		tasks := l.take(p, batch)
		if len(tasks) == 0 {
			return
		}
		begin(tasks)
	}
}

// retryLater puts off an entry whose upstream call failed.
func (l *loop) retryLater(e *entry) {
	e.failedCalls = min(e.failedCalls+1, mostFailures)
	e.retryAt = l.now().plus(l.rules.backoff(int(e.failedCalls), longestBackoff))
}
