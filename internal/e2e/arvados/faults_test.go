package arvados_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// impatient is for tests that wait out a command. Should a loaded machine
// make a healthy one miss the deadline too, the outcome is the same.
const impatient = "CommandTimeout: 3s"

func (s *Suite) TestBsubExits255ThoughTheJobWasQueued(c *check.C) {
	s.start(c)
	s.lsf.Inject("bsub", 1, fakelsf.Fault{Kind: fakelsf.LoseReply})
	uuid := s.addRunning(c, 1)[0]
	s.awaitCalm(c)
	c.Check(s.commands("bsub", fakelsf.CommandEnded)[0].Result.Exit, check.Equals, 255)
	s.checkUndisturbed(c, started, uuid)

	s.crash(c, uuid)
	s.await(c, cancelled, uuid)
	s.checkUndisturbed(c, died, uuid)
	testkit.Has(c, s.container(uuid).RuntimeStatus, "memory limit")
}

func (s *Suite) TestBsubNeverReturns(c *check.C) {
	s.settings = impatient
	s.start(c)
	s.lsf.Inject("bsub", 1, fakelsf.Fault{Kind: fakelsf.Hang})
	s.runOne(c)
	s.checkStruck(c, "bsub", fakelsf.Hang, 1)
}

func (s *Suite) TestBjobsShowsANewJobThreePollsLate(c *check.C) {
	s.startLSF(c, fakelsf.Options{Hook: func(cmd fakelsf.Command) fakelsf.Fault {
		if is(cmd, "bsub") {
			s.spoilPolls(3, fakelsf.Fault{Kind: fakelsf.Omit, Text: cmd.Args[slices.Index(cmd.Args, "-J")+1]})
		}
		return fakelsf.Fault{}
	}})
	s.serve(c)
	runs := s.addRunning(c, 1)[0]
	s.awaitPolls(c, 3)
	starts := s.arvados.Add(slowToStart)
	s.job(c, starts)
	s.awaitCalm(c)
	s.checkUndisturbed(c, started, runs)
	s.checkUndisturbed(c, "Locked by dispatcher", starts)
	s.checkStruck(c, "bjobs", fakelsf.Omit, 6)
}

func (s *Suite) TestOneBjobsNeverReturns(c *check.C) {
	s.settings = impatient
	s.start(c)
	uuids := s.addRunning(c, 2)
	s.spoilPolls(1, fakelsf.Fault{Kind: fakelsf.Hang})
	s.awaitPolls(c, 1)
	s.checkWorkGoesOn(c, uuids[0], uuids[1])
	s.checkStruck(c, "bjobs", fakelsf.Hang, 1)
}

func (s *Suite) TestBjobsKnowsNoJobsForTwoPolls(c *check.C) {
	s.start(c)
	// One missing job is given less time to show again than many.
	var uuids []string
	for _, n := range []int{1, 5} {
		uuids = append(uuids, s.addRunning(c, n)...)
		s.spoilPolls(2, fakelsf.Fault{Kind: fakelsf.Lie})
		s.awaitCalm(c)
		s.checkUndisturbed(c, started, uuids...)
	}
	s.checkWorkGoesOn(c, uuids[0], uuids[1:]...)
	s.checkStruck(c, "bjobs", fakelsf.Lie, 4)
}

func (s *Suite) TestBjobsIsCutShortThenPrintsABannerFirst(c *check.C) {
	s.start(c)
	uuids := s.addRunning(c, 4)
	s.spoilPolls(settlePolls+2, fakelsf.Fault{Kind: fakelsf.Cut})
	s.awaitPolls(c, settlePolls+1)
	s.lsf.Inject("bjobs", -1, fakelsf.Fault{Kind: fakelsf.Banner})
	s.checkWorkGoesOn(c, uuids[0], uuids[1:]...)
	s.checkStruck(c, "bjobs", fakelsf.Cut, settlePolls+1)
	s.checkStruck(c, "bjobs", fakelsf.Banner, 1)
}

// checkWorkGoesOn checks that a new container runs, the death of the victim's
// job is noticed, and other running containers come to no harm.
func (s *site) checkWorkGoesOn(c *check.C, victim string, others ...string) {
	s.crash(c, victim)
	s.runOne(c)
	s.await(c, cancelled, victim)
	s.checkUndisturbed(c, died, victim)
	s.checkUndisturbed(c, started, others...)
}

func (s *Suite) TestThirtyPercentOfRequestsFailAndSomeRepliesAreLost(c *check.C) {
	random := rand.New(rand.NewPCG(1, 2))
	faults := []arvadostest.Fault{
		{Status: http.StatusServiceUnavailable}, {Status: http.StatusInternalServerError}, {Drop: true}, {LoseReply: true},
	}
	s.arvados.SetFaults(func(arvadostest.Call) arvadostest.Fault {
		if n := random.IntN(10); n < len(faults) {
			return faults[n]
		}
		return arvadostest.Fault{}
	})
	short := s.arvados.AddMany(12, quick)
	s.start(c)
	long := s.addRunning(c, 3)
	s.arvados.Hold(long[0])
	s.checkWorkGoesOn(c, long[1], long[2])
	s.checkKilled(c, stopped, long[0])
	s.await(c, complete, short...)
	s.checkUndisturbed(c, completed, short...)
}

func (s *Suite) TestAPIIsDownForEightPolls(c *check.C) {
	var down atomic.Bool
	s.arvados.SetFaults(func(arvadostest.Call) arvadostest.Fault { return arvadostest.Fault{Drop: down.Load()} })
	p := s.start(c)
	long := s.addRunning(c, 3)

	down.Store(true)
	awaitReply(c, p, "/_health/ping", "work comes from is not answering")
	s.arvados.Hold(long[0])
	s.crash(c, long[1])
	added := s.arvados.Add(quick)
	s.awaitPolls(c, 8)
	down.Store(false)

	s.await(c, complete, added)
	s.await(c, cancelled, long[:2]...)
	s.checkUndisturbed(c, completed, added)
	s.checkKilled(c, stopped, long[0])
	s.checkUndisturbed(c, died, long[1])
	s.checkUndisturbed(c, started, long[2])
	awaitReply(c, p, "/_health/ping", `"OK"`)
}

func (s *Suite) TestAPIGivesThreeItemsAPage(c *check.C) {
	s.arvados.SetFaults(func(arvadostest.Call) arvadostest.Fault { return arvadostest.Fault{PageSize: 3} })
	s.startLSF(c, fakelsf.Options{})
	p := s.serve(c)
	uuids := s.addRunning(c, 20)
	p.Stop(c)

	// Nothing but the API's pages tells the successor of jobs that are gone.
	for _, uuid := range uuids[:10] {
		s.crash(c, uuid)
	}
	s.restart(c)
	for _, uuid := range uuids[10:] {
		s.arvados.Hold(uuid)
	}
	s.await(c, cancelled, uuids...)
	s.checkUndisturbed(c, died, uuids[:10]...)
	s.checkKilled(c, stopped, uuids[10:]...)
}
