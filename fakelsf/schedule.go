package fakelsf

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"strings"
)

// need is all that decides whether and where a job can start.
type need struct {
	queue           *batchQueue
	user            string
	slots           int
	oneHost         bool
	tile            int // The slots on each host but the last, or 0.
	memory, scratch amount
	gpus            int
	gpusPerSlot     bool
	selection       string // The select[] expression.
	licenceTerms    string // Those of rusage[].
	hosts           string // From -m, separated by spaces.
}

// amount is a reservation on each host.
type amount struct {
	mib     int64
	perSlot bool
}

func times(perSlot bool, slots int) int {
	if perSlot {
		return slots
	}
	return 1
}

func (a amount) total(slots int) int64  { return a.mib * int64(times(a.perSlot, slots)) }
func (n *need) totalGPUs(slots int) int { return n.gpus * times(n.gpusPerSlot, slots) }

// bucket holds the pending jobs of one need. If its first cannot start, none
// can, so scheduling costs what the buckets do, not what the jobs do.
type bucket struct {
	need
	heapPlace
	selects    expression
	licences   map[string]int
	jobs       indexedHeap[*job]
	reason     string
	reasonTurn int
}

func (b *bucket) Before(other *bucket) bool { return b.jobs[0].Before(other.jobs[0]) }

// share is the part of a job that is on one host.
type share struct {
	host  *host
	slots int
}

const (
	reasonNew        = "New job is waiting for scheduling"
	reasonUnsuitable = "There are no suitable hosts for the job"
	reasonSelection  = "Job's resource requirements not satisfied"
	reasonFewSlots   = "Not enough job slot(s)"
	unreserved       = "Job's requirements for resource reservation not satisfied (Resource: "
	reasonHostFull   = "Job slot limit reached"
)

// enqueue lets a pending job compete, after the scheduling delay.
func (c *Cluster) enqueue(j *job) {
	if c.opts.ScheduleDelay > 0 {
		c.after(c.opts.ScheduleDelay, func() { c.compete(j) })
	} else {
		c.compete(j)
	}
}

func (c *Cluster) compete(j *job) {
	if j.Status != Pending || j.bucket != nil || j.forcedReason != "" || j.dependency.obstacle() != "" || !j.takePlace() {
		return
	}
	b := c.buckets[j.need]
	if b == nil {
		b = &bucket{need: j.need, selects: j.selects, licences: j.licences}
		c.buckets[j.need] = b
	}
	j.bucket = b
	heap.Push(&b.jobs, j)
	// Unless room has appeared, only a bucket that was empty can start a job.
	if len(b.jobs) == 1 && !c.reschedule {
		c.startFirst(b)
	}
}

func (c *Cluster) leaveBucket(j *job) {
	if b := j.bucket; b != nil {
		j.bucket = nil
		if b.jobs.remove(j); len(b.jobs) == 0 {
			delete(c.buckets, b.need)
		}
	}
}

// schedule starts, in order, every pending job that has room.
func (c *Cluster) schedule() {
	if !c.reschedule {
		return
	}
	c.reschedule = false
	var line indexedHeap[*bucket]
	for _, b := range c.buckets {
		heap.Push(&line, b)
	}
	for len(line) > 0 && c.freeSlots > 0 {
		if b := heap.Pop(&line).(*bucket); c.startFirst(b) && len(b.jobs) > 0 {
			heap.Push(&line, b)
		}
	}
}

func (c *Cluster) startFirst(b *bucket) bool {
	if c.daemon != DaemonUp || c.freeSlots < b.slots || b.queueObstacle() != "" || c.licenceObstacle(b) != "" {
		return false
	}
	shares := c.place(b)
	if shares != nil {
		c.start(b.jobs[0], shares)
	}
	return shares != nil
}

// place finds room on the least loaded host that has it, or else on several.
func (c *Cluster) place(b *bucket) []share {
	var best *host
	var spread []share
	left := b.slots
	for _, h := range c.hosts {
		if h.slots >= h.CPUs || b.exclusion(h) != "" {
			continue
		}
		room := min(h.CPUs-h.slots, b.slots, cmp.Or(b.tile, b.slots))
		if room == b.slots && b.shortage(h, room) == "" && (best == nil || h.slots*best.CPUs < best.slots*h.CPUs) {
			best = h
		}
		if n := min(room, left); !b.oneHost && n > 0 && n >= min(b.tile, left) && b.shortage(h, n) == "" {
			spread = append(spread, share{h, n})
			left -= n
		}
	}
	switch {
	case best != nil:
		return []share{{best, b.slots}}
	case left == 0:
		return spread
	}
	return nil
}

func (c *Cluster) occupy(j *job, shares []share) {
	j.shares = shares
	c.account(j, +1)
}

// vacate frees the room that a job holds, and lets go of its process.
func (c *Cluster) vacate(j *job) {
	c.reschedule = c.reschedule || j.shares != nil
	c.account(j, -1)
	j.shares, j.process = nil, nil
}

