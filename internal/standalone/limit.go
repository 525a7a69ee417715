package standalone

import (
	"cmp"
	"database/sql"
	"errors"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A limit has a name and a number of places. A task that names it needs a place
// from when it is queued until it has ended, through all its attempts, and is
// Waiting while it has none. A task with several limits takes all of its places
// at once, and meanwhile stands in the line of one that is full, so it keeps no
// place from others. Places change hands in the transaction that ends a task, so
// a limit holds whatever becomes of the service.

// limited is the part of a task's progress that concerns its limits.
type limited struct {
	// Limit names its batch's own limit. The others are in its request.
	Limit string `json:"limit,omitempty"`
	// InLineFor names the limit in whose line it stands, and most is that limit's
	// present number of places.
	InLineFor string `json:"in_line_for,omitempty"`
	most      int
}

// How a task stands with a limit.
const (
	standingInLine = "waiting"
	standingQueued = "queued"
	standingHeld   = "held"
)

func needsPlace(s task.State) bool { return s == task.Queued || held(s) }

// limits returns the names of all the task's limits.
func (r *record) limits() []string {
	if r.Limit == "" {
		return r.request.Limits
	}
	return append(slices.Clip(r.request.Limits), r.Limit)
}

// lookUpLimit completes the record of a task that is in line.
func (t *tx) lookUpLimit(r *record) (err error) {
	if r.InLineFor != "" {
		r.most, err = queryOne[int](t.database, `SELECT coalesce(max(most), 0) FROM limits WHERE name = ?`, r.InLineFor)
	}
	return err
}

// awaitsPlace explains a task that is in line.
func (r *record) awaitsPlace() dispatch.Explanation {
	tasks := english.Plural(r.most, "task", "")
	switch {
	case r.most == 0:
		return because(dispatch.ReasonNamedLimit, "The limit %s has just been lifted, and its tasks are being queued.", r.InLineFor)
	case r.InLineFor == r.Limit:
		return because(dispatch.ReasonNamedLimit, "Only %s of its array may be under way at once.", tasks)
	}
	why := because(dispatch.ReasonNamedLimit, "Only %s with the limit %s may be under way at once.", tasks, r.InLineFor)
	why.Help = "The limit command changes that."
	return why
}

// keepLimits takes or gives up places as the record's new state calls for. A task
// that is to be queued joins a line first, so that it passes nobody.
func (t *tx) keepLimits(r *record) error {
	names := r.limits()
	if len(names) == 0 {
		return nil
	}
	if err := t.exec(`DELETE FROM limit_tasks WHERE seq = ?`, r.seq); err != nil {
		return err
	}
	if r.state == task.Queued && !needsPlace(r.stored) {
		full, err := t.firstFull(names)
		if err != nil {
			return err
		}
		if full != "" || r.InLineFor == "" {
			r.state, r.InLineFor = task.Waiting, cmp.Or(full, names[0])
		}
	}
	if r.state != task.Waiting || r.Paused {
		r.InLineFor = ""
	}

	standing := standingHeld
	switch {
	case r.InLineFor != "":
		standing, names = standingInLine, []string{r.InLineFor}
	case r.state == task.Queued:
		standing = standingQueued
	case !held(r.state):
		return nil
	}
	for _, name := range names {
		err := t.exec(`INSERT INTO limit_tasks (seq, name, standing, priority) VALUES (?, ?, ?, ?)`, r.seq, name, standing, r.request.Priority)
		if err != nil {
			return err
		}
	}
	return nil
}

// leaveLimitsFor readies a task that has not started to be saved with other limits.
// If it is queued it then takes their places, and is sent back where they are
// too few. So that this holds for a pending job too, that is taken back.
func (t *tx) leaveLimitsFor(r *record, next []string) error {
	if slices.Equal(r.request.Limits, next) {
		return nil
	}
	if err := t.exec(`DELETE FROM limit_tasks WHERE seq = ?`, r.seq); err != nil {
		return err
	}
	if r.InLineFor != "" {
		r.InLineFor = ""
		return t.placeBehindLinks(r)
	} else if len(next) > 0 {
		return t.withdrawJob(r)
	}
	return nil
}

// firstFull returns the first of those limits that has no free place, or "".
func (t *tx) firstFull(names []string) (string, error) {
	for _, name := range names {
		full, err := queryOne[bool](t.database, `SELECT EXISTS (SELECT 1 FROM limits WHERE name = ? AND taken >= most)`, name)
		if err != nil || full {
			return name, err
		}
	}
	return "", nil
}

// evenOutLimits ends every transaction. It fills free places from the lines and,
// where a limit was lowered, sends queued tasks back. It moves a step's worth of
// tasks at most, and reports whether more may be left.
func (t *tx) evenOutLimits() (more bool, err error) {
	for range t.stepSize {
		var name string
		var overfull bool
		err := t.scanRow(`SELECT name, coalesce(taken > most, 0) FROM limits INDEXED BY limits_uneven WHERE uneven LIMIT 1`, nil, &name, &overfull)
		if errors.Is(err, sql.ErrNoRows) {
			return false, nil
		} else if err == nil && overfull {
			err = t.sendLastBack(name)
		} else if err == nil {
			err = t.letFirstIn(name)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// letFirstIn queues the first task in a limit's line, or passes it on to the line
// of another of its limits.
func (t *tx) letFirstIn(name string) error {
	first, err := queryColumn[int64](t.database,
		`SELECT seq FROM limit_tasks WHERE name = ? AND standing = ? ORDER BY priority DESC, seq LIMIT 1`, name, standingInLine)
	if err != nil {
		return err
	}
	return t.each(first, func(r *record) error {
		// It may have been given something to wait for since it joined the line.
		if err := t.placeBehindLinks(r); err != nil {
			return err
		}
		if r.state != task.Queued {
			r.InLineFor = ""
		}
		return t.save(r)
	})
}

// sendLastBack takes a limit's place from the queued task that would start last.
func (t *tx) sendLastBack(name string) error {
	last, err := queryColumn[int64](t.database,
		`SELECT seq FROM limit_tasks WHERE name = ? AND standing = ? ORDER BY priority, seq DESC LIMIT 1`, name, standingQueued)
	if err != nil {
		return err
	}
	return t.each(last, func(r *record) error {
		r.state, r.InLineFor = task.Waiting, name
		return t.save(r)
	})
}
