package standalone

import (
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file counts the failed tasks of each run and batch by cause, as they fail,
// so that telling the counts costs the same however many there are.

// failureScope is where the table of counts has the failed tasks of a scope.
func failureScope(scope string) string { return "failures:" + scope }

// noteFailure keeps the failures in step with a task that goes from one state
// to another. One that is removed goes to the empty state.
func (t *tx) noteFailure(r *record, from, to task.State) error {
	switch task.Failed {
	case from:
		causes, err := queryColumn[string](t.database, `DELETE FROM failures WHERE seq = ? RETURNING cause`, r.seq)
		for _, cause := range causes {
			t.countFailure(r, cause, -1)
		}
		return err
	case to:
		cause := r.task().Brief()
		t.countFailure(r, cause, +1)
		return t.exec(`INSERT INTO failures (seq, cause) VALUES (?, ?)`, r.seq, cause)
	}
	return nil
}

func (t *tx) countFailure(r *record, cause string, delta int) {
	t.counts[tally{failureScope(batchScope(r.batch)), task.State(cause)}] += delta
	if r.run != "" {
		t.counts[tally{failureScope(runScope(r.run)), task.State(cause)}] += delta
	}
}

// Failures is how many tasks failed in one way.
type Failures struct {
	// Cause is their [task.Task.Brief].
	Cause string `json:"cause"`
	Count int    `json:"count"`
}

// RunOutcome is a run or a batch with its failures, the commonest first.
type RunOutcome struct {
	task.Run
	Failures []Failures `json:"failures"`
}

// Outcomes is a stretch of the list of runs and batches.
type Outcomes struct {
	Runs []RunOutcome `json:"runs"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Outcomes is [Store.Runs] with the failures of each. If batch is not zero it
// has that batch alone, whether or not it belongs to a run.
func (s *Store) Outcomes(ctx context.Context, f task.RunFilter, batch int64) (Outcomes, error) {
	page, err := task.RunPage{Runs: []task.Run{{Batch: batch}}}, error(nil)
	if batch == 0 {
		page, err = s.Runs(ctx, f)
	}
	if err != nil {
		return Outcomes{}, err
	}
	return read(ctx, s, func(t *tx) (Outcomes, error) {
		all := Outcomes{Runs: []RunOutcome{}, Next: page.Next}
		for _, run := range page.Runs {
			one, err := t.outcome(run)
			if err != nil {
				return Outcomes{}, err
			} else if batch == 0 || one.Counts.Sum() > 0 {
				all.Runs = append(all.Runs, one)
			}
		}
		return all, nil
	})
}

// outcome counts the run anew, so that its states and its failures are of one moment.
func (t *tx) outcome(run task.Run) (RunOutcome, error) {
	if err := t.describeRun(&run); err != nil {
		return RunOutcome{}, err
	}
	scope := batchScope(run.Batch)
	if run.Name != "" {
		scope = runScope(run.Name)
	}
	failures, err := queryRows(t.database, func(f *Failures) []any { return []any{&f.Cause, &f.Count} },
		`SELECT state, n FROM counts WHERE scope = ? ORDER BY n DESC, state`, failureScope(scope))
	return RunOutcome{run, append([]Failures{}, failures...)}, err
}
