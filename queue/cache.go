package queue

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/shrink"
)

// Options configures a Cache. Only Source is required.
type Options struct {
	Source Source
	// Owns selects the jobs to keep, by container id. Nil keeps all.
	Owns func(container string) bool
	// SettleTime is how far a listing may lag. For that long after a job has
	// ended, a listing that shows it alive is not believed.
	SettleTime time.Duration
}

// Cache holds the latest good Snapshot. One goroutine refreshes it, and any
// may read it.
type Cache struct {
	opts      Options
	current   atomic.Pointer[Snapshot]
	ended     map[key]time.Time // When each recently ended job was first seen so.
	mostEnded int
}

type key struct{ container, id string }

func keyOf(job Job) key { return key{job.Container, job.ID} }

// NewCache returns a cache whose snapshot is empty, with a zero Began.
func NewCache(opts Options) *Cache {
	c := &Cache{opts: opts, ended: map[key]time.Time{}}
	c.current.Store(newSnapshot(time.Time{}, nil))
	return c
}

// Snapshot returns the latest good snapshot at once.
func (c *Cache) Snapshot() *Snapshot { return c.current.Load() }

// Refresh makes a new snapshot from one listing. Jobs that it lacks are asked
// for by id, if they were alive in the last snapshot or are among those sought.
//
// It returns the jobs that are new or have changed, and with phase Missing
// those that were alive and cannot be found. The caller must not change them.
// After an error the old snapshot stands.
func (c *Cache) Refresh(ctx context.Context, sought []Job) ([]Job, error) {
	began, old := time.Now(), c.Snapshot()
	c.ended = shrink.Map(c.ended, &c.mostEnded)
	maps.DeleteFunc(c.ended, func(_ key, at time.Time) bool { return began.Sub(at) > c.opts.SettleTime })
	for _, job := range sought {
		delete(c.ended, keyOf(job)) // Its id has been given out again.
	}
	listed, err := c.opts.Source.List(ctx)
	if err != nil {
		return nil, err
	}
	next := newSnapshot(began, slices.DeleteFunc(listed, c.ignores))
	left := unlisted(old.jobs, next)
	if err := c.inspect(ctx, slices.Concat(left, unlisted(sought, next)), next); err != nil {
		return nil, err
	}

	changes := changed(old, next)
	for _, job := range changes {
		if !job.Alive() {
			c.ended[keyOf(job)] = time.Now()
		}
	}
	for _, was := range left {
		if _, found := next.find(*was); !found {
			job := *was
			job.Phase, job.Wait, job.Text = Missing, "", ""
			changes = append(changes, job)
		}
	}
	c.current.Store(next)
	return changes, nil
}

// inspectBatch is the most jobs that are asked for in one call. It bounds the
// copies that are made of them when a whole site's jobs end together.
const inspectBatch = 5000

// inspect asks for jobs by id, and adds those that it finds to a snapshot.
func (c *Cache) inspect(ctx context.Context, jobs []*Job, into *Snapshot) error {
	into.jobs = slices.Grow(into.jobs, len(jobs))
	for batch := range slices.Chunk(jobs, inspectBatch) {
		found, err := c.opts.Source.Inspect(ctx, copiesOf(batch))
		if err != nil {
			return err
		}
		for _, job := range slices.DeleteFunc(found, c.ignores) {
			into.add(job)
		}
	}
	return nil
}

// ignores reports whether a job is not ours, or is an old view of one that ended.
func (c *Cache) ignores(job Job) bool {
	if c.opts.Owns != nil && !c.opts.Owns(job.Container) {
		return true
	}
	_, ended := c.ended[keyOf(job)]
	return ended && job.Alive()
}

// unlisted points to those of jobs that are alive and that s lacks.
func unlisted(jobs []Job, s *Snapshot) (lacking []*Job) {
	find := s.finder()
	for i, job := range jobs {
		if _, listed := find(job); !listed && job.Alive() {
			lacking = append(lacking, &jobs[i])
		}
	}
	return lacking
}

// changed returns the jobs of next that are new, or not as they were.
func changed(old, next *Snapshot) []Job {
	var changes []*Job
	find := old.finder()
	for i, job := range next.jobs {
		if was, known := find(job); known && *was == job {
			next.jobs[i] = *was // The caller may hold its strings, and one copy is enough.
		} else {
			changes = append(changes, &next.jobs[i])
		}
	}
	if len(changes) == len(next.jobs) {
		return slices.Clip(next.jobs) // Spares a large site a copy at start.
	}
	return copiesOf(changes)
}

// copiesOf allocates once. A list of jobs that grew step by step would leave
// several times its size as garbage.
func copiesOf(jobs []*Job) []Job {
	copies := make([]Job, len(jobs))
	for i, job := range jobs {
		copies[i] = *job
	}
	return copies
}
