package fakelsf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"
)

// HostState is the condition of a host.
type HostState string

// The states of a host. Only HostOK starts jobs.
const (
	HostOK HostState = "ok"
	// HostClosed lets its jobs run on, as after badmin hclose.
	HostClosed HostState = "closed"
	// HostUnreachable shows its jobs as UNKWN, and as ZOMBI once killed. They
	// run on. Their signals and their ends wait until the host is back.
	HostUnreachable HostState = "unreachable"
	// HostDown is HostUnreachable with its processes dead. Jobs submitted
	// with -r are requeued; the others turn EXIT when the host is back.
	HostDown HostState = "down"
)

// QueueState is the condition of a queue.
type QueueState string

// The states of a queue.
const (
	QueueOpen     QueueState = "open"
	QueueClosed   QueueState = "closed"   // It refuses jobs.
	QueueInactive QueueState = "inactive" // It accepts jobs but starts none.
)

// DaemonState is the condition of mbatchd, which answers the b* commands.
type DaemonState string

// The states of mbatchd. Unless it is up, commands try again every 10 s, for
// ever or LSB_NTRIES times. Jobs run on. A restart is DaemonDown, then DaemonUp.
const (
	DaemonUp DaemonState = "up"
	// DaemonDown refuses connections: a request has no effect.
	DaemonDown DaemonState = "down"
	// DaemonStalled takes requests but does not answer. Every try takes effect
	// when it is up again, even if the caller is long gone.
	DaemonStalled DaemonState = "stalled"
)

func (h *host) reachable() bool { return h.state == HostOK || h.state == HostClosed }

// SetDaemon stops, stalls or resumes mbatchd.
func (c *Cluster) SetDaemon(state DaemonState) error {
	if err := oneOf(state, DaemonUp, DaemonDown, DaemonStalled); err != nil {
		return err
	}
	c.lock()
	defer c.unlock()
	c.daemon = state
	if state == DaemonUp {
		for _, land := range c.backlog {
			land()
		}
		c.reschedule = true
	}
	if state != DaemonStalled {
		c.backlog = nil
	}
	return nil
}

// SetHost changes the state of a host.
func (c *Cluster) SetHost(name string, state HostState) error {
	if err := oneOf(state, HostOK, HostClosed, HostUnreachable, HostDown); err != nil {
		return err
	}
	c.lock()
	defer c.unlock()
	h := c.hostByName[name]
	if h == nil {
		return fmt.Errorf("there is no host %q", name)
	}
	h.state, c.reschedule = state, true
	for _, j := range c.jobs {
		if p := j.process; p != nil && p.host == h {
			c.followHost(p)
		}
	}
	if h.reachable() {
		for _, do := range h.stored {
			do()
		}
		h.stored = nil
	}
	return nil
}

// followHost brings a started job into line with the state of its host.
func (c *Cluster) followHost(p *process) {
	j := p.job
	switch {
	case p.host.reachable():
		if j.Status == Unknown {
			c.setStatus(j, j.changes[len(j.changes)-1].was)
		}
		c.reap(p)
		return
	case p.host.state == HostDown && j.rerunnable && j.ExitReason == "":
		c.requeue(j)
		return
	case j.Status != Unknown && j.Status != Zombie:
		c.setStatus(j, Unknown)
	}
	if p.host.state == HostDown {
		c.signal(p, syscall.SIGKILL, "")
	}
}

// SetQueue changes the state of a queue.
func (c *Cluster) SetQueue(name string, state QueueState) error {
	if err := oneOf(state, QueueOpen, QueueClosed, QueueInactive); err != nil {
		return err
	}
	c.lock()
	defer c.unlock()
	q := c.queue(name)
	if q == nil {
		return fmt.Errorf("there is no queue %q", name)
	}
	q.Closed, q.Inactive, c.reschedule = state == QueueClosed, state == QueueInactive, true
	return nil
}

