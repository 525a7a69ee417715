package dispatch

import (
	"context"
	"errors"
	"slices"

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
	blocked    queue.Job // One of the jobs that wait for the site to be mended, if any do.
	watch      watch
	refreshing bool
	listed     uint32 // The last listedAs given to an entry.

	seekers  []*entry // Entries that have searches.
	doubts   int      // Submissions whose outcome is still unknown.
	vanished int      // Wanted containers whose jobs are missing.

	finder      Finder   // Nil unless jobs may be another user's, and can be looked for.
	looking     int      // Looks under way: none or one.
	failedLooks int      // In a row.
	ofOthers    []*entry // Held containers whose jobs are another user's.
}

func newJobView(opts *Options) jobView {
	cache := queue.NewCache(queue.Options{Source: opts.Backend, Owns: opts.Upstream.Owns, SettleTime: opts.SettleTime})
	j := jobView{cache: cache, snapshot: cache.Snapshot(), watch: newWatch()}
	if opts.OtherDispatchers {
		j.finder, _ = opts.Backend.(Finder)
	}
	return j
}

// fresh reports whether the snapshot is recent enough to act on its ids.
func (j *jobView) fresh(now moment, r *rules) bool { return now.since(j.goodAt) <= r.settle }

// seek begins a search that only a refresh which has yet to begin can answer.
func (l *loop) seek(e *entry, s search) {
	s.from = l.jobs.watch.now.plus(l.rules.poll)
	if l.jobs.refreshing {
		s.from = s.from.plus(l.rules.poll)
	}
	l.jobs.addSearch(e, s, l.now())
}

func (j *jobView) addSearch(e *entry, s search, now moment) {
	s.at = now
	if s.doubt != nil {
		j.doubts++
	}
	e.searches = append(e.searches, s)
	if !e.inSeekers {
		e.inSeekers = true
		j.seekers = append(j.seekers, e)
	}
}

// questions returns the jobs to ask for by id, and the containers whose jobs to
// look for among all users'.
func (j *jobView) questions(r *rules) (byID []queue.Job, amongOthers []string) {
	for _, e := range j.seekers {
		for _, s := range e.searches {
			if s.job.ID != "" {
				byID = append(byID, s.job)
			} else if e.ours() && s.wantsLook(j.watch, r) {
				amongOthers = append(amongOthers, e.ID)
			}
		}
	}
	return byID, amongOthers
}

func (l *loop) refreshJobs() {
	var sought, changes []queue.Job
	var amongOthers []string
	l.update(func() {
		l.jobs.refreshing = true
		sought, amongOthers = l.jobs.questions(&l.rules)
	})
	err := l.calls.command("list", func(ctx context.Context) (err error) {
		changes, err = l.jobs.cache.Refresh(ctx, sought)
		return err
	})
	snapshot, phases := l.jobs.cache.Snapshot(), map[queue.Phase]int{}
	var blocked queue.Job
	for job := range snapshot.All() {
		phases[job.Phase]++
		if job.Wait == queue.WaitSite && (blocked.ID == "" || job.ID < blocked.ID) {
			blocked = job
		}
	}
	delete(phases, queue.Ended)

	l.update(func() {
		j := &l.jobs
		j.refreshing = false
		if err != nil {
			j.err, j.watch = err, j.watch.afterFailure()
			return
		}
		j.snapshot, j.phases, j.blocked = snapshot, phases, blocked
		j.freshness = freshness{began: l.momentOf(snapshot.Began), goodAt: l.now()}
		j.watch = j.watch.afterSnapshot(j.began, &l.rules)
		for _, job := range changes {
			l.absorb(l.entry(job.Container), job)
		}
		l.reviewSearches()
		l.touchDue(l.now())
		l.relabel = true
		if len(amongOthers) > 0 && j.looking == 0 {
			l.work(&j.looking, nil, func() func() { return l.lookAmongOthers(amongOthers) })
		}
	})
}

