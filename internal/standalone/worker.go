package standalone

import (
	"cmp"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A worker is one container to the dispatcher, and runs packed tasks of one kind.
// This file stores workers. worker_policy.go decides how many there are and what
// each gets, and worker_hire.go and worker_feed.go carry that out. What workers
// report is read in worker_journal.go, and worker_upstream.go is their face to the
// dispatcher. docs/workers.md says why no task can run twice.

// worker is a stored worker.
type worker struct {
	seq int64
	id  string

	Kind kind `json:"kind"`
	// jobNeeds has the time limit of the worker's job, not that of its tasks.
	jobNeeds
	Priority int `json:"priority,omitempty"`
	// Shift is for how long it may begin tasks. QueueTime is the most that its queue allows, if known.
	Shift     time.Duration `json:"shift"`
	QueueTime task.Seconds  `json:"queue_time,omitempty"`

	// State is Queued, Submitted or Running, and Succeeded once it is over, however it ended.
	State       task.State `json:"state"`
	Attempt     int        `json:"attempt,omitempty"`
	FalseStarts int        `json:"false_starts,omitempty"`
	JobID       string     `json:"job_id,omitempty"`
	Host        string     `json:"host,omitempty"`
	Queue       string     `json:"queue,omitempty"`
	CreatedAt   time.Time  `json:"created_at"`
	StartedAt   time.Time  `json:"started_at,omitzero"`
	// Withdrawn is set if it was found to be surplus before its start, or has ignored a cancel.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Closed is set once it is to be given no more tasks, and Left once it has
	// said that it will start no more.
	Closed bool `json:"closed,omitempty"`
	Left   bool `json:"left,omitempty"`
	// Tidied is set once it is over, and the files that only a live worker needs are gone.
	Tidied bool `json:"tidied,omitempty"`
	// Stop and LateJobs are as in [reported].
	Stop     *runner.Stop `json:"stop,omitempty"`
	LateJobs []string     `json:"late_jobs,omitempty"`

	// Read is how far its journal has been stored. Turns counts the tasks that it
	// was given, and Held has those of them that it has not accounted for, in order.
	Read  int64     `json:"read,omitempty"`
	Turns int       `json:"turns,omitempty"`
	Held  []holding `json:"held,omitempty"`
	// ActiveAt is when, by our clock, it last began or ended a task, or was given one while idle.
	ActiveAt time.Time `json:"active_at,omitzero"`
	// Done counts the tasks that it has run, and Typical is how long the latest took.
	Done    int           `json:"done,omitempty"`
	Typical time.Duration `json:"typical,omitempty"`
	// Outputs counts the stored attempts whose output is in its files.
	Outputs int `json:"outputs,omitempty"`
}

// holding is a task that a worker has been given.
type holding struct {
	Turn     int           `json:"turn"`
	Seq      int64         `json:"seq"`
	Priority int           `json:"priority,omitempty"`
	Started  bool          `json:"started,omitempty"`
	Recall   runner.Recall `json:"recall,omitempty"`
}

func (w *worker) live() bool { return !w.State.Finished() }

// pending reports whether the worker is wanted, and has yet to start.
func (w *worker) pending() bool {
	return !w.Withdrawn && (w.State == task.Queued || w.State == task.Submitted)
}

// open reports whether the worker can be given tasks.
func (w *worker) open() bool { return w.State == task.Running && !w.Withdrawn && !w.Closed }

func (w *worker) ref() runner.Ref { return runner.Ref{Task: w.id, Attempt: w.Attempt} }

// at reports whether the worker exists, is in that state, and is at the attempt
// that the caller knows.
func (w *worker) at(c dispatch.Container, state task.State) bool {
	return w != nil && w.State == state && w.Attempt == c.Attempt
}

// end marks the worker as over, whether or not it did well. It must hold no
// tasks by then, since nothing would settle them afterwards.
func (w *worker) end() { w.State = task.Succeeded }

func (w *worker) container() dispatch.Container {
	c := dispatch.Container{ID: w.id, State: liveStates[w.State], Attempt: w.Attempt, Priority: int64(w.Priority) + priorityBase}
	switch {
	case held(w.State):
		c.JobID = w.JobID
	case w.live():
	case w.StartedAt.IsZero():
		c.State = dispatch.Cancelled
	default:
		c.State = dispatch.Complete
	}
	if w.Withdrawn {
		c.Priority = 0
	}
	return c
}

func (n namer) workerID(seq int64) string { return runner.WorkerPrefix + n.id(seq) }

// workerSeq returns the sequence number that a worker's id stands for. It reports
// false for any other id, such as a task's or one of another store.
func (n namer) workerSeq(id string) (int64, bool) {
	rest, isWorker := strings.CutPrefix(id, runner.WorkerPrefix)
	seq, ok := n.seq(rest)
	return seq, ok && isWorker
}

// findWorker returns nil if there is none. The caller must not change the result.
func (t *tx) findWorker(id string) (*worker, error) {
	seq, ok := t.ids.workerSeq(id)
	if w := t.workers[seq]; w != nil || !ok {
		return w, nil
	}
	w := &worker{seq: seq, id: id}
	err := t.scanRow(`SELECT record FROM workers WHERE seq = ?`, []any{seq}, fromJSON{w})
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return w, err
}

// editWorker is findWorker for a caller that changes the result. It is stored
// once, at the commit, however many of its tasks have changed.
func (t *tx) editWorker(id string) (*worker, error) {
	w, err := t.findWorker(id)
	if err == nil && w != nil {
		t.keepWorker(w)
	}
	return w, err
}

func (t *tx) keepWorker(w *worker) {
	if t.workers == nil {
		t.workers = map[int64]*worker{}
	}
	t.workers[w.seq] = w
}

// saveWorkers stores those that this turn has changed.
func (t *tx) saveWorkers() error {
	for _, seq := range slices.Sorted(maps.Keys(t.workers)) {
		w := t.workers[seq]
		unused := sql.NullInt64{Int64: now().UnixNano(), Valid: w.Tidied && w.Outputs == 0}
		if w.StartedAt.IsZero() {
			unused.Int64 = 0 // No report on its job is still to come.
		}
		err := t.exec(`INSERT OR REPLACE INTO workers (seq, tidied, unused_at, record) VALUES (?, ?, ?, ?)`, seq, w.Tidied, unused, toJSON{w})
		if err == nil && !w.live() {
			err = t.exec(`DELETE FROM worker_inputs WHERE seq = ?`, seq)
		}
		if err != nil {
			return err
		}
		t.dirty = append(t.dirty, w.container())
	}
	return nil
}

func (t *tx) envOfWorker(w *worker) (env workerEnv, err error) {
	err = t.scanRow(`SELECT env FROM worker_inputs WHERE seq = ?`, []any{w.seq}, fromJSON{&env})
	return env, err
}

// crew is the live workers as of the last commit, so that looking them over costs no query.
type crew struct {
	// wake gets a value, and changed is set, when there may be tasks to give out or to ask back.
	changed atomic.Bool
	wake    chan struct{}
	paused  atomic.Bool
	// mayHaveWork is false only if no task is queued for a worker.
	mayHaveWork atomic.Bool

	mu sync.Mutex
	// live is in order of sequence number. Neither it nor its workers ever change.
	live []*worker
	// untidy holds the workers that are over, and not yet Tidied.
	untidy map[int64]*worker
}

func (c *crew) load(t *tx) error {
	seqs, err := queryColumn[int64](t.database, `SELECT seq FROM workers WHERE NOT tidied ORDER BY seq`)
	for _, seq := range seqs {
		if err == nil {
			_, err = t.editWorker(t.ids.workerID(seq))
		}
	}
	c.mayHaveWork.Store(true)
	c.committed(t)
	return err
}

// all returns the live workers, which the caller must not change.
func (c *crew) all() []*worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.live
}

