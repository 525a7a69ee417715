package dispatch

import "github.com/lsf-dispatch/lsf-dispatch/queue"

// rivalry is the suspicion that another dispatcher works on the same upstream
// with our credentials. The upstream cannot tell the two apart, and each would
// submit a job for what the other locks. So we stand back: we lock, submit,
// unlock and cancel nothing until the rival has gone.
type rivalry struct {
	sign   string // What was last seen of it. Empty if there is no rival.
	signAt moment
	// waitingFrom is since when work has waited that a rival would have seen to.
	waitingFrom moment
}

const (
	// rivalIdleSettles is for how many settle times work must wait untouched
	// before the rival is taken to have gone.
	rivalIdleSettles = 3
	// rivalQuietPolls is how long that takes when there is no work to tell by.
	rivalQuietPolls = 180
)

func (v rivalry) suspected() bool { return v.sign != "" }

// afterWait takes in that some work waits only because we stand back.
func (v rivalry) afterWait(now moment) rivalry {
	if v.suspected() && v.waitingFrom == 0 {
		v.waitingFrom = now
	}
	return v
}

// over reports whether the rival seems to have gone.
func (v rivalry) over(now moment, r *rules) bool {
	workIsLeft := v.waitingFrom != 0 && now.since(v.waitingFrom) >= rivalIdleSettles*r.settle
	return workIsLeft || now.since(v.signAt) >= r.polls(rivalQuietPolls)
}

// hasStrayJob reports whether a container that we locked has more jobs than the
// scheduler accepted from us. A mere pending copy of a running job is left out:
// a rival submits only for what is Locked, and that copy can be killed in time.
func hasStrayJob(state State, jobs *jobSet, submitted bool) bool {
	ids := map[string]bool{}
	for _, job := range jobs.alive {
		if state == Locked || job.Phase != queue.Pending {
			ids[job.ID] = true
		}
	}
	for _, s := range jobs.searches {
		if s.job.Phase == queue.Accepted {
			ids[s.job.ID] = true
		}
	}
	// Of two that start, the later finds its container taken and ends at once.
	if job := jobs.ended; job != nil && job.Host != "" && job.Cause != queue.CauseUnwanted {
		ids[job.ID] = true
	}
	return len(ids) > 1 || len(ids) == 1 && !submitted
}
