package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

const poll = 10 * time.Second

// scenario runs a script with the default times, then checks the promises.
func scenario(c *check.C, prepare, script func(*site)) {
	testkit.InBubble(rootT, func(ctx context.Context) {
		s := newSite(1)
		prepare(s)
		s.during(ctx, func() {
			script(s)
			c.Check(s.await(time.Hour, poll, func() bool { return s.workIsDone() && checkLeaks(s.world) == "" }), check.Equals, true)
			s.with(func() { c.Check(s.broken(), check.HasLen, 0, check.Commentf("%s", s.story())) })
		})
	})
}

func (s *site) must(c *check.C, limit time.Duration, what string, holds func() bool) {
	if !s.await(limit, 100*time.Millisecond, holds) {
		c.Fatalf("after %v, still not so: %s\n%s", limit, what, s.story())
	}
}

func (s *site) happened(kind eventKind, times int) func() bool {
	return func() bool { return len(s.events(kind)) >= times }
}

func (s *site) running() bool { return len(s.waiting) == 0 }

func (s *site) launchedNodes() (n int) {
	s.with(func() {
		for _, m := range s.machines {
			if m.isNode() {
				n++
			}
		}
	})
	return n
}

func (s *site) problems() string { return strings.Join(s.scaler.Status().Problems, "\n") }

// once spoils the nth call of a name.
func once(name string, nth int, f fault) func(string) fault {
	return func(call string) fault {
		if call == name || name == "" {
			if nth--; nth == 0 {
				return f
			}
		}
		return noFault
	}
}

func always(name string, f fault) func(string) fault {
	return func(call string) fault {
		if call == name {
			return f
		}
		return noFault
	}
}

func oneJob(s *site) { s.submit(1, smallNode, time.Minute, 0) }

func (*Suite) TestNodesThatStayEmptyStopLaunches(c *check.C) {
	scenario(c, func(s *site) { oneJob(s); s.unschedulable = true }, func(s *site) {
		s.sleep(3 * time.Hour)
		c.Check(s.launchedNodes(), check.Equals, 3)
		c.Check(s.problems(), check.Matches, ".*its last 3 nodes stayed empty while work waited.*")
		s.with(func() { s.waiting, s.jobs = nil, nil })
		s.must(c, 2*poll, "health is back", func() bool { return s.problems() == "" })
	})
}

func (*Suite) TestIdleNodesGoWhileTheDispatcherIsDown(c *check.C) {
	scenario(c, oneJob, func(s *site) {
		s.must(c, 2*time.Minute, "the job runs", s.running)
		s.with(func() { s.spoil = always("demand", failBefore) })
		s.must(c, 4*time.Minute, "a termination", s.happened(terminated, 1))
		c.Check(s.problems(), check.Matches, "cannot get the dispatcher's demand: .*")
	})
}

func (*Suite) TestADrainingNodeIsReopenedBeforeAnotherIsLaunched(c *check.C) {
	scenario(c, oneJob, func(s *site) {
		s.must(c, 10*time.Minute, "it is closed", s.happened(closedHost, 1))
		s.with(func() { oneJob(s) })
		s.must(c, 2*time.Minute, "both jobs end", func() bool { return s.finished == 2 })
		c.Check(s.launchedNodes(), check.Equals, 1)
	})
}

func (*Suite) TestADrainOutlivesARestartAndWaitsForItsJob(c *check.C) {
	scenario(c, func(s *site) { s.submit(1, oneCPU, 10*time.Minute, 0) }, func(s *site) {
		s.sleep(2 * time.Minute)
		c.Check(s.scaler.Drain(context.Background(), "ip-3"), check.Equals, cloud.ErrNoSuchNode) // The leader.
		c.Assert(s.scaler.Drain(context.Background(), "ip-4"), check.IsNil)
		s.with(func() { s.life.crash(); s.submit(1, oneCPU, time.Minute, 0) })
		s.must(c, 10*time.Minute, "both jobs end", func() bool { return s.finished == 2 })
		s.must(c, 2*poll, "both nodes go", s.happened(terminated, 2))
		c.Check(s.events(openedHost), check.HasLen, 0)
	})
}

func (*Suite) TestAddKeepsToTheCaps(c *check.C) {
	scenario(c, func(s *site) { s.settings.Limits.PricePerHour, s.added = 1.5, 2 }, func(s *site) {
		s.sleep(time.Second)
		started, err := s.scaler.Add(context.Background(), "gpu", cloud.Addition{Count: 2})
		c.Check(started, check.Equals, 1)
		c.Check(err, check.ErrorMatches, `another node would pass the cap of 1.5 an hour \(Limits.PricePerHour\)`)
	})
}

// As seen on volclava, which calls a host ok, then unreachable, and then uses it.
func (*Suite) TestAHalfStartedHostIsStillBooting(c *check.C) {
	scenario(c, func(s *site) { oneJob(s); s.weather.halfStarts = 1 }, func(s *site) {
		s.must(c, 5*time.Minute, "the job ends", func() bool { return s.finished == 1 })
		c.Check(s.launchedNodes(), check.Equals, 1)
	})
}

