package standalone

import (
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Sample is enough of a selection's tasks to draw them.
type Sample struct {
	// Tasks is in order of submission.
	Tasks []Sampled `json:"tasks"`
	// Of counts the tasks that they were drawn from.
	Of int `json:"of"`
}

// Sampled is what the page's plots need of a task.
type Sampled struct {
	ID       string     `json:"id"`
	Label    string     `json:"label"`
	State    task.State `json:"state"`
	Attempts []Span     `json:"attempts"`
}

// Span is when an attempt waited and ran, and its memory in bytes.
type Span struct {
	CreatedAt  time.Time `json:"created_at"`
	StartedAt  time.Time `json:"started_at,omitzero"`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	Memory     int64     `json:"memory,omitempty"`
	PeakMemory int64     `json:"peak_memory,omitempty"`
}

// attemptsSampled bounds a task that has been tried very often: its last are kept.
const attemptsSampled = 10

// Sample returns the tasks of a run or a batch that have got as far as the scheduler.
// If they are more than about most, it takes every so many of each state, so that
// even the rarest state is among them.
func (s *Store) Sample(ctx context.Context, run string, batch int64, most int) (Sample, error) {
	states := []task.State{task.Submitted, task.Running, task.Succeeded, task.Failed, task.Cancelled}
	q, err := s.listing(ctx, task.Filter{Selection: task.Selection{Run: run, Batch: batch, States: states}})
	if err != nil {
		return Sample{}, err
	}
	counts, err := s.count(ctx, q)
	if err != nil {
		return Sample{}, err
	}
	var seqs []int64
	for state, count := range counts {
		some, err := s.everyNth(ctx, q, state, count, (counts.Sum()+most-1)/most)
		if err != nil {
			return Sample{}, err
		}
		seqs = append(seqs, some...)
	}
	records, err := s.recordsAt(ctx, distinctInOrder(seqs))
	sample := Sample{Tasks: []Sampled{}, Of: counts.Sum()}
	for _, r := range records {
		one := Sampled{ID: r.id, Label: clipped(r.request.Label()), State: r.state, Attempts: []Span{}}
		for _, a := range r.Attempts[max(0, len(r.Attempts)-attemptsSampled):] {
			one.Attempts = append(one.Attempts, Span{a.CreatedAt, a.StartedAt, a.EndedAt, a.Memory, a.PeakMemory})
		}
		sample.Tasks = append(sample.Tasks, one)
	}
	return sample, err
}

// distinctInOrder drops the second sight of a task that changed state meanwhile.
func distinctInOrder(seqs []int64) []int64 {
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

// longestStep is the most tasks that a sample steps over one by one. Beyond that
// it leaps by sequence number, which is less even but costs the same for any run.
const longestStep = 100

// everyNth returns the first of the count tasks that a query has in one state, and
// about every nth after it. Each is a turn of its own, which loads nothing.
func (s *Store) everyNth(ctx context.Context, q query, state task.State, count, n int) (seqs []int64, err error) {
	find := func(order string, skip int) ([]int64, error) {
		return read(ctx, s, func(t *tx) ([]int64, error) {
			text, args := q.sql("x.seq", state)
			return queryColumn[int64](t.database, text+" ORDER BY x.seq "+order+" LIMIT 1 OFFSET ?", append(args, skip)...)
		})
	}
	last, err := find("DESC", 0)
	if err != nil || len(last) == 0 {
		return nil, err
	}
	for skip := 0; ; {
		next, err := find("ASC", skip)
		if err != nil || len(next) == 0 {
			return seqs, err
		}
		seqs = append(seqs, next[0])
		q.pass(next[0], false)
		if n <= longestStep {
			skip = n - 1
		} else {
			span := last[0] - seqs[0] + 1
			q.first = max(q.first, next[0]+span*int64(n)/int64(max(count, 1)))
		}
	}
}
