package standalone

import (
	"encoding/json"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A packed task has the states and attempts of any other, but the dispatcher
// never sees it. It is queued for the workers of its kind, and Submitted once it
// has been given to one. This file is the task's side of that.

// packing is the part of a task's progress that concerns workers.
type packing struct {
	// Alone is set once a packed task must have jobs of its own.
	Alone bool `json:"alone,omitempty"`
	// Outputs has an element for each attempt that started in a worker.
	Outputs []outputSpan `json:"outputs,omitempty"`
}

// outputSpan is where an attempt's output lies in the files of its worker.
type outputSpan struct {
	Attempt int         `json:"attempt"`
	From    runner.Mark `json:"from"`
	// To is nil until the attempt has ended, and for good if its worker died first.
	To *runner.Mark `json:"to,omitempty"`
}

// A kind stands for all that a worker's job asks for. Tasks of one kind can share workers.
type kind int64

const kindScopePrefix = "pack:"

func (k kind) scope() string { return kindScopePrefix + strconv.FormatInt(int64(k), 10) }

// holder returns the id of the worker that holds the task, or "".
func (r *record) holder() string {
	if !held(r.state) {
		return ""
	}
	return r.attempt().Worker
}

// output returns nil if that attempt has not started in a worker.
func (r *record) output(attempt int) *outputSpan {
	if i := slices.IndexFunc(r.Outputs, func(o outputSpan) bool { return o.Attempt == attempt }); i >= 0 {
		return &r.Outputs[i]
	}
	return nil
}

// jobNeeds is what the job of a worker must ask for to run a task.
type jobNeeds struct {
	Request task.Request `json:"request"`
	// Batch is set if the request caps its workers, which are then that batch's alone.
	Batch int64 `json:"batch,omitempty"`
}

func (r *record) jobNeeds() jobNeeds {
	asked := r.asked()
	needs := jobNeeds{Request: task.Request{
		CPUs: asked.CPUs, Memory: asked.Memory, Scratch: asked.Scratch, GPUs: asked.GPUs, TimeLimit: asked.TimeLimit,
		Queue: asked.Queue, Preemptible: asked.Preemptible, Options: asked.Options, Workers: asked.Workers,
	}}
	if asked.Workers > 0 {
		needs.Batch = r.batch
	}
	return needs
}

// workerEnv is what a worker has of its submitter's variables. They are part of
// its kind, since LSF hands them to the job and so to each of its tasks.
type workerEnv struct {
	Captured task.Strings `json:"captured,omitempty"`
	// OfLSF holds LSF's own among those that all tasks of the batch name.
	OfLSF task.Strings `json:"of_lsf,omitempty"`

	batch  int64
	digest []byte
}

func (e workerEnv) forBsub() []string {
	if len(e.Captured) == 0 {
		return nil
	}
	return slices.Concat(e.Captured, e.OfLSF)
}

// workerEnvOf remembers its last answer, since tasks are mostly queued batch by batch.
func (t *tx) workerEnvOf(batch int64) (workerEnv, error) {
	if t.lastEnv.batch == batch {
		return t.lastEnv, nil
	}
	e := workerEnv{batch: batch}
	if err := t.scanRow(`SELECT env, common_env FROM batches WHERE id = ?`, []any{batch}, fromJSON{&e.Captured}, fromJSON{&e.OfLSF}); err != nil {
		return e, err
	}
	e.OfLSF = jobenv.OfLSF(e.OfLSF)
	hash := fnv.New128a()
	for _, pair := range slices.Sorted(slices.Values(slices.Concat(e.Captured, e.OfLSF))) {
		_, _ = hash.Write([]byte(pair + "\x00")) // A hash cannot fail.
	}
	e.digest = hash.Sum(nil)
	t.lastEnv = e
	return e, nil
}

func (t *tx) kindOf(r *record) (kind, error) {
	env, err := t.workerEnvOf(r.batch)
	hash := fnv.New64a()
	_, _ = hash.Write(env.digest)
	_ = json.NewEncoder(hash).Encode(r.jobNeeds()) // Neither the value nor a hash can fail.
	return kind(hash.Sum64()>>1 | 1), err
}

// keepPacked is called before a record is stored. It keeps the record's kind and
// the counts of kinds in step, and tells a worker if its task is no longer wanted.
func (t *tx) keepPacked(r *record) (err error) {
	if r.kind != 0 && r.stored == task.Queued {
		t.counts[tally{r.kind.scope(), task.Queued}]--
	}
	switch {
	case r.state == task.Queued && r.request.Packed() && !r.Alone:
		r.kind, err = t.kindOf(r)
		t.counts[tally{r.kind.scope(), task.Queued}]++
		t.hasPackedWork = true
	case r.holder() == "":
		r.kind = 0
	case r.Cancelling:
		err = t.askBack(r, runner.RecallOrKill)
	case r.Paused:
		err = t.recall(r)
	}
	return err
}

// recall has the worker that holds a task give it back, unless it has started.
// It is then queued again, as if it had never had that attempt. That takes a
// moment, since only the worker's word can free it. Any other task is left alone.
func (t *tx) recall(r *record) error { return t.askBack(r, runner.RecallUnstarted) }

func (t *tx) askBack(r *record, how runner.Recall) error {
	if r.holder() == "" {
		return nil
	}
	w, err := t.editWorker(r.holder())
	if err != nil || w == nil {
		return err
	}
	if i := slices.IndexFunc(w.Held, func(h holding) bool { return h.Seq == r.seq }); i >= 0 {
		w.Held[i].Recall = max(w.Held[i].Recall, how)
	}
	return nil
}

// takeBack undoes the attempt of a task that its worker will never start.
func (r *record) takeBack(w *worker) {
	if r.output(len(r.Attempts)) != nil { // The worker had recorded a start, and then thought better of it.
		r.Outputs = r.Outputs[:len(r.Outputs)-1]
		w.Outputs--
	}
	r.state, r.Attempts, r.reported = task.Queued, r.Attempts[:len(r.Attempts)-1], reported{}
	r.givenBack = true
	if r.Cancelling {
		r.end(task.Cancelled, cancelledByUser)
	}
}

// releaseOutputs lets go of the workers' files that a task which is being removed has used.
func (t *tx) releaseOutputs(r *record) error {
	for _, o := range r.Outputs {
		w, err := t.editWorker(r.Attempts[o.Attempt-1].Worker)
		if err != nil {
			return err
		} else if w != nil {
			w.Outputs--
		}
	}
	return nil
}

// queuedByKind counts the tasks that are queued for workers, as of the last commit.
func (t *tx) queuedByKind(mostKinds int) (map[kind]int, error) {
	type row struct {
		scope string
		n     int
	}
	rows, err := queryRows(t.database, func(r *row) []any { return []any{&r.scope, &r.n} },
		`SELECT scope, n FROM counts WHERE scope > 'pack:' AND scope < 'pack;' LIMIT ?`, mostKinds)
	queued := make(map[kind]int, len(rows))
	for _, r := range rows {
		k, _ := strconv.ParseInt(strings.TrimPrefix(r.scope, kindScopePrefix), 10, 64) // We wrote it.
		queued[kind(k)] = r.n
	}
	return queued, err
}

// queuedForWorkers counts those of all kinds.
func (t *tx) queuedForWorkers() (int, error) {
	return queryOne[int](t.database, `SELECT coalesce(sum(n), 0) FROM counts WHERE scope > 'pack:' AND scope < 'pack;'`)
}

// lineOf describes the queued tasks of a kind, with the changes that this turn has made.
func (t *tx) lineOf(k kind) (l line, err error) {
	stored, err := t.tally(query{scope: k.scope(), states: []task.State{task.Queued}})
	if l.queued = stored.Sum() + t.counts[tally{k.scope(), task.Queued}]; err != nil || l.queued == 0 {
		return l, err
	}
	l.priority, err = queryOne[int](t.database, `SELECT priority `+headOfLine, k, 1)
	return l, err
}

// headOfLine ends a query for so many of the first queued tasks of a kind.
const headOfLine = `FROM tasks INDEXED BY tasks_in_line WHERE state = 'queued' AND pack = ? ORDER BY priority DESC, seq LIMIT ?`

func (t *tx) firstInLine(k kind, n int) ([]int64, error) {
	return queryColumn[int64](t.database, `SELECT seq `+headOfLine, k, n)
}
