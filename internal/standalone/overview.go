package standalone

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Overview is the whole queue at one moment. For each state before Running,
// the Waits add up to the count.
type Overview struct {
	Counts task.Counts `json:"counts"`
	Waits  []Wait      `json:"waits"`
	// OldestWait is since when the first task that has yet to start has waited.
	OldestWait time.Time     `json:"oldest_wait,omitzero"`
	Workers    []task.Worker `json:"workers"`
}

// Wait is how many tasks share a state and a reason.
type Wait struct {
	State  task.State      `json:"state"`
	Reason dispatch.Reason `json:"reason"`
	Count  int             `json:"count"`
}

// Overview counts the tasks as a listing would show them. The dispatcher's own
// counts will not do, since it learns of a task's start or end a moment later.
func (v *View) Overview(ctx context.Context) (Overview, error) {
	known, knownErr := v.liveMatches(ctx, dispatch.Filter{State: dispatch.Queued})
	withheld, withheldErr := v.Withheld(ctx)
	workers, workersErr := v.Workers(ctx)
	c, err := read(ctx, v.Store, func(t *tx) (census, error) { return t.census(known) })
	if err = cmp.Or(knownErr, withheldErr, workersErr, err); err != nil {
		return Overview{}, err
	}
	inLine, waits := v.lineReason(), waitingReasons(c.counts[task.Waiting], withheld)
	unexplained := c.counts[task.Queued]
	for head, n := range c.packed {
		waits[Wait{State: task.Queued, Reason: v.describe(ctx, head, inLine).Reason}] += n
		unexplained -= n
	}
	waits[Wait{State: task.Queued, Reason: inLine.Reason}] += unexplained
	for some := range slices.Chunk(c.apart, task.DefaultPage) {
		records, err := v.recordsAt(ctx, some)
		if err != nil {
			return Overview{}, err
		}
		for _, r := range records { // In whatever state they have by now.
			c.counts[r.state]++
			if r.state != task.Running && !r.state.Finished() {
				waits[Wait{State: r.state, Reason: v.describe(ctx, r, inLine).Reason}]++
			}
		}
	}
	maps.DeleteFunc(c.counts, func(_ task.State, n int) bool { return n == 0 })
	return Overview{c.counts, commonestFirst(waits), c.oldestWait, workers}, nil
}

// census is what one turn finds for an overview.
type census struct {
	// apart holds the tasks that may have a reason of their own. counts is without them.
	apart  []int64
	counts task.Counts
	// packed counts the tasks that are queued for each kind of worker, by the
	// first of them, whose reason they share.
	packed     map[*record]int
	oldestWait time.Time
}

// census sets apart the submitted tasks, and those of the known that are queued.
func (t *tx) census(known []int64) (c census, err error) {
	if c.counts, err = t.tally(query{scope: scopeAll, states: task.States()}); err != nil {
		return c, err
	}
	queued, queuedErr := queryColumn[int64](t.database,
		`SELECT seq FROM json_each(?) AS j CROSS JOIN tasks ON seq = j.value WHERE state = 'queued' AND pack = 0`, toJSON{known})
	submitted, submittedErr := queryColumn[int64](t.database, `SELECT seq FROM tasks WHERE state = 'submitted'`)
	c.apart = append(queued, submitted...)
	c.counts[task.Queued] -= len(queued)
	c.counts[task.Submitted] = 0
	if c.packed, err = t.packedLines(); err == nil {
		c.oldestWait, err = t.oldestWait()
	}
	return c, cmp.Or(queuedErr, submittedErr, err)
}

func (t *tx) packedLines() (map[*record]int, error) {
	type packedLine struct {
		head   int64
		length int
	}
	lines, err := queryRows(t.database, func(l *packedLine) []any { return []any{&l.head, &l.length} },
		`SELECT coalesce((SELECT seq FROM tasks INDEXED BY tasks_in_line WHERE state = 'queued' AND pack = CAST(substr(scope, length(?1) + 1) AS INTEGER)), 0), n
		FROM counts WHERE scope > ?1 AND scope < ?1 || '~'`, kindScopePrefix)
	lengths := map[*record]int{}
	for _, l := range lines {
		if head, err := t.get(l.head); err != nil {
			return nil, err
		} else if head != nil {
			lengths[head] = l.length
		}
	}
	return lengths, err
}

// waitingReasons shares out so many Waiting tasks. The keys have no Count.
func waitingReasons(waiting int, withheld map[dispatch.Reason]int) map[Wait]int {
	waits := map[Wait]int{}
	for _, reason := range []dispatch.Reason{dispatch.ReasonPaused, dispatch.ReasonNamedLimit} {
		n := min(withheld[reason], waiting)
		waits[Wait{State: task.Waiting, Reason: reason}] = n
		waiting -= n
	}
	// Withheld is from a moment before, so dependencies take up any difference.
	waits[Wait{State: task.Waiting, Reason: dispatch.ReasonDependency}] = waiting
	return waits
}

func commonestFirst(counts map[Wait]int) []Wait {
	waits := []Wait{}
	for w, n := range counts {
		if n > 0 {
			waits = append(waits, Wait{w.State, w.Reason, n})
		}
	}
	slices.SortFunc(waits, func(a, b Wait) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.State, b.State))
	})
	return waits
}

// oldestWait looks only at the first of the queued tasks and of the submitted.
func (t *tx) oldestWait() (oldest time.Time, err error) {
	firsts, err := queryColumn[int64](t.database, `SELECT coalesce(min(seq), 0) FROM tasks WHERE state = 'queued'
		UNION ALL SELECT coalesce(min(seq), 0) FROM tasks WHERE state = 'submitted'`)
	if err != nil {
		return oldest, err
	}
	err = t.each(firsts, func(r *record) error {
		if oldest.IsZero() || r.since().Before(oldest) {
			oldest = r.since()
		}
		return nil
	})
	return oldest, err
}

// CountStates counts the unfinished tasks by state, for the page's chart.
func (s *Store) CountStates(ctx context.Context) (map[string]int, error) {
	counts, err := read(ctx, s, func(t *tx) (task.Counts, error) {
		return t.tally(query{scope: scopeAll, states: task.Unfinished()})
	})
	byName := map[string]int{}
	for state, n := range counts {
		byName[string(state)] = n
	}
	return byName, err
}
