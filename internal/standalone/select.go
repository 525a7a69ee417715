package standalone

import (
	"context"
	"encoding/json"
	"iter"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Get returns the task with that id or unique prefix.
func (s *Store) Get(ctx context.Context, id string) (task.Task, error) {
	r, err := read(ctx, s, func(t *tx) (*record, error) { return t.lookup(id) })
	if err != nil {
		return task.Task{}, err
	}
	return r.task(), nil
}

// LoadDocuments fills in the documents of a task and of its attempts, which
// Get and List leave out.
func (s *Store) LoadDocuments(ctx context.Context, into *task.Task) error {
	type row struct {
		attempt  int
		document []byte
	}
	rows, err := read(ctx, s, func(t *tx) ([]row, error) {
		seq, _ := t.ids.seq(into.ID)
		return queryRows(t.database, func(r *row) []any { return []any{&r.attempt, &r.document} },
			`SELECT 0, document FROM inputs WHERE seq = ?1 UNION ALL SELECT attempt, document FROM results WHERE seq = ?1`, seq)
	})
	for _, r := range rows {
		if r.attempt == 0 {
			into.Document = json.RawMessage(r.document)
		} else if r.attempt <= len(into.Attempts) {
			into.Attempts[r.attempt-1].Document = json.RawMessage(r.document)
		}
	}
	return err
}

// List returns one page of tasks, by what is stored alone.
func (s *Store) List(ctx context.Context, f task.Filter) (task.Page, error) {
	return s.View(noDispatcher{}).List(ctx, f)
}

// listing returns the query for a filter's selection, from where its page begins.
func (s *Store) listing(ctx context.Context, f task.Filter) (query, error) {
	if err := s.awaitCatchUp(ctx); err != nil {
		return query{}, err
	}
	q, err := s.compile(ctx, f.Selection)
	if err == nil {
		err = q.resume(s.ids, f.After, f.Newest)
	}
	return q, err
}

// records yields the records of a query. It loads up to perTurn at a time.
func (s *Store) records(ctx context.Context, q query, newest bool, perTurn int) iter.Seq2[*record, error] {
	return func(yield func(*record, error) bool) {
		for !q.exhausted() {
			records, err := read(ctx, s, func(t *tx) (records []*record, err error) {
				seqs, err := t.take(&q, newest, perTurn)
				if err != nil {
					return nil, err
				}
				err = t.each(seqs, func(r *record) error {
					records = append(records, r)
					return nil
				})
				return records, err
			})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, r := range records {
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

// Count returns how many tasks of a selection are in each state. The retired
// are counted too, though no sum has them, so that a waiter can tell where tasks went.
func (s *Store) Count(ctx context.Context, sel task.Selection) (task.Counts, error) {
	q, err := s.listing(ctx, task.Filter{Selection: sel})
	if err != nil {
		return nil, err
	}
	if len(sel.States) == 0 {
		q.states = append(task.States(), task.Retired)
	}
	return s.count(ctx, q)
}

// resolve returns the sequence number of the one task whose id begins so.
func (t *tx) resolve(prefix string) (int64, error) {
	lower := strings.ToLower(prefix)
	ids, err := queryColumn[string](t.database, `SELECT id FROM tasks WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2`, lower)
	switch {
	case err != nil:
		return 0, err
	case len(ids) == 0 || prefix == "":
		return 0, task.Errorf(task.NotFound, "", "no task has an id that begins with %q", prefix)
	case len(ids) > 1:
		return 0, task.Errorf(task.Invalid, "", "several ids begin with %q, such as %s and %s", prefix, ids[0], ids[1])
	}
	seq, _ := t.ids.seq(ids[0])
	return seq, nil
}

// lookup returns the record of the one task whose id begins so.
func (t *tx) lookup(prefix string) (*record, error) {
	seq, err := t.resolve(prefix)
	if err != nil {
		return nil, err
	}
	return t.get(seq)
}
