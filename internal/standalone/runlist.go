package standalone

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// runScope is where the table of counts has the tasks of a run.
func runScope(name string) string { return "run:" + name }

// Runs lists runs, and the batches that belong to none, by their latest batch.
// A page costs the same however many tasks are stored.
func (s *Store) Runs(ctx context.Context, f task.RunFilter) (task.RunPage, error) {
	limit := cmp.Or(f.Limit, task.DefaultPage)
	if limit < 0 || limit > task.MaxPage {
		return task.RunPage{}, task.Errorf(task.Invalid, "limit", "must be from 1 to %d, not %d", task.MaxPage, limit)
	}
	before, err := strconv.ParseInt(cmp.Or(f.After, strconv.Itoa(math.MaxInt64)), 10, 64)
	if err != nil {
		return task.RunPage{}, task.Errorf(task.Invalid, "after", "%q is not the next of an earlier page", f.After)
	}
	if err := s.awaitCatchUp(ctx); err != nil {
		return task.RunPage{}, err
	}
	return read(ctx, s, func(t *tx) (page task.RunPage, err error) {
		if page.Runs, err = t.latestRuns(f.Run, before, limit+1); len(page.Runs) > limit {
			page.Runs, page.Next = page.Runs[:limit], strconv.FormatInt(page.Runs[limit-1].Batch, 10)
		}
		for i := 0; i < len(page.Runs) && err == nil; i++ {
			err = t.describeRun(&page.Runs[i])
		}
		return page, err
	})
}

// latestRuns returns only the names and batches. It is for one run if that is named.
func (t *tx) latestRuns(name string, before int64, limit int) ([]task.Run, error) {
	query, args := `SELECT name, last_batch FROM runs WHERE last_batch < ?1
		UNION ALL SELECT '', id FROM batches INDEXED BY batches_outside_runs WHERE run IS NULL AND id < ?1
		ORDER BY 2 DESC LIMIT ?2`, []any{before, limit}
	if name != "" {
		query, args = `SELECT name, last_batch FROM runs WHERE last_batch < ? AND name = ?`, []any{before, name}
	}
	runs, err := queryRows(t.database, func(r *task.Run) []any { return []any{&r.Name, &r.Batch} }, query, args...)
	return append([]task.Run{}, runs...), err
}

// describeRun fills in the rest of what latestRuns returned.
func (t *tx) describeRun(run *task.Run) (err error) {
	scope, created := runScope(run.Name), int64(0)
	if run.Name != "" {
		created, err = queryOne[int64](t.database, `SELECT created FROM runs WHERE name = ?`, run.Name)
	} else {
		var first task.Request
		err = t.scanRow(`SELECT created, json_object('name', name, 'command', request -> '$.command') FROM batches, tasks
			WHERE batches.id = ? AND seq BETWEEN first AND first + size - 1 ORDER BY seq LIMIT 1`, []any{run.Batch}, &created, fromJSON{&first})
		if errors.Is(err, sql.ErrNoRows) { // Its submit has only just been accepted.
			created, err = now().UnixNano(), nil
		}
		scope, run.Label = batchScope(run.Batch), fmt.Sprintf("%.*s", task.MaxLabel, first.Label())
	}
	if run.CreatedAt = time.Unix(0, created).UTC(); err == nil {
		run.Counts, err = t.tally(query{scope: scope, states: task.States()})
	}
	return err
}

// addBatchToRun makes a batch the latest of a run, which it creates if need be.
func (t *tx) addBatchToRun(b storedBatch, run string) error {
	if err := t.exec(`UPDATE batches SET run = ?, run_change = ? WHERE id = ?`, run, toJSON{b.change}, b.id); err != nil {
		return err
	}
	return t.exec(`INSERT INTO runs (name, last_batch, created, used) VALUES (?1, ?2, ?3, ?3)
		ON CONFLICT DO UPDATE SET last_batch = ?2, used = ?3`, run, b.id, now().UnixNano())
}
