package standalone

import (
	"cmp"
	"context"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file joins the two things that hold back a task that is ready to run: a
// pause, and a limit.

// holdBack is called before a record is stored. It makes the task Waiting if it
// may not be Queued.
func (t *tx) holdBack(r *record) error {
	if err := t.keepPause(r); err != nil {
		return err
	}
	return t.keepLimits(r)
}

// Withheld counts, by reason, the tasks that the dispatcher never sees: those that
// are Waiting, and those that are queued for workers.
func (v *View) Withheld(ctx context.Context) (map[dispatch.Reason]int, error) {
	return read(ctx, v.Store, func(t *tx) (map[dispatch.Reason]int, error) {
		var all, paused, limited int
		err := t.scanRow(`SELECT (SELECT coalesce(sum(n), 0) FROM counts WHERE scope = ?2 AND state = ?1),
			(SELECT coalesce(sum(n), 0) FROM counts WHERE scope = ?3), (SELECT coalesce(sum(waiting), 0) FROM limits)`,
			[]any{task.Waiting, scopeAll, scopePaused}, &all, &paused, &limited)
		withheld := map[dispatch.Reason]int{dispatch.ReasonDependency: all - paused - limited, dispatch.ReasonNamedLimit: limited}
		if paused > 0 {
			withheld[dispatch.ReasonPaused] = paused
		}
		packed, failure := t.queuedForWorkers()
		if packed > 0 {
			withheld[dispatch.ReasonInLine] = packed
		}
		return withheld, cmp.Or(err, failure)
	})
}

// waits explains the first task of a selection that is paused, and the first that
// is in a limit's line. counts are those of the selection.
func (s *Store) waits(ctx context.Context, sel task.Selection, counts task.Counts) (waits []dispatch.Explanation, err error) {
	if counts[task.Waiting] == 0 {
		return nil, nil
	}
	for _, rows := range []string{`paused WHERE true`, `limit_tasks WHERE standing = '` + standingInLine + `'`} {
		r, err := s.firstWaitingAmong(ctx, sel, rows)
		if err != nil {
			return nil, err
		} else if r != nil {
			waits = append(waits, r.explanation())
		}
	}
	return waits, nil
}

// firstWaitingAmong returns the first Waiting task of a selection that is among
// rows, a table and a condition, or nil.
func (s *Store) firstWaitingAmong(ctx context.Context, sel task.Selection, rows string) (*record, error) {
	bounds, err := read(ctx, s, func(t *tx) (bounds query, err error) {
		err = t.scanRow(`SELECT coalesce((SELECT seq FROM `+rows+` ORDER BY seq LIMIT 1), 1), coalesce((SELECT seq FROM `+rows+` ORDER BY seq DESC LIMIT 1), 0)`,
			nil, &bounds.first, &bounds.last)
		return bounds, err
	})
	if err != nil || bounds.exhausted() {
		return nil, err
	}
	q, err := s.compile(ctx, sel)
	if err != nil {
		return nil, err
	}
	q.first, q.last, q.states = max(q.first, bounds.first), min(q.last, bounds.last), []task.State{task.Waiting}
	q.and(`EXISTS (SELECT 1 FROM ` + rows + ` AND seq = x.seq)`)
	for r, err := range s.records(ctx, q, false, 1) {
		return r, err
	}
	return nil, nil
}
