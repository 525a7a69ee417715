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
)

// collectChunk is how many records share a commit.
const collectChunk = 200

// collectAll empties the spool. With nothing there it costs one directory listing.
func (s *Store) collectAll(ctx context.Context) error {
	names, err := s.shared.Spooled()
	for chunk := range slices.Chunk(names, collectChunk) {
		err = errors.Join(err, s.collect(ctx, chunk))
	}
	return err
}

// collect stores those of the named records that are in the spool, and only
// then removes them. Storing one twice changes nothing.
func (s *Store) collect(ctx context.Context, names []string) error {
	var records []runner.Record
	var spent []string
	var unread error
	for _, name := range names {
		switch record, err := s.shared.Read(name); {
		case err == nil:
			records, spent = append(records, record), append(spent, name)
		case errors.Is(err, runner.ErrGarbled):
			s.log.WithError(err).Warn("discarding a file in the spool")
			spent = append(spent, name)
		case !errors.Is(err, fs.ErrNotExist):
			unread = err
		}
	}
	if len(records) > 0 {
		_, err := update(ctx, s, func(t *tx) (struct{}, error) {
			for _, record := range records {
				if err := s.apply(t, record); err != nil {
					return struct{}{}, err
				}
			}
			return struct{}{}, nil
		})
		if err != nil {
			return err
		}
	}
	for _, name := range spent {
		if err := s.shared.Discard(name); err != nil {
			return err
		}
	}
	return unread
}

// apply stores what a runner says. A record that comes after its attempt was
// given up still completes the attempt's history, but changes no state.
func (s *Store) apply(t *tx, news runner.Record) error {
	if runner.IsWorker(news.Task) {
		return t.applyToWorker(news)
	}
	r, err := t.find(news.Task)
	if err != nil || r == nil || news.Attempt < 1 || news.Attempt > len(r.Attempts) {
		return err
	}
	present := held(r.state) && news.Attempt == len(r.Attempts)
	if news.CameLate {
		if !present || news.JobID == "" || slices.Contains(r.LateJobs, news.JobID) {
			return nil
		}
		r.LateJobs = append(r.LateJobs, news.JobID)
		return t.save(r)
	}
	a := &r.Attempts[news.Attempt-1]
	if present && a.JobID != "" && news.JobID != "" && news.JobID != a.JobID {
		r.Lagging = true // This job was taken for lost, and another submitted, before its start showed.
	}
	a.Host, a.JobID, a.StartedAt = news.Host, cmp.Or(news.JobID, a.JobID), news.StartedAt
	a.Queue = cmp.Or(news.Queue, a.Queue)
	if news.Stop != nil {
		a.PeakMemory = max(a.PeakMemory, news.Stop.PeakMemory)
	}
	if present {
		r.state, r.Stop, r.Purged = task.Running, cmp.Or(r.Stop, news.Stop), false
	}
	if news.Result == nil {
		return t.save(r)
	}
	result, err := t.keepResult(r, a, *news.Result, news.EndedAt)
	if err != nil {
		return err
	}
	if present {
		r.Result = &result
		r.settle(s.evidence(r, nil), "")
	}
	return t.save(r)
}

// keepResult puts a result into an attempt's history, and returns what its verdict needs of it.
func (t *tx) keepResult(r *record, a *task.Attempt, result runner.Result, endedAt time.Time) (_ runner.Result, err error) {
	a.EndedAt, a.ExitCode = endedAt, new(result.ExitCode)
	a.PeakMemory, a.CPUSeconds = max(a.PeakMemory, result.PeakMemory), result.CPUTime.Seconds()
	if result.Document != nil {
		err = t.exec(`INSERT OR REPLACE INTO results VALUES (?, ?, ?)`, r.seq, a.Number, []byte(result.Document))
		result.Document = []byte("{}") // The verdict needs to know only that there was one.
	}
	return result, err
}

// waited returns how long ago a running task's job was first said to be over.
func (s *Store) waited(id string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.awaited[id]; !ok {
		s.awaited[id] = time.Now()
	}
	return time.Since(s.awaited[id])
}
