package fakelsf

import (
	"cmp"
	"slices"
	"time"
)

// Status is a job's state, as bjobs prints it.
type Status string

// The states that jobs reach by themselves.
const (
	Pending         Status = "PEND"
	Held            Status = "PSUSP"
	Running         Status = "RUN"
	UserSuspended   Status = "USUSP"
	SystemSuspended Status = "SSUSP"
	Unknown         Status = "UNKWN"
	Zombie          Status = "ZOMBI"
	Done            Status = "DONE"
	Exited          Status = "EXIT"
)

// Finished reports whether s is DONE or EXIT.
func (s Status) Finished() bool { return s == Done || s == Exited }

func (s Status) waiting() bool { return s == Pending || s == Held }

// Job is the truth about a job, whatever bjobs says.
type Job struct {
	ID     int
	Index  int // Its place in a job array, whose elements share an ID, or 0.
	Serial int // Unlike ID, never reused.
	Name   string
	User   string
	Queue  string

	Args   []string // bsub's command line.
	Script string   // bsub's standard input, or its command.
	Env    []string // What bsub passed on.
	Umask  string   // bsub's, in octal.

	CPUs           int
	MemoryMiB      int64 // From rusage[], as written.
	MemoryLimitMiB int64 // From -M, for the whole job.
	RunLimit       time.Duration

	Status        Status
	PendReason    string
	Host          string // The first host of its latest start.
	ExitCode      int    // 0 also for a job that never ran.
	ExitReason    string // A keyword such as TERM_OWNER, or empty.
	PeakMemoryMiB int64

	Submitted, Started, Ended time.Time

	Starts    int  // More than one after a requeue.
	Alive     bool // Its processes run, which they may do after EXIT.
	Forgotten bool // LSF no longer knows it.
}

type job struct {
	Job
	heapPlace
	*submission
	queue *batchQueue
	rank  int // Its place in line.

	bucket       *bucket  // Set while it competes for room.
	shares       []share  // Set while it holds room.
	process      *process // Set from its start until LSF learns of its end.
	processes    int      // Those that run, of any start.
	array        *array
	hasPlace     bool // It counts toward its array's limit.
	forcedReason string
	heldByAdmin  bool
	changes      []change
	requests     string // What bhist -l says of the signals that people asked for.
}

// change records the status that a job had until some time.
type change struct {
	until time.Time
	was   Status
}

func (j *job) Before(other *job) bool { return j.compare(other) < 0 }

// compare orders jobs as the scheduler serves them.
func (j *job) compare(other *job) int {
	return cmp.Or(other.queue.Priority-j.queue.Priority, other.priority-j.priority, j.rank-other.rank)
}

// statusAt returns the status at t, which is empty before the submission.
func (j *job) statusAt(t time.Time) Status {
	if j.Submitted.After(t) {
		return ""
	}
	for _, ch := range j.changes {
		if ch.until.After(t) {
			return ch.was
		}
	}
	return j.Status
}

func (c *Cluster) setStatus(j *job, s Status) {
	c.countPending(j, -1)
	if j.Status != "" {
		j.changes = append(j.changes, change{c.now, j.Status})
	}
	j.Status = s
	c.countPending(j, +1)
	if s != Pending {
		c.leaveBucket(j)
	}
	if s == Held || s.Finished() {
		c.leavePlace(j)
	}
	c.wakeDependents(j)
}

func (c *Cluster) countPending(j *job, n int) {
	if j.Status.waiting() {
		c.pending += n
		c.pendingByUser[j.User] += n
	}
}

// takeID returns the next id that is not in use, or 0 if all are.
func (c *Cluster) takeID() int {
	for range c.opts.MaxJobID {
		if c.nextID > c.opts.MaxJobID {
			c.nextID = 1
		}
		id := c.nextID
		c.nextID++
		if c.byID[id] == nil {
			return id
		}
	}
	return 0
}

// admit enters a job, which has its id, in the tables.
func (c *Cluster) admit(j *job, s Status) {
	c.serial++
	c.seq++
	j.Serial, j.rank, j.Submitted = c.serial, c.seq, c.now
	j.Queue, j.CPUs, j.MemoryMiB = j.queue.Name, j.need.slots, j.need.memory.mib
	c.jobs = append(c.jobs, j)
	if c.byID[j.ID] == nil { // An array's first element stands for it.
		c.byID[j.ID] = j
	}
	if j.dependency != nil {
		for _, other := range j.dependency.on {
			other.dependents = append(other.dependents, j)
		}
	}
	c.setStatus(j, s)
	c.record(j, Event{Kind: JobSubmitted, By: j.User})
}

// finish ends a job as far as LSF is concerned. Its processes may run on.
func (c *Cluster) finish(j *job, s Status, code int) {
	c.vacate(j)
	j.ExitCode, j.Ended = code, c.now
	c.setStatus(j, s)
	c.finished = append(c.finished, j)
	c.record(j, Event{Kind: JobEnded})
	if j.ended != nil {
		close(j.ended)
	}
}

// requeue puts a started job back in line at once, and kills what is left of it.
func (c *Cluster) requeue(j *job) {
	c.abort(j.process)
	c.vacate(j)
	j.ExitReason = ""
	c.setStatus(j, Pending)
	c.record(j, Event{Kind: JobRequeued})
	c.enqueue(j)
}

// clean forgets the jobs that finished a clean period ago.
func (c *Cluster) clean() {
	for len(c.finished) > 0 && c.now.Sub(c.finished[0].Ended) >= c.opts.CleanPeriod {
		c.forget(c.finished[0])
		c.finished[0] = nil
		c.finished = c.finished[1:]
	}
	if c.opts.NoHistory && c.dropped > len(c.jobs)/2 {
		c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool { return j.Forgotten && !j.Alive })
		c.dropped = 0
	}
}

func (c *Cluster) forget(j *job) {
	if !j.Forgotten {
		j.Forgotten = true
		if j.array != nil {
			j.array.remembered--
		}
		if j.array == nil || j.array.remembered == 0 {
			delete(c.byID, j.ID)
		}
		c.dropped++
		c.record(j, Event{Kind: JobForgotten})
	}
}

// Jobs returns every job that was ever submitted, oldest first. With
// [Options.NoHistory], it leaves out those that are forgotten and not alive.
func (c *Cluster) Jobs() []Job {
	c.lock()
	defer c.unlock()
	jobs := make([]Job, 0, len(c.jobs))
	for _, j := range c.jobs {
		if !c.opts.NoHistory || !j.Forgotten || j.Alive {
			jobs = append(jobs, c.truth(j))
		}
	}
	return jobs
}

// Job returns the job that LSF now knows by id, if there is one. Of an array
// it returns the first element, on which the other methods that take an id also act.
func (c *Cluster) Job(id int) (Job, bool) {
	c.lock()
	defer c.unlock()
	if j := c.byID[id]; j != nil {
		return c.truth(j), true
	}
	return Job{}, false
}

func (c *Cluster) truth(j *job) Job {
	truth := j.Job
	truth.PendReason = c.pendReason(j, j.Status)
	return truth
}
