package simulation

import (
	"slices"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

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
