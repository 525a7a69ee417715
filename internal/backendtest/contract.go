package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// TestRunningJobIsListedAndInspected finds one job both ways.
func (s *Suite) TestRunningJobIsListedAndInspected(c *check.C) {
	job := s.running(c)
	c.Check(job.Host, check.Not(check.Equals), "")
	c.Check(job.Cause, check.Equals, queue.Cause(""))
	c.Check(job.ExitKnown, check.Equals, false)

	s.awaitListed(c, job)
	found, err := s.backend.Inspect(s.ctx, []queue.Job{job})
	c.Assert(err, check.IsNil)
	c.Assert(found, check.HasLen, 1)
	c.Check(found[0].Phase, check.Equals, queue.Running)
}

// TestEndTellsExitCode covers success and failure.
func (s *Suite) TestEndTellsExitCode(c *check.C) {
	for code, cause := range []queue.Cause{"", queue.CauseExitCode} {
		job := s.submit(c, s.submission(fmt.Sprint("exit ", 3*code)))
		job = s.awaitPhase(c, job, queue.Ended)
		c.Check(job.Cause, check.Equals, cause)
		c.Check(job.ExitKnown, check.Equals, true)
		c.Check(job.ExitCode, check.Equals, int32(3*code))
	}
}

// TestKillEndsOnlyThatJob also kills it again, which is no error.
func (s *Suite) TestKillEndsOnlyThatJob(c *check.C) {
	doomed, spared := s.running(c), s.running(c)
	c.Assert(s.backend.Kill(s.ctx, []queue.Job{doomed}, false), check.DeepEquals, []error{nil})
	c.Check(s.awaitPhase(c, doomed, queue.Ended).Cause, check.Not(check.Equals), queue.Cause(""))
	c.Check(s.backend.Kill(s.ctx, []queue.Job{doomed}, false), check.DeepEquals, []error{nil})
	s.awaitPhase(c, spared, queue.Running)
}

// TestForcedKill ends a job too.
func (s *Suite) TestForcedKill(c *check.C) {
	job := s.running(c)
	c.Assert(s.backend.Kill(s.ctx, []queue.Job{job}, true), check.DeepEquals, []error{nil})
	s.await(c, "the job to end", func() bool {
		now, known, err := s.find(job)
		return err == nil && (!known || !now.Alive())
	})
}

// TestZeroValuesKillNothing guards against ids that mean "every job".
func (s *Suite) TestZeroValuesKillNothing(c *check.C) {
	doomed, spared := s.running(c), s.running(c)
	c.Check(s.backend.Kill(s.ctx, nil, false), check.HasLen, 0)
	results := s.backend.Kill(s.ctx, []queue.Job{{}, doomed, {ID: "0", Container: spared.Container}}, false)
	c.Assert(results, check.HasLen, 3)
	c.Check(results[1], check.IsNil)
	s.awaitPhase(c, doomed, queue.Ended)
	s.awaitPhase(c, spared, queue.Running)
}

// TestInspectLeavesOutOthers asks for no job, an unknown one and a reused id.
func (s *Suite) TestInspectLeavesOutOthers(c *check.C) {
	job := s.running(c)
	other := s.submission("").Container
	for _, asked := range [][]queue.Job{nil, {{ID: "987654", Container: other}}, {{ID: job.ID, Container: other}}} {
		found, err := s.backend.Inspect(s.ctx, asked)
		c.Check(err, check.IsNil)
		c.Check(found, check.HasLen, 0, check.Commentf("asked for %v", asked))
	}
}

// TestNamesakeIsNotOurs has a stranger use one of our containers' names.
func (s *Suite) TestNamesakeIsNotOurs(c *check.C) {
	sub := s.submission(untilKilled)
	id, alive := s.subject.Stranger(sub.Container)
	theirs := queue.Job{ID: id, Container: sub.Container}
	ours := s.awaitPhase(c, s.submit(c, sub), queue.Running)

	_, known, err := s.find(theirs)
	c.Check(err, check.IsNil)
	c.Check(known, check.Equals, false)
	s.backend.Kill(s.ctx, []queue.Job{ours}, false)
	s.awaitPhase(c, ours, queue.Ended)
	c.Check(alive(), check.Equals, true)
}

