package arvados_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestSIGTERMAmidSubmissions(c *check.C) {
	s.startLSF(c, fakelsf.Options{})
	// It stops with eight bsubs under way, of which half have reached LSF.
	s.lsf.Inject("bsub", 10, fakelsf.Fault{})
	s.lsf.Inject("bsub", 4, fakelsf.Fault{Kind: fakelsf.HangAndLand, Duration: time.Nanosecond})
	s.lsf.Inject("bsub", 4, fakelsf.Fault{Kind: fakelsf.Hang})
	uuids := s.arvados.AddMany(30, endless)
	p := s.serve(c)
	s.awaitCommands(c, "bsub", 18)
	p.Stop(c)
	s.awaitNoBsub(c)
	c.Check(s.lsf.Jobs(), check.HasLen, 14)

	s.restart(c)
	s.checkAdopted(c, uuids)
}

func (s *Suite) TestKill9WhileBsubsThatTakeFourPollsAreUnderWay(c *check.C) {
	s.settings += "\nSettleTime: 1.5s" // On a loaded machine, the fake may land a job late.
	s.startLSF(c, fakelsf.Options{})
	// Half of the first eight reach LSF even if bsub dies, and half only if it lives on.
	s.lsf.Inject("bsub", 4, fakelsf.Fault{Kind: fakelsf.HangAndLand, Duration: 4 * poll})
	s.lsf.Inject("bsub", -1, fakelsf.Fault{Kind: fakelsf.Slow, Duration: 4 * poll})
	uuids := s.arvados.AddMany(30, endless)
	p := s.serve(c)
	s.awaitCommands(c, "bsub", 8)
	p.Kill()

	s.restart(c)
	s.checkAdopted(c, uuids)
	s.awaitNoBsub(c)
}

func (s *site) awaitNoBsub(c *check.C) {
	testkit.Eventually(c, "no bsub is left", func() bool {
		return len(s.commands("bsub", fakelsf.CommandBegan)) == len(s.commands("bsub", fakelsf.CommandEnded))
	})
}

// checkAdopted checks that endless containers come to run with one job each,
// and that the dispatcher watches every one of those to its end.
func (s *site) checkAdopted(c *check.C, uuids []string) {
	s.await(c, running, uuids...)
	s.awaitCalm(c)
	s.checkUndisturbed(c, started, uuids...)
	for _, uuid := range uuids {
		s.arvados.Hold(uuid)
	}
	s.checkKilled(c, stopped, uuids...)
}

func (s *Suite) TestSecondDispatcherIsStartedThenTheFirstIsKilled(c *check.C) { s.checkTakeOver(c) }

func (s *site) checkTakeOver(c *check.C) {
	first := s.start(c)
	uuids := s.addRunning(c, 3)
	second := s.serve(c)
	second.AwaitLog(c, "standing by")
	awaitReply(c, second, "/manage/v1/status", `"standby":true`)
	uuids = append(uuids, s.addRunning(c, 3)...)
	s.awaitCalm(c)
	const hasCalled = `(?s).*lsf_dispatch_(command|request)_duration_seconds_count\S* [1-9].*`
	c.Check(metrics(c, first), check.Matches, hasCalled)
	c.Check(metrics(c, second), check.Not(check.Matches), hasCalled)
	testkit.Has(c, s.run(c, 0, "list"), uuids...) // Commands find the one at work.

	first.Kill()
	uuids = append(uuids, s.arvados.AddMany(3, endless)...)
	s.checkAdopted(c, uuids)
	awaitReply(c, second, "/manage/v1/status", `"standby":false`)
	testkit.Has(c, s.run(c, 0, "list"), uuids...)
}

// An administrator stops arvados-dispatch-lsf in the middle of its work, and
// starts ours on the same file.
func (s *Suite) TestMovingOverFromStock(c *check.C) {
	s.settings, s.config.Poll = "", 250*time.Millisecond
	s.startLSF(c, fakelsf.Options{})
	add := func(request arvadostest.Request) string {
		request.State = locked
		return s.arvados.Add(request)
	}
	runs, twice, crashed := add(endless), add(endless), add(endless)
	pends, unsubmitted, stuck := add(quick), add(quick), add(tooBig)
	for _, uuid := range []string{runs, twice, crashed} {
		s.submitAsStock(c, uuid, 1)
		s.await(c, running, uuid)
	}
	s.crash(c, crashed)
	s.submitAsStock(c, stuck, tooBig.VCPUs)
	c.Assert(s.lsf.SetQueue("normal", fakelsf.QueueInactive), check.IsNil)
	s.submitAsStock(c, pends, 1)
	s.submitAsStock(c, twice, 1)

	s.serve(c)
	s.awaitKilled(c, s.jobs(twice)[1].ID)
	c.Assert(s.lsf.SetQueue("normal", fakelsf.QueueOpen), check.IsNil)
	s.await(c, complete, pends, unsubmitted)
	s.await(c, cancelled, crashed)
	s.checkUndisturbed(c, "Running by crunch-run, Complete by crunch-run", pends, unsubmitted)
	s.checkUndisturbed(c, "Running by crunch-run, Cancelled by dispatcher", crashed)
	s.checkKilled(c, "Cancelled by dispatcher", stuck)
	s.checkUndisturbed(c, "Running by crunch-run", runs)
	s.checkStory(c, "Running by crunch-run", twice)
	c.Check(s.bkills(s.jobs(twice)[0].ID), check.Equals, 0)

	s.arvados.Hold(runs)
	s.checkKilled(c, "Running by crunch-run, Cancelled by crunch-run", runs)
}

func (s *site) submitAsStock(c *check.C, uuid string, cpus int) {
	r := s.lsf.Run(context.Background(), fakelsf.Command{
		Args: strings.Split(fmt.Sprintf("sudo|-E|-u|crunch|bsub|-o|/tmp/crunch-run.%%J.out|-e|/tmp/crunch-run.%%J.err|-J|%s|-n|%d|-D|1574MB|"+
			"-R|rusage[mem=1574MB:tmp=2432MB] span[hosts=1]|-R|select[mem>=1574MB]|-R|select[tmp>=2432MB]|-R|select[ncpus>=%[2]d]", uuid, cpus), "|"),
		Stdin: fmt.Sprintf("#!/bin/sh\nGatewayAuthSecret='%s' exec 'crunch-run' '--runtime-engine=docker' '%s'\n", gatewaySecret(uuid), uuid),
	})
	c.Assert(r.Exit, check.Equals, 0, check.Commentf("%s", r.Stderr))
}
