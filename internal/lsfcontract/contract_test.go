package lsfcontract

import (
	"errors"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func (s *Suite) TestNamesakesShowWithinTheSettleTimeAndDieByOneBkill(c *check.C) {
	held, sub := s.with(c, "-H"), s.submission("namesake", "true")
	jobs := []queue.Job{s.submit(c, held, sub), s.submit(c, held, sub)}
	c.Check(jobs[0].ID, check.Not(check.Equals), jobs[1].ID)
	s.await(c, settleTime, "both jobs to be listed", func() bool { return len(s.listed(c)) == 2 })
	for _, job := range s.listed(c) {
		c.Check(slices.Contains(jobs, queue.Job{ID: job.ID, Container: job.Container}), check.Equals, true)
		c.Check(job.Wait, check.Equals, queue.WaitHeld)
	}

	c.Check(s.backend.Kill(s.ctx, jobs, false), check.DeepEquals, []error{nil, nil})
	for _, job := range jobs {
		c.Check(s.awaitPhase(c, job, settleTime, queue.Ended).Cause, check.Not(check.Equals), queue.Cause(""))
	}
	c.Check(s.backend.Kill(s.ctx, jobs, false), check.DeepEquals, []error{nil, nil})
}

func (s *Suite) TestUnknownIDIsNoOutage(c *check.C) {
	job := s.submit(c, s.with(c, "-H"), s.submission("known", "true"))
	s.awaitPhase(c, job, settleTime, queue.Pending)
	unknown := queue.Job{ID: "2147483646", Container: s.prefix + "unknown"}
	for want, asked := range [][]queue.Job{{unknown}, {unknown, job}} {
		found, err := s.backend.Inspect(s.ctx, asked)
		c.Check(err, check.IsNil)
		c.Check(found, check.HasLen, want)
	}
}

// The job compares its argument with its environment, so that no shared file
// system is needed to learn the answer.
func (s *Suite) TestWordsAndEnvironmentArriveIntact(c *check.C) {
	text := "it's \"$HOME\" `id` \\ é\n#BSUB -q no-such-queue\n" + strings.Repeat("#BSUB -H ", 700)
	const probe = `[ "$1" = "$CONTRACT_TEXT" ] && [ "${#1}" -gt 6000 ] && [ -z "$LSB_NTRIES" ] && [ -n "$LSB_JOBID" ]`
	sub := s.submission("intact", "sh", "-c", probe, "sh", text)
	sub.Spec.Env = []string{"CONTRACT_TEXT=" + text}
	job := s.awaitPhase(c, s.submit(c, s.backend, sub), startTime, queue.Ended)
	c.Check(job.Cause, check.Equals, queue.Cause(""))
}

func (s *Suite) TestFailureIsToldByID(c *check.C) {
	job := s.awaitPhase(c, s.submit(c, s.backend, s.submission("failure", "sh", "-c", "exit 3")), startTime, queue.Ended)
	c.Assert(job.Cause, check.Not(check.Equals), queue.Cause(""))
	if !job.ExitKnown {
		s.lacks(c, "a failed job is known as such, but bjobs tells no exit code or cause of death")
	}
	c.Check(job.ExitCode, check.Equals, int32(3))
	c.Check(job.Cause, check.Equals, queue.CauseExitCode)
}

func (s *Suite) TestBkillEndsAStubbornJob(c *check.C) {
	sub := s.submission("stubborn", "sh", "-c", "trap '' INT TERM; sleep 600")
	job := s.awaitPhase(c, s.submit(c, s.backend, sub), startTime, queue.Running)
	c.Check(s.backend.Kill(s.ctx, []queue.Job{job}, false), check.DeepEquals, []error{nil})
	c.Check(s.awaitPhase(c, job, 2*settleTime, queue.Ended).Cause, check.Not(check.Equals), queue.Cause(""))
	if job.Host == "" {
		s.lacks(c, "bkill works, but bjobs does not tell a job's host by id, so a sick host may go unnoticed")
	}
}

func (s *Suite) TestRefusalIsUnderstood(c *check.C) {
	sub := s.submission("refused", "true")
	sub.Spec.Queue = "no_such_queue"
	_, err := s.backend.Submit(s.ctx, sub)
	refusal, ok := errors.AsType[*dispatch.SubmitError](err)
	c.Assert(ok, check.Equals, true, check.Commentf("error: %v", err))
	c.Check(refusal.Class, check.Equals, dispatch.JobFault, check.Commentf("%s", err))
}

func (s *Suite) TestAvoidingAHostLeavesTheOthers(c *check.C) {
	sub := s.submission("avoiding", "true")
	sub.Avoid = []string{"no-such-host.example"}
	job := s.submit(c, s.with(c, "-R", "select[ncpus>=1] span[hosts=1]"), sub)
	c.Check(s.awaitPhase(c, job, startTime, queue.Ended).Cause, check.Equals, queue.Cause(""))
}

func (s *Suite) TestOversizedJobSaysThatNoHostSuitsIt(c *check.C) {
	job := s.submit(c, s.with(c, "-R", "select[ncpus>=999999]"), s.submission("oversized", "true"))
	job = s.awaitJob(c, job, 2*settleTime, "to be considered", func(j queue.Job) bool {
		return j.Phase == queue.Pending && j.Wait != queue.WaitTurn
	})
	if job.Text == "" {
		s.lacks(c, "bjobs tells no pending reason, so waits are not explained and only declared host sizes catch oversized jobs")
	}
	c.Check(job.Wait, check.Equals, queue.WaitNoHost, check.Commentf("%s", job.Text))
}

func (s *Suite) TestOwnerMayUseBtop(c *check.C) {
	job := s.submit(c, s.with(c, "-R", "select[ncpus>=999999]"), s.submission("promoted", "true"))
	s.awaitPhase(c, job, settleTime, queue.Pending)
	err := s.backend.Promote(s.ctx, job)
	if errors.Is(err, errors.ErrUnsupported) {
		s.lacks(c, "priority does not reorder jobs once they are in LSF: "+err.Error())
	}
	c.Check(err, check.IsNil)
}

func (s *Suite) TestHostSizes(c *check.C) {
	hosts, err := s.backend.Hosts(s.ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		s.lacks(c, "host sizes must be declared: "+err.Error())
	}
	c.Assert(err, check.IsNil)
	c.Check(slices.ContainsFunc(hosts, func(h dispatch.Size) bool { return h.CPUs > 0 && h.Memory > 0 }), check.Equals, true)
}

func (s *Suite) TestDefaultTemplateRuns(c *check.C) {
	options := s.options
	options.Template, options.MemoryPerSlot = nil, lsf.PerSlotAuto
	backend, err := lsf.New(options)
	c.Assert(err, check.IsNil)
	sub := s.submission("default", "true")
	sub.Spec.Size, sub.Spec.RunTime = dispatch.Size{CPUs: 1, Memory: 100 << 20, Scratch: 1 << 20}, time.Minute
	id, err := backend.Submit(s.ctx, sub)
	if refusal, ok := errors.AsType[*dispatch.SubmitError](err); ok && refusal.Class == dispatch.SiteFault {
		s.lacks(c, "the site needs a template of its own: "+err.Error())
	}
	c.Assert(err, check.IsNil)
	job := s.awaitPhase(c, queue.Job{ID: id, Container: sub.Container}, startTime, queue.Ended)
	c.Check(job.Cause, check.Equals, queue.Cause(""))
}
