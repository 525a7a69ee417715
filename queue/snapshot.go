package queue

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Snapshot is the scheduler's jobs as one refresh found them. It never changes.
type Snapshot struct {
	// Began is when its refresh began: it may lack anything that happened later.
	Began time.Time

	jobs   []Job
	first  map[string]int32 // By container: the place in jobs of its first job.
	copies map[string][]Job // All jobs of the few containers that have several.
}

func newSnapshot(began time.Time, jobs []Job) *Snapshot {
	s := &Snapshot{Began: began, jobs: jobs[:0], first: make(map[string]int32, len(jobs)), copies: map[string][]Job{}}
	for _, job := range jobs {
		s.add(job)
	}
	return s
}

// add ignores a job that the snapshot already has.
func (s *Snapshot) add(job Job) {
	if others := s.Of(job.Container); len(others) == 0 {
		s.first[job.Container] = int32(len(s.jobs))
	} else if _, repeated := s.find(job); repeated {
		return
	} else {
		s.copies[job.Container] = slices.SortedFunc(slices.Values(append(others, job)), ByAge)
	}
	s.jobs = append(s.jobs, job)
}

// find returns the snapshot's own record of a job.
func (s *Snapshot) find(job Job) (*Job, bool) {
	jobs := s.Of(job.Container)
	for i := range jobs {
		if jobs[i].ID == job.ID {
			return &jobs[i], true
		}
	}
	return nil, false
}

// Of returns a container's jobs, oldest first. The caller must not change them.
func (s *Snapshot) Of(container string) []Job {
	i, ok := s.first[container]
	if !ok {
		return nil
	}
	if jobs, several := s.copies[container]; several {
		return slices.Clip(jobs)
	}
	return s.jobs[i : i+1 : i+1]
}

// All yields every job, in the scheduler's order.
func (s *Snapshot) All() iter.Seq[Job] { return slices.Values(s.jobs) }

// ByAge orders jobs oldest first, as far as ids that count up can tell.
func ByAge(a, b Job) int {
	return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
}
