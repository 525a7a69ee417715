package standalone

import (
	"context"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/outline"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file reads what package outline needs of the store.

// storedRun is the tasks that a run has.
type storedRun struct {
	tasks []outline.Stored
	// stopping holds, by identity, those that are to be retired once their jobs are gone.
	stopping map[string][]int64
}

// outlinesPerTurn is how many tasks' outlines are read in one turn at the database.
const outlinesPerTurn = 2000

func (s *Store) loadRun(ctx context.Context, name string) (run storedRun, err error) {
	if name == "" {
		return run, nil
	}
	run.stopping = map[string][]int64{}
	q, err := s.compile(ctx, task.Selection{Run: name})
	if err != nil {
		return run, err
	}
	err = s.eachOutline(ctx, q, func(o storedOutline) {
		if o.then == thenRetire {
			run.stopping[o.Identity()] = append(run.stopping[o.Identity()], o.Seq)
		} else {
			run.tasks = append(run.tasks, o.Stored)
		}
	})
	return run, err
}

// storedOutline has the state that the task is heading for, if it is being stopped.
type storedOutline struct {
	outline.Stored
	run  string
	then sequel
}

// eachOutline visits a query's tasks in order, without loading their records.
func (s *Store) eachOutline(ctx context.Context, q query, visit func(storedOutline)) (err error) {
	for err == nil && !q.exhausted() {
		var some []storedOutline
		some, err = read(ctx, s, func(t *tx) ([]storedOutline, error) {
			seqs, err := t.take(&q, false, outlinesPerTurn)
			if err != nil {
				return nil, err
			}
			return t.outlines(seqs)
		})
		for _, o := range some {
			visit(o)
		}
	}
	return err
}

func (t *tx) outlines(seqs []int64) ([]storedOutline, error) {
	type row struct {
		storedOutline
		fingerprint     []byte
		cancelling      bool
		after, afterAny []string
	}
	rows, err := queryRows(t.database, func(r *row) []any {
		parts := []any{&r.Index, &r.Tags, &r.after, &r.afterAny}
		return []any{&r.Seq, &r.Name, &r.State, &r.run, &r.fingerprint, fromJSON{&parts}, fromJSON{&[]any{&r.cancelling, &r.then}}}
	}, `SELECT seq, name, state, coalesce(run, ''), fingerprint, json_extract(request, '$.index', '$.tags', '$.after', '$.after_any'),
			iif(state IN ('submitted', 'running'), json_extract(progress, '$.cancelling', '$.then'), '[]')
		FROM json_each(?) AS j CROSS JOIN tasks ON seq = j.value`, toJSON{seqs})
	all := make([]storedOutline, len(rows))
	for i, r := range rows {
		r.Fingerprint, r.After, r.AfterAny = outline.ParseFingerprint(r.fingerprint), t.ids.seqs(r.after), t.ids.seqs(r.afterAny)
		if r.then != "" {
			r.State = task.Waiting
		} else if r.cancelling {
			r.State = task.Cancelled
		}
		all[i] = r.storedOutline
	}
	return all, err
}

// seqs returns the sequence numbers of whole ids.
func (n namer) seqs(ids []string) (seqs []int64) {
	for _, id := range ids {
		seq, _ := n.seq(id)
		seqs = append(seqs, seq)
	}
	return seqs
}

// outsideTasks is the [outline.Outside] of one submit.
type outsideTasks struct {
	ctx   context.Context
	store *Store
	run   string
}

func (o outsideTasks) ByID(prefix string) (int64, error) {
	return read(o.ctx, o.store, func(t *tx) (int64, error) { return t.resolve(prefix) })
}

// ByTag leaves out the unsuccessful tasks that newer ones have replaced.
func (o outsideTasks) ByTag(tag string) (tagged []outline.Stored, err error) {
	q, err := o.store.compile(o.ctx, task.Selection{Tags: []string{tag}})
	if err != nil {
		return nil, err
	}
	var unsuccessful []int64
	err = o.store.eachOutline(o.ctx, q, func(s storedOutline) {
		if s.then == thenRetire || s.run != "" && s.run == o.run {
			return
		}
		if tagged = append(tagged, s.Stored); s.State.Unsuccessful() {
			unsuccessful = append(unsuccessful, s.Seq)
		}
	})
	replaced := map[int64]bool{}
	err = errors.Join(err, o.store.eachRecord(o.ctx, unsuccessful, func(_ *tx, r *record) error {
		replaced[r.seq] = r.namesake != ""
		return nil
	}))
	return slices.DeleteFunc(tagged, func(s outline.Stored) bool { return replaced[s.Seq] }), err
}

// eachRecord reads the records of those sequence numbers, a step's worth at a turn.
func (s *Store) eachRecord(ctx context.Context, seqs []int64, visit func(*tx, *record) error) error {
	for some := range slices.Chunk(seqs, s.opts.StepSize) {
		_, err := read(ctx, s, func(t *tx) (struct{}, error) {
			return struct{}{}, t.each(some, func(r *record) error { return visit(t, r) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// useRun keeps a run's tasks from retention for as long again.
func (t *tx) useRun(name string) error {
	if name == "" {
		return nil
	}
	return t.exec(`UPDATE runs SET used = ? WHERE name = ?`, now().UnixNano(), name)
}

// runInUse reports whether a run has unfinished tasks, or was used after the cutoff.
func (t *tx) runInUse(name string, cutoff int64) (bool, error) {
	used, err := queryOne[int64](t.database, `SELECT coalesce(max(used), 0) FROM runs WHERE name = ?`, name)
	if err != nil || used >= cutoff {
		return true, err
	}
	unfinished, err := t.tally(query{scope: runScope(name), states: task.Unfinished()})
	return unfinished.Sum() > 0, err
}