// Add puts a job in the cluster without bsub, its limits or its faults, and
// returns the id. It is how to load many jobs, or another user's namesake.
//
// It reads ID, Name, User, Queue, Script, Env, CPUs, MemoryMiB, MemoryLimitMiB,
// RunLimit, Status, PendReason, Host, ExitCode and ExitReason; all may be zero.
// A job with no Status competes like any other. A started one is put on Host,
// or on each host in turn, room or not. A job with no Script has no [Body].
func (c *Cluster) Add(spec Job) (int, error) {
	c.lock()
	defer c.unlock()
	status := cmp.Or(spec.Status, Pending)
	q, h := c.queue(cmp.Or(spec.Queue, c.queues[0].Name)), c.hosts[c.serial%len(c.hosts)]
	if spec.Host != "" {
		h = c.hostByName[spec.Host]
	}
	switch {
	case q == nil:
		return 0, fmt.Errorf("there is no queue %q", spec.Queue)
	case h == nil:
		return 0, fmt.Errorf("there is no host %q", spec.Host)
	case spec.ID < 0 || c.byID[spec.ID] != nil:
		return 0, fmt.Errorf("job id %d is not free", spec.ID)
	case spec.ID == 0:
		if spec.ID = c.takeID(); spec.ID == 0 {
			return 0, errors.New("no job id is free")
		}
	}
	j := &job{queue: q, forcedReason: spec.PendReason, submission: &submission{}, Job: Job{
		ID: spec.ID, Name: spec.Name, User: cmp.Or(spec.User, "root"), Script: spec.Script, Env: spec.Env,
		MemoryLimitMiB: spec.MemoryLimitMiB, RunLimit: spec.RunLimit,
	}}
	j.priority = c.opts.MaxUserPriority / 2
	j.need = need{queue: q, user: j.User, slots: max(spec.CPUs, 1), oneHost: true, memory: amount{mib: spec.MemoryMiB}}
	c.admit(j, Pending)
	switch {
	case status == Pending:
		c.enqueue(j)
	case status.Finished():
		j.Host, j.ExitReason = spec.Host, spec.ExitReason
		c.finish(j, status, spec.ExitCode)
	case status == Held:
		c.setStatus(j, Held)
	default:
		c.start(j, []share{{h, j.CPUs}})
		if status != Running {
			c.setStatus(j, status)
		}
	}
	return j.ID, nil
}

// End kills an unfinished job at once. It is DONE if code is 0 and reason is
// empty, and otherwise EXIT. The reason is a keyword such as TERM_PREEMPT.
func (c *Cluster) End(id, code int, reason string) error {
	return c.control(id, "unfinished", func(j *job) bool {
		if j.Status.Finished() {
			return false
		}
		c.abort(j.process)
		if j.ExitReason = reason; code == 0 && reason == "" {
			c.finish(j, Done, 0)
		} else {
			c.finish(j, Exited, code)
		}
		return true
	})
}

// Suspend makes a running job SSUSP, as load or preemption does, and holds a
// pending one, as an administrator does.
func (c *Cluster) Suspend(id int) error {
	return c.control(id, "pending or running", func(j *job) bool { return c.suspend(j, SystemSuspended, "root") })
}

// Resume undoes Suspend, bstop and bsub -H.
func (c *Cluster) Resume(id int) error {
	return c.control(id, "suspended", func(j *job) bool { return c.resume(j, "root") })
}

// Requeue sends a started job the signals of bkill. Once its processes are
// gone it pends under the same id, whatever their exit code.
func (c *Cluster) Requeue(id int) error {
	return c.control(id, "started", func(j *job) bool { return c.beginRequeue(j, "root") })
}

func (c *Cluster) beginRequeue(j *job, by string) bool {
	p := j.process
	if p == nil {
		return false
	}
	p.requeued = true
	c.noteRequest(j, "REQUEUE_PEND", by)
	c.onHost(p, func() { c.terminate(p, by) })
	return true
}

// SetPendReason keeps a pending job from starting and makes it show reason,
// until it is called again with an empty one.
func (c *Cluster) SetPendReason(id int, reason string) error {
	return c.control(id, "pending", func(j *job) bool {
		if !j.Status.waiting() {
			return false
		}
		j.forcedReason = reason
		c.leaveBucket(j)
		c.enqueue(j)
		return true
	})
}

// Forget makes a job vanish with no record of its end. If it is unfinished,
// its processes are killed.
func (c *Cluster) Forget(id int) error {
	return c.control(id, "known", func(j *job) bool {
		if !j.Status.Finished() {
			c.abort(j.process)
			c.finish(j, Exited, 0)
		}
		c.forget(j)
		return true
	})
}

// control applies do, which reports whether the job was in the state wanted.
func (c *Cluster) control(id int, wanted string, do func(*job) bool) error {
	c.lock()
	defer c.unlock()
	j := c.byID[id]
	if j == nil {
		return fmt.Errorf("there is no job %d", id)
	}
	if !do(j) {
		return fmt.Errorf("job %d is %s, not %s", id, j.Status, wanted)
	}
	return nil
}

func (c *Cluster) suspend(j *job, as Status, by string) bool {
	switch j.Status {
	case Pending:
		j.heldByAdmin = c.isAdmin(by)
		c.setStatus(j, Held)
	case Running:
		c.setStatus(j, as)
		c.signal(j.process, syscall.SIGSTOP, by)
	default:
		return false
	}
	return true
}

func (c *Cluster) resume(j *job, by string) bool {
	switch j.Status {
	case Held:
		c.setStatus(j, Pending)
		c.enqueue(j)
	case UserSuspended, SystemSuspended:
		c.setStatus(j, Running)
		c.signal(j.process, syscall.SIGCONT, by)
	default:
		return false
	}
	return true
}

func oneOf[T ~string](value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%q is none of %v", value, choices)
}
