package dispatch

import (
	"maps"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// pass decides for each entry that was touched, and starts what work there is
// room for.
func (l *loop) pass() {
	if !l.ready() {
		return
	}
	for len(l.dirty) > 0 {
		batch := l.dirty
		l.dirty = nil
		// Deaths that come together are all counted before any is acted on.
		for _, e := range batch {
			l.review(e)
		}
		for _, e := range batch {
			e.dirty = false
			l.evaluate(e)
		}
	}
	l.startKills()
	l.startWrites()
	l.admit()
	l.startReads()
	l.startLoads()
	l.startPromotions()
	l.startNote()
}

// ready reports whether both views have loaded once.
func (l *loop) ready() bool { return l.jobs.goodAt != 0 && l.upstream.goodAt != 0 }

// explainNotReady gives a reason to the containers that no pass has reached.
func (l *loop) explainNotReady() {
	why, down := l.viewTrouble()
	if !down {
		why = l.words.usual[ReasonSeekingJob]
	}
	for _, e := range l.dirty {
		if e.State != "" {
			e.record(l.now(), why)
			l.recount(l.view(e))
		}
	}
}

// entry returns the entry of a container, made if need be.
func (l *loop) entry(id string) *entry {
	e := l.entries[id]
	if e == nil {
		e = &entry{Container: Container{ID: id}}
		l.entries[id] = e
	}
	return e
}

func (l *loop) touch(e *entry) {
	if !e.dirty && !e.forgotten {
		e.dirty = true
		l.dirty = append(l.dirty, e)
	}
}

func (l *loop) touchRestless() {
	for _, e := range l.restless {
		e.restless = false
		l.touch(e)
	}
	l.restless = nil
}

// touchHeld is for the rare change that bears on every container that we hold.
func (l *loop) touchHeld() {
	for _, id := range slices.Sorted(maps.Keys(l.entries)) {
		if e := l.entries[id]; e.ours() {
			l.touch(e)
		}
	}
}

func (l *loop) view(e *entry) view {
	v := view{
		entry: e, opts: &l.opts, now: l.now(), hosts: &l.hosts, deadlock: l.deadlock,
		alive: l.jobs.snapshot.Of(e.ID), listedAt: l.jobs.began,
		stuckFor: l.jobs.watched(e.stuckSince), pendedFor: e.pended,
	}
	v.current = v.now-l.jobs.goodAt <= l.opts.SettleTime
	if e.pendingFrom != 0 {
		v.pendedFor += max(l.jobs.clock-e.pendingFrom, 0)
	}
	_, releases := l.opts.Backend.(Releaser)
	if ended := func(j queue.Job) bool { return !j.Alive() }; slices.ContainsFunc(v.alive, ended) {
		if releases && l.jobs.began > e.releasedAt {
			v.leftover = slices.DeleteFunc(slices.Clone(v.alive), queue.Job.Alive)
		}
		v.alive = slices.DeleteFunc(slices.Clone(v.alive), ended)
	}
	_, v.starter = l.opts.Upstream.(Starter)
	// A back end that keeps ended jobs has room for only one in an attempt.
	// Attempts count beside deaths, which a restart forgets.
	v.keepLock = e.excused && !releases && (l.dying.closed() || max(int(e.deaths), e.Attempt) >= several || l.avoid.avoids(e.ended.Host))
	v.needsSpec = e.curious || v.limitsNeedSpec()
	return v
}

// review draws what follows from the two views together.
func (l *loop) review(e *entry) {
	v := l.view(e)
	if e.adopted {
		e.adopted = false
		// A kept job is this attempt's, since earlier ones were released before its lock.
		if e.hadJob = len(v.alive)+len(v.leftover) > 0; !e.hadJob && !v.mayHaveJob() {
			var job queue.Job
			if e.JobID != "" {
				job, e.hadJob = queue.Job{ID: e.JobID, Container: e.ID, Phase: queue.Missing}, true
			}
			l.seek(e, search{job: job})
		}
	}
	job := v.job()
	if job.Wait != e.stuckOn {
		e.stuckOn, e.stuckSince = job.Wait, l.jobs.clock
	}
	if counts := countsAsPending(job); counts && e.pendingFrom == 0 {
		// A slow listing can show a job that was submitted after it began.
		e.pendingFrom = l.jobs.clock + min(l.jobs.goodAt-l.jobs.began, l.opts.PollInterval)
	} else if !counts {
		e.pended, e.pendingFrom = v.pendedFor, 0
	}
	if e.started && !e.credited && job.Host != "" {
		e.credited = true
		l.avoid.worked(job.Host, v.now)
	}
	neverRan := !e.started && !job.Started && (e.State == Locked && e.read || e.State == Queued && e.lockedAt != 0)
	if neverRan && !e.blamed && e.ended != nil && e.ended.Cause != queue.CauseUnwanted && !v.mayHaveJob() {
		e.blamed = true
		l.diedEarly(e, e.ended.Host)
	}
}

// evaluate decides for one entry, and puts it where the action will find it.
func (l *loop) evaluate(e *entry) {
	v := l.view(e)
	if e.doing != wait { // It is touched again when that is done.
		l.recount(v)
		return
	}
	d := decide(v)
	if d.reason != "" {
		l.say(e, l.words.explain(v, d.reason))
	}
	fresh := d.action != e.want
	e.want = d.action
	if d.action != retire {
		e.retiredAt = 0
	}
	switch d.action {
	case wait:
		e.read, e.Memo = false, ""
	case retire:
		l.retire(e)
	case resubmit:
		e.attempt = attempt{noted: e.noted, notedAt: e.notedAt, refusal: &refusal{at: v.now}}
		e.spec = nil
		l.touch(e)
	case lock, submit:
		l.relabel = l.relabel || fresh
		if d.action == submit && !e.retrying {
			e.retrying = true
			l.retries = append(l.retries, e)
		}
	default:
		if fresh {
			l.pools.of(d.action).push(e)
		}
	}
	l.recount(v)
	l.planNote(v)
	if !steady(v, d) && !e.restless {
		e.restless = true
		l.restless = append(l.restless, e)
	}
}

// steady reports whether a decision will stand until one of the views changes.
// Nearly all do, which is why a pass costs what changed.
func steady(v view, d decision) bool {
	if d.action != wait {
		return d.action == retire || d.action == lock
	}
	if !v.ours() || v.Priority <= 0 || v.stale || len(v.alive) != 1 || v.now < v.retryAt {
		return false
	}
	job := v.alive[0]
	return job.Phase != queue.Pending ||
		v.State == Locked && job.Wait != queue.WaitNoHost && job.Wait != queue.WaitNever && v.opts.Limits.PendingTime == 0
}

// say gives an entry its explanation.
func (l *loop) say(e *entry, why Explanation) {
	first := len(e.timeline) == 0
	if e.record(l.now(), why) && !first {
		l.log(e, why).WithField("state", e.State).Debug("new reason")
	}
}

// What is kept of containers that need nothing more from us.
const (
	retiredPolls = 360
	retiredMost  = 5000
)

type retirement struct {
	entry *entry
	at    moment
}

func (l *loop) retire(e *entry) {
	e.spec, e.Memo, e.read = nil, "", false
	switch {
	case e.lockedAt == 0 && e.ended == nil && !e.State.finished() && !e.inLine:
		e.retiredAt = l.now()
		l.forget(e) // It has no story to tell.
	case e.retiredAt == 0:
		e.retiredAt = l.now()
		l.retired = append(l.retired, retirement{e, e.retiredAt})
		l.evict()
	}
}

// evict forgets the entries that have been retired for longest.
func (l *loop) evict() {
	cutoff := l.now() - max(retiredPolls*l.opts.PollInterval, l.opts.MinRetryPeriod)
	for len(l.retired) > retiredMost || len(l.retired) > 0 && l.retired[0].at < cutoff {
		switch e := l.retired[0].entry; {
		case e.retiredAt != l.retired[0].at || e.forgotten:
		case e.dirty || e.inLine: // It joins the list again when it next retires.
			e.retiredAt = 0
		default:
			l.forget(e)
		}
		l.retired[0] = retirement{}
		l.retired = l.retired[1:]
	}
}

// forget drops an entry for good. Lists may still hold it, while its container
// has come to have another.
func (l *loop) forget(e *entry) {
	e.forgotten = true
	delete(l.entries, e.ID)
}
