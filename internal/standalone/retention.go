package standalone

import (
	"context"
	"os"
)

// expireChunk is few enough that removing their files holds up nobody for long.
const expireChunk = 50

// expire removes the tasks that ended longer ago than the retention, with
// their files.
func (s *Store) expire(ctx context.Context) error {
	cutoff := now().Add(-s.opts.Retention).UnixNano()
	for {
		removed, err := update(ctx, s, func(t *tx) (int, error) {
			seqs, err := queryColumn[int64](t.database, `SELECT seq FROM tasks WHERE ended < ? LIMIT ?`, cutoff, expireChunk)
			if err != nil {
				return 0, err
			}
			return len(seqs), t.each(seqs, func(r *record) error {
				// The files go first: that makes room on a full disk, and a crash leaks none.
				if err := os.RemoveAll(s.shared.Task(r.id)); err != nil {
					s.log.WithError(err).Warn("cannot remove the files of an old task")
				}
				return t.remove(r)
			})
		})
		if err != nil || removed < expireChunk {
			return err
		}
	}
}

// remove forgets a finished task, and its batch if it was the last. Links to
// it stay, so that what it kept from running can never run by a retry.
func (t *tx) remove(r *record) error {
	t.count(r, r.state, -1)
	for _, statement := range []string{
		`DELETE FROM tasks WHERE seq = ?`, `DELETE FROM tags WHERE seq = ?`, `DELETE FROM inputs WHERE seq = ?`,
		`DELETE FROM results WHERE seq = ?`, `DELETE FROM links WHERE dependent = ?`,
	} {
		if err := t.exec(statement, r.seq); err != nil {
			return err
		}
	}
	return t.exec(`DELETE FROM batches WHERE id = ?
		AND NOT EXISTS (SELECT 1 FROM tasks WHERE seq BETWEEN first AND first + size - 1)`, r.batch)
}
