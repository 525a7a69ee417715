package standalone

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	// scanWindow is how many tasks a query looks through in one turn at the database.
	scanWindow = 10_000
	// idWindow is how many named tasks it looks up in one turn.
	idWindow = 1000
)

// query is a selection in SQL. It is run for one state at a time, each of
// which is a stretch of an index in order of submission.
type query struct {
	// from yields the rows x, which have the columns seq and state.
	from  string
	where []string
	args  []any
	// first and last bound seq.
	first, last int64
	// named, unless it is nil, holds the only tasks that can match, in order.
	named  []int64
	states []task.State
	// scope is where the table of counts has the answer, if it does. Such a
	// query costs the same however many tasks are stored.
	scope string
}

func (q *query) and(condition string, args ...any) {
	q.where, q.args, q.scope = append(q.where, condition), append(q.args, args...), ""
}

func (q query) exhausted() bool { return q.first > q.last }

// resume leaves out the tasks up to the given id, which need not be stored any more.
func (q *query) resume(ids namer, after string, newest bool) error {
	seq, ok := ids.seq(after)
	if ok {
		q.pass(seq, newest)
	} else if after != "" {
		return task.Errorf(task.Invalid, "after", "%q is not the whole id of a task of this queue", after)
	}
	return nil
}

// pass leaves out the tasks up to seq.
func (q *query) pass(seq int64, newest bool) {
	if newest {
		q.last = min(q.last, seq-1)
	} else {
		q.first = max(q.first, seq+1)
	}
}

// namedWithin returns the named tasks that lie within the query's bounds.
func (q query) namedWithin() []int64 {
	from, _ := slices.BinarySearch(q.named, q.first)
	to, _ := slices.BinarySearch(q.named, q.last+1)
	return q.named[from:max(from, to)]
}

func (q query) sql(columns string, state task.State) (string, []any) {
	where := append(slices.Clone(q.where), "x.state = ? AND x.seq BETWEEN ? AND ?")
	args := append(slices.Clone(q.args), state, q.first, q.last)
	from := q.from
	if q.named != nil {
		from = "json_each(?) AS j CROSS JOIN tasks AS x ON x.seq = j.value"
		args = slices.Insert(args, 0, any(toJSON{q.namedWithin()}))
	}
	return "SELECT " + columns + " FROM " + from + " WHERE " + strings.Join(where, " AND "), args
}

// compile returns the query for those tasks of a selection that are stored by now.
func (s *Store) compile(ctx context.Context, sel task.Selection) (query, error) {
	if err := sel.Validate(); err != nil {
		return query{}, err
	}
	q := query{from: "tasks AS x INDEXED BY tasks_by_state", states: distinct(sel.States), scope: scopeAll}
	if len(q.states) == 0 {
		q.states = task.States()
		if len(sel.IDs) > 0 {
			q.states = append(q.states, task.Retired)
		}
	}
	tags := sel.Tags
	if len(sel.IDs) > 0 {
		var err error
		if q.named, err = s.resolveAll(ctx, sel.IDs); err != nil {
			return q, err
		}
		q.scope = ""
	} else if len(tags) > 0 {
		q.from = "tags AS x INDEXED BY tags_by_state"
		q.and("x.tag = ?", tags[0])
		q.scope, tags = tagScope(tags[0]), tags[1:]
	} else if sel.Run != "" {
		q.from = "tasks AS x INDEXED BY tasks_by_run"
		q.and("x.run = ?", sel.Run)
		q.scope, sel.Run = runScope(sel.Run), ""
	}
	if sel.Run != "" {
		q.and("EXISTS (SELECT 1 FROM tasks WHERE seq = x.seq AND run = ?)", sel.Run)
	}
	if sel.Batch != 0 && q.scope == scopeAll {
		q.scope = batchScope(sel.Batch)
	} else if sel.Batch != 0 {
		q.scope = ""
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
	return read(ctx, s, func(t *tx) (query, error) {
		bounds, args := `SELECT 1, next_seq - 1 FROM store`, []any{}
		if sel.Batch != 0 {
			bounds, args = `SELECT coalesce(max(first), 1), coalesce(max(first + size - 1), 0) FROM batches WHERE id = ?`, []any{sel.Batch}
		}
		err := t.scanRow(bounds, args, &q.first, &q.last)
		return q, err
	})
}

// resolveAll returns the sequence numbers of the tasks with those ids or prefixes, in order.
func (s *Store) resolveAll(ctx context.Context, prefixes []string) ([]int64, error) {
	seqs := make([]int64, 0, len(prefixes))
	for some := range slices.Chunk(prefixes, idWindow) {
		_, err := read(ctx, s, func(t *tx) (struct{}, error) {
			for _, prefix := range some {
				seq, err := t.resolve(prefix)
				if err != nil {
					return struct{}{}, err
				}
				seqs = append(seqs, seq)
			}
			return struct{}{}, nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(seqs)
	return slices.Compact(seqs), nil
}

// window returns the front of a query, as far as one turn can look.
func (t *tx) window(q query, newest bool) (query, error) {
	named := q.namedWithin()
	switch {
	case q.scope != "", q.named != nil && len(named) <= idWindow:
	case q.named != nil && newest:
		q.first = named[len(named)-idWindow]
	case q.named != nil:
		q.last = named[idWindow-1]
	case newest: // From a task that is stored, since old ones leave long gaps.
		top, err := queryOne[int64](t.database, `SELECT coalesce(max(seq), 0) FROM tasks WHERE seq <= ?`, q.last)
		q.first = max(q.first, top-scanWindow)
		return q, err
	default:
		bottom, err := queryOne[int64](t.database, `SELECT coalesce(min(seq), ?) FROM tasks WHERE seq >= ?`, math.MaxInt64/2, q.first)
		q.last = min(q.last, bottom+scanWindow)
		return q, err
	}
	return q, nil
}

// take returns up to limit sequence numbers from the front of a query, and
// moves the query past them. It may return none before the query is exhausted.
func (t *tx) take(q *query, newest bool, limit int) ([]int64, error) {
	window, err := t.window(*q, newest)
	if err != nil {
		return nil, err
	}
	seqs, err := t.page(window, newest, limit)
	switch {
	case len(seqs) == limit:
		q.pass(seqs[limit-1], newest)
	case newest:
		q.pass(window.first, newest)
	default:
		q.pass(window.last, newest)
	}
	return seqs, err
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

// count counts a query by state, a window at a time.
func (s *Store) count(ctx context.Context, q query) (task.Counts, error) {
	counts := task.Counts{}
	for !q.exhausted() {
		part, err := read(ctx, s, func(t *tx) (task.Counts, error) {
			window, err := t.window(q, false)
			if err != nil {
				return nil, err
			}
			q.pass(window.last, false)
			return t.tally(window)
		})
		if err != nil {
			return nil, err
		}
		for state, n := range part {
			counts[state] += n
		}
	}
	return counts, nil
}

// tally counts all of a query at once.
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
