package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// freshness is how a view's refreshes have gone.
type freshness struct {
	began  moment // When the last good one began.
	goodAt moment // When it ended.
	err    error  // Why the latest one failed.
}

// jobView is the loop's view of the scheduler.
type jobView struct {
	freshness
	cache      *queue.Cache
	snapshot   *queue.Snapshot
	phases     map[queue.Phase]int
	refreshing bool
	listed     uint32 // The last listedAs given to an entry.

	// clock measures how long the scheduler has been watched. Each good
	// snapshot moves it on by at most a poll interval, so a stall counts for
	// little however long it lasts. All waits for proof are timed by it.
	clock    time.Duration
	unbroken time.Duration // The clock when a refresh last failed.

	seekers  []*entry // Entries that have searches.
	doubts   int      // Submissions whose outcome is still unknown.
	vanished int      // Wanted containers whose jobs are missing.
}

func newJobView(opts *Options) jobView {
	cache := queue.NewCache(queue.Options{Source: opts.Backend, Owns: opts.Upstream.Owns, SettleTime: opts.SettleTime})
	return jobView{cache: cache, snapshot: cache.Snapshot(), clock: 1, unbroken: 1}
}

// watched returns how long good snapshots have followed each other, counting
// from a reading of the clock.
func (j *jobView) watched(since time.Duration) time.Duration {
	return j.clock - max(since, j.unbroken)
}

// A search is for a job that may be alive though no snapshot shows it.
type search struct {
	job   queue.Job     // Accepted, Missing, or zero if only its name is known.
	doubt *SubmitError  // The submission that may have made it.
	at    moment        // When the search began.
	since time.Duration // The same on the snapshot clock.
	long  bool          // It gets five settle times, not one.
}

// manyVanished is how many missing jobs put the scheduler's word in doubt.
const manyVanished = 3

func (l *loop) seek(e *entry, s search) {
	s.at, s.since = l.now(), l.jobs.clock
	if s.job.Phase != queue.Missing { // Only a refresh that has yet to begin can tell.
		s.since += l.opts.PollInterval
		if l.jobs.refreshing {
			s.since += l.opts.PollInterval
		}
	}
	if s.doubt != nil {
		l.jobs.doubts++
	}
	e.searches = append(e.searches, s)
	if !e.seeking {
		e.seeking = true
		l.jobs.seekers = append(l.jobs.seekers, e)
	}
}

func (l *loop) refreshJobs() {
	var sought, changes []queue.Job
	l.update(func() {
		l.jobs.refreshing = true
		for _, e := range l.jobs.seekers {
			for _, s := range e.searches {
				if s.job.ID != "" {
					sought = append(sought, s.job)
				}
			}
		}
	})
	err := l.command("list", func(ctx context.Context) (err error) {
		changes, err = l.jobs.cache.Refresh(ctx, sought)
		return err
	})
	snapshot, phases := l.jobs.cache.Snapshot(), map[queue.Phase]int{}
	for job := range snapshot.All() {
		phases[job.Phase]++
	}
	delete(phases, queue.Ended)

	l.update(func() {
		j := &l.jobs
		if err != nil {
			j.refreshing, j.err, j.unbroken = false, err, j.clock
			return
		}
		began := snapshot.Began.Sub(l.epoch)
		if j.err == nil && j.goodAt != 0 {
			j.clock += min(began-j.began, l.opts.PollInterval)
		}
		j.refreshing, j.snapshot, j.phases = false, snapshot, phases
		j.freshness = freshness{began: began, goodAt: l.now()}
		for _, job := range changes {
			l.absorb(l.entry(job.Container), job)
		}
		l.reviewSearches()
		l.touchRestless()
		l.relabel = true
	})
}

// absorb takes in a job that is new or has changed.
func (l *loop) absorb(e *entry, job queue.Job) {
	if l.touch(e); e.listedAs == 0 {
		l.jobs.listed++
		e.listedAs = l.jobs.listed
	}
	e.searches = slices.DeleteFunc(e.searches, func(s search) bool {
		byName := s.job.ID == "" && job.Alive() && job.Phase != queue.Missing
		if byName && s.doubt != nil {
			l.accepted(e)
		}
		return byName || s.job.ID == job.ID
	})
	if len(e.searches) == 0 {
		e.searches = nil
	}
	switch job.Phase {
	case queue.Missing:
		e.read = false
		l.seek(e, search{job: job})
	case queue.Ended:
		l.jobEnded(e, job)
	default:
		e.hadJob = true
	}
}

// jobEnded records the end of a job, told or inferred.
func (l *loop) jobEnded(e *entry, job queue.Job) {
	e.quietAt, e.read = l.now(), false
	// A job that passed a limit while we were killing it still passed it.
	if e.kills.has(job) && job.Cause != queue.CauseMemoryLimit && job.Cause != queue.CauseRunLimit {
		job.Cause = queue.CauseUnwanted
	}
	if job.Cause == queue.CauseVanished && !e.ours() {
		job.Cause = "" // It did its work, on a site that keeps no end records.
	}
	repeated := e.ended != nil && e.ended.ID == job.ID
	if e.ended == nil || job.Cause != queue.CauseUnwanted {
		e.ended = &job
	}
	if failed(job) && !repeated && e.State != "" {
		why := l.words.death(e, job)
		l.metrics.deaths.WithLabelValues(string(job.Cause)).Inc()
		l.log(e, why).WithField("job", job.ID).WithField("cause", job.Cause).Info("job failed")
		l.say(e, why)
	}
}

// reviewSearches gives up the jobs that have been absent for long enough.
func (l *loop) reviewSearches() {
	j := &l.jobs
	missing := 0
	j.vanished, j.doubts = 0, 0
	for _, e := range j.seekers {
		if i := slices.IndexFunc(e.searches, e.misses); i >= 0 {
			missing++
			// Until the upstream has been asked, they may just have finished.
			if l.upstream.began >= e.searches[i].at {
				j.vanished++
			}
		}
	}
	j.seekers = slices.DeleteFunc(j.seekers, func(e *entry) bool {
		searches := e.searches
		e.searches = nil
		for _, s := range searches {
			s.long = s.long || missing >= manyVanished && e.ours()
			patience := l.opts.SettleTime
			if s.long {
				patience *= 5
			}
			if j.watched(s.since) >= patience {
				l.giveUp(e, s)
				continue
			}
			e.searches = append(e.searches, s)
			if s.doubt != nil {
				j.doubts++
			}
		}
		e.seeking = len(e.searches) > 0
		return !e.seeking
	})
}

// misses reports whether s is for a job that ought to be there.
func (e *entry) misses(s search) bool {
	ought := s.job.Phase == queue.Missing && !e.kills.has(s.job) || s.job.ID == "" && e.State == Running
	return ought && e.ours()
}

func (l *loop) giveUp(e *entry, s search) {
	l.touch(e)
	e.quietAt, e.read = l.now(), false
	switch {
	case s.job.ID != "":
		s.job.Phase, s.job.Cause = queue.Ended, queue.CauseVanished
		l.jobEnded(e, s.job)
	case s.doubt != nil && !s.doubt.Everywhere && e.State == Locked && !e.hadJob:
		l.refused(e, s.doubt)
	}
}
