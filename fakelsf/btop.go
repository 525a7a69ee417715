package fakelsf

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
)

// move is btop and bbot.
func (c *Cluster) move(r *request) Result {
	args := r.Args[1:]
	refs, err := c.parseRefs(args[:min(len(args), 1)])
	positions, badPosition := parseIDs(args[min(len(args), 1):])
	if err = cmp.Or(err, badPosition); err != nil {
		return failure("%v", err)
	}
	if len(positions) == 0 {
		positions = []int{1}
	}
	if len(refs) != 1 || len(positions) != 1 || refs[0].id == 0 || positions[0] == 0 {
		return failure("Usage: %s jobId [position]", r.name())
	}
	id, position := refs[0], positions[0]
	j := c.find(id)
	if why := c.obstacle(r, j); why != "" {
		return failure("%v: %s", id, why)
	}
	if !j.Status.waiting() {
		return failure("%v: Job has already started", id)
	}
	// The job moves among the places that the caller's jobs hold, which for an
	// administrator are everybody's.
	admin := c.isAdmin(r.User)
	var line []*job
	for _, other := range c.jobs {
		if other.Status.waiting() && other.queue == j.queue && other.priority == j.priority && (admin || other.User == j.User) {
			line = append(line, other)
		}
	}
	position = min(position, len(line))
	to, end := position-1, "top"
	if r.name() == "bbot" {
		to, end = len(line)-position, "bottom"
	}
	if r.fault.Kind != Lie {
		c.reorder(line, j, to)
		c.record(j, Event{Kind: JobMoved, By: r.User})
	}
	return Result{Stderr: fmt.Sprintf("Job <%v> has been moved to position %d from %s.\n", id, position, end)}
}

func (c *Cluster) reorder(line []*job, j *job, to int) {
	slices.SortFunc(line, (*job).compare)
	for at := slices.Index(line, j); at != to; {
		at += cmp.Compare(to, at)
		j.rank, line[at].rank = line[at].rank, j.rank
	}
	for _, b := range c.buckets {
		heap.Init(&b.jobs)
	}
}

// bmod changes a job's priority, which is all that it can do here.
func (c *Cluster) bmod(r *request) Result {
	opts, args, err := parseOptions(r.Args[1:], "sp:")
	if err != nil || len(opts) == 0 || len(args) != 1 {
		return failure("fakelsf simulates only: bmod -sp priority jobId")
	}
	ids, err := parseIDs(args)
	if err != nil {
		return failure("%v", err)
	}
	j := c.byID[ids[0]]
	priority, err := c.parsePriority(opts.get("sp"))
	if why := c.obstacle(r, j); why != "" {
		err = words(why)
	}
	if err != nil {
		return failure("%v. Job not modified.", err)
	}
	if r.fault.Kind != Lie {
		if j.priority = priority; j.bucket != nil {
			heap.Fix(&j.bucket.jobs, j.index)
		}
	}
	return Result{Stdout: fmt.Sprintf("Parameters of job <%d> are being changed\n", j.ID)}
}
