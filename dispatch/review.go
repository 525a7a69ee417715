package dispatch

import (
	"fmt"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// review draws what follows from the two views together, and tells blame.
func (l *loop) review(e *entry) {
	if e.adopted {
		l.adopt(e)
	}
	jobs := l.jobsOf(e)
	job := jobs.job()
	e.pendingTimer = e.pendingTimer.after(job, l.jobs.watch, min(l.jobs.goodAt.since(l.jobs.began), l.rules.poll))
	if e.started && !e.hostCredited && job.Host != "" {
		e.hostCredited = true
		l.blame.deaths.worked(job.Host, l.now())
	}
	if e.origin != unknownOrigin && l.hasDeathToJudge(e, &jobs) {
		l.judgeDeath(e)
	}
	if e.lockedHere && e.ours() && hasStrayJob(e.State, &jobs, e.submittedAt != 0) {
		e.lockedHere = false
		l.sightRival(fmt.Sprintf("%s has a job that this process did not submit", e.ID))
	}
}

// adopt matches a container that came to us held with its job, or begins to
// look for one.
func (l *loop) adopt(e *entry) {
	e.adopted = false
	jobs := l.jobsOf(e)
	// A kept job is this attempt's, since earlier ones were released before its
	// lock. But a snapshot from before that release still lists them.
	listedSinceRelease := l.jobs.began > e.readSetbacks().releasedAt
	e.hadJob = len(jobs.alive) > 0 || len(jobs.kept) > 0 && listedSinceRelease
	if e.hadJob {
		return
	}
	if e.JobID != "" {
		e.hadJob = true
		l.seek(e, search{job: queue.Job{ID: e.JobID, Container: e.ID, Phase: queue.Missing}})
	}
	// A Locked container may have a later job than the one that was recorded.
	if e.JobID == "" || e.State == Locked {
		s := search{}
		if l.jobs.finder != nil {
			s.looksDue = looksAmongOthers
		}
		l.seek(e, s)
	}
}

// hasDeathToJudge reports whether an entry's job has ended before its container
// started, in a way that may say something of the hosts.
func (l *loop) hasDeathToJudge(e *entry, jobs *jobSet) bool {
	if e.ended == nil || e.deathJudged || e.started || e.withdrawn || e.ended.Started || jobs.mayHaveJob() {
		return false
	}
	switch e.ended.Cause {
	case queue.CauseUnwanted, queue.CauseOwner, queue.CauseAdmin:
		return false // Somebody wanted it stopped.
	case "", queue.CauseVanished:
		// It may well have run, with the record of its start still on its way. An
		// upstream that keeps such records finds that out in Unlock.
		inTrouble := l.blame.keepsLock(e.origin, e.ended.Host, e.readSetbacks().deaths.excused+1, 0)
		if l.reportsStarts && e.State == Locked && !inTrouble {
			return false
		}
	default:
	}
	switch e.State {
	case Locked:
		return e.justRead && !e.Foreign
	case Queued:
		return e.lockedAt != 0
	default:
		return e.lost && e.ended.Host != ""
	}
}

// judgeDeath tells blame of an early death, and takes in what it makes of it.
func (l *loop) judgeDeath(e *entry) {
	now, past := l.now(), e.editSetbacks()
	d := earlyDeath{container: e.ID, shape: e.submittal().shape, job: *e.ended, submittedAt: e.submittedAt, at: now}
	switch {
	case e.lost:
		d.cost = costContainer
		delete(l.unjudged, e.origin)
	case e.State == Queued && !e.unlockedByUs:
		d.cost = costAttempt
	}
	e.deathJudged, past.failedAt = true, now
	past.deaths, e.deathExcused = l.blame.died(d, past.deaths, l.words.death(e, d.job).String(), l.hosts.count)
	if e.deathExcused {
		e.retryAt = max(e.retryAt, now.plus(past.deaths.pause(d.cost, &l.rules)))
	}
	l.relabel, l.hostsToFollow = true, true
}

// containerStarted records the proof that jobs can work.
func (l *loop) containerStarted(e *entry) {
	e.setbacks = nil
	opened := l.blame.started(e.origin, l.hosts.count, l.now())
	l.relabel, l.hostsToFollow = l.relabel || opened, true
	if e.submittedAt != 0 {
		l.metrics.toRunning.Observe(l.now().since(e.submittedAt).Seconds())
	}
}

// lossPolls is for how many poll intervals an origin is held back after a loss,
// at most, while the snapshots find out on which host that was.
const lossPolls = 3

// containerLost holds back work like a container that was cancelled before its
// start. Its replacement comes at once, and would go to the same host.
func (l *loop) containerLost(e *entry) {
	e.lost = true
	if e.origin != unknownOrigin {
		l.unjudged[e.origin] = l.now().plus(l.rules.polls(lossPolls))
	}
}

// followHosts logs the hosts that blame has come to avoid or let go, and has the
// pending jobs looked at if they have come into danger.
func (l *loop) followHosts() {
	if !l.hostsToFollow {
		return
	}
	l.hostsToFollow = false
	deaths := &l.blame.deaths
	avoided := deaths.avoided()
	for _, host := range avoided {
		if h := deaths.hosts[host]; !slices.Contains(l.avoided, host) {
			l.metrics.avoidances.Inc()
			l.opts.Logger.WithField("host", host).WithField("deaths", len(h.victims)).WithField("until", l.time(h.until)).
				Warn("avoiding a host on which jobs die before they start")
		}
	}
	for _, host := range l.avoided {
		if !slices.Contains(avoided, host) {
			l.opts.Logger.WithField("host", host).Info("trying an avoided host again")
		}
	}
	dangerAt := deaths.latestDanger()
	if dangerAt > l.dangerAt {
		l.touchHeld()
	}
	l.avoided, l.dangerAt = avoided, dangerAt
}

// sightRival stands back, or goes on doing so, at a sign of another dispatcher.
func (l *loop) sightRival(sign string) {
	if l.opts.OtherDispatchers {
		l.rival, l.relabel = rivalry{sign: sign, signAt: l.now()}, true
	}
}

// AvoidedHosts returns the hosts that new jobs are kept off, in order of name.
func (d *Dispatcher) AvoidedHosts() []AvoidedHost {
	hosts := []AvoidedHost{}
	d.active(func(l *loop) {
		for _, host := range l.blame.deaths.avoided() {
			h := l.blame.deaths.hosts[host]
			hosts = append(hosts, AvoidedHost{Host: host, Deaths: len(h.victims), Until: l.time(h.until)})
		}
	})
	return hosts
}

// ReleaseHost lets new jobs onto a host again, and reports whether it was avoided.
func (d *Dispatcher) ReleaseHost(host string) (avoided bool) {
	d.active(func(l *loop) {
		avoided = l.blame.deaths.avoids(host)
		delete(l.blame.deaths.hosts, host)
		l.hostsToFollow = true
		l.followHosts()
	})
	return avoided
}