// mostFailedLooks is after how many failures in a row, each beside a listing
// that worked, a site is taken not to allow a look among all users' jobs.
const mostFailedLooks = 12

// lookAmongOthers asks whether another user has jobs named for some containers.
// That can be slow, so it has a worker of its own and holds up no snapshot.
func (l *loop) lookAmongOthers(ids []string) (apply func()) {
	var users map[string]string
	err := l.calls.command("find", func(ctx context.Context) (err error) {
		users, err = l.jobs.finder.Find(ctx, ids)
		return err
	})
	return func() {
		j := &l.jobs
		if err == nil {
			j.failedLooks = 0
		} else {
			j.failedLooks++
		}
		if err != nil && j.failedLooks < mostFailedLooks && !errors.Is(err, errors.ErrUnsupported) {
			return
		}
		for _, id := range ids {
			e := l.entry(id)
			for i, s := range e.searches {
				// A failed look never undoes one that found a job.
				if s.looksDue > 0 && (err == nil || s.otherUser == "") {
					e.searches[i] = s.afterLook(users[id], j.watch)
				}
			}
			l.touch(e)
		}
	}
}

// absorb takes in a job that is new or has changed.
func (l *loop) absorb(e *entry, job queue.Job) {
	l.touch(e)
	if e.listedAs == 0 {
		l.jobs.listed++
		e.listedAs = l.jobs.listed
	}
	wasInDoubt := e.show(job)
	if wasInDoubt {
		l.accepted(e)
	}
	switch job.Phase {
	case queue.Missing: // This very snapshot is the first to lack it.
		e.justRead = false
		l.jobs.addSearch(e, search{job: job, from: l.jobs.watch.now}, l.now())
	case queue.Ended:
		l.jobEnded(e, job)
	default:
		e.hadJob = true
	}
}

// jobEnded records the end of a job, told or inferred.
func (l *loop) jobEnded(e *entry, job queue.Job) {
	job, news := e.end(l.supply.withLoss(e, job), e.Container, l.now())
	e.justRead = false
	if failed(job) && news && e.State != "" {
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
	j.vanished, j.doubts, j.ofOthers = 0, 0, nil
	for _, e := range j.seekers {
		i := slices.IndexFunc(e.searches, func(s search) bool { return e.misses(s, e.Container) && (s.job.ID == "" || s.from <= j.watch.now) })
		if i < 0 {
			continue
		}
		missing++
		// Until the upstream has been asked, they may just have finished.
		if l.upstream.began >= e.searches[i].at {
			j.vanished++
		}
	}
	j.seekers = slices.DeleteFunc(j.seekers, func(e *entry) bool {
		searches := e.searches
		e.searches = nil
		for _, s := range searches {
			s.long = s.long || missing >= manyVanished && e.ours()
			if !e.ours() {
				s.looksDue, s.otherUser = 0, ""
			}
			if s.provesGone(j.watch, &l.rules) {
				l.giveUp(e, s)
				continue
			}
			e.searches = append(e.searches, s)
			if s.doubt != nil {
				j.doubts++
			}
			if s.otherUser != "" {
				j.ofOthers = append(j.ofOthers, e)
			}
		}
		e.inSeekers = len(e.searches) > 0
		return !e.inSeekers
	})
	if len(j.seekers) == 0 {
		j.seekers = nil // Its array is as long as the most jobs that ever ended together.
	}
}

func (l *loop) giveUp(e *entry, s search) {
	l.touch(e)
	e.quietAt, e.justRead = l.now(), false
	switch {
	case s.job.ID != "":
		s.job.Phase, s.job.Cause = queue.Ended, queue.CauseVanished
		l.jobEnded(e, s.job)
	case s.doubt != nil && !s.doubt.Everywhere && e.State == Locked && !e.hadJob:
		l.refused(e, s.doubt)
	}
}
