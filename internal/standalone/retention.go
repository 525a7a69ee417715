package standalone

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	// expireChunk is how many old tasks are looked at in one turn.
	expireChunk = 200
	// waiterMemory is how long someone counts as waiting after asking for progress.
	waiterMemory = 2 * longPoll
)

// waiter is someone who waits for a selection to finish.
type waiter struct {
	task.Selection
	until time.Time
}

// noteWaiter keeps from retention what would change the outcome of a wait.
func (s *Store) noteWaiter(sel task.Selection) {
	if s.opts.Retention == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.waiters, func(_ string, w waiter) bool { return time.Now().After(w.until) })
	s.waiters[sel.Values().Encode()] = waiter{sel, time.Now().Add(waiterMemory)}
}

// awaitedSelections returns the queries of those who wait.
func (s *Store) awaitedSelections(ctx context.Context) (queries []query, err error) {
	s.mu.Lock()
	waiters := slices.Collect(maps.Values(s.waiters))
	s.mu.Unlock()
	for _, w := range waiters {
		if time.Now().After(w.until) {
			continue
		}
		q, err := s.compile(ctx, w.Selection)
		if _, refused := errors.AsType[*task.Error](err); err == nil {
			queries = append(queries, q)
		} else if !refused {
			return nil, err
		}
	}
	return queries, nil
}

// tendOld removes old tasks until ctx ends.
func (s *Store) tendOld(ctx context.Context) {
	interval := min(max(s.opts.Retention/10, time.Second), time.Hour)
	select {
	case <-ctx.Done():
	case <-time.After(min(interval, waiterMemory)): // Those who waited for the last service come back first.
		s.every(ctx, interval, "remove old tasks", s.expire)
	}
}

// oldTask is a place in the order in which tasks ended.
type oldTask struct{ ended, seq int64 }

// expire removes the tasks that ended longer ago than the retention, and then
// their files: no turn at the database waits for the shared directory.
func (s *Store) expire(ctx context.Context) error {
	cutoff := now().Add(-s.opts.Retention).UnixNano()
	for after := (oldTask{}); ; {
		awaited, err := s.awaitedSelections(ctx)
		if err != nil {
			return err
		}
		var removed []int64
		seen, err := update(ctx, s, func(t *tx) (seen []oldTask, err error) {
			seen, removed, err = t.expire(after, cutoff, awaited)
			return seen, err
		})
		if err != nil { // The disk may be full, and then their files make room.
			return errors.Join(err, s.removeFiles(removed))
		}
		if len(seen) < expireChunk {
			return s.sweep(ctx)
		}
		after = seen[len(seen)-1]
	}
}

// expire looks at the next old tasks, and removes those that nobody needs.
func (t *tx) expire(after oldTask, cutoff int64, awaited []query) (seen []oldTask, removed []int64, err error) {
	if c, err := t.bigCall(); err != nil || c.ID != 0 { // Its pieces count on the tasks that they name.
		return nil, nil, err
	}
	seen, err = queryRows(t.database, func(o *oldTask) []any { return []any{&o.ended, &o.seq} },
		`SELECT ended, seq FROM tasks INDEXED BY tasks_by_end WHERE (ended, seq) > (?, ?) AND ended < ? ORDER BY ended, seq LIMIT ?`,
		after.ended, after.seq, cutoff, expireChunk)
	for _, old := range seen {
		if err != nil {
			break
		}
		err = t.each([]int64{old.seq}, func(r *record) error {
			if needed, err := t.isNeeded(r, cutoff, awaited); err != nil || needed {
				return err
			}
			removed = append(removed, r.seq)
			return t.remove(r)
		})
	}
	return seen, removed, err
}

// isNeeded reports whether an old task must stay for now. One that did not succeed
// outlasts the rest of its batch and any wait for it, or those would seem to have
// succeeded. Any task outlasts a wait that names it by id. The tasks of a run that
// is in use stay, or its next submit would run them again.
func (t *tx) isNeeded(r *record, cutoff int64, awaited []query) (bool, error) {
	if untold, err := t.hasUntoldNews(r.seq); err != nil || untold {
		return untold, err
	}
	if r.run != "" && r.state != task.Retired {
		if inUse, err := t.runInUse(r.run, cutoff); err != nil || inUse {
			return inUse, err
		}
	}
	succeeded := !r.state.Unsuccessful()
	for _, q := range awaited {
		if succeeded && q.named == nil || r.seq < q.first || r.seq > q.last || !slices.Contains(q.states, r.state) {
			continue
		}
		q.first, q.last, q.states, q.scope = r.seq, r.seq, []task.State{r.state}, ""
		if counts, err := t.tally(q); err != nil || counts.Sum() > 0 {
			return true, err
		}
	}
	if succeeded {
		return false, nil
	}
	rest, err := t.tally(query{scope: batchScope(r.batch), states: append(task.Unfinished(), task.Succeeded)})
	return rest.Sum() > 0, err
}

// remove forgets a finished task, and its batch or run if it was the last. Links to
// it stay, so that what it kept from running can never run by a retry.
func (t *tx) remove(r *record) error {
	t.count(r, r.state, -1)
	if err := t.noteFailure(r, r.state, ""); err != nil {
		return err
	}
	if err := t.releaseOutputs(r); err != nil {
		return err
	}
	for _, statement := range []string{
		`DELETE FROM tasks WHERE seq = ?`, `DELETE FROM tags WHERE seq = ?`, `DELETE FROM inputs WHERE seq = ?`,
		`DELETE FROM results WHERE seq = ?`, `DELETE FROM links WHERE dependent = ?`, `INSERT INTO litter (seq) VALUES (?)`,
	} {
		if err := t.exec(statement, r.seq); err != nil {
			return err
		}
	}
	if r.run != "" {
		if err := t.exec(`DELETE FROM runs WHERE name = ?1 AND NOT EXISTS (SELECT 1 FROM tasks WHERE run = ?1)`, r.run); err != nil {
			return err
		}
	}
	return t.exec(`DELETE FROM batches WHERE id = ?
		AND NOT EXISTS (SELECT 1 FROM tasks WHERE seq BETWEEN first AND first + size - 1)`, r.batch)
}

// sweep removes the files of removed tasks. It forgets none because the shared
// directory is away.
func (s *Store) sweep(ctx context.Context) error {
	for {
		seqs, err := read(ctx, s, func(t *tx) ([]int64, error) {
			return queryColumn[int64](t.database, `SELECT seq FROM litter ORDER BY seq LIMIT ?`, expireChunk)
		})
		if err != nil || len(seqs) == 0 {
			return err
		}
		if err := s.removeFiles(seqs); err != nil {
			return err
		}
		err = commitOnly(ctx, s, func(t *tx) error {
			return t.exec(`DELETE FROM litter WHERE seq IN (SELECT value FROM json_each(?))`, toJSON{seqs})
		})
		if err != nil {
			return err
		}
	}
}

// removeFiles fails only if the file system hangs. A task can leave files that
// nobody may remove, and those must not keep all others.
func (s *Store) removeFiles(seqs []int64) error {
	for _, seq := range seqs {
		id := s.ids.id(seq)
		if err := errors.Join(s.shared.FS.Remove(s.shared.Task(id)), s.shared.FS.Remove(s.zipPath(id))); errors.Is(err, hang.ErrHung) {
			return err
		} else if err != nil {
			s.log.WithError(err).Warn("cannot remove the files of an old task")
		}
	}
	return nil
}
