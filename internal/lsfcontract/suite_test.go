package lsfcontract

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func Test(t *testing.T) { check.TestingT(t) }

const (
	// settleTime is the dispatcher's default.
	settleTime = time.Minute
	// startTime is how long a job may wait for a slot.
	startTime = 10 * time.Minute
)

type Suite struct {
	// open gives the way to a cluster, and to let go of it.
	open func(*check.C) (lsf.Options, func())
	// lacksNothing turns every skip into a failure.
	lacksNothing bool
	slowestPoll  time.Duration

	options lsf.Options
	close   func()
	backend *lsf.Backend
	ctx     context.Context
	cancel  context.CancelFunc
	prefix  string // Starts the name of each of our jobs.
}

func (s *Suite) SetUpSuite(c *check.C) {
	s.options, s.close = s.open(c)
	s.prefix = "contract-" + strings.ToLower(rand.Text()[:10]) + "-"
	s.backend = s.with(c)
	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	_, err := s.backend.List(ctx)
	c.Assert(err, check.IsNil)
}

func (s *Suite) TearDownSuite(*check.C) {
	if s.close != nil {
		s.close()
	}
}

func (s *Suite) SetUpTest(*check.C) {
	s.ctx, s.cancel = context.WithTimeout(context.Background(), startTime+5*settleTime)
}

// TearDownTest finds jobs by name, in case bsub failed to tell their ids.
func (s *Suite) TearDownTest(c *check.C) {
	s.cancel()
	s.ctx, s.cancel = context.WithTimeout(context.Background(), 3*settleTime)
	defer s.cancel()
	s.backend.Kill(s.ctx, s.listed(c), false)
	s.await(c, 2*settleTime, "our jobs to leave the listing", func() bool { return len(s.listed(c)) == 0 })
}

// with returns a back end whose template is the barest, plus args.
func (s *Suite) with(c *check.C, args ...string) *lsf.Backend {
	options := s.options
	options.Template = append([]string{"-J", "%U"}, args...)
	backend, err := lsf.New(options)
	c.Assert(err, check.IsNil)
	return backend
}

func (s *Suite) submission(name string, command ...string) dispatch.Submission {
	return dispatch.Submission{Container: s.prefix + name, Spec: dispatch.Spec{Command: command, Report: "/dev/null"}}
}

func (s *Suite) submit(c *check.C, backend *lsf.Backend, sub dispatch.Submission) queue.Job {
	id, err := backend.Submit(s.ctx, sub)
	c.Assert(err, check.IsNil)
	return queue.Job{ID: id, Container: sub.Container}
}

// listed returns the jobs of this run that are in the listing.
func (s *Suite) listed(c *check.C) []queue.Job {
	jobs, err := s.backend.List(s.ctx)
	c.Assert(err, check.IsNil)
	return slices.DeleteFunc(jobs, func(j queue.Job) bool { return !strings.HasPrefix(j.Container, s.prefix) })
}

// awaitJob asks for a job by id until it is as wanted.
func (s *Suite) awaitJob(c *check.C, job queue.Job, patience time.Duration, what string, wanted func(queue.Job) bool) queue.Job {
	s.await(c, patience, "job "+job.ID+" "+what, func() bool {
		found, err := s.backend.Inspect(s.ctx, []queue.Job{job})
		c.Assert(err, check.IsNil)
		if len(found) == 1 && found[0] != job {
			job = found[0]
			c.Logf("%+v", job)
		}
		return wanted(job)
	})
	return job
}

func (s *Suite) awaitPhase(c *check.C, job queue.Job, patience time.Duration, phase queue.Phase) queue.Job {
	return s.awaitJob(c, job, patience, "to be "+string(phase), func(j queue.Job) bool { return j.Phase == phase })
}

func (s *Suite) await(c *check.C, patience time.Duration, what string, done func() bool) {
	deadline := time.Now().Add(patience)
	for pause := s.slowestPoll / 16; !done(); pause = min(2*pause, s.slowestPoll) {
		if time.Now().After(deadline) {
			c.Fatalf("waited %s for %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// lacks ends a test of something that the dispatcher can do without.
func (s *Suite) lacks(c *check.C, loss string) {
	if s.lacksNothing {
		c.Fatal(loss)
	}
	c.Skip(loss)
}
