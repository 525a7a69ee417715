package standalone

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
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

// List returns one page of tasks.
func (s *Store) List(ctx context.Context, f task.Filter) (task.Page, error) {
	limit := cmp.Or(f.Limit, task.DefaultPage)
	if limit < 0 || limit > task.MaxPage {
		return task.Page{}, task.Errorf(task.Invalid, "limit", "must be from 1 to %d, not %d", task.MaxPage, limit)
	}
	return read(ctx, s, func(t *tx) (task.Page, error) {
		page := task.Page{Tasks: []task.Task{}}
		q, err := t.compile(f.Selection)
		if err == nil {
			err = q.resume(t.ids, f.After, f.Newest)
		}
		if err != nil {
			return page, err
		}
		seqs, err := t.page(q, f.Newest, limit+1)
		if err != nil {
			return page, err
		}
		if len(seqs) > limit {
			seqs, page.Next = seqs[:limit], t.ids.id(seqs[limit-1])
		}
		err = t.each(seqs, func(r *record) error {
			page.Tasks = append(page.Tasks, r.task())
			return nil
		})
		return page, err
	})
}

// Count returns how many tasks of a selection are in each state.
func (s *Store) Count(ctx context.Context, sel task.Selection) (task.Counts, error) {
	return read(ctx, s, func(t *tx) (task.Counts, error) {
		q, err := t.compile(sel)
		if err != nil {
			return nil, err
		}
		return t.tally(q)
	})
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

// query is a selection in SQL. It is run for one state at a time, each of
// which is a stretch of an index in order of submission.
type query struct {
	// from yields the rows x, which have the columns seq and state.
	from  string
	where []string
	args  []any
	// first and last bound seq.
	first, last int64
	states      []task.State
	// scope is where the table of counts has the answer, if it does.
	scope string
}

func (q *query) and(condition string, args ...any) {
	q.where, q.args, q.scope = append(q.where, condition), append(q.args, args...), ""
}

// resume leaves out the tasks up to the given id, which need not be stored any more.
func (q *query) resume(ids namer, after string, newest bool) error {
	switch seq, ok := ids.seq(after); {
	case after == "":
	case !ok:
		return task.Errorf(task.Invalid, "after", "%q is not the whole id of a task of this queue", after)
	case newest:
		q.last = min(q.last, seq-1)
	default:
		q.first = max(q.first, seq+1)
	}
	return nil
}

func (q query) sql(columns string, state task.State) (string, []any) {
	where := append(slices.Clone(q.where), "x.state = ? AND x.seq BETWEEN ? AND ?")
	return "SELECT " + columns + " FROM " + q.from + " WHERE " + strings.Join(where, " AND "),
		append(slices.Clone(q.args), state, q.first, q.last)
}

func (t *tx) compile(sel task.Selection) (query, error) {
	if err := sel.Validate(); err != nil {
		return query{}, err
	}
	q := query{from: "tasks AS x INDEXED BY tasks_by_state", last: math.MaxInt64, states: distinct(sel.States), scope: scopeAll}
	if len(q.states) == 0 {
		q.states = task.States()
	}
	tags := sel.Tags
	if len(sel.IDs) > 0 {
		seqs := make([]int64, len(sel.IDs))
		for i, id := range sel.IDs {
			var err error
			if seqs[i], err = t.resolve(id); err != nil {
				return q, err
			}
		}
		q.from = "json_each(?) AS j CROSS JOIN tasks AS x"
		q.and("x.seq = j.value", toJSON{distinct(seqs)})
	} else if len(tags) > 0 {
		q.from = "tags AS x INDEXED BY tags_by_state"
		q.and("x.tag = ?", tags[0])
		q.scope, tags = tagScope(tags[0]), tags[1:]
	}
	if sel.Batch != 0 {
		statement, err := t.prepare(`SELECT coalesce(max(first), 0), coalesce(max(first + size - 1), 0) FROM batches WHERE id = ?`)
		if err == nil {
			err = statement.QueryRow(sel.Batch).Scan(&q.first, &q.last)
		}
		if err != nil {
			return q, err
		}
		if q.scope = ""; len(q.where) == 0 {
			q.scope = batchScope(sel.Batch)
		}
	}
	for _, tag := range tags {
		q.and("EXISTS (SELECT 1 FROM tags WHERE seq = x.seq AND tag = ?)", tag)
	}
	for _, key := range sel.TagKeys {
		q.and("EXISTS (SELECT 1 FROM tags WHERE seq = x.seq AND instr(tag, ?) = 1)", key+"=")
	}
	if sel.Name != "" {
		q.and("EXISTS (SELECT 1 FROM tasks WHERE seq = x.seq AND name = ?)", sel.Name)
	}
	if sel.NamePrefix != "" {
		q.and("EXISTS (SELECT 1 FROM tasks WHERE seq = x.seq AND instr(name, ?) = 1)", sel.NamePrefix)
	}
	if sel.Documents {
		q.and("EXISTS (SELECT 1 FROM inputs WHERE seq = x.seq AND length(document) > 0)")
	}
	return q, nil
}

// page returns the first sequence numbers of a query.
func (t *tx) page(q query, newest bool, limit int) ([]int64, error) {
	order := " ORDER BY x.seq LIMIT ?"
	if newest {
		order = " ORDER BY x.seq DESC LIMIT ?"
	}
	var all []int64
	for _, state := range q.states {
		text, args := q.sql("x.seq", state)
		seqs, err := queryColumn[int64](t.database, text+order, append(args, limit)...)
		if err != nil {
			return nil, err
		}
		all = append(all, seqs...)
	}
	if slices.Sort(all); newest {
		slices.Reverse(all)
	}
	return all[:min(limit, len(all))], nil
}

func (t *tx) tally(q query) (task.Counts, error) {
	counts := task.Counts{}
	for _, state := range q.states {
		text, args := `SELECT coalesce(sum(n), 0) FROM counts WHERE scope = ? AND state = ?`, []any{q.scope, state}
		if q.scope == "" {
			text, args = q.sql("count(*)", state)
		}
		n, err := queryOne[int](t.database, text, args...)
		if err != nil {
			return nil, err
		} else if n > 0 {
			counts[state] = n
		}
	}
	return counts, nil
}

// total counts all tasks in the given states.
func (t *tx) total(states ...task.State) (int, error) {
	counts, err := t.tally(query{scope: scopeAll, states: states})
	return counts.Sum(), err
}
