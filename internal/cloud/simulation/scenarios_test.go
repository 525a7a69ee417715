package simulation

import (
	"context"
	"errors"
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
			s.await(time.Hour, poll, func() bool { return s.workIsDone() && checkLeaks(s.world) == "" })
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

func (*Suite) TestTargetWorkToLaunch(c *check.C) {
	var delays []time.Duration
	for i := range 21 {
		scenario(c, func(s *site) { s.submit(1, smallNode, time.Second, time.Minute+time.Duration(i)*477*time.Millisecond) }, func(s *site) {
			s.must(c, 2*time.Minute, "a launch", s.happened(launched, 1))
			delays = append(delays, s.events(launched)[0].at.Sub(s.jobs[0].arrives))
		})
	}
	slices.Sort(delays)
	c.Logf("from work to the launch call: median %v, most %v", delays[10], delays[20])
	c.Check(delays[10] <= 2*time.Second, check.Equals, true)
}

func (*Suite) TestTargetShortageToNextMarket(c *check.C) {
	var tried []string
	scenario(c, func(s *site) {
		s.submit(1, preemptible(smallNode), time.Minute, 0)
		s.refuse = func(r cloud.Request) error {
			tried = append(tried, r.Market.String())
			if r.Market.Type == "small" || r.Market.Zone == "a" {
				return &cloud.Refusal{Class: cloud.Shortage}
			}
			return nil
		}
	}, func(s *site) {
		s.must(c, time.Second, "a launch", s.happened(launched, 1))
		c.Check(s.calls["list"], check.Equals, 1)
		c.Check(slices.Compact(tried), check.DeepEquals, []string{
			"small (spot) in a", "small (spot) in b", "small in a", "small in b", "large (spot) in a", "large (spot) in b",
		})
	})
}

func (*Suite) TestTargetIdleToTerminated(c *check.C) {
	var worst time.Duration
	for i := range 10 {
		runTime := time.Minute + time.Duration(i)*time.Second
		scenario(c, func(s *site) { s.submit(1, smallNode, runTime, 0) }, func(s *site) {
			s.must(c, 10*time.Minute, "a termination", s.happened(terminated, 1))
			idle := s.events(terminated)[0].at.Sub(s.jobs[0].started.Add(runTime))
			c.Check(idle >= 2*time.Minute, check.Equals, true)
			worst = max(worst, idle)
		})
	}
	c.Logf("from idle to terminated: at most %v", worst)
	c.Check(worst <= 2*time.Minute+2*poll, check.Equals, true)
}

func (*Suite) TestTargetLostToQueuedAgain(c *check.C) {
	var worst time.Duration
	for i := range 10 {
		scenario(c, func(s *site) { s.submit(1, preemptible(smallNode), 5*time.Minute, 0) }, func(s *site) {
			s.must(c, 2*time.Minute, "the job runs", s.running)
			lost := time.Now().Add(time.Duration(i+1) * time.Second)
			s.with(func() { s.nodes()[0].endsAt, s.nodes()[0].endsAs = lost, cloud.Gone })
			s.must(c, 5*time.Minute, "the job is queued again", s.happened(requeued, 1))
			c.Check(s.events(removedHost)[0].reported, check.Equals, true)
			worst = max(worst, s.events(requeued)[0].at.Sub(lost))
		})
	}
	c.Logf("from a loss to the job's end: at most %v", worst)
	c.Check(worst <= 2*poll, check.Equals, true) // The dispatcher needs one more.
}

// The rest are failures that other scalers have had.

func (*Suite) TestAJobLandsBetweenAnyTwoSteps(c *check.C) {
	for nth := 1; nth <= 12; nth++ {
		scenario(c, oneJob, func(s *site) {
			s.must(c, 5*time.Minute, "the job ends", func() bool { return s.finished == 1 })
			s.sleep(2*time.Minute - time.Second)
			left := nth
			s.with(func() {
				s.spoil = func(call string) fault {
					if call != "demand" && call != "save" {
						if left--; left == 0 {
							s.landStrangersJob()
						}
					}
					return noFault
				}
			})
		})
	}
}

func (*Suite) TestACrashOrLostReplyAtEveryCall(c *check.C) {
	for _, call := range []string{"demand", "list", "hosts", "save", "launch", "report", "close", "terminate", "remove"} {
		for _, f := range []fault{failBefore, loseReply, crashBefore, crashAfter} {
			for nth := 1; nth <= 2; nth++ {
				scenario(c, func(s *site) { oneJob(s); s.spoil, s.weather.listLag = once(call, nth, f), time.Minute }, func(s *site) {
					s.must(c, 10*time.Minute, "the job ends", func() bool { return s.finished == 1 })
					c.Check(s.launchedNodes(), check.Equals, 1, check.Commentf("fault %d at %s %d", f, call, nth))
				})
			}
		}
	}
}

func (*Suite) TestNameAndAddressAreReusedAtOnce(c *check.C) {
	scenario(c, func(s *site) { s.submit(1, smallNode, 5*time.Minute, 0) }, func(s *site) {
		s.must(c, 2*time.Minute, "the job runs", s.running)
		s.sleep(time.Minute)
		s.with(func() {
			s.nodes()[0].endsAt, s.nodes()[0].endsAs = time.Now(), cloud.Gone
			s.submit(1, smallNode, time.Minute, 0)
		})
		s.must(c, 20*time.Minute, "both jobs end", func() bool { return s.finished == 2 })
		first, second := s.events(launched)[0].machine, s.events(launched)[1].machine
		c.Check(second.Name, check.Equals, first.Name)
	})
}

func (*Suite) TestRestartAmidBootsAndTerminationFromOutside(c *check.C) {
	scenario(c, func(s *site) { s.submit(3, largeNode, time.Minute, 0) }, func(s *site) {
		s.sleep(20 * time.Second)
		s.with(func() {
			s.life.crash()
			s.ledger = nil // The tags are enough, once the cloud lists them.
		})
		s.sleep(15 * time.Second)
		c.Check(s.launchedNodes(), check.Equals, 3)
		s.with(func() { s.nodes()[0].endsAt, s.nodes()[0].endsAs = time.Now(), cloud.Gone })
		s.sleep(poll + time.Second)
		c.Check(s.launchedNodes(), check.Equals, 4)
	})
}

func (*Suite) TestDrainingGoesOnWhileLaunchesFail(c *check.C) {
	for _, failure := range []error{&cloud.Refusal{Class: cloud.Quota, Text: "VcpuLimitExceeded"}, &cloud.Refusal{Class: cloud.Shortage}, errors.New("time-out")} {
		scenario(c, oneJob, func(s *site) {
			s.must(c, 5*time.Minute, "the job ends", func() bool { return s.finished == 1 })
			idleSince := time.Now()
			s.with(func() {
				s.refuse = func(cloud.Request) error { return failure }
				s.submit(1, gpuNode, time.Minute, 0)
			})
			s.sleep(time.Hour)
			idle := s.events(terminated)[0].at.Sub(idleSince)
			c.Check(idle >= 2*time.Minute-time.Second && idle <= 2*time.Minute+2*poll, check.Equals, true, check.Commentf("%v: %v", failure, idle))
			c.Check(s.calls["launch"] < 100, check.Equals, true)
			s.with(func() { s.refuse = nil })
			s.must(c, 15*time.Minute, "the other job ends", func() bool { return s.finished == 2 })
		})
	}
}

func (*Suite) TestEachMarketBacksOffByItself(c *check.C) {
	scenario(c, func(s *site) {
		s.submit(1, smallNode, time.Minute, 0)
		s.submit(1, preemptible(smallNode), time.Minute, 0)
		s.refuse = func(r cloud.Request) error {
			if !r.Market.Spot {
				return &cloud.Refusal{Class: cloud.Shortage}
			}
			return nil
		}
	}, func(s *site) {
		s.must(c, time.Second, "a launch", s.happened(launched, 1))
		c.Check(s.events(launched)[0].machine.Market, check.Equals, cloud.Market{Type: "small", Zone: "a", Spot: true})
		s.must(c, 10*time.Minute, "the spot node goes", s.happened(terminated, 1))
		c.Check(s.supply.Outlooks[0].Text, check.Equals, "No cloud node can be added now: the cloud is short of small in a.")
		c.Check(s.problems(), check.Equals, "")
		s.with(func() { s.refuse = nil })
	})
}

func (*Suite) TestListingLagIsNoFailedBoot(c *check.C) {
	for _, hide := range []func(*machine) *time.Time{
		func(m *machine) *time.Time { return &m.listedAt },
		func(m *machine) *time.Time { return &m.namedAt },
	} {
		scenario(c, func(s *site) {
			s.settings.BootTime = 2 * time.Minute
			s.submit(1, smallNode, 10*time.Minute, 0)
		}, func(s *site) {
			s.must(c, time.Second, "a launch", s.happened(launched, 1))
			s.with(func() { *hide(s.nodes()[0]) = s.nodes()[0].Launched.Add(cloud.ListingLag) })
			s.must(c, 12*time.Minute, "the job ends", func() bool { return s.finished == 1 })
			c.Check(s.launchedNodes(), check.Equals, 1)
		})
	}
}

func (*Suite) TestABrokenImageStopsLaunches(c *check.C) {
	for _, broken := range []weather{{neverJoins: 1}, {neverJoins: 1, powersOff: 1}} {
		scenario(c, func(s *site) { oneJob(s); s.weather = broken }, func(s *site) {
			s.sleep(3 * time.Hour)
			c.Check(s.launchedNodes(), check.Equals, 3)
			c.Check(s.problems(), check.Matches, "pool main has stopped launching, since its last 3 nodes failed to boot; .*")
			c.Check(s.supply.Outlooks[0].Text, check.Matches, "No cloud node can be added now: pool main has stopped .*")

			s.with(func() { s.weather = weather{} })
			started, err := s.scaler.Add(context.Background(), "main", "small", 1)
			c.Check(err, check.IsNil)
			c.Check(started, check.Equals, 1)
			s.must(c, 5*time.Minute, "health is back", func() bool { return s.problems() == "" })
		})
	}
}

func (*Suite) TestNodesThatStayEmptyStopLaunches(c *check.C) {
	scenario(c, func(s *site) { oneJob(s); s.unschedulable = true }, func(s *site) {
		s.sleep(3 * time.Hour)
		c.Check(s.launchedNodes(), check.Equals, 3)
		c.Check(s.problems(), check.Matches, ".*its last 3 nodes stayed empty while work waited.*")
		s.with(func() { s.waiting, s.jobs = nil, nil })
		s.must(c, 2*poll, "health is back", func() bool { return s.problems() == "" })
	})
}

func (*Suite) TestAnOutageTerminatesNothing(c *check.C) {
	for _, call := range []string{"list", "hosts"} {
		scenario(c, oneJob, func(s *site) {
			s.sleep(15 * time.Second)
			s.with(func() {
				s.nodes()[0].joinsAt, s.spoil = time.Now().Add(time.Hour+time.Minute), always(call, failBefore)
			})
			s.sleep(time.Hour)
			c.Check(s.problems(), check.Matches, "cannot list .*: connection reset")
			s.with(func() { s.spoil = nil })
			s.must(c, 5*time.Minute, "the job ends", func() bool { return s.finished == 1 })
			c.Check(s.events(terminated), check.HasLen, 0)
		})
	}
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
		started, err := s.scaler.Add(context.Background(), "gpu", "", 2)
		c.Check(started, check.Equals, 1)
		c.Check(err, check.ErrorMatches, `another node would pass the cap of 1.5 an hour \(Limits.PricePerHour\)`)
	})
}

func (*Suite) TestEveryNodeHasAReason(c *check.C) {
	scenario(c, func(s *site) { s.settings.Pools["gpu"].MinNodes = 1; oneJob(s) }, func(s *site) {
		reasons := map[cloud.Reason]bool{}
		s.await(10*time.Minute, time.Second, func() bool {
			for _, n := range s.scaler.Status().Nodes {
				c.Check(n.Text, check.Not(check.Equals), "")
				reasons[n.Reason] = n.State != cloud.StateLeader
			}
			return false
		})
		c.Check(reasons, check.DeepEquals, map[cloud.Reason]bool{"": false, cloud.Booting: true, cloud.Busy: true, cloud.Idle: true, cloud.Minimum: true})
	})
}