func (*Suite) TestAHostThatKeepsFlappingGoes(c *check.C) {
	scenario(c, oneJob, func(s *site) {
		s.must(c, 5*time.Minute, "the job ends", func() bool { return s.finished == 1 })
		node := s.nodes()[0]
		for range 10 {
			s.with(func() { node.startedAt = time.Now().Add(halfStartTime) })
			s.sleep(time.Minute)
		}
		c.Check(s.events(terminated), check.HasLen, 1)
	})
}

func (*Suite) TestNoSpotIsBoughtUnlessOtherWorkCanBeKeptOff(c *check.C) {
	scenario(c, func(s *site) { s.submit(1, preemptible(smallNode), time.Minute, 0); s.noSpot = true }, func(s *site) {
		s.must(c, time.Second, "a launch", s.happened(launched, 1))
		c.Check(s.events(launched)[0].machine.Market.Spot, check.Equals, false)
		s.sleep(poll)
		c.Check(s.problems(), check.Matches, ".*set LSF.SpotResource.*")
	})
}

func (*Suite) TestOnlyPreemptibleWorkOrAnOperatorBuysSpot(c *check.C) {
	scenario(c, func(s *site) { s.settings.Pools["main"].MinNodes, s.added = 1, 2 }, func(s *site) {
		s.sleep(time.Second)
		for _, spot := range []bool{false, true} {
			_, err := s.scaler.Add(context.Background(), "main", cloud.Addition{Count: 1, Spot: spot})
			c.Check(err, check.IsNil)
		}
		c.Assert(s.events(launched), check.HasLen, 3)
		for i, e := range s.events(launched) {
			c.Check(e.machine.Market.Spot, check.Equals, i == 2)
		}
	})
}

// A reclaimed instance shuts down in good order, which may end its jobs first.
func (*Suite) TestALossIsReportedWhileTheInstanceShutsDown(c *check.C) {
	scenario(c, func(s *site) { s.submit(1, preemptible(smallNode), 5*time.Minute, 0) }, func(s *site) {
		s.must(c, 2*time.Minute, "the job runs", s.running)
		node := s.nodes()[0]
		s.with(func() { node.Phase, node.endsAt, node.endsAs = cloud.Stopping, time.Now().Add(time.Minute), cloud.Gone })
		s.must(c, poll+time.Second, "it is reported", func() bool { return slices.Contains(s.supply.Lost, node.Name) })
		s.sleep(40 * time.Second)
		c.Check(s.events(removedHost), check.HasLen, 0)
	})
}

func (*Suite) TestSlowRefusalsDoNotHoldUpALoss(c *check.C) {
	scenario(c, func(s *site) { s.submit(1, smallNode, 5*time.Minute, 0) }, func(s *site) {
		s.must(c, 2*time.Minute, "the job runs", s.running)
		s.sleep(time.Minute)
		s.with(func() {
			s.submit(1, preemptible(oneCPU), time.Minute, 0)
			s.launchTime, s.weather.shortage = poll, 1
			s.nodes()[0].endsAt, s.nodes()[0].endsAs = time.Now().Add(poll/2), cloud.Gone
		})
		s.must(c, 3*poll, "the job is queued again", s.happened(requeued, 1))
		s.with(func() { s.weather.shortage = 0 })
	})
}

func (*Suite) TestTheLedgerTellsDestroyOfWhatIsNotListed(c *check.C) {
	scenario(c, func(s *site) { oneJob(s); s.weather.listLag = cloud.ListingLag }, func(s *site) {
		s.sleep(time.Second)
		for want, listed := range [][]cloud.Instance{{s.nodes()[0].Instance}, nil} {
			hidden, err := cloud.StillUnlisted(s.life, s.settings, listed)
			c.Check(err, check.IsNil)
			c.Check(hidden, check.Equals, want)
		}
	})
}

func (*Suite) TestALaunchIsNotRepeatedForWorkThatHasGone(c *check.C) {
	scenario(c, func(s *site) { oneJob(s); s.spoil = once("launch", 1, failBefore) }, func(s *site) {
		s.sleep(time.Second)
		s.with(func() { s.waiting, s.jobs = nil, nil })
		s.sleep(10 * time.Minute)
		c.Check(s.calls["launch"], check.Equals, 1)
	})
}

func (*Suite) TestAForerunnersJobsDoNotMakeANewNodeBusy(c *check.C) {
	scenario(c, func(s *site) { s.submit(1, smallNode, 5*time.Minute, 0) }, func(s *site) {
		s.must(c, 2*time.Minute, "the job runs", s.running)
		s.with(func() { // The loss is seen too late to be sure whose the host is.
			s.nodes()[0].endsAt, s.nodes()[0].endsAs = time.Now(), cloud.Gone
			s.spoil, s.bootTime = always("list", failBefore), 2*time.Minute
		})
		s.sleep(45 * time.Second)
		s.with(func() { s.spoil = nil; oneJob(s) })
		s.sleep(100 * time.Second)
		c.Check(s.launchedNodes(), check.Equals, 2)
	})
}
