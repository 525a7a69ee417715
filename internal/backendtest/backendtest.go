// Package backendtest is the contract of dispatch.Backend, as a suite that
// every back end runs:
//
//	var _ = check.Suite(&backendtest.Suite{Setup: func(c *check.C) backendtest.Subject { ... }})
//
// It waits on conditions by the real clock, so it suits a fake scheduler and a
// real one alike, and it ends the jobs that it submits.
package backendtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Subject is a back end on a scheduler that has room for four jobs like Spec.
type Subject struct {
	// Open returns a back end on that scheduler, as a new process would get it.
	Open func() dispatch.Backend
	// Spec is a small request. The suite sets its Command, which a fake
	// scheduler can read with [Outcome].
	Spec dispatch.Spec
	// Stranger queues a job that is not ours for a container of that name.
	// It returns the job's id, and a way to ask whether it is still alive.
	Stranger func(container string) (id string, alive func() bool)
	// Outage, which only a fake can offer, cuts the scheduler off until the
	// function that it returns is called.
	Outage func() (end func())
	// Close, if set, is called after the test.
	Close func()
	// Patience bounds each wait. The default is a minute.
	Patience time.Duration
}

// Outcome tells a fake scheduler what one of the suite's commands, or a script
// that holds it, would do: exit with a code, or else run until it is killed.
func Outcome(command ...string) (code int, exits bool) {
	_, after, exits := strings.Cut(strings.Join(command, " "), "exit ")
	_, _ = fmt.Sscanf(after, "%d", &code)
	return code, exits
}

const untilKilled = "exec sleep 600"

// Suite is the contract. Setup is called for each test.
type Suite struct {
	Setup func(*check.C) Subject

	subject Subject
	backend dispatch.Backend
	ctx     context.Context
	cancel  context.CancelFunc

	mu        sync.Mutex
	submitted []queue.Job
}

// SetUpTest is for gocheck.
func (s *Suite) SetUpTest(c *check.C) {
	s.subject, s.submitted = s.Setup(c), nil
	s.subject.Patience = cmp.Or(s.subject.Patience, time.Minute)
	s.ctx, s.cancel = context.WithTimeout(context.Background(), 5*s.subject.Patience)
	s.backend = s.subject.Open()
	s.await(c, "a first listing", func() bool {
		_, err := s.backend.List(s.ctx)
		return err == nil
	})
}

// TearDownTest is for gocheck.
func (s *Suite) TearDownTest(c *check.C) {
	defer s.cancel()
	if s.subject.Close != nil {
		defer s.subject.Close()
	}
	s.backend.Kill(s.ctx, s.submitted, false)
	for _, job := range s.submitted {
		s.await(c, "job "+job.ID+" to end", func() bool {
			now, known, err := s.find(job)
			return err == nil && (!known || !now.Alive())
		})
		s.release(c, job)
	}
}

func (s *Suite) submission(script string) dispatch.Submission {
	spec := s.subject.Spec
	spec.Command = []string{"sh", "-c", script}
	// The name has the form of the built-in queue's, and is new even on a
	// scheduler that remembers earlier runs.
	return dispatch.Submission{Container: "contract-" + strings.ToLower(rand.Text()[:6]), Attempt: 1, Spec: spec}
}

func (s *Suite) trySubmit(sub dispatch.Submission) (queue.Job, error) {
	id, err := s.backend.Submit(s.ctx, sub)
	job := queue.Job{ID: id, Container: sub.Container}
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.submitted = append(s.submitted, job)
	}
	return job, err
}

func (s *Suite) submit(c *check.C, sub dispatch.Submission) queue.Job {
	job, err := s.trySubmit(sub)
	c.Assert(err, check.IsNil)
	c.Assert(job.ID, check.Not(check.Equals), "")
	return job
}

// running submits a job, and waits until it runs.
func (s *Suite) running(c *check.C) queue.Job {
	return s.awaitPhase(c, s.submit(c, s.submission(untilKilled)), queue.Running)
}

// find looks for a job as the dispatcher does: in the listing, then by id.
func (s *Suite) find(job queue.Job) (now queue.Job, known bool, err error) {
	jobs, err := s.backend.List(s.ctx)
	if err == nil && index(jobs, job) < 0 {
		jobs, err = s.backend.Inspect(s.ctx, []queue.Job{job})
	}
	if i := index(jobs, job); i >= 0 {
		return jobs[i], true, err
	}
	return queue.Job{}, false, err
}

func index(jobs []queue.Job, job queue.Job) int {
	return slices.IndexFunc(jobs, func(j queue.Job) bool { return j.ID == job.ID && j.Container == job.Container })
}

func (s *Suite) awaitPhase(c *check.C, job queue.Job, phase queue.Phase) (now queue.Job) {
	s.await(c, fmt.Sprintf("job %s to be %s", job.ID, phase), func() bool {
		found, _, err := s.find(job)
		if found != now || err != nil {
			c.Logf("job %s: %+v, error %v", job.ID, found, err)
		}
		now = found
		c.Assert(now.Phase != queue.Accepted && now.Phase != queue.Missing, check.Equals, true)
		return err == nil && now.Phase == phase
	})
	return now
}

// awaitListed waits until the listing has the job in its present phase. A
// listing may be behind what asking by id has told.
func (s *Suite) awaitListed(c *check.C, job queue.Job) {
	s.await(c, "job "+job.ID+" to be listed", func() bool {
		listed, err := s.backend.List(s.ctx)
		c.Assert(err, check.IsNil)
		i := index(listed, job)
		return i >= 0 && listed[i].Phase == job.Phase
	})
}

func (s *Suite) release(c *check.C, job queue.Job) {
	if releaser, ok := s.backend.(dispatch.Releaser); ok {
		s.await(c, "the release of job "+job.ID, func() bool { return releaser.Release(s.ctx, job) == nil })
	}
}

func (s *Suite) await(c *check.C, what string, done func() bool) {
	deadline := time.Now().Add(s.subject.Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, time.Second) {
		if time.Now().After(deadline) {
			c.Fatalf("waited %s for %s", s.subject.Patience, what)
		}
		time.Sleep(pause)
	}
}