// TestSuccessorAdoptsJobs shows that a back end keeps no state that matters.
func (s *Suite) TestSuccessorAdoptsJobs(c *check.C) {
	job := s.running(c)
	s.backend = s.subject.Open()
	s.awaitPhase(c, job, queue.Running)
	c.Check(s.backend.Kill(s.ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
	s.awaitPhase(c, job, queue.Ended)
}

// TestNextAttemptIsAnotherJob keeps an old end from standing for a new job.
func (s *Suite) TestNextAttemptIsAnotherJob(c *check.C) {
	first := s.submission("exit 1")
	old := s.awaitPhase(c, s.submit(c, first), queue.Ended)
	s.release(c, old)

	second := s.submission(untilKilled)
	second.Container, second.Attempt = first.Container, 2
	job := s.submit(c, second)
	c.Check(job.ID, check.Not(check.Equals), old.ID)
	s.awaitPhase(c, job, queue.Running)
	now, known, err := s.find(old)
	c.Check(err, check.IsNil)
	c.Check(known && now.Alive(), check.Equals, false)
}

// TestConcurrentSubmits gives each container a job of its own.
func (s *Suite) TestConcurrentSubmits(c *check.C) {
	jobs := make([]queue.Job, 4)
	var group errgroup.Group
	for i := range jobs {
		group.Go(func() (err error) {
			jobs[i], err = s.trySubmit(s.submission(untilKilled))
			return err
		})
	}
	c.Assert(group.Wait(), check.IsNil)
	ids := map[string]bool{}
	for _, job := range jobs {
		ids[s.awaitPhase(c, job, queue.Running).ID] = true
	}
	c.Check(ids, check.HasLen, len(jobs))
	c.Check(s.backend.Kill(s.ctx, jobs, false), check.DeepEquals, make([]error, len(jobs)))
}

// TestOversizedJobIsExplained wants a refusal, or a wait that host sizes can judge.
func (s *Suite) TestOversizedJobIsExplained(c *check.C) {
	sub := s.submission(untilKilled)
	sub.Spec.Memory = 500 << 40
	job, err := s.trySubmit(sub)
	if refusal, ok := errors.AsType[*dispatch.SubmitError](err); ok {
		c.Check(refusal.Class == dispatch.JobFault || refusal.Class == dispatch.JobSuspect, check.Equals, true, check.Commentf("%+v", *refusal))
		return
	}
	c.Assert(err, check.IsNil)
	s.await(c, "no host to suit the job", func() bool {
		job = s.awaitPhase(c, job, queue.Pending)
		return job.Wait == queue.WaitNoHost
	})
	c.Check(job.Text, check.Not(check.Equals), "")
	if sizer, ok := s.backend.(dispatch.Sizer); ok {
		hosts, err := sizer.Hosts(s.ctx)
		c.Assert(err, check.IsNil)
		c.Check(slices.ContainsFunc(hosts, func(h dispatch.Size) bool { return h.Memory >= sub.Spec.Memory }), check.Equals, false)
		c.Check(slices.ContainsFunc(hosts, func(h dispatch.Size) bool { return h.CPUs > 0 && h.Memory > 0 }), check.Equals, true)
	}
}

// TestEndedContextSubmitsNothing holds a back end to its caller's deadline.
func (s *Suite) TestEndedContextSubmitsNothing(c *check.C) {
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	sub := s.submission(untilKilled)
	_, err := s.backend.Submit(ctx, sub)
	c.Check(err, check.NotNil)

	s.awaitListed(c, s.running(c)) // Once a later job shows, an earlier one would.
	jobs, err := s.backend.List(s.ctx)
	c.Assert(err, check.IsNil)
	c.Check(slices.ContainsFunc(jobs, func(j queue.Job) bool { return j.Container == sub.Container }), check.Equals, false)
}

// TestOutageSaysNothingOfJobs allows an error, but never a false answer.
func (s *Suite) TestOutageSaysNothingOfJobs(c *check.C) {
	if s.subject.Outage == nil {
		c.Skip("this scheduler cannot be cut off")
	}
	job := s.running(c)
	s.awaitListed(c, job)
	end := s.subject.Outage()
	listed, listErr := s.backend.List(s.ctx)
	found, inspectErr := s.backend.Inspect(s.ctx, []queue.Job{job})
	killed := s.backend.Kill(s.ctx, []queue.Job{job}, false)
	_, submitErr := s.trySubmit(s.submission(untilKilled))
	end()

	c.Check(listErr != nil || index(listed, job) >= 0, check.Equals, true)
	c.Check(inspectErr != nil || index(found, job) >= 0, check.Equals, true)
	c.Assert(killed, check.HasLen, 1)
	c.Check(killed[0], check.NotNil)
	c.Check(submitErr, check.NotNil)
	if refusal, ok := errors.AsType[*dispatch.SubmitError](submitErr); ok {
		c.Check(refusal.Class == dispatch.TryLater || refusal.Class == dispatch.OutcomeUnknown, check.Equals, true, check.Commentf("%+v", *refusal))
	}
	s.awaitPhase(c, job, queue.Running)
}
