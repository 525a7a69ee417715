package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	// mostGroups bounds the reply. The smallest groups wait for their turn.
	mostGroups = 1000
	// scanRest is how many times as long as a count of the demand took, its result
	// is used again. So however long the queue, counting takes little of the time.
	scanRest = 20
)

// demandCache is the last count of the demand.
type demandCache struct {
	demand capacity.Demand
	until  time.Time
}

// scalable is a Dispatcher as a [capacity.Dispatcher].
type scalable struct{ *Dispatcher }

func init() {
	capacity.Of = func(dispatcher any) capacity.Dispatcher { return scalable{dispatcher.(*Dispatcher)} }
}

func (d scalable) Demand() (demand capacity.Demand, err error) {
	running := d.active(func(l *loop) {
		if began := time.Now(); !began.Before(l.demand.until) {
			l.demand.demand = l.countDemand()
			l.demand.until = time.Now().Add(scanRest * time.Since(began))
		}
		demand = l.demand.demand
	})
	if !running {
		return demand, ErrStandby
	}
	return demand, nil
}

// lacksRoom reports whether a job pends for want of a host. Where the scheduler
// gives no reason, it must have had a poll interval in which to start the job.
func lacksRoom(job queue.Job, stuckFor, poll time.Duration) bool {
	switch job.Wait {
	case queue.WaitBusy, queue.WaitNoHost, queue.WaitHostsDown:
		return job.Phase == queue.Pending
	case "":
		return job.Phase == queue.Pending && stuckFor >= poll
	}
	return false
}

// needOf returns what each host of a job must have, and how many hosts it takes.
func needOf(spec *Spec, queueName string) (need capacity.Need, hosts int) {
	size := spec.onOneHost()
	perHost := max(size.CPUs, 1)
	return capacity.Need{Size: capacity.Size(size), Queue: queueName, Preemptible: spec.Preemptible}, max((spec.CPUs+perHost-1)/perHost, 1)
}

func (l *loop) countDemand() capacity.Demand {
	counts := map[capacity.Need]int{}
	if !l.ready() || !l.jobs.fresh(l.now(), &l.rules) {
		return groupsOf(counts) // What the scheduler has started since is not known.
	}
	fullQueues := map[string]string{} // The scheduler's name for each route whose jobs lack room.
	for job := range l.jobs.snapshot.All() {
		if job.Phase != queue.Pending {
			continue
		}
		e := l.entries[job.Container]
		if e == nil || e.spec == nil || e.State != Locked || e.Foreign || e.Priority <= 0 {
			continue
		}
		if lacksRoom(job, l.jobs.watch.since(e.pendingTimer.waitSince, &l.rules), l.rules.poll) {
			fullQueues[e.route] = cmp.Or(job.Queue, e.route)
			need, hosts := needOf(e.spec, fullQueues[e.route])
			counts[need] += hosts
		}
	}

	// What waits behind Limits.PendingJobs would lack room as those jobs do.
	var heldBack []*entry
	for _, e := range l.upstream.line {
		_, full := fullQueues[e.route]
		if full && e.spec != nil && e.timeline.reasonIn(e.State).Reason == ReasonPendingLimit {
			heldBack = append(heldBack, e)
		}
	}
	total := estimateHeldBack(len(heldBack), len(l.upstream.line), l.upstream.total, l.rules.Jobs, l.totals.jobs)
	for i, e := range heldBack {
		need, hosts := needOf(e.spec, fullQueues[e.route])
		counts[need] += hosts * (total*(i+1)/len(heldBack) - total*i/len(heldBack)) // Its even share.
	}
	return groupsOf(counts)
}

// estimateHeldBack takes the part of the queue that we read as a sample of the
// whole. More hosts would not start more than Limits.Jobs allows.
func estimateHeldBack(heldBack, read, queued, jobLimit, jobs int) int {
	total := heldBack * max(queued, read) / max(read, 1)
	if jobLimit > 0 {
		total = min(total, max(jobLimit-jobs, 0))
	}
	return total
}

// groupsOf puts the largest groups first, in an order that does not change.
func groupsOf(counts map[capacity.Need]int) capacity.Demand {
	groups := []capacity.Group{}
	for need, count := range counts {
		if count > 0 {
			groups = append(groups, capacity.Group{Need: need, Count: count})
		}
	}
	slices.SortFunc(groups, func(a, b capacity.Group) int { return cmp.Or(cmp.Compare(b.Count, a.Count), a.Need.Compare(b.Need)) })
	return capacity.Demand{Groups: groups[:min(len(groups), mostGroups)]}
}
