package arvados_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// The stand-in for crunch-run completes a container only if its environment
// has the right API host, token and gateway secret.
func (s *Suite) TestPlainGPUTimeLimitedAndScratchHeavyContainers(c *check.C) {
	var printed sync.Map
	s.startLSF(c, fakelsf.Options{Body: func(ctx context.Context, p *fakelsf.Process) int {
		cmd := exec.CommandContext(ctx, "sh", "-c", p.Script)
		cmd.Env = p.Env
		out, _ := cmd.CombinedOutput()
		printed.Store(p.Name, string(out))
		return cmd.ProcessState.ExitCode()
	}})
	s.serve(c)
	cases := []struct {
		request               arvadostest.Request
		cpus, memory, scratch int
		more                  string
	}{
		{quick, 1, 1574, 2432, ""},
		{arvadostest.Request{VCPUs: 8, RAM: 16 << 30, GPUs: 2}, 8, 16934, 16768, "|-gpu|num=2"},
		{arvadostest.Request{MaxRunTime: time.Hour}, 1, 1574, 2432, "|-We|65"},
		{arvadostest.Request{Tmp: 100 << 30}, 1, 1574, 104640, ""},
	}
	for _, test := range cases {
		uuid := s.arvados.Add(test.request)
		testkit.Eventually(c, "its job has ended", func() bool { return s.job(c, uuid).Status.Finished() })
		c.Check(strings.Join(s.job(c, uuid).Args, "|"), check.Equals, fmt.Sprintf(
			"bsub|-o|/tmp/crunch-run.%%J.out|-e|/tmp/crunch-run.%%J.err|-J|%[1]s|-n|%[2]d|-D|%[3]dMB|"+
				"-R|rusage[mem=%[3]dMB:tmp=%[4]dMB] span[hosts=1]|-R|select[mem>=%[3]dMB]|-R|select[tmp>=%[4]dMB]|-R|select[ncpus>=%[2]d]%[5]s",
			uuid, test.cpus, test.memory, test.scratch, test.more))
		args, _ := printed.Load(uuid)
		c.Check(args, check.Equals, `["--runtime-engine=singularity" "--broken-node-hook=/opt/site/it's broken" "`+uuid+`"]`)
		s.checkStory(c, completed, uuid)
	}
}

func (s *Suite) TestContainerTooBigForEveryHost(c *check.C) {
	s.start(c)
	uuid := s.arvados.Add(tooBig)
	s.runOne(c)
	s.checkKilled(c, givenUp, uuid)
	testkit.Has(c, s.container(uuid).RuntimeStatus, `"error":.*needs 100 CPUs.*the largest has 64 CPUs`, unsuitable)
}

func (s *Suite) TestContainerThatFitsButShowsNoSuitableHosts(c *check.C) {
	p := s.start(c)
	uuid := s.addPending(c, quick, unsuitable)
	awaitReason(c, p, uuid, "no_suitable_host")
	s.awaitCalm(c)
	c.Assert(s.lsf.SetPendReason(s.job(c, uuid).ID, ""), check.IsNil)
	s.await(c, complete, uuid)
	s.checkUndisturbed(c, completed, uuid)
}

func (s *Suite) TestJobSurvivesThreeBkills(c *check.C) {
	p := s.start(c)
	s.lsf.Inject("bkill", 3, fakelsf.Fault{Kind: fakelsf.Lie})
	uuid := s.addRunning(c, 1)[0]
	s.arvados.Hold(uuid)
	s.checkKilled(c, stopped, uuid)

	awaitReply(c, p, "/metrics", `lsf_dispatch_jobs{phase="running"} 0`)
	s.awaitPolls(c, 2)
	id := s.job(c, uuid).ID
	sent := s.bkills(id)
	c.Check(sent >= 4, check.Equals, true)
	s.awaitCalm(c)
	c.Check(s.bkills(id), check.Equals, sent)
}

func (s *Suite) TestJobsOfFinishedContainersAtStartAndLater(c *check.C) {
	s.startLSF(c, fakelsf.Options{})
	leftover := func(state arvadostest.State) int {
		return s.addJob(c, "crunch", s.arvados.Add(arvadostest.Request{State: state, Age: time.Hour}))
	}
	foreign := s.arvados.Add(quick)
	c.Assert(s.arvados.LockAsOther(foreign), check.IsNil)
	others := []int{
		s.addJob(c, "crunch", foreign),
		s.addJob(c, "crunch", "nightly-backup"),
		s.addJob(c, "crunch", "yyyyy-dz642-000000000000001"), // Of another cluster.
	}
	atStart := []int{leftover(complete), leftover(cancelled)}
	s.serve(c)
	s.awaitKilled(c, atStart...)

	lingers := s.arvados.Add(arvadostest.Request{Behavior: arvadostest.Behavior{Cleanup: arvadostest.Forever}})
	s.awaitKilled(c, leftover(complete), leftover(cancelled))
	s.checkKilled(c, completed, lingers)
	for _, id := range others {
		c.Check(s.bkills(id), check.Equals, 0)
	}
	s.checkStory(c, "Locked by other", foreign)
}

func (s *Suite) TestPriorityZeroWhileQueuedPendingAndRunning(c *check.C) {
	held := s.arvados.Add(arvadostest.Request{Held: true})
	s.start(c)
	runs, pends := s.addRunning(c, 1)[0], s.addPending(c, quick, busy)
	s.arvados.Hold(runs)
	s.arvados.Hold(pends)
	s.await(c, queued, pends)
	s.awaitCalm(c)
	s.checkKilled(c, stopped, runs)
	s.checkKilled(c, requeued, pends)
	s.checkStory(c, "", held)
	c.Check(s.jobs(held), check.HasLen, 0)
}

func (s *Suite) TestJobDiesWhileLockedOrRunning(c *check.C) {
	s.start(c)
	early := s.arvados.Add(arvadostest.Request{Behavior: arvadostest.Behavior{Failure: arvadostest.FailStart, FailedAttempts: 1}})
	late := s.addRunning(c, 1)[0]
	s.crash(c, late)
	s.await(c, cancelled, late)
	s.checkUndisturbed(c, died, late)
	testkit.Has(c, s.container(late).RuntimeStatus, `"error":.*on node1 was killed at its memory limit`)

	s.await(c, complete, early)
	s.checkStory(c, requeued+", "+completed, early)
	c.Check(s.jobs(early), check.HasLen, 2)
}

func (s *Suite) TestAnotherUsersJobHasAContainersName(c *check.C) {
	s.startLSF(c, fakelsf.Options{})
	runs, finished := s.arvados.Add(endless), s.arvados.Add(arvadostest.Request{State: complete})
	namesakes := []int{s.addJob(c, "eve", runs), s.addJob(c, "eve", finished)}
	s.serve(c)
	s.await(c, running, runs)
	s.arvados.Hold(runs)
	s.checkKilled(c, stopped, runs)
	s.awaitCalm(c)
	for _, id := range namesakes {
		c.Check(s.bkills(id), check.Equals, 0)
	}
}
