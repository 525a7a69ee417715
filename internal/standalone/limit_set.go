package standalone

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file lists limits and sets them, by themselves or with a submit.

// Limits lists the limits that are set, or that unfinished tasks are within. An
// array's own limit is listed only while its tasks use it.
func (s *Store) Limits(ctx context.Context) (task.Limits, error) {
	all, err := read(ctx, s, func(t *tx) ([]task.Limit, error) {
		return queryRows(t.database, func(l *task.Limit) []any { return []any{&l.Name, &l.Most, &l.Taken, &l.Waiting} },
			`SELECT name, coalesce(most, 0), taken, waiting FROM limits
			WHERE taken + waiting > 0 OR most IS NOT NULL AND instr(name, ?) != 1 ORDER BY name`, task.ArrayLimitPrefix)
	})
	return task.Limits{Limits: append([]task.Limit{}, all...)}, err
}

// ChangeLimits returns all limits once the change has had its effects. A lower
// limit stops no task that is submitted or running.
func (s *Store) ChangeLimits(ctx context.Context, change task.LimitChange) (task.Limits, error) {
	if err := change.Validate(); err != nil {
		return task.Limits{}, err
	}
	err := commitOnly(ctx, s, func(t *tx) error {
		// Only a submit makes the limit of an array.
		mustExist := slices.DeleteFunc(slices.Sorted(maps.Keys(change.Set)), func(name string) bool {
			return !strings.HasPrefix(name, task.ArrayLimitPrefix)
		})
		if name, err := t.firstUnknownLimit(append(mustExist, change.Lift...)); err != nil {
			return err
		} else if name != "" {
			return task.Errorf(task.NotFound, "", "there is no limit named %.100q", name)
		}
		for _, name := range change.Lift {
			if err := t.exec(`UPDATE limits SET most = NULL WHERE name = ?`, name); err != nil {
				return err
			}
		}
		t.noteChange()
		return t.setLimits(change.Set)
	})
	for uneven := err == nil; uneven; { // Each commit takes a step.
		began := time.Now()
		uneven, err = update(ctx, s, func(t *tx) (bool, error) {
			return queryOne[bool](t.database, `SELECT EXISTS (SELECT 1 FROM limits WHERE uneven)`)
		})
		s.giveWay(ctx, began)
	}
	if err != nil {
		return task.Limits{}, err
	}
	return s.Limits(ctx)
}

// noteChange has a transaction count as a change, and so wake those who wait,
// even if it moves no task.
func (t *tx) noteChange() { t.counts[tally{scopeAll, task.Succeeded}] += 0 }

func (t *tx) setLimits(places map[string]int) error {
	for name, most := range places {
		if err := t.exec(`INSERT INTO limits (name, most) VALUES (?, ?) ON CONFLICT DO UPDATE SET most = excluded.most`, name, most); err != nil {
			return err
		}
	}
	return nil
}

// firstUnknownLimit returns the first of the names that no limit has, or "".
func (t *tx) firstUnknownLimit(names []string) (string, error) {
	for _, name := range names {
		if known, err := queryOne[bool](t.database, `SELECT EXISTS (SELECT 1 FROM limits WHERE name = ?)`, name); err != nil || !known {
			return name, err
		}
	}
	return "", nil
}

// limitNames returns the names in a valid request's Limits.
func limitNames(limits []string) []string {
	if len(limits) == 0 {
		return nil
	}
	names := make([]string, len(limits))
	for i, text := range limits {
		names[i], _, _ = task.ParseLimit(text)
	}
	return distinct(names)
}

// batchLimits gathers the limits that the tasks of a batch name.
type batchLimits struct {
	// places holds the numbers that the batch gives, and firstUser the index of
	// the first task that names each limit.
	places, firstUser map[string]int
}

// add takes in the batch's task i, which is valid in itself.
func (b *batchLimits) add(i int, r task.Request) error {
	if b.places == nil {
		b.places, b.firstUser = map[string]int{}, map[string]int{}
	}
	for _, text := range r.Limits {
		name, most, _ := task.ParseLimit(text)
		if _, seen := b.firstUser[name]; !seen {
			b.firstUser[name] = i
		}
		switch earlier := b.places[name]; {
		case len(b.firstUser) > task.MaxBatchLimits:
			return task.Errorf(task.Invalid, "limits", "a batch names at most %d limits", task.MaxBatchLimits).At(i)
		case most > 0 && earlier > 0 && most != earlier:
			return task.Errorf(task.Invalid, "limits", "%s is given as both %d and %d; a limit has one number for all its tasks", name, earlier, most).At(i)
		case most > 0:
			b.places[name] = most
		}
	}
	return nil
}

// checkKnown refuses a name without a number, unless such a limit is stored.
func (b *batchLimits) checkKnown(ctx context.Context, s *Store) error {
	bare := slices.DeleteFunc(slices.Sorted(maps.Keys(b.firstUser)), func(name string) bool { return b.places[name] > 0 })
	if len(bare) == 0 {
		return nil
	}
	name, err := read(ctx, s, func(t *tx) (string, error) { return t.firstUnknownLimit(bare) })
	if err != nil || name == "" {
		return err
	}
	return task.Errorf(task.Invalid, "limits", "there is no limit named %s; give it a number, as in %[1]s=4", name).At(b.firstUser[name])
}

// storeLimits sets the limits that a batch gives numbers for. It returns the name
// of the batch's own limit, or "" if any number of its tasks may be under way.
func (sub *submission) storeLimits(t *tx, batch int64) (own string, err error) {
	if err := t.setLimits(sub.limits.places); err != nil || sub.AtOnce == 0 || batch == 0 {
		return "", err
	}
	own = batchScope(batch)
	return own, t.setLimits(map[string]int{own: sub.AtOnce})
}
