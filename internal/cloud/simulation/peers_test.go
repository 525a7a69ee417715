package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// Each test here is a failure that another scaler has had.

// Work lands on an empty node as it is removed.
func (*Suite) TestAJobLandsBetweenAnyTwoSteps(c *check.C) {
	// The job comes too early to matter, just in time to slip in, or too late.
	outcomes := map[string]bool{}
	for nth := 1; nth <= 12; nth++ {
		scenario(c, oneJob, func(s *site) {
			s.must(c, 5*time.Minute, "the job ends", func() bool { return s.finished == 1 })
			s.sleep(2*time.Minute - time.Second)
			left := nth
			s.with(func() {
				s.spoil = func(call string) fault {
					if call == "demand" || call == "save" {
						return noFault
					}
					left--
					if left == 0 {
						s.landStrangersJob()
					}
					return noFault
				}
			})
			s.sleep(3 * poll)
			outcomes[fmt.Sprint(len(s.events(closedHost)) > 0, len(s.events(openedHost)) > 0)] = true
		})
	}
	c.Check(outcomes, check.HasLen, 3)
}

// An instance is launched and never recorded.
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

// An address is reused, and the new instance leaks.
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

// Existing or lost nodes are miscounted.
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

// A quota error strands the workers, a shortage blocks the scale-down, or a failed
// launch shuts idle nodes down early.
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

// A shortage on demand is taken for one of spot.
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

// A cloud's lag is taken for a failed boot.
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

// A broken image is launched for ever.
func (*Suite) TestABrokenImageStopsLaunches(c *check.C) {
	for _, broken := range []weather{{neverJoins: 1}, {neverJoins: 1, powersOff: 1}} {
		scenario(c, func(s *site) { oneJob(s); s.weather = broken }, func(s *site) {
			s.sleep(3 * time.Hour)
			c.Check(s.launchedNodes(), check.Equals, 3)
			c.Check(s.problems(), check.Matches, "pool main has stopped launching, since its last 3 nodes failed to boot; .*")
			c.Check(s.supply.Outlooks[0].Text, check.Matches, "No cloud node can be added now: pool main has stopped .*")

			s.with(func() { s.weather = weather{} })
			started, err := s.scaler.Add(context.Background(), "main", cloud.Addition{Count: 1})
			c.Check(err, check.IsNil)
			c.Check(started, check.Equals, 1)
			s.must(c, 5*time.Minute, "health is back", func() bool { return s.problems() == "" })
		})
	}
}

// A failed call is taken for a failed node.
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

// Empty nodes stay, and nothing says why.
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
