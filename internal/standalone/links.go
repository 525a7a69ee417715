package standalone

import (
	"database/sql"
	"errors"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A link is a dependency that is not met yet. When a task ends or is retried,
// that is news for its dependents. One task can have a million, so the news is
// stored, and told a step at a time.

// stateBehind is the state that its links give to a task that has not begun.
func stateBehind(linked, blocked bool) task.State {
	switch {
	case blocked:
		return task.Skipped
	case linked:
		return task.Waiting
	}
	return task.Queued
}

// linksOf finds whether the task ?1 has any link, and whether any blocks.
const linksOf = `EXISTS (SELECT 1 FROM links WHERE dependent = ?1),
	EXISTS (SELECT 1 FROM links INDEXED BY links_that_block WHERE dependent = ?1 AND blocks)`

// link has dependent wait for prerequisite, unless that has succeeded. One that
// is not stored is still to come if it is new, and else has been removed.
func (t *tx) link(prerequisite, dependent int64, isNew bool) error {
	blocks := false
	if !isNew {
		state, err := queryOne[task.State](t.database, `SELECT state FROM tasks WHERE seq = ?`, prerequisite)
		if state == task.Succeeded || err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		blocks = state.Finished()
	}
	return t.exec(`INSERT INTO links (prerequisite, dependent, blocks) VALUES (?, ?, ?)`, prerequisite, dependent, blocks)
}

// placeBehindLinks gives a new or reopened task the state that its links call for.
func (t *tx) placeBehindLinks(r *record) error {
	var linked, blocked bool
	if len(r.request.After) > 0 {
		if err := t.scanRow(`SELECT `+linksOf, []any{r.seq}, &linked, &blocked); err != nil {
			return err
		}
	}
	if r.state = stateBehind(linked, blocked); r.state != task.Skipped {
		return nil
	}
	r.end(task.Skipped, because(dispatch.ReasonDependency, "It did not run, because a task before it did not succeed."))
	return t.nameBlocker(r)
}

// nameBlocker has a skipped task say which task stands in its way at present.
func (t *tx) nameBlocker(r *record) error {
	if r.state != task.Skipped {
		return nil
	}
	var seq int64
	var state task.State
	err := t.scanRow(`SELECT prerequisite, coalesce(state, '') FROM links INDEXED BY links_that_block
		LEFT JOIN tasks ON seq = prerequisite WHERE dependent = ? AND blocks ORDER BY prerequisite LIMIT 1`, []any{r.seq}, &seq, &state)
	if errors.Is(err, sql.ErrNoRows) || err == nil && state != "" && !slices.Contains(task.Unsuccessful(), state) {
		return nil // A retry is on its way to this task.
	}
	fate, help := "was "+string(state), "Retrying that task brings this one back too."
	switch state {
	case task.Failed:
		fate = "failed"
	case "":
		fate, help = "did not succeed and is no longer stored", "Submit both again."
	}
	r.Why = because(dispatch.ReasonDependency, "It did not run, because task %s before it %s.", t.ids.id(seq), fate)
	r.Why.Help = help
	return err
}

// announce notes that a task's dependents, if it has any, must learn its state.
// News that a big call holds back stays with that call.
func (t *tx) announce(seq int64) error {
	t.hasNews = true
	return t.exec(`INSERT INTO news (seq, call, told) SELECT ?1, ?2, 0 WHERE EXISTS (SELECT 1 FROM links WHERE prerequisite = ?1)
		ON CONFLICT DO UPDATE SET told = 0`, seq, t.call)
}

// move is what news did to a dependent.
type move struct {
	seq      int64
	from, to task.State
}

// propagate tells a step's worth of the present call's news, and of the news
// that follows from it. It reports whether any may be left.
func (t *tx) propagate() (moves []move, more bool, err error) {
	for budget := t.stepSize; budget > 0; {
		var seq, told int64
		var state task.State
		// Fresh news first, so that a task with many dependents holds up no other.
		err := t.scanRow(`SELECT seq, told, coalesce(state, '') FROM news INDEXED BY news_by_call LEFT JOIN tasks USING (seq)
			WHERE call = ? ORDER BY told LIMIT 1`, []any{t.call}, &seq, &told, &state)
		if errors.Is(err, sql.ErrNoRows) {
			return moves, false, nil
		} else if err != nil {
			return nil, false, err
		}
		dependents, err := t.nextToTell(seq, told, budget)
		if err != nil {
			return nil, false, err
		}
		for _, dependent := range dependents {
			m, err := t.tell(dependent, seq, state)
			if err != nil {
				return nil, false, err
			} else if m.from != m.to {
				moves = append(moves, m)
			}
		}
		budget -= max(len(dependents), 1)
	}
	return moves, true, nil
}

// nextToTell returns a task's next dependents, and marks them as told.
func (t *tx) nextToTell(seq, told int64, limit int) ([]int64, error) {
	dependents, err := queryColumn[int64](t.database,
		`SELECT dependent FROM links WHERE prerequisite = ? AND dependent > ? ORDER BY dependent LIMIT ?`, seq, told, limit)
	switch {
	case err != nil:
		return nil, err
	case len(dependents) < limit:
		return dependents, t.exec(`DELETE FROM news WHERE seq = ?`, seq)
	}
	return dependents, t.exec(`UPDATE news SET told = ? WHERE seq = ?`, dependents[limit-1], seq)
}

// tell brings one link up to date, and with it the dependent. That is loaded only
// if its state changes, so a task after many others costs little for each.
func (t *tx) tell(dependent, prerequisite int64, state task.State) (m move, err error) {
	if state == task.Succeeded {
		err = t.exec(`DELETE FROM links WHERE prerequisite = ? AND dependent = ?`, prerequisite, dependent)
	} else {
		err = t.exec(`UPDATE links SET blocks = ? WHERE prerequisite = ? AND dependent = ?`, state.Finished(), prerequisite, dependent)
	}
	if err != nil {
		return m, err
	}
	var present task.State
	var linked, blocked bool
	err = t.scanRow(`SELECT coalesce((SELECT state FROM tasks WHERE seq = ?1), ''), `+linksOf, []any{dependent}, &present, &linked, &blocked)
	due := stateBehind(linked, blocked)
	if err != nil || present == due || present != task.Waiting && present != task.Skipped {
		return m, err
	}
	return move{dependent, present, due}, t.each([]int64{dependent}, func(r *record) error {
		if present == task.Skipped {
			r.reopen()
		}
		if err := t.placeBehindLinks(r); err != nil {
			return err
		}
		return t.save(r)
	})
}
