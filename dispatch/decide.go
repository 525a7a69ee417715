package dispatch

import (
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

type action uint8

const (
	wait     action = iota
	read            // Get the container.
	load            // Load its spec.
	lock            // Lock it, then submit, as soon as admit lets it.
	submit          // Submit, as soon as admit lets it.
	resubmit        // Forget its dead job and keep the lock.
	kill
	start
	unlock
	cancel
	finish
	release
	note
	promote
	retire // Nothing is left to do.
)

func (a action) String() string {
	return [...]string{"wait", "read", "load", "lock", "submit", "resubmit", "kill", "start",
		"unlock", "cancel", "finish", "release", "note", "promote", "retire"}[a]
}

const (
	killEvery     = 3 // Poll intervals between kills of one job.
	severalRounds = 5 // Kills after which a job is taken to be beyond reach.
)

// A view is all that a decision depends on.
type view struct {
	*entry
	opts *Options
	now  moment

	alive    []queue.Job // Listed and not ended, oldest first.
	leftover []queue.Job // Ended, and kept by a back end that wants them released.
	listedAt moment      // When the snapshot's refresh began.
	current  bool        // The snapshot is recent enough to kill by its ids.

	stuckFor  time.Duration // How long good snapshots have shown the job's wait.
	pendedFor time.Duration // How long it has pended, outages and holds apart.
	hosts     *hostSizes
	deadlock  deadlock

	starter   bool // The upstream must be told when a container starts.
	keepLock  bool // Its job died early through the site's fault.
	needsSpec bool // Something cannot be counted without its spec.
}

// A decision says what to do and why. Without a reason, the last one stands.
type decision struct {
	action action
	reason Reason
	jobs   []queue.Job // Those to kill or release.
	force  bool
}

// decide is the whole policy for one container. It does no I/O, reads no clock
// and changes nothing.
func decide(v view) decision {
	d := choose(v)
	writes := d.action == unlock || d.action == cancel || d.action == finish
	if writes && !v.read {
		d = decision{action: read} // The container may have ended by itself.
	}
	if v.now < v.retryAt && d.action != kill && d.action != lock && d.action != retire {
		return decision{action: wait, reason: d.reason}
	}
	return d
}

func choose(v view) decision {
	switch {
	case v.State == "" || v.stale:
		return decision{action: read}
	case !v.ours() && v.mayHaveJob():
		return unheld(v)
	case !v.ours():
		return idle(v)
	case v.State == Locked && v.starter && v.job().Started:
		return decision{action: start}
	case v.Priority <= 0 && v.mayHaveJob():
		return unwanted(v)
	case len(v.alive) > 0:
		return inStep(v)
	case v.needsSpec && v.spec == nil && len(v.searches) > 0:
		return decision{action: load, reason: v.searchReason()}
	case len(v.searches) > 0:
		return decision{action: wait, reason: v.searchReason()}
	}
	return jobless(v)
}

// unheld deals with a job whose container we do not hold.
func unheld(v view) decision {
	settled := v.now-v.changed >= v.opts.SettleTime
	switch {
	case !v.State.finished() && len(v.alive) > 0 && !v.read && v.now-v.asOf > v.opts.SettleTime/2:
		return decision{action: read} // No poll tells us what becomes of it.
	case v.Foreign:
		return decision{action: wait, reason: ReasonForeign}
	case v.State == NotFound && v.asOf-v.changed < v.opts.SettleTime:
		return decision{action: wait, reason: ReasonNotFound}
	case v.State == NotFound:
		return v.kill(v.killable(), ReasonNotFound)
	case settled || v.kills.has(v.job()) || v.cancelledByUs():
		return v.kill(v.killable(), ReasonLeftover)
	case v.listedAt > v.changed && len(v.alive) > 0 && len(pending(v.alive)) == len(v.alive):
		return v.kill(v.alive, ReasonLeftover)
	}
	// The job may have ended the container itself, and be cleaning up.
	return decision{action: wait, reason: ReasonLeftover}
}

// idle deals with a container that we do not hold and that has no job alive.
func idle(v view) decision {
	switch {
	case v.Foreign:
		return decision{action: retire, reason: ReasonForeign}
	case len(v.leftover) > 0:
		return decision{action: release, reason: ReasonLeftover, jobs: v.leftover}
	case v.State != Queued:
		return decision{action: retire, reason: ReasonNotFound}
	case v.Priority <= 0:
		return decision{action: retire, reason: ReasonOnHold}
	case !v.inLine:
		return decision{action: retire, reason: ReasonInLine}
	}
	return decision{action: lock}
}

// unwanted deals with a held container of priority zero that may have a job.
func unwanted(v view) decision {
	if v.State == Running && v.beyondReach() {
		return decision{action: cancel, reason: ReasonNotWanted}
	}
	return v.kill(v.killable(), ReasonNotWanted)
}

// inStep deals with a wanted container whose job is listed.
func inStep(v view) decision {
	job := v.job()
	// While a Running container's jobs all show as pending, the snapshot is
	// behind, and any of them may be the one that runs it.
	// A copy that started as we killed it is dying, and replaces no other.
	if len(v.alive) > 1 && (v.State == Locked && !v.kills.has(job) || v.State == Running && job.Phase != queue.Pending) {
		copies := slices.DeleteFunc(pending(v.alive), func(j queue.Job) bool { return j.ID == job.ID })
		if d := v.kill(copies, ReasonDuplicate); d.action == kill {
			return d
		}
	}
	reason := v.jobReason(job)
	waits := job.Phase == queue.Pending && v.State == Locked
	switch {
	case v.spec == nil && (v.needsSpec || waits && job.Wait == queue.WaitNoHost):
		return decision{action: load, reason: reason}
	case !waits || !v.current:
	case job.Wait == queue.WaitNever && v.stuckFor >= v.opts.SettleTime:
		return decision{action: cancel, reason: ReasonCannotStart}
	case job.Wait == queue.WaitNoHost && v.tooBig():
		return decision{action: cancel, reason: ReasonTooBig}
	case v.opts.Limits.PendingTime > 0 && v.pendedFor >= v.opts.Limits.PendingTime && countsAsPending(job):
		return decision{action: cancel, reason: ReasonPendingTooLong}
	}
	return decision{action: wait, reason: reason}
}

// jobless deals with a held container that is known to have no job alive.
func jobless(v view) decision {
	reason := ReasonJobEnded
	if v.Priority <= 0 {
		reason = ReasonNotWanted
	}
	switch {
	case !v.read:
		return decision{action: read} // A job may have come and gone unseen.
	case v.spec == nil && v.job().Cause == queue.CauseMemoryLimit:
		return decision{action: load} // To say how much it had asked for.
	case v.State == Running:
		return decision{action: finish, reason: reason}
	case v.hadJob && v.keepLock && v.Priority > 0:
		if v.deaths >= several {
			return decision{action: resubmit, reason: ReasonJobsDying}
		}
		return decision{action: resubmit}
	case v.hadJob || v.Priority <= 0:
		return decision{action: unlock, reason: reason}
	case v.spec == nil:
		return decision{action: load}
	case v.spec.Unrunnable != "":
		return decision{action: cancel, reason: ReasonUnrunnable}
	case v.refusal != nil && v.refusal.final:
		return decision{action: cancel, reason: ReasonRefused}
	}
	return decision{action: submit}
}

// kill asks for jobs to be killed, unless that was done too recently.
func (v view) kill(jobs []queue.Job, reason Reason) decision {
	recently := v.kills != nil && v.now-v.kills.at < killEvery*v.opts.PollInterval
	fresh := slices.ContainsFunc(jobs, func(j queue.Job) bool { return !v.kills.has(j) })
	if len(jobs) == 0 || !v.current || recently && !fresh {
		return decision{action: wait, reason: reason}
	}
	return decision{action: kill, reason: reason, jobs: jobs, force: v.State.finished() && v.beyondReach() && !fresh}
}

// killable returns the jobs whose ids surely still mean them: those listed,
// and one accepted a moment ago. The id of a missing job may be a stranger's.
func (v view) killable() []queue.Job {
	jobs := slices.Clip(v.alive)
	for _, s := range v.searches {
		if s.job.Phase == queue.Accepted && v.now-s.at <= 2*v.opts.PollInterval {
			jobs = append(jobs, s.job)
		}
	}
	return jobs
}

func (v view) mayHaveJob() bool { return len(v.alive) > 0 || len(v.searches) > 0 }

func (v view) beyondReach() bool { return v.kills != nil && v.kills.rounds >= severalRounds }

func (e *entry) cancelledByUs() bool { return e.State == Cancelled && e.verdict != noVerdict }

// job returns the job that stands for the container: of those alive, a started
// one, else the oldest that we have not tried to kill.
func (v view) job() queue.Job {
	if i := slices.IndexFunc(v.alive, func(j queue.Job) bool { return j.Phase != queue.Pending }); i >= 0 {
		return v.alive[i]
	}
	switch i := slices.IndexFunc(v.alive, func(j queue.Job) bool { return !v.kills.has(j) }); {
	case len(v.alive) > 0:
		return v.alive[max(i, 0)]
	case len(v.searches) > 0:
		return v.searches[0].job
	case v.ended != nil:
		return *v.ended
	}
	return queue.Job{}
}

func (v view) searchReason() Reason {
	switch s := v.searches[0]; {
	case s.job.Phase != queue.Accepted || v.now-s.at >= v.opts.SettleTime:
		return ReasonSeekingJob
	case v.State == Running:
		return ReasonRunning
	}
	return ReasonSubmitted
}

var waitReasons = map[queue.Wait]Reason{
	queue.WaitTurn:      ReasonSubmitted,
	queue.WaitBusy:      ReasonClusterBusy,
	queue.WaitLimit:     ReasonSchedulerLimit,
	queue.WaitCondition: ReasonCondition,
	queue.WaitHostsDown: ReasonHostsDown,
	queue.WaitStarting:  ReasonStarting,
	queue.WaitHeld:      ReasonJobHeld,
	queue.WaitNoHost:    ReasonNoSuitableHost,
	queue.WaitNever:     ReasonCannotStart,
}

func (v view) jobReason(job queue.Job) Reason {
	switch {
	case job.Phase == queue.Suspended:
		return ReasonSuspended
	case job.Phase == queue.Unreachable:
		return ReasonHostUnreachable
	case v.State == Running && (job.Phase != queue.Pending || v.listedAt <= v.changed):
		return ReasonRunning
	case job.Phase != queue.Pending:
		return ReasonStarting
	case job.Wait != queue.WaitHeld && job.Wait != queue.WaitNever && v.outgrowsHosts():
		return ReasonNoSuitableHost // Whatever the scheduler says, or fails to.
	case v.deadlock.explains(job.Wait) && !v.supervisor():
		return ReasonDeadlock
	}
	if reason, known := waitReasons[job.Wait]; known {
		return reason
	}
	return ReasonPending
}

func (v view) outgrowsHosts() bool {
	return v.spec != nil && !v.spec.Fits && len(v.hosts.kinds) > 0 && v.hosts.fit(v.spec.Size) == hostsize.TooSmall
}

func (e *entry) supervisor() bool { return e.spec != nil && e.spec.Supervisor }

// tooBig reports whether a job that no host suits has waited long enough to be
// given up. The scheduler says the same of a cluster that is merely busy, so
// sizes decide.
func (v view) tooBig() bool {
	switch fit := v.hosts.fit(v.spec.Size); {
	case v.spec.Fits || fit == hostsize.Fits:
		return false
	case fit == hostsize.MayFit:
		return v.stuckFor >= max(v.opts.UnknownHostGrace, v.opts.SettleTime)
	}
	return v.stuckFor >= v.opts.SettleTime
}

// countsAsPending reports whether a job's wait counts toward Limits.PendingTime.
func countsAsPending(job queue.Job) bool {
	return job.Phase == queue.Pending && job.Wait != queue.WaitHeld && job.Wait != queue.WaitHostsDown
}

func pending(jobs []queue.Job) []queue.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j queue.Job) bool { return j.Phase != queue.Pending })
}
