package standalone

import (
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// propagate frees the dependents of the tasks that have succeeded, and skips
// those of the others, and theirs in turn. It returns how many it skipped.
func (t *tx) propagate() (skipped int, err error) {
	for len(t.ended) > 0 && err == nil {
		p := t.ended[0]
		t.ended = t.ended[1:]
		if p.state == task.Succeeded {
			err = t.release(p.seq)
			continue
		}
		var waiting []int64
		if waiting, err = t.dependents(p.seq, task.Waiting); err != nil {
			break
		}
		skipped += len(waiting)
		err = t.each(waiting, func(r *record) error {
			r.skip(t.ids.id(p.seq), p.state)
			return t.save(r)
		})
	}
	return skipped, err
}

func (t *tx) dependents(seq int64, state task.State) ([]int64, error) {
	// The plus keeps SQLite from planning anew for each state, in case tasks_in_line suits it.
	return queryColumn[int64](t.database,
		`SELECT seq FROM links CROSS JOIN tasks ON seq = dependent WHERE prerequisite = ? AND +state = ?`, seq, state)
}

// release drops the links to a task that has succeeded, which it has for good.
func (t *tx) release(seq int64) error {
	free, err := queryColumn[int64](t.database, `SELECT dependent FROM links AS l WHERE prerequisite = ?1
		AND NOT EXISTS (SELECT 1 FROM links WHERE dependent = l.dependent AND prerequisite != ?1)`, seq)
	if err == nil {
		err = t.exec(`DELETE FROM links WHERE prerequisite = ?`, seq)
	}
	if err != nil {
		return err
	}
	return t.each(free, func(r *record) error {
		if r.state != task.Waiting {
			return nil
		}
		r.state = task.Queued
		return t.save(r)
	})
}

// skip ends a task because of one before it. The empty state means "removed".
func (r *record) skip(prerequisite string, state task.State) {
	fate, help := "was "+string(state), "Retrying that task brings this one back too."
	switch state {
	case task.Failed:
		fate = "failed"
	case "":
		fate, help = "did not succeed and is no longer stored", "Submit both again."
	}
	r.end(task.Skipped, because(dispatch.ReasonDependency, "It did not run, because task %s before it %s.", prerequisite, fate))
	r.Why.Help = help
}

// revive makes an unsuccessful task unfinished, unless one before it still
// stands in its way.
func (t *tx) revive(r *record) error {
	// Those that stand in the way come first.
	links, err := queryRows(t.database, func(l *standing) []any { return []any{&l.seq, &l.state} },
		`SELECT prerequisite, coalesce(state, '') FROM links LEFT JOIN tasks ON seq = prerequisite
		WHERE dependent = ? ORDER BY seq IS NOT NULL AND ended IS NULL, prerequisite LIMIT 1`, r.seq)
	if err != nil {
		return err
	}
	r.reopen()
	if len(links) > 0 {
		r.state = task.Waiting
		if first := links[0]; first.state.Finished() {
			r.skip(t.ids.id(first.seq), first.state)
		}
	}
	return t.save(r)
}
