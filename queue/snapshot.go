package queue

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"
	"time"
)

// Snapshot is the scheduler's jobs as one refresh found them. It never changes.
type Snapshot struct {
	// Began is when its refresh began: it may lack anything that happened later.
	Began time.Time

	jobs []Job
	// index is a hash table of each container's first job, counting from 1. One
	// is built every poll, and a map would take four times the memory.
	index  []int32
	copies map[string][]Job // All jobs of the few containers that have several.
}

func newSnapshot(began time.Time, jobs []Job) *Snapshot {
	s := &Snapshot{Began: began, jobs: jobs[:0], index: make([]int32, 3*len(jobs)+2), copies: map[string][]Job{}}
	for _, job := range jobs {
		s.add(job)
	}
	return s
}

var seed = maphash.MakeSeed()

// cell returns a container's place in the index, which is 0 if it has no job.
func (s *Snapshot) cell(container string) *int32 {
	for h := maphash.String(seed, container); ; h++ {
		if cell := &s.index[h%uint64(len(s.index))]; *cell == 0 || s.jobs[*cell-1].Container == container {
			return cell
		}
	}
}

// add ignores a job that the snapshot already has.
func (s *Snapshot) add(job Job) {
	if 2*len(s.jobs) >= len(s.index) {
		*s = *newSnapshot(s.Began, s.jobs)
	}
	if cell := s.cell(job.Container); *cell == 0 {
		*cell = int32(len(s.jobs) + 1)
	} else if _, repeated := s.find(job); repeated {
		return
	} else {
		s.copies[job.Container] = slices.SortedFunc(slices.Values(append(s.Of(job.Container), job)), byAge)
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

// finder is find for a run of jobs. Listings keep their order, so it first tries
// the job after the last one found, which spares a large site the cache misses.
func (s *Snapshot) finder() func(Job) (*Job, bool) {
	next := 0
	return func(job Job) (*Job, bool) {
		if next < len(s.jobs) && keyOf(s.jobs[next]) == keyOf(job) {
			next++
			return &s.jobs[next-1], true
		}
		found, ok := s.find(job)
		if ok {
			next = int(*s.cell(job.Container))
		}
		return found, ok
	}
}

// Of returns a container's jobs, oldest first. The caller must not change them.
func (s *Snapshot) Of(container string) []Job {
	if len(s.jobs) == 0 {
		return nil
	}
	n := *s.cell(container)
	if n == 0 {
		return nil
	}
	if jobs, several := s.copies[container]; several {
		return slices.Clip(jobs)
	}
	return s.jobs[n-1 : n : n]
}

// All yields every job, in the scheduler's order.
func (s *Snapshot) All() iter.Seq[Job] { return slices.Values(s.jobs) }

// byAge orders jobs oldest first, as far as ids that count up can tell.
func byAge(a, b Job) int {
	return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
}
