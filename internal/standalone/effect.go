package standalone

import (
	"context"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file lets a filter, search and all, stand for the tasks of a cancel or a
// retry, and tells beforehand what that would do.

const (
	// mostSkipped is where the count of a cancel's consequences stops.
	mostSkipped = 100_000
	// skippedShown is how many of those are named.
	skippedShown = 5
)

// Effect is what a cancel or a retry would do.
type Effect struct {
	// Count is how many of the filter's tasks it applies to.
	Count int `json:"count"`
	// Skips holds the other tasks that could then not run. SkipsMore is set if
	// they are more than were counted.
	Skips     Neighbours `json:"skips"`
	SkipsMore bool       `json:"skips_more,omitempty"`
}

// EffectOfRetry changes nothing.
func (v *View) EffectOfRetry(ctx context.Context, f task.Filter) (Effect, error) {
	chosen, err := v.chosenBy(ctx, f, task.Unsuccessful())
	return Effect{Count: len(chosen), Skips: Neighbours{Tasks: []Row{}}}, err
}

// EffectOfCancel changes nothing.
func (v *View) EffectOfCancel(ctx context.Context, f task.Filter) (Effect, error) {
	chosen, err := v.chosenBy(ctx, f, task.Unfinished())
	if err != nil {
		return Effect{}, err
	}
	skipped, err := v.skippedWithout(ctx, chosen)
	if err != nil {
		return Effect{}, err
	}
	skips, err := v.neighbours(ctx, skipped[:min(len(skipped), skippedShown)], min(len(skipped), mostSkipped))
	return Effect{Count: len(chosen), Skips: skips, SkipsMore: len(skipped) > mostSkipped}, err
}

// CancelMatches cancels the unfinished tasks of a filter. It refuses if they
// have become more than the most that the user agreed to.
func (v *View) CancelMatches(ctx context.Context, f task.Filter, most int) (task.Change, error) {
	chosen, err := v.chosenBy(ctx, f, task.Unfinished())
	if err != nil || len(chosen) == 0 {
		return task.Change{}, err
	}
	if len(chosen) > most {
		return task.Change{}, task.Errorf(task.Invalid, "", "nothing was cancelled: %d tasks match by now, not %d", len(chosen), most)
	}
	return v.CancelTasks(ctx, v.selectionOf(chosen))
}

// RetryMatches retries the unsuccessful tasks of a filter, which takes the place
// of the retry's own selection.
func (v *View) RetryMatches(ctx context.Context, f task.Filter, retry task.Retry) (task.Change, error) {
	chosen, err := v.chosenBy(ctx, f, task.Unsuccessful())
	if err != nil || len(chosen) == 0 {
		return task.Change{}, err
	}
	retry.Selection = v.selectionOf(chosen)
	return v.Retry(ctx, retry)
}

func (s *Store) selectionOf(seqs []int64) task.Selection {
	ids := make([]string, len(seqs))
	for i, seq := range seqs {
		ids[i] = s.ids.id(seq)
	}
	return task.Selection{IDs: ids}
}

// chosenBy returns, in order, the tasks of a filter that are in one of the eligible states.
func (v *View) chosenBy(ctx context.Context, f task.Filter, eligible []task.State) (seqs []int64, err error) {
	f.Newest, f.After = false, ""
	q, err := v.candidates(ctx, f)
	if err != nil || len(q.states) == 0 {
		return nil, err
	}
	q.states = among(q.states, eligible)
	if isFailureCause(f.Search.Reason) { // The candidates all have it.
		f.Search.Reason = ""
	}
	if f.Search != (task.Search{}) {
		for one, err := range v.matches(ctx, q, f, task.DefaultPage) {
			if err != nil {
				return nil, err
			}
			seqs = append(seqs, one.record.seq)
		}
		return seqs, nil
	}
	for !q.exhausted() && err == nil {
		var some []int64
		some, err = read(ctx, v.Store, func(t *tx) ([]int64, error) { return t.take(&q, false, scanWindow) })
		seqs = append(seqs, some...)
	}
	return seqs, err
}

// skippedWithout returns the other waiting tasks that need the given ones, which
// are in order, to succeed: the nearest first. It stops once it has too many.
func (s *Store) skippedWithout(ctx context.Context, cancelled []int64) (skipped []int64, err error) {
	seen := map[int64]bool{}
	for lost := slices.Clone(cancelled); len(lost) > 0 && len(skipped) <= mostSkipped; {
		some := lost[:min(len(lost), idWindow)]
		lost = lost[len(some):]
		dependents, err := s.waitingFor(ctx, some)
		if err != nil {
			return nil, err
		}
		for _, seq := range dependents {
			if _, chosen := slices.BinarySearch(cancelled, seq); !chosen && !seen[seq] {
				seen[seq], skipped, lost = true, append(skipped, seq), append(lost, seq)
			}
		}
	}
	return skipped, nil
}

// waitingFor returns the waiting tasks that need one of the prerequisites to
// succeed. A task may be there more than once.
func (s *Store) waitingFor(ctx context.Context, prerequisites []int64) (dependents []int64, err error) {
	type link struct {
		prerequisite, dependent int64
		skips                   bool
	}
	for last := (link{}); ; {
		links, err := read(ctx, s, func(t *tx) ([]link, error) {
			return queryRows(t.database, func(l *link) []any { return []any{&l.prerequisite, &l.dependent, &l.skips} },
				`SELECT prerequisite, dependent, NOT any_end AND EXISTS (SELECT 1 FROM tasks WHERE seq = dependent AND state = 'waiting')
				FROM links WHERE prerequisite IN (SELECT value FROM json_each(?1) WHERE value >= ?2) AND dependent > iif(prerequisite = ?2, ?3, 0)
				ORDER BY prerequisite, dependent LIMIT ?4`, toJSON{prerequisites}, last.prerequisite, last.dependent, scanWindow)
		})
		for _, l := range links {
			if last = l; l.skips {
				dependents = append(dependents, l.dependent)
			}
		}
		if err != nil || len(links) < scanWindow {
			return dependents, err
		}
	}
}
