package standalone

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// typicalWindow is how many of a worker's latest tasks make up its typical run time, roughly.
const typicalWindow = 8

// journalNews is a stretch of a worker's journal.
type journalNews struct {
	worker   string
	from, to int64
	entries  []runner.Entry
	// purged is set if there is no journal.
	purged bool
}

// worthStoring reports whether there is anything to store.
func (n journalNews) worthStoring(w *worker) bool { return len(n.entries) > 0 || n.purged && w.open() }

func (s *Store) readJournal(w *worker, over bool) (journalNews, error) {
	entries, next, err := s.shared.Journal(w.id, w.Read, over)
	if errors.Is(err, fs.ErrNotExist) {
		return journalNews{worker: w.id, from: w.Read, to: w.Read, purged: true}, nil
	}
	return journalNews{worker: w.id, from: w.Read, to: next, entries: entries}, err
}

// storeWholeJournal stores all that a worker's journal holds by now, and returns
// the worker as it then is. With over set, the worker is known to write no more.
func (s *Store) storeWholeJournal(ctx context.Context, id string, over bool) (w *worker, purged bool, err error) {
	return s.storeJournalWhile(ctx, id, over, (*worker).live)
}

// storeJournalWhile is storeWholeJournal for a caller that needs no more once its condition fails.
func (s *Store) storeJournalWhile(ctx context.Context, id string, over bool, needed func(*worker) bool) (w *worker, purged bool, err error) {
	for {
		if w, err = s.peekWorker(ctx, id); err != nil || w == nil || !needed(w) {
			return w, false, err
		}
		n, err := s.readJournal(w, over)
		if err != nil || len(n.entries) == 0 {
			return w, n.purged, err
		}
		if err := commitOnly(ctx, s, func(t *tx) error { return s.storeJournalPart(t, n) }); err != nil {
			return nil, false, err
		}
	}
}

// storeJournalPart stores a stretch of a journal, unless someone else has done so first.
func (s *Store) storeJournalPart(t *tx, n journalNews) error {
	w, err := t.editWorker(n.worker)
	if err != nil || w == nil || !w.live() || w.Read != n.from {
		return err
	}
	w.Read, w.Closed = n.to, w.Closed || n.purged && w.State == task.Running
	// The entries of one task follow each other, so that it is read and stored once.
	for entries := n.entries; len(entries) > 0 && err == nil; {
		same := 1
		for same < len(entries) && entries[same].Turn == entries[0].Turn && entries[0].Turn > 0 {
			same++
		}
		switch first := entries[0]; {
		case first.Began != nil:
			err = t.applyToWorker(*first.Began)
		case first.Left:
			err = t.storeLeaving(w, first)
		default:
			err = s.storeTaskEntries(t, w, entries[:same])
		}
		entries = entries[same:]
	}
	if w.Left && len(w.Held) == 0 {
		w.end()
	}
	return err
}

func (t *tx) storeLeaving(w *worker, e runner.Entry) error {
	w.Left, w.Closed, w.Stop = true, true, cmp.Or(w.Stop, e.Stop)
	return t.takeBackUnstarted(w)
}

// takeBackUnstarted takes from a worker the tasks that it has not started, so that
// others can run them. Call it only once the worker can start no more and its whole
// journal is stored. Otherwise a task whose start we have yet to see could run twice.
func (t *tx) takeBackUnstarted(w *worker) error {
	var unstarted []int64
	w.Held = slices.DeleteFunc(w.Held, func(h holding) bool {
		if !h.Started {
			unstarted = append(unstarted, h.Seq)
		}
		return !h.Started
	})
	return t.each(unstarted, func(r *record) error {
		if r.holder() != w.id {
			return nil
		}
		r.takeBack(w)
		return t.save(r)
	})
}

// storeTaskEntries stores entries that are all of one turn. A write that was tried
// again can have repeated them.
func (s *Store) storeTaskEntries(t *tx, w *worker, entries []runner.Entry) error {
	place, found := slices.BinarySearchFunc(w.Held, entries[0].Turn, func(h holding, turn int) int { return cmp.Compare(h.Turn, turn) })
	if !found {
		return nil
	}
	r, err := t.get(w.Held[place].Seq)
	if err != nil {
		return err
	} else if r == nil || r.holder() != w.id { // A restore has overruled the worker.
		w.Held = slices.Delete(w.Held, place, place+1)
		return nil
	}
	for _, e := range entries {
		if r.holder() == "" {
			break
		}
		w.Stop, r.Stop = cmp.Or(w.Stop, e.Stop), cmp.Or(r.Stop, e.Stop)
		w.Closed = w.Closed || e.Stop != nil
		switch {
		case e.Returned:
			r.takeBack(w)
		case e.Start != nil && !w.Held[place].Started:
			w.Held[place].Started, w.ActiveAt = true, now()
			r.startIn(w, *e.Start)
		case e.End != nil && e.Result != nil && w.Held[place].Started && r.Result == nil:
			if err := s.endIn(t, w, r, e); err != nil {
				return err
			}
		}
	}
	if r.holder() == "" {
		w.Held = slices.Delete(w.Held, place, place+1)
	}
	return t.save(r)
}

func (r *record) startIn(w *worker, start runner.Mark) {
	r.state, r.attempt().StartedAt = task.Running, start.At
	start.At = time.Time{}
	r.Outputs = append(r.Outputs, outputSpan{Attempt: len(r.Attempts), From: start})
	w.Outputs++
}

// endIn stores a task's result. If its job was told to stop, the verdict waits for
// the scheduler's word. Otherwise the job goes on, and the worker's word stands for that.
func (s *Store) endIn(t *tx, w *worker, r *record, e runner.Entry) error {
	a, end := r.attempt(), *e.End
	result, err := t.keepResult(r, a, *e.Result, end.At)
	if err != nil {
		return err
	}
	end.At = time.Time{}
	r.Result, r.output(a.Number).To = &result, &end

	w.Done, w.ActiveAt = w.Done+1, now()
	w.Typical += (a.EndedAt.Sub(a.StartedAt) - w.Typical) / time.Duration(min(w.Done, typicalWindow))
	if r.Stop == nil {
		proof := s.evidence(r, &queue.Job{ID: w.JobID, Phase: queue.Ended, Cause: cmp.Or(e.KilledFor, ownCause(result))})
		if e.Result.ExitCode != 0 || e.KilledFor != "" {
			proof.most = s.configuredCeiling(r).within(limits{time: w.QueueTime})
		}
		r.settle(proof, "")
	}
	return nil
}
