package dispatch

import "github.com/lsf-dispatch/lsf-dispatch/queue"

// deadlock is the suspicion that supervisors hold every slot that we can get,
// while they wait for children that need one.
type deadlock struct {
	since    moment // Since when only supervisors have been running.
	declared bool   // That has lasted a settle time.
	crowding bool   // They take up much of the cluster, or its size is unknown.
}

// explains reports whether the deadlock is the likely cause of a job's wait. A
// cluster that is busy with other people's work is no deadlock.
func (d deadlock) explains(w queue.Wait) bool {
	return d.declared && (w == queue.WaitLimit || w == queue.WaitBusy && d.crowding)
}

// sampleSize is how many running containers' specs one look may ask for. One
// ordinary container is enough to rule a deadlock out.
const sampleSize = 20

func (l *loop) seekDeadlock() {
	was := l.deadlock
	if used, only := l.onlySupervisors(); !only {
		l.deadlock = deadlock{}
	} else if was.since == 0 {
		l.deadlock.since = l.now()
	} else {
		l.deadlock.declared = l.now().since(was.since) >= l.opts.SettleTime
		l.deadlock.crowding = 2*used.CPUs >= l.hosts.total.CPUs || 2*used.Memory >= max(l.hosts.total.Memory, 1)
	}
	if now := l.deadlock; now.declared != was.declared || now.declared && now.crowding != was.crowding {
		l.touchHeld()
	}
}

// onlySupervisors reports whether work waits while nothing but supervisors
// runs, and what they use.
func (l *loop) onlySupervisors() (used Size, only bool) {
	if l.jobs.phases[queue.Pending] == 0 && len(l.upstream.line) == 0 {
		return used, false
	}
	var unknown []*entry
	for job := range l.jobs.snapshot.All() {
		if job.Phase == queue.Pending || !job.Alive() {
			continue
		}
		switch e := l.entries[job.Container]; {
		case e == nil || !e.ours() || e.spec != nil && !e.spec.Supervisor:
			return used, false
		case e.spec != nil:
			used.CPUs, used.Memory, only = used.CPUs+e.spec.CPUs, used.Memory+e.spec.Memory, true
		case len(unknown) < sampleSize:
			unknown = append(unknown, e)
		}
	}
	for _, e := range unknown {
		e.sampled = true
		l.touch(e)
	}
	return used, only && len(unknown) == 0
}
