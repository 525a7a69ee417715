package standalone

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// record is a stored task.
type record struct {
	seq, batch     int64
	id, run        string
	state          task.State
	created, ended time.Time
	request        task.Request
	progress
	// stored is the state that the database has.
	stored task.State
	// kind is not zero while the task is queued for a worker, or held by one.
	kind kind
	// givenBack is set if a worker has just given the task back, which leaves no record of that attempt.
	givenBack bool
}

// progress is the part of a record that changes, and that no query needs.
type progress struct {
	Attempts   []task.Attempt `json:"attempts,omitempty"`
	Cancelling bool           `json:"cancelling,omitempty"`
	// Why is how the task ended.
	Why dispatch.Explanation `json:"why,omitzero"`
	// Memory and TimeLimit, if set, are asked for in place of the request's.
	Memory    int64        `json:"memory,omitempty"`
	TimeLimit task.Seconds `json:"time_limit,omitempty"`
	reported
	Spent   allowances `json:"spent,omitzero"`
	Actions []action   `json:"actions,omitempty"`
	limited
	pausing
	packing
	superseded
}

// allowances counts the kinds of further attempt since the submit or the last retry.
type allowances struct {
	Retries     int `json:"retries,omitempty"`
	MoreMemory  int `json:"more_memory,omitempty"`
	MoreTime    int `json:"more_time,omitempty"`
	FalseStarts int `json:"false_starts,omitempty"`
}

// priorityBase keeps every priority above zero, which means "do not run".
const priorityBase = task.MaxPriority + 1

func held(s task.State) bool { return s == task.Submitted || s == task.Running }

func now() time.Time { return time.Now().UTC() }

// attempt returns the latest attempt, of a record that has one.
func (r *record) attempt() *task.Attempt { return &r.Attempts[len(r.Attempts)-1] }

func (r *record) ref() runner.Ref { return runner.Ref{Task: r.id, Attempt: len(r.Attempts)} }

// beginAttempt makes a queued task Submitted.
func (r *record) beginAttempt() {
	asked := r.asked()
	r.state = task.Submitted
	r.Attempts = append(r.Attempts, task.Attempt{Number: len(r.Attempts) + 1, Memory: asked.Memory, TimeLimit: asked.TimeLimit, CreatedAt: now()})
}

// end makes the task final.
func (r *record) end(state task.State, why dispatch.Explanation) {
	r.state, r.Why, r.ended, r.Cancelling, r.reported = state, why, now(), false, reported{}
}

func (r *record) container() dispatch.Container {
	c := dispatch.Container{ID: r.id, Attempt: len(r.Attempts), Priority: int64(r.request.Priority) + priorityBase, Revision: r.Revision}
	if r.Cancelling || r.state == task.Waiting || r.kind != 0 {
		c.Priority = 0
	}
	c.Foreign = r.holder() != "" // The dispatcher has no part in it.
	switch {
	case r.state == task.Waiting, r.state == task.Queued:
		c.State, c.Ran = dispatch.Queued, c.Attempt > 0 && !r.attempt().StartedAt.IsZero()
	case r.state == task.Submitted && !r.Purged:
		c.State, c.JobID = dispatch.Locked, r.attempt().JobID
	case held(r.state): // One that was purged may have started, and must get no other job.
		c.State, c.JobID = dispatch.Running, r.attempt().JobID
	case r.Why.Reason == dispatch.ReasonComplete:
		c.State = dispatch.Complete
	default:
		c.State = dispatch.Cancelled
	}
	return c
}

// task returns the record as users see it.
func (r *record) task() task.Task {
	t := task.Task{
		ID: r.id, Batch: r.batch, Run: r.run, Request: r.request, State: r.state, Cancelling: r.Cancelling, Paused: r.Paused,
		Explanation: r.explanation(), CreatedAt: r.created, EndedAt: r.ended,
		Attempts: append([]task.Attempt{}, r.Attempts...), ReplacedBy: cmp.Or(r.Successor, r.namesake),
	}
	if r.state == task.Succeeded || r.state == task.Failed {
		t.ExitCode = t.Last().ExitCode
	}
	return t
}

var awaitsTurn = because(dispatch.ReasonInLine, "It waits for its turn in the queue.")