func (c *Cluster) account(j *job, sign int) {
	for name, n := range j.licences {
		if j.shares != nil {
			c.licencesInUse[name] += sign * n
		}
	}
	for _, s := range j.shares {
		h := s.host
		c.freeSlots -= max(h.CPUs-h.slots, 0)
		h.slots += sign * s.slots
		c.freeSlots += max(h.CPUs-h.slots, 0)
		h.gpus += sign * j.need.totalGPUs(s.slots)
		h.memory += int64(sign) * j.need.memory.total(s.slots)
		h.scratch += int64(sign) * j.need.scratch.total(s.slots)
		j.queue.slots += sign * s.slots
		j.queue.slotsByUser[j.User] += sign * s.slots
	}
}

// queueObstacle says why the queue starts no such job now, if so.
func (n *need) queueObstacle() string {
	switch q := n.queue; {
	case q.Inactive:
		return "The queue is inactivated by the administrator"
	case q.Slots > 0 && q.slots+n.slots > q.Slots:
		return "The queue has reached its job slot limit"
	case q.UserSlots > 0 && q.slotsByUser[n.user]+n.slots > q.UserSlots:
		return "User has reached the per-user job slot limit of the queue"
	}
	return ""
}

// licenceObstacle says which licence has run out, if one has.
func (c *Cluster) licenceObstacle(b *bucket) string {
	for _, name := range slices.Sorted(maps.Keys(b.licences)) {
		if c.licencesInUse[name]+b.licences[name] > c.opts.Licences[name] {
			return unreserved + name + ")"
		}
	}
	return ""
}

// exclusion says why a host is no candidate, if so. As mem and tmp in select[]
// are what is free now, a host that is only busy can be none.
func (b *bucket) exclusion(h *host) string {
	switch {
	case !allows(b.queue.Hosts, h.Name):
		return "Not usable to the queue"
	case b.hosts != "" && !slices.Contains(strings.Fields(b.hosts), h.Name):
		return "Not specified in job submission"
	case h.state == HostClosed:
		return "Closed by LSF administrator"
	case h.state == HostUnreachable:
		return "Unable to reach slave batch server"
	case h.state == HostDown:
		return "Load information unavailable"
	case b.gpus > h.GPUs || b.selects != nil && !b.selects(h).holds():
		return reasonSelection
	}
	return ""
}

// shortage says why a candidate has no room for that many slots, if so.
func (n *need) shortage(h *host, slots int) string {
	switch {
	case h.slots >= h.CPUs:
		return reasonHostFull
	case slots > h.CPUs:
		return "Not enough processors to meet the job's spanning requirement"
	case h.slots+slots > h.CPUs:
		return reasonFewSlots
	case h.memory+n.memory.total(slots) > h.MemoryMiB:
		return unreserved + "mem)"
	case h.scratch+n.scratch.total(slots) > h.ScratchMiB:
		return unreserved + "tmp)"
	case h.gpus+n.totalGPUs(slots) > h.GPUs:
		return unreserved + "ngpus_physical)"
	}
	return ""
}

// hostReason counts the hosts that a pending job cannot use for one reason.
type hostReason struct {
	text      string
	hosts     int
	candidate bool
}

// hostReasons returns the reasons that hosts give, the commonest first.
func (c *Cluster) hostReasons(b *bucket) []hostReason {
	var reasons []hostReason
	for _, h := range c.hosts {
		text := b.exclusion(h)
		candidate := text == ""
		if candidate {
			text = cmp.Or(b.shortage(h, times(b.oneHost, b.slots)), reasonFewSlots)
		}
		if c.volclava() {
			if _, resource, ok := strings.Cut(text, "(Resource: "); ok {
				text = "Job requirements for reserving resource (" + resource + " not satisfied"
			} else if candidate && b.slots > h.CPUs && h.slots < h.CPUs {
				text = reasonFewSlots
			} else if text == reasonSelection && h.slots >= h.CPUs {
				text = reasonHostFull
			}
		}
		i := slices.IndexFunc(reasons, func(r hostReason) bool { return r.text == text })
		if i < 0 {
			i, reasons = len(reasons), append(reasons, hostReason{text: text, candidate: candidate})
		}
		reasons[i].hosts++
	}
	slices.SortStableFunc(reasons, func(a, b hostReason) int { return b.hosts - a.hosts })
	return reasons
}

// pendReason returns the key reason of a job that is shown with that status.
func (c *Cluster) pendReason(j *job, shown Status) string {
	b := j.bucket
	switch {
	case !shown.waiting():
		return ""
	case j.forcedReason != "":
		return strings.TrimSuffix(j.forcedReason, ";")
	case shown == Held && j.heldByAdmin:
		return "Job was suspended by LSF admin or root while pending"
	case shown == Held:
		return "Job was suspended by the user while pending"
	case b == nil && j.Status == Pending && j.Starts > 0:
		return "Requeued job is waiting for rescheduling"
	case b == nil:
		return cmp.Or(j.dependency.obstacle(), when(j.array != nil && j.array.isFull(), reasonArrayLimit), reasonNew)
	case b.reasonTurn != c.turn:
		b.reason, b.reasonTurn = cmp.Or(b.queueObstacle(), c.licenceObstacle(b), c.keyHostReason(b)), c.turn
	}
	return b.reason
}

func (c *Cluster) keyHostReason(b *bucket) string {
	reasons := c.hostReasons(b)
	i := slices.IndexFunc(reasons, func(r hostReason) bool { return r.candidate })
	if !c.volclava() && (i < 0 || c.opts.Quirks.BusyLooksUnsuitable) {
		return reasonUnsuitable
	}
	return reasons[max(i, 0)].text
}
