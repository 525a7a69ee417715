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
const reportChunk, reportChunksHeld = 500, 4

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
	chunks := make(chan chan decodedChunk, reportChunksHeld)
	var g errgroup.Group
	g.Go(func() error {
		defer close(chunks)
		for !q.exhausted() {
			raw, err := read(ctx, s, func(t *tx) ([]rawTask, error) { return t.takeRaw(&q) })
			if err != nil {
				return err
			}
			decoded := make(chan decodedChunk, 1)
			chunks <- decoded
			g.Go(func() error {
				tasks, err := decodeChunk(raw, by)
				decoded <- tasks
				return err
			})
		}
		return nil
	})
	// Reading, decoding and adding up go on side by side, and keep the tasks' order.
	for decoded := range chunks {
		for _, t := range <-decoded {
			ledger.Add(t)
		}
	}
	if err := g.Wait(); err != nil {
		return task.UsageReport{}, err
	}
	return ledger.Report(), nil
}

type decodedChunk []*task.Task

func decodeChunk(chunk []rawTask, by string) (_ decodedChunk, err error) {
	tasks := make(decodedChunk, len(chunk))
	for i, raw := range chunk {
		if tasks[i], err = raw.decode(by); err != nil {
			return nil, fmt.Errorf("cannot read a task: %w", err)
		}
	}
	return tasks, nil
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
