package standalone

import (
	"database/sql"
	"errors"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A limit has a name and a number of places. A task that names it needs a place
// from when it is queued until it has ended, through all its attempts, and is
// Waiting while it has none. Places change hands in the transaction that ends a
// task, so the limit holds whatever becomes of the service.

// limited is the part of a task's progress that concerns its limit.
type limited struct {
	Limit string `json:"limit,omitempty"`
	// FullAt is the limit's number of places, while the task is in line for one.
	FullAt int `json:"full_at,omitempty"`
}

func needsPlace(s task.State) bool { return s == task.Queued || held(s) }

// addBatchLimit makes a limit for one batch alone and returns its name, or ""
// if any number of the tasks may be under way.
func (t *tx) addBatchLimit(batch int64, most int) (string, error) {
	if most == 0 {
		return "", nil
	}
	name := batchScope(batch)
	return name, t.exec(`INSERT INTO limits (name, most) VALUES (?, ?)`, name, most)
}

// keepLimit is called before a record is stored. It takes or gives up a place as
// the record's new state calls for, and makes it Waiting if none is free.
func (t *tx) keepLimit(r *record) error {
	if r.Limit == "" || r.state == r.stored {
		return nil
	}
	if r.FullAt > 0 {
		if err := t.leaveLine(r); err != nil {
			return err
		}
	}
	switch had, needs := needsPlace(r.stored), needsPlace(r.state); {
	case needs && !had:
		return t.takePlace(r)
	case had && !needs:
		return t.givePlaceUp(r.Limit)
	}
	return nil
}

func (t *tx) takePlace(r *record) error {
	var most, taken int
	if err := t.scanRow(`SELECT most, taken FROM limits WHERE name = ?`, []any{r.Limit}, &most, &taken); err != nil {
		return err
	}
	if taken < most || held(r.state) { // A restore can find one under way that had no place.
		return t.exec(`UPDATE limits SET taken = taken + 1 WHERE name = ?`, r.Limit)
	}
	r.state, r.FullAt = task.Waiting, most
	if err := t.exec(`INSERT INTO limit_line (name, priority, seq) VALUES (?, ?, ?)`, r.Limit, r.request.Priority, r.seq); err != nil {
		return err
	}
	return t.exec(`UPDATE limits SET waiting = waiting + 1 WHERE name = ?`, r.Limit)
}

func (t *tx) leaveLine(r *record) error {
	r.FullAt = 0
	if err := t.exec(`DELETE FROM limit_line WHERE name = ? AND priority = ? AND seq = ?`, r.Limit, r.request.Priority, r.seq); err != nil {
		return err
	}
	return t.exec(`UPDATE limits SET waiting = waiting - 1 WHERE name = ?`, r.Limit)
}

// givePlaceUp frees a place, and queues the first task in line, which takes it.
func (t *tx) givePlaceUp(name string) error {
	if err := t.exec(`UPDATE limits SET taken = taken - 1 WHERE name = ?`, name); err != nil {
		return err
	}
	next, err := queryOne[int64](t.database, `SELECT seq FROM limit_line WHERE name = ? ORDER BY priority DESC, seq LIMIT 1`, name)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return t.each([]int64{next}, func(r *record) error {
		r.state = task.Queued
		return t.save(r)
	})
}

// waitingForPlaces counts the tasks in line for any limit.
func (t *tx) waitingForPlaces() (int, error) {
	return queryOne[int](t.database, `SELECT coalesce(sum(waiting), 0) FROM limits`)
}
