package standalone

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/usage"
)

// reportChunk is how many tasks a report reads in one turn, and reportChunksHeld
// how many such chunks it has in memory.
const reportChunk, reportChunksHeld = 500, 16

// rawTask is a row of tasks with its JSON still to be decoded, which is most of
// a report's work, and so is done outside the turn at the database.
type rawTask struct {
	state             string
	created           int64
	progress, request []byte
}

// Report sums up what a selection asked for and used. by is task.ByKind, which
// is the default, or one of its like.
func (s *Store) Report(ctx context.Context, sel task.Selection, by string) (task.UsageReport, error) {
	ways := []string{task.ByKind, task.ByName, task.ByProgram}
	if by = cmp.Or(by, task.ByKind); !slices.Contains(ways, by) {
		return task.UsageReport{}, task.Errorf(task.Invalid, "by", "%.40q is not one of %v", by, ways)
	}
	if len(sel.States) == 0 { // What a run has replaced took its hours all the same.
		sel.States = append(task.States(), task.Retired)
	}
	q, err := s.listing(ctx, task.Filter{Selection: sel})
	if err != nil {
		return task.UsageReport{}, err
	}
	ledger := usage.NewLedger(by, now())
	for !q.exhausted() {
		if err := s.addToLedger(ctx, &q, by, ledger); err != nil {
			return task.UsageReport{}, err
		}
	}
	return ledger.Report(), nil
}

// addToLedger adds the next chunks of a query, in order. Each is decoded while
// the following ones are read.
func (s *Store) addToLedger(ctx context.Context, q *query, by string, ledger *usage.Ledger) error {
	var g errgroup.Group
	var decoded [][]*task.Task
	var err error
	for err == nil && !q.exhausted() && len(decoded) < reportChunksHeld {
		var chunk []rawTask
		chunk, err = read(ctx, s, func(t *tx) ([]rawTask, error) { return t.takeRaw(q) })
		tasks := make([]*task.Task, len(chunk))
		decoded = append(decoded, tasks)
		g.Go(func() (err error) {
			for i, raw := range chunk {
				if tasks[i], err = raw.decode(by); err != nil {
					return fmt.Errorf("cannot read a task: %w", err)
				}
			}
			return nil
		})
	}
	if err := cmp.Or(g.Wait(), err); err != nil {
		return err
	}
	for _, t := range slices.Concat(decoded...) {
		ledger.Add(t)
	}
	return nil
}

// takeRaw returns a chunk from the front of a query, and moves the query past it.
func (t *tx) takeRaw(q *query) ([]rawTask, error) {
	seqs, err := t.take(q, false, reportChunk)
	if err != nil {
		return nil, err
	}
	return queryRows(t.database, func(r *rawTask) []any { return []any{&r.state, &r.created, &r.progress, &r.request} },
		`SELECT state, created, CAST(progress AS BLOB), CAST(request AS BLOB) FROM json_each(?) AS j CROSS JOIN tasks ON seq = j.value`,
		toJSON{append([]int64{}, seqs...)})
}

// decode returns as much of the task as a report needs.
func (raw rawTask) decode(by string) (*task.Task, error) {
	var p struct {
		Attempts []task.Attempt `json:"attempts"`
	}
	var r struct {
		Name    string          `json:"name"`
		Command json.RawMessage `json:"command"`
		CPUs    int             `json:"cpus"`
		task.Options
	}
	if err := cmp.Or(json.Unmarshal(raw.progress, &p), json.Unmarshal(raw.request, &r)); err != nil {
		return nil, err
	}
	t := &task.Task{State: task.State(raw.state), CreatedAt: time.Unix(0, raw.created), Attempts: p.Attempts}
	t.Name, t.CPUs, t.Options = r.Name, r.CPUs, r.Options
	if r.Name == "" || by == task.ByProgram { // Commands are slow to decode.
		return t, json.Unmarshal(r.Command, &t.Command)
	}
	return t, nil
}
