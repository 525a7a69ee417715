package dispatch

import (
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// presence is what we remember of one attempt's jobs, beyond what the snapshot
// shows. With the snapshot, it tells whether a job is alive, perhaps alive, or gone.
type presence struct {
	searches []search   // Jobs that may be alive though no snapshot shows them.
	ended    *queue.Job // The job that best tells how the attempt ended.
	kills    *kills
	quietAt  moment // When a job last ended or was given up.
	hadJob   bool   // A job was queued for it.

	lockedHere bool // This process locked it, and has always known what it submitted.
	adopted    bool // It came to us held, and has yet to be matched with a job.
}

// A search is for a job that may be alive though no snapshot shows it.
type search struct {
	job   queue.Job    // Accepted, Missing, or zero if only its name is known.
	doubt *SubmitError // The failed submission that may have made it.
	at    moment       // When the search began.
	from  reading      // The first reading that can tell of it.
	long  bool         // It gets longSearch settle times, not one.

	// An earlier dispatcher may have submitted its jobs as another user. The
	// search is not over until enough looks among all users' jobs have found none.
	looksDue  int
	otherUser string // Whose job the last look found, if any.
}

const (
	// longSearch is the settle times given to a job that was accepted and never
	// seen, and to jobs that vanish together.
	longSearch = 5
	// manyVanished is how many missing jobs put the scheduler's word in doubt.
	manyVanished = 3
	// looksAmongOthers is how many looks must agree that no other user has the job.
	looksAmongOthers = 3
)

// provesGone reports whether the job has been absent for long enough to give it up.
func (s search) provesGone(w watch, r *rules) bool {
	patience := r.settle
	if s.long {
		patience *= longSearch
	}
	return s.looksDue == 0 && w.since(s.from, r) >= patience
}

// wantsLook reports whether the next refresh should look among all users' jobs.
// That is costly, so it waits until the usual listing has all but failed.
func (s search) wantsLook(w watch, r *rules) bool {
	return s.looksDue > 0 && w.since(s.from, r) >= r.settle-r.polls(looksAmongOthers)
}

// afterLook takes in whose job a look among all users' found: "" for nobody's.
func (s search) afterLook(user string, w watch) search {
	s.otherUser = user
	if user == "" {
		s.looksDue--
	} else {
		s.looksDue, s.from = looksAmongOthers, w.now
	}
	return s
}

// finds reports whether a job in a snapshot is the one that s is for.
func (s search) finds(job queue.Job) bool {
	if s.job.ID == "" {
		return job.Alive() && job.Phase != queue.Missing
	}
	return s.job.ID == job.ID
}

// show ends the searches that a job answers. It reports whether the job came of
// a submission whose outcome was unknown.
func (p *presence) show(job queue.Job) (wasInDoubt bool) {
	var rest []search
	for _, s := range p.searches {
		if s.finds(job) {
			wasInDoubt = wasInDoubt || s.doubt != nil
		} else {
			rest = append(rest, s)
		}
	}
	p.searches = rest
	return wasInDoubt
}

// end records the end of a job, told or inferred. It returns the job with its
// true cause, and whether this is the first that we hear of it.
func (p *presence) end(job queue.Job, c Container, now moment) (_ queue.Job, news bool) {
	// A job that passed a limit while we were killing it still passed it.
	if p.kills.has(job) && job.Cause != queue.CauseMemoryLimit && job.Cause != queue.CauseRunLimit {
		job.Cause = queue.CauseUnwanted
	}
	if job.Cause == queue.CauseVanished && !c.ours() {
		job.Cause = "" // It did its work, on a site that keeps no end records.
	}
	news = p.ended == nil || p.ended.ID != job.ID
	// A copy's end says nothing of the attempt, be it one that we killed or one
	// beside the job that the upstream names.
	isCopy := job.Cause == queue.CauseUnwanted || p.ended != nil && p.ended.ID == c.JobID && job.ID != c.JobID
	if p.ended == nil || !isCopy {
		p.ended = &job
	}
	p.quietAt = now
	return job, news
}

// misses reports whether s is for a job that ought to be there.
func (p *presence) misses(s search, c Container) bool {
	wasListed := s.job.Phase == queue.Missing && !p.kills.has(s.job)
	mustExist := s.job.ID == "" && c.State == Running && s.otherUser == ""
	return c.ours() && (wasListed || mustExist)
}

// kills records our efforts to end a container's jobs.
type kills struct {
	ids    []string
	at     moment
	rounds int    // How many the scheduler took.
	denied string // Its words, if it did not take the last.
}

func (k *kills) has(job queue.Job) bool { return k != nil && slices.Contains(k.ids, job.ID) }

// jobSet is all that is known of a container's jobs at one moment.
type jobSet struct {
	presence
	alive []queue.Job // Listed and not ended, oldest first.
	kept  []queue.Job // Ended, and listed until they are released.
}

// with joins what is remembered and what a snapshot lists.
func (p presence) with(listed []queue.Job, keepsEnded bool) jobSet {
	set := jobSet{presence: p, alive: listed}
	if ended := func(j queue.Job) bool { return !j.Alive() }; slices.ContainsFunc(listed, ended) {
		set.alive = slices.DeleteFunc(slices.Clone(listed), ended)
		if keepsEnded {
			set.kept = slices.DeleteFunc(slices.Clone(listed), queue.Job.Alive)
		}
	}
	return set
}

// mayHaveJob is false only if every job of the container is known to be gone.
func (j *jobSet) mayHaveJob() bool { return len(j.alive) > 0 || len(j.searches) > 0 }

// job returns the job that stands for the container: of those alive, a started
// one, else the oldest that we have not tried to kill.
func (j *jobSet) job() queue.Job {
	started := slices.IndexFunc(j.alive, func(job queue.Job) bool { return job.Phase != queue.Pending })
	spared := slices.IndexFunc(j.alive, func(job queue.Job) bool { return !j.kills.has(job) })
	switch {
	case started >= 0:
		return j.alive[started]
	case len(j.alive) > 0:
		return j.alive[max(spared, 0)]
	case len(j.searches) > 0:
		return j.searches[0].job
	case j.ended != nil:
		return *j.ended
	}
	return queue.Job{}
}

// killable returns the jobs whose ids surely still mean them: those listed, and
// one accepted within the given time. The id of a missing job may be a stranger's.
func (j *jobSet) killable(now moment, within time.Duration) []queue.Job {
	jobs := slices.Clip(j.alive)
	for _, s := range j.searches {
		if s.job.Phase == queue.Accepted && now.since(s.at) <= within {
			jobs = append(jobs, s.job)
		}
	}
	return jobs
}

// otherUser returns the user whose job has the container's name, if one was found.
func (j *jobSet) otherUser() string {
	for _, s := range j.searches {
		if s.otherUser != "" {
			return s.otherUser
		}
	}
	return ""
}

func pending(jobs []queue.Job) []queue.Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j queue.Job) bool { return j.Phase != queue.Pending })
}