// explanation is what the store itself can say. The dispatcher may know better.
func (r *record) explanation() dispatch.Explanation {
	switch {
	case r.Then != "", r.state == task.Retired:
		return r.explainSequel()
	case r.Cancelling:
		return because(dispatch.ReasonNotWanted, "It has been cancelled, and its job is being ended.")
	case r.WaitsForResume:
		return pausedByUser
	case r.InLineFor != "":
		return r.awaitsPlace()
	case r.state == task.Waiting:
		return r.awaitsPrerequisites()
	case r.state == task.Queued:
		return awaitsTurn
	case r.Purged:
		return because(dispatch.ReasonJobEnded, "Its files were removed from the shared directory. What follows depends on how its job ends.")
	case r.state == task.Submitted && r.holder() != "":
		return because(dispatch.ReasonSubmitted, "It waits for its turn in a worker%s.", on(r.attempt().Host))
	case r.state == task.Submitted:
		return because(dispatch.ReasonSubmitting, "It is being given to the scheduler.")
	case r.state == task.Running && r.Result != nil && (r.Result.Interrupted || signalOf(r.Result.ExitCode) != 0):
		return because(dispatch.ReasonJobEnded, "Its command seems to have been killed, and the scheduler has yet to say why.")
	case r.state == task.Running && r.Result != nil:
		return because(dispatch.ReasonJobEnded, "Its command has ended with exit code %d. The scheduler has yet to say whether it had a part in that.", r.Result.ExitCode)
	case r.state == task.Running:
		return because(dispatch.ReasonRunning, "It is running%s.", on(r.attempt().Host))
	}
	return r.explainEnd()
}

func because(reason dispatch.Reason, format string, args ...any) dispatch.Explanation {
	return dispatch.Explanation{Reason: reason, Sentence: fmt.Sprintf(format, args...)}
}

func on(host string) string {
	if host == "" {
		return ""
	}
	return " on " + host
}

const scopeAll = "all"

func batchScope(id int64) string { return "batch:" + strconv.FormatInt(id, 10) }
func tagScope(tag string) string { return "tag:" + tag }

func (t *tx) count(r *record, state task.State, delta int) {
	t.counts[tally{scopeAll, state}] += delta
	t.counts[tally{batchScope(r.batch), state}] += delta
	if r.run != "" {
		t.counts[tally{runScope(r.run), state}] += delta
	}
	for _, tag := range r.request.Tags {
		t.counts[tally{tagScope(tag), state}] += delta
	}
}

// get returns the record with that sequence number, or nil if there is none.
func (t *tx) get(seq int64) (*record, error) {
	statement, err := t.prepare(`SELECT id, batch, coalesce(run, ''), state, created, ended, pack, progress, request FROM tasks WHERE seq = ?`)
	if err != nil {
		return nil, err
	}
	r := &record{seq: seq}
	var created int64
	var ended sql.NullInt64
	err = statement.QueryRow(seq).Scan(&r.id, &r.batch, &r.run, &r.state, &created, &ended, &r.kind, fromJSON{&r.progress}, fromJSON{&r.request})
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read task %s: %w", t.ids.id(seq), err)
	}
	r.stored, r.created = r.state, time.Unix(0, created).UTC()
	if ended.Valid {
		r.ended = time.Unix(0, ended.Int64).UTC()
	}
	return r, errors.Join(t.nameBlocker(r), t.lookUpLimit(r), t.lookUpNamesake(r))
}

// find returns the record with that whole id, or nil if there is none.
func (t *tx) find(id string) (*record, error) {
	seq, ok := t.ids.seq(id)
	if !ok {
		return nil, nil
	}
	return t.get(seq)
}

// each calls visit with the records of those sequence numbers that have one.
func (t *tx) each(seqs []int64, visit func(*record) error) error {
	for _, seq := range seqs {
		r, err := t.get(seq)
		if err == nil && r != nil {
			err = visit(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// save stores a changed record, and keeps all that derives from it in step.
func (t *tx) save(r *record) error {
	if err := t.beginSequel(r); err != nil {
		return err
	}
	if err := t.holdBack(r); err != nil {
		return err
	}
	inWorker := held(r.stored) && r.kind != 0 || r.holder() != ""
	if err := t.keepPacked(r); err != nil {
		return err
	}
	t.noteAction(r)
	ended := sql.NullInt64{Int64: r.ended.UnixNano(), Valid: r.state.Finished()}
	err := t.exec(`UPDATE tasks SET state = ?, ended = ?, pack = ?, progress = ? WHERE seq = ?`, r.state, ended, r.kind, toJSON{r.progress}, r.seq)
	if err != nil {
		return err
	}
	was := r.stored
	r.stored = r.state
	if (held(was) || held(r.state)) && !inWorker {
		t.dirty = append(t.dirty, r.container())
	}
	if was == r.state {
		return nil
	}
	t.count(r, was, -1)
	t.count(r, r.state, +1)
	if err := t.noteFailure(r, was, r.state); err != nil {
		return err
	}
	if held(was) && !held(r.state) && !inWorker {
		t.over = append(t.over, r.ref())
	}
	if r.state.Finished() != was.Finished() {
		if err := errors.Join(t.announce(r.seq), t.useRun(r.run)); err != nil {
			return err
		}
	}
	if len(r.request.Tags) == 0 {
		return nil
	}
	return t.exec(`UPDATE tags SET state = ? WHERE seq = ?`, r.state, r.seq)
}

// toJSON and fromJSON carry a value to and from a column of JSON.
type (
	toJSON   struct{ v any }
	fromJSON struct{ v any }
)

func (j toJSON) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v)
	return string(data), err
}

func (j fromJSON) Scan(column any) error {
	text, _ := column.(string) // Anything else fails to parse.
	return json.Unmarshal([]byte(text), j.v)
}
