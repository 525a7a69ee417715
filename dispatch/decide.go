package dispatch

import (
	"slices"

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

// writes reports whether the action changes a container's state upstream.
func (a action) writes() bool {
	return a == lock || a == start || a == unlock || a == cancel || a == finish
}

const (
	// killEvery is the poll intervals between two kills of one job.
	killEvery = 3
	// ordinaryKillRounds is after how many kills a job is taken to be beyond reach.
	ordinaryKillRounds = 5
	// shutOutSettles is for how many settle times a job may find no host,
	// before the hosts that it was told to keep off are taken to be why.
	shutOutSettles = 3
	// lastAttemptToProtect leaves a container attempts for other trouble, since
	// each withdrawal from a host that destroys containers uses one up.
	lastAttemptToProtect = 4
)

// A decision says what to do and why. Without a reason, the last one stands.
type decision struct {
	action action
	reason Reason
	jobs   []queue.Job // Those to kill or release.
	force  bool
	// needsSizes is set if only a new reading of the hosts' sizes is awaited.
	needsSizes bool
	// recheckAt is the first moment at which time alone, or more snapshots like
	// the last, may change the decision. Zero means that only news can. Most
	// decisions are of that kind, which is why a pass costs only what changed.
	recheckAt moment
}

// decide is the whole policy for one container. It does no I/O, reads no clock
// and changes nothing.
func decide(f *facts) decision {
	d := choose(f)
	givesUp := d.action == unlock || d.action == cancel
	switch {
	case givesUp && f.rival: // The lock that we would give up may be the rival's by now.
		return waitAPoll(f, ReasonRival)
	case (givesUp || d.action == finish) && !f.justRead:
		d = decision{action: read} // The container may have ended by itself.
	}
	if f.now < f.retryAt && d.action != kill && d.action != lock && d.action != retire {
		return waitAPoll(f, d.reason) // A kill may come due before retryAt.
	}
	if d.action != wait && d.action != lock && d.action != retire {
		d.recheckAt = f.now // It may cease to apply while it waits for a worker.
	}
	return d
}

// waitAPoll is a wait that is looked at again with the next snapshot or tick.
func waitAPoll(f *facts, reason Reason) decision {
	return decision{action: wait, reason: reason, recheckAt: f.now}
}

func choose(f *facts) decision {
	switch {
	case f.State == "" || f.stale:
		return decision{action: read}
	case !f.ours() && f.mayHaveJob():
		return unheldWithJob(f)
	case !f.ours():
		return unheldWithoutJob(f)
	case f.State == Locked && f.starter && f.job().Started:
		return decision{action: start}
	case f.Priority <= 0 && f.mayHaveJob():
		return unwanted(f)
	case len(f.alive) > 0:
		return wantedWithJob(f)
	case len(f.searches) > 0:
		return wantedWithUnlistedJob(f)
	}
	return heldWithoutJob(f)
}

// unheldWithJob deals with a job whose container we do not hold.
func unheldWithJob(f *facts) decision {
	settled := f.now.since(f.changedAt) >= f.rules.settle
	onlyPending := len(f.alive) > 0 && len(pending(f.alive)) == len(f.alive)
	switch {
	case !f.State.finished() && len(f.alive) > 0 && !f.justRead && f.now.since(f.asOf) > f.rules.settle/2:
		return decision{action: read} // No poll tells us what becomes of it.
	case f.Foreign:
		return waitAPoll(f, ReasonForeign)
	case f.State == NotFound && f.asOf.since(f.changedAt) < f.rules.settle:
		return waitAPoll(f, ReasonNotFound)
	case f.State == NotFound:
		return killJobs(f, f.killable(), ReasonNotFound)
	case f.withdrawn && f.State == Queued:
		return killJobs(f, f.killable(), ReasonWithdrawn)
	case settled || f.kills.has(f.job()) || f.endedByUs:
		return killJobs(f, f.killable(), ReasonLeftover)
	case onlyPending && f.listedAt > f.changedAt:
		return killJobs(f, f.alive, ReasonLeftover)
	}
	// The job may have ended the container itself, and be cleaning up.
	return waitAPoll(f, ReasonLeftover)
}

// unheldWithoutJob deals with a container that we do not hold and that has no job alive.
func unheldWithoutJob(f *facts) decision {
	switch {
	case f.Foreign:
		return decision{action: retire, reason: ReasonForeign}
	case f.needsSpec && f.spec == nil:
		return decision{action: load}
	case len(f.kept) > 0 && f.listedAt > f.releasedAt:
		return decision{action: release, reason: ReasonLeftover, jobs: f.kept}
	case f.State != Queued:
		return decision{action: retire, reason: ReasonNotFound}
	case f.Priority <= 0:
		return decision{action: retire, reason: ReasonOnHold}
	case !f.inLine:
		return decision{action: retire, reason: ReasonInLine}
	}
	return decision{action: lock}
}

// unwanted deals with a held container of priority zero that may have a job.
func unwanted(f *facts) decision {
	switch {
	case f.State == Running && f.beyondReach():
		return decision{action: cancel, reason: ReasonNotWanted}
	case f.otherUser() != "":
		return waitAPoll(f, ReasonOtherUser)
	}
	return killJobs(f, f.killable(), ReasonNotWanted)
}

// wantedWithJob deals with a wanted container whose job is listed.
func wantedWithJob(f *facts) decision {
	job := f.job()
	if d := killJobs(f, pendingCopies(f, job), ReasonDuplicate); d.action == kill {
		return d
	}
	if job.Stuck {
		return killJobs(f, []queue.Job{job}, ReasonStuck)
	}
	reason := f.jobReason(job)
	waits := job.Phase == queue.Pending && f.State == Locked
	switch {
	case f.spec == nil && (f.needsSpec || waits && (job.Wait == queue.WaitNoHost || f.endangered)):
		return decision{action: load, reason: reason}
	case !waits || !f.listingFresh:
	case job.Wait == queue.WaitNever && f.stuckFor >= f.rules.settle:
		return decision{action: cancel, reason: ReasonCannotStart}
	case job.Wait == queue.WaitNoHost && f.tooBig():
		return decision{action: cancel, reason: ReasonTooBig}
	case f.rules.PendingTime > 0 && f.pendedFor >= f.rules.PendingTime && countsAsPending(job):
		return decision{action: cancel, reason: ReasonPendingTooLong}
	case job.Wait != queue.WaitHeld && needsProtection(f),
		f.shutOut && f.spec.withdrawableAt(f.Attempt) && findsNoHost(job.Wait) && f.stuckFor >= shutOutSettles*f.rules.settle:
		return decision{action: unlock, reason: ReasonWithdrawn}
	case job.Wait == queue.WaitNoHost && f.tooBigAfter(f.stuckFor):
		return decision{action: wait, reason: reason, recheckAt: f.now, needsSizes: true}
	}
	return decision{action: wait, reason: reason, recheckAt: recheckOfJob(f, job)}
}

// findsNoHost reports whether a wait may be for want of any usable host. Some
// schedulers give no reasons at all.
func findsNoHost(w queue.Wait) bool {
	return w == queue.WaitNoHost || w == queue.WaitHostsDown || w == ""
}

// pendingCopies returns the jobs that can safely be killed because job will do.
func pendingCopies(f *facts, job queue.Job) []queue.Job {
	switch {
	case len(f.alive) < 2:
		return nil
	case f.State == Locked && f.kills.has(job):
		return nil // It started as we killed it, so it is dying and replaces no other.
	case f.State == Running && job.Phase == queue.Pending:
		return nil // The snapshot is behind, and any of them may be the one that runs it.
	}
	return slices.DeleteFunc(pending(f.alive), func(j queue.Job) bool { return j.ID == job.ID })
}

// needsProtection reports whether a job that has yet to start should be taken
// back. Its container is unlocked first, so that no kill can hit work that runs.
func needsProtection(f *facts) bool {
	return f.endangered && f.State == Locked && f.spec.withdrawableAt(f.Attempt) && f.Attempt <= lastAttemptToProtect
}

// recheckOfJob says when time alone may end the wait of a listed job.
func recheckOfJob(f *facts, job queue.Job) moment {
	switch {
	case len(f.alive) > 1:
		return f.now
	case job.Phase != queue.Pending:
		return 0
	case f.State == Running, f.excluded && findsNoHost(job.Wait), f.endangered, job.Wait == queue.WaitNoHost, job.Wait == queue.WaitNever:
		return f.now
	case f.rules.PendingTime > 0 && countsAsPending(job):
		// The watch can catch up by a poll interval or two, but runs no faster than the clock.
		return f.now.plus(max(f.rules.PendingTime-f.pendedFor-f.rules.polls(2), 0))
	}
	return 0
}

// wantedWithUnlistedJob deals with a wanted container whose job may be alive.
func wantedWithUnlistedJob(f *facts) decision {
	switch {
	case f.needsSpec && f.spec == nil:
		return decision{action: load, reason: f.searchReason()}
	case f.job().Phase == queue.Accepted && needsProtection(f):
		return decision{action: unlock, reason: ReasonWithdrawn}
	}
	return waitAPoll(f, f.searchReason())
}

// heldWithoutJob deals with a held container that is known to have no job alive.
func heldWithoutJob(f *facts) decision {
	reason := ReasonJobEnded
	if f.Priority <= 0 {
		reason = ReasonNotWanted
	}
	switch {
	case !f.justRead && f.hadJob && f.unexplained:
		return decision{action: read, reason: reason} // Its job ended before this process began.
	case !f.justRead:
		return decision{action: read} // A job may have come and gone unseen.
	case f.spec == nil && (f.needsSpec || f.job().Cause == queue.CauseMemoryLimit):
		return decision{action: load} // To judge its death, or to say how much it had asked for.
	case f.State == Running:
		return decision{action: finish, reason: reason}
	case f.hadJob && f.keepLock && f.Priority > 0:
		return underSameLock(f)
	case f.hadJob || f.Priority <= 0:
		return decision{action: unlock, reason: reason}
	case f.spec == nil:
		return decision{action: load}
	case f.spec.Unrunnable != "":
		return decision{action: cancel, reason: ReasonUnrunnable}
	case f.refusal != nil && f.refusal.final:
		return decision{action: cancel, reason: ReasonRefused}
	}
	return decision{action: submit}
}

// underSameLock prepares a second job for one attempt. A back end that keeps
// ended jobs has room for only one, so the dead one must first leave its listing.
func underSameLock(f *facts) decision {
	var reason Reason
	if f.earlyDeaths >= deathsToKeepLock {
		reason = ReasonJobsDying
	}
	switch {
	case len(f.kept) == 0:
		return decision{action: resubmit, reason: reason}
	case f.listedAt > f.releasedAt:
		return decision{action: release, reason: reason, jobs: f.kept}
	}
	return waitAPoll(f, reason)
}

// killJobs asks for jobs to be killed, unless that was done too recently.
func killJobs(f *facts, jobs []queue.Job, reason Reason) decision {
	recently := f.kills != nil && f.now.since(f.kills.at) < f.rules.polls(killEvery)
	anyNew := slices.ContainsFunc(jobs, func(j queue.Job) bool { return !f.kills.has(j) })
	if len(jobs) == 0 || !f.listingFresh || recently && !anyNew {
		return waitAPoll(f, reason)
	}
	// Force can leave processes running, which must not meet a later attempt.
	force := f.State.finished() && f.beyondReach() && !anyNew
	return decision{action: kill, reason: reason, jobs: jobs, force: force}
}
