package standalone

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
)

// catchUpWithWorkers tells a restored database of the tasks that workers have
// run. Their journals are kept as long as the output, and have the results too.
func (s *Store) catchUpWithWorkers(ctx context.Context, done *Restored) error {
	dirs, err := s.shared.FS.ReadDir(filepath.Join(s.shared.Path, "tasks", runner.WorkersGroup))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, dir := range dirs { // They may hold tasks that the database takes for queued.
		err = errors.Join(err, s.shared.Dismiss(dir.Name()))
	}
	for _, w := range s.crew.all() {
		if err != nil {
			return err
		}
		_, err = s.changeWorker(ctx, w.id, func(w *worker) {
			w.Closed = true
			if len(w.Held) == 0 {
				w.end()
			}
		})
		if err == nil {
			_, _, err = s.storeWholeJournal(ctx, w.id, true)
		}
	}
	for _, dir := range dirs {
		if err == nil {
			err = s.catchUpWithJournal(ctx, dir.Name(), done)
		}
	}
	return err
}

// pastRun is a task's run as a journal tells it. end is nil if none is recorded.
type pastRun struct{ start, end *runner.Entry }

func (s *Store) catchUpWithJournal(ctx context.Context, id string, done *Restored) error {
	var open *runner.Entry // A start whose end has yet to be read.
	for offset, more := int64(0), true; more; {
		entries, next, err := s.shared.Journal(id, offset, true)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		offset, more = next, len(entries) > 0
		var runs []pastRun
		for _, e := range entries {
			switch {
			case e.Start != nil:
				open = &e
			case open == nil || e.Turn != open.Turn:
			case e.Returned:
				open = nil
			case e.End != nil && e.Result != nil:
				runs, open = append(runs, pastRun{open, &e}), nil
			}
		}
		if !more && open != nil {
			runs = append(runs, pastRun{start: open})
		}
		after, err := update(ctx, s, func(t *tx) (Restored, error) {
			after := *done
			for _, run := range runs {
				if err := s.adoptRun(t, id, run, &after); err != nil {
					return after, err
				}
			}
			return after, nil
		})
		if err != nil {
			return err
		}
		*done = after
	}
	return nil
}

// adoptRun stores a run, unless the database knows of it or of a later one.
func (s *Store) adoptRun(t *tx, id string, run pastRun, done *Restored) error {
	ref := run.start.Ref
	r, err := t.find(ref.Task)
	if _, ours := t.ids.seq(ref.Task); !ours {
		done.Lost++
	}
	if err != nil || r == nil || ref.Attempt < len(r.Attempts) || r.output(ref.Attempt) != nil {
		return err
	}
	w, err := t.editWorker(id)
	if err != nil {
		return err
	} else if w == nil {
		w = &worker{id: id}
	}
	hasVerdict := run.end != nil && run.end.Stop == nil
	r.skipToAttempt(ref.Attempt, !hasVerdict)
	state := r.state
	r.attempt().Worker = id
	r.startIn(w, *run.start.Start)
	if hasVerdict {
		err = s.endIn(t, w, r, *run.end)
	} else {
		r.state = state
		done.Doubtful++
	}
	if err != nil {
		return err
	}
	return t.save(r)
}