// with returns the live workers as they will be once a turn is committed.
func (c *crew) with(t *tx) []*worker {
	if len(t.workers) == 0 {
		return c.all()
	}
	all := slices.Clone(c.all())
	for _, seq := range slices.Sorted(maps.Keys(t.workers)) {
		if i, found := slices.BinarySearchFunc(all, seq, func(w *worker, seq int64) int { return cmp.Compare(w.seq, seq) }); found {
			all[i] = t.workers[seq]
		} else {
			all = slices.Insert(all, i, t.workers[seq])
		}
	}
	return slices.DeleteFunc(all, func(w *worker) bool { return !w.live() })
}

// committed takes in a turn's changes.
func (c *crew) committed(t *tx) {
	live := c.with(t)
	c.mu.Lock()
	for seq, w := range t.workers {
		delete(c.untidy, seq)
		if !w.live() && !w.Tidied {
			c.untidy[seq] = w
		}
	}
	c.live = live
	c.mu.Unlock()
	if t.hasPackedWork {
		c.mayHaveWork.Store(true)
	}
	if t.hasPackedWork || len(t.workers) > 0 {
		c.rouse()
	}
}

func (c *crew) toTidy() []*worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.untidy))
}

func (c *crew) rouse() {
	c.changed.Store(true)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// SetPaused tells the store whether dispatching is paused. While it is, workers
// get no tasks, and give back those that they have not started.
func (s *Store) SetPaused(paused bool) {
	s.crew.paused.Store(paused)
	s.crew.rouse()
}

func (s *Store) pace() runner.Pace { return runner.Pace(s.opts.ScanInterval) }

// byKind groups workers, in the order in which they were made.
func byKind(workers []*worker) map[kind][]*worker {
	kinds := map[kind][]*worker{}
	for _, w := range workers {
		kinds[w.Kind] = append(kinds[w.Kind], w)
	}
	return kinds
}
