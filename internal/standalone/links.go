package standalone

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A link is a dependency that is not met yet, or that any end meets. When a task ends or is retried,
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

// linksOf finds whether the task ?1 has any link that is not met, and whether any blocks.
const linksOf = `EXISTS (SELECT 1 FROM links INDEXED BY links_by_dependent WHERE dependent = ?1 AND met = 0),
	EXISTS (SELECT 1 FROM links INDEXED BY links_that_block WHERE dependent = ?1 AND blocks)`

// outcome is a task's state as its dependents see it, for whom retiring changes nothing.
const outcome = `iif(state = 'retired', progress ->> '$.outcome', state)`

type linkKind struct {
	// toCome is set if the prerequisite is not stored yet. Any other that is not
	// stored has been removed.
	toCome bool
	// anyEnd is set if the prerequisite need not succeed.
	anyEnd bool
}

// link has dependent wait for prerequisite, unless that has succeeded.
func (t *tx) link(prerequisite, dependent int64, kind linkKind) error {
	ended := false
	if !kind.toCome {
		state, err := queryOne[task.State](t.database, `SELECT `+outcome+` FROM tasks WHERE seq = ?`, prerequisite)
		if state == task.Succeeded && !kind.anyEnd || err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		ended = state.Finished()
	}
	return t.exec(`INSERT OR REPLACE INTO links (prerequisite, dependent, blocks, any_end, met) VALUES (?, ?, ?, ?, ?)`,
		prerequisite, dependent, ended && !kind.anyEnd, kind.anyEnd, ended && kind.anyEnd)
}

// placeBehindLinks gives a new or reopened task the state that its links call for.
func (t *tx) placeBehindLinks(r *record) error {
	var linked, blocked bool
	if isNew := r.stored == ""; !isNew || len(r.request.After)+len(r.request.AfterAny) > 0 || r.Predecessor != "" {
		if err := t.scanRow(`SELECT `+linksOf, []any{r.seq}, &linked, &blocked); err != nil {
			return err
		}
	}
	r.state = stateBehind(linked, blocked)
	if r.state != task.Skipped {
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
	if errors.Is(err, sql.ErrNoRows) || err == nil && state != "" && state != task.Retired && !state.Unsuccessful() {
		return nil // A retry is on its way to this task.
	} else if err != nil {
		return err
	}
	namesake, err := t.namesakeOf(seq)
	fate, help := "was "+string(state), "Retrying that task brings this one back too."
	switch state {
	case task.Failed:
		fate = "failed"
	case task.Retired:
		fate, help = "did not succeed and has been retired from its run", "Submit this one again."
	case "":
		fate, help = "did not succeed and is no longer stored", "Submit both again."
	}
	if namesake != "" {
		help = "Task " + namesake + " has replaced that one, so submit this one again."
	}
	r.Why = because(dispatch.ReasonDependency, "It did not run, because task %s before it %s.", t.ids.id(seq), fate)
	r.Why.Help = help
	return err
}

// awaitsPrerequisites explains a task that is Waiting behind its links.
func (r *record) awaitsPrerequisites() dispatch.Explanation {
	before, goal := slices.Concat(r.request.After, r.request.AfterAny), "succeed"
	if len(r.request.AfterAny) > 0 {
		goal = "end"
	}
	var waits []string
	if len(before) == 1 {
		waits = append(waits, fmt.Sprintf("for task %s to %s", before[0], goal))
	} else if len(before) > 1 {
		waits = append(waits, fmt.Sprintf("for the %d tasks before it to %s", len(before), goal))
	}
	if r.Predecessor != "" && len(r.Attempts) == 0 {
		waits = append(waits, fmt.Sprintf("until task %s, which it replaces, has been stopped", r.Predecessor))
	}
	return because(dispatch.ReasonDependency, "It waits %s.", cmp.Or(strings.Join(waits, ", and "), "while the tasks after it are set back"))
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
		err := t.scanRow(`SELECT seq, told, coalesce(`+outcome+`, '') FROM news INDEXED BY news_by_call LEFT JOIN tasks USING (seq)
			WHERE call = ? ORDER BY told LIMIT 1`, []any{t.call}, &seq, &told, &state)
		if errors.Is(err, sql.ErrNoRows) {
			return moves, false, nil
		} else if err != nil {
			return nil, false, err
		}
		links, err := t.nextToTell(seq, told, budget)
		if err != nil {
			return nil, false, err
		}
		for _, l := range links {
			m, err := t.tell(l, seq, state)
			if err != nil {
				return nil, false, err
			} else if m.from != m.to {
				moves = append(moves, m)
			}
		}
		budget -= max(len(links), 1)
	}
	return moves, true, nil
}

// storedLink is a link as its prerequisite has it.
type storedLink struct {
	dependent   int64
	anyEnd, met bool
}

// nextToTell returns a task's next links, and marks them as told.
func (t *tx) nextToTell(seq, told int64, limit int) ([]storedLink, error) {
	links, err := queryRows(t.database, func(l *storedLink) []any { return []any{&l.dependent, &l.anyEnd, &l.met} },
		`SELECT dependent, any_end, met FROM links WHERE prerequisite = ? AND dependent > ? ORDER BY dependent LIMIT ?`, seq, told, limit)
	switch {
	case err != nil:
		return nil, err
	case len(links) < limit:
		return links, t.exec(`DELETE FROM news WHERE seq = ?`, seq)
	}
	return links, t.exec(`UPDATE news SET told = ? WHERE seq = ?`, links[limit-1].dependent, seq)
}

// hasUntoldNews reports whether some dependent has yet to learn a task's state.
func (t *tx) hasUntoldNews(seq int64) (bool, error) {
	return queryOne[bool](t.database, `SELECT EXISTS (SELECT 1 FROM news WHERE seq = ?)`, seq)
}

// tell brings one link up to date, and with it the dependent. That is loaded only
// if its state changes, so a task after many others costs little for each.
func (t *tx) tell(l storedLink, prerequisite int64, state task.State) (m move, err error) {
	switch {
	case l.anyEnd:
		err = t.exec(`UPDATE links SET met = ? WHERE prerequisite = ? AND dependent = ?`, state.Finished(), prerequisite, l.dependent)
	case state == task.Succeeded:
		err = t.exec(`DELETE FROM links WHERE prerequisite = ? AND dependent = ?`, prerequisite, l.dependent)
	default:
		err = t.exec(`UPDATE links SET blocks = ? WHERE prerequisite = ? AND dependent = ?`, state.Finished(), prerequisite, l.dependent)
	}
	if err != nil {
		return m, err
	}
	var present task.State
	var linked, blocked bool
	err = t.scanRow(`SELECT coalesce((SELECT state FROM tasks WHERE seq = ?1), ''), `+linksOf, []any{l.dependent}, &present, &linked, &blocked)
	due := stateBehind(linked, blocked)
	behindLinks := present == task.Waiting || present == task.Skipped
	// A clean-up step follows the last end of the task before it, not only the first.
	startsOver := l.met && !state.Finished() && !behindLinks && present != task.Cancelled && present != task.Retired
	if err != nil || !startsOver && (present == due || !behindLinks) {
		return m, err
	}
	err = t.each([]int64{l.dependent}, func(r *record) error {
		if namesake, err := t.namesakeIfEnded(r); err != nil || namesake != "" || r.Cancelling && r.Then != thenQueue {
			return err
		}
		if m = (move{r.seq, present, due}); present != task.Waiting {
			r.stopThen(thenStartOver)
		} else if err := t.placeBehindLinks(r); err != nil {
			return err
		}
		return t.save(r)
	})
	return m, err
}
