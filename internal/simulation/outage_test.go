package simulation

import (
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

type OutageSuite struct{ scenarios }

var (
	_ = check.Suite(&OutageSuite{scenarios{onArvados}})
	_ = check.Suite(&OutageSuite{scenarios{onBuiltInQueue}})
)

// longOutage is a day in `make soak`, and shorter where tests must be quick.
func longOutage() time.Duration {
	if *seedCount > 0 {
		return 24 * time.Hour
	}
	return time.Hour
}

// endure has some work run and more arrive while trouble lasts.
func (s *OutageSuite) endure(c *check.C, lasting time.Duration, problem dispatch.Reason, quote string, strike func(*world) (mend func())) {
	s.play(c, setup{cluster: slots(4, 4)}, func(w *world) {
		w.addMany(5, plan{work: 10 * time.Minute})
		w.pass(settle)
		mend, lines := strike(w), w.logLines()
		ids := w.addMany(30, plan{})
		w.pass(lasting)
		c.Assert(w.problems(), check.Not(check.HasLen), 0)
		why := w.dispatcher.Status().Problems[0]
		c.Check(why.Reason, check.Equals, problem)
		c.Check(why.Quote, check.Matches, "(?s).*"+quote+".*")
		if problem != dispatch.ReasonUpstreamDown { // Else it has not heard of them.
			c.Check(w.explain(ids[0]).Sentence, check.Not(check.Equals), "")
		}
		c.Check(w.logLines()-lines < 60, check.Equals, true, check.Commentf("%d lines", w.logLines()-lines))

		mend()
		w.settleWithin(60)
		c.Check(w.count(dispatch.Complete), check.Equals, 35)
		c.Check(w.mostAttempts(), check.Equals, 1)
	})
}

func (s *OutageSuite) TestALongTimeWithoutLSF(c *check.C) {
	s.endure(c, longOutage(), dispatch.ReasonSchedulerDown, "", func(w *world) func() { return daemon(fakelsf.DaemonDown)(w, nil) })
}

func (s *OutageSuite) TestALongTimeWithAWrongQueueName(c *check.C) {
	s.endure(c, longOutage(), dispatch.ReasonSiteFault, "No such queue", func(w *world) func() {
		w.setArguments("-q", "nromal")
		return func() { w.setArguments() }
	})
}

func (s *OutageSuite) TestLSFStalls(c *check.C) {
	s.endure(c, 20*time.Minute, dispatch.ReasonSchedulerDown, ".", func(w *world) func() { return daemon(fakelsf.DaemonStalled)(w, nil) })
}

func (s *OutageSuite) TestEveryBsubFails(c *check.C) {
	for _, tc := range []struct {
		fault   fakelsf.Fault
		problem dispatch.Reason
		quote   string
	}{
		{fakelsf.Fault{Kind: fakelsf.Hang}, dispatch.ReasonSchedulerDown, "no answer within 2m0s"},
		{fakelsf.Fault{Kind: fakelsf.SudoDenied}, dispatch.ReasonSiteFault, "password"},
		{fakelsf.Fault{Kind: fakelsf.Esub, Text: "Cannot reach the accounts server."}, dispatch.ReasonSiteFault, "accounts server"},
		{fakelsf.Fault{Kind: fakelsf.Refuse, Text: "Something that nobody has seen"}, dispatch.ReasonSiteFault, "nobody has seen"},
	} {
		c.Log(tc.fault)
		s.endure(c, 20*time.Minute, tc.problem, tc.quote, func(w *world) func() {
			w.refuse("bsub", tc.fault)
			return func() { w.setLSFFault(nil) }
		})
	}
}

func (s *OutageSuite) TestTheUpstreamIsDown(c *check.C) {
	s.endure(c, 20*time.Minute, dispatch.ReasonUpstreamDown, "", func(w *world) func() {
		w.setAPIFault(func(string) apiFault { return apiFails })
		return func() { w.setAPIFault(nil) }
	})
}

func (s *OutageSuite) TestManyJobsVanishTogether(c *check.C) {
	s.play(c, setup{cluster: slots(4, 4)}, func(w *world) {
		w.addMany(10, plan{work: time.Hour})
		w.pass(settle)
		w.refuse("bjobs", fakelsf.Fault{Kind: fakelsf.Lie})
		w.pass(4 * settle)
		c.Check(w.problems(), check.DeepEquals, []dispatch.Reason{dispatch.ReasonJobsVanished})
		w.setLSFFault(nil)
		w.pass(2 * poll)
		c.Check(w.problems(), check.HasLen, 0)
		c.Check(w.reasons()[dispatch.ReasonRunning], check.Equals, 10)
	})
}

func (s *OutageSuite) TestARefusedContainerBlocksNobody(c *check.C) {
	s.play(c, setup{cluster: slots(4, 4)}, func(w *world) {
		bad := w.addMany(20, plan{flaw: overLimit, priority: 1000})
		w.pass(10 * settle)
		c.Check(w.count(dispatch.Cancelled), check.Equals, 0, check.Commentf("nothing shows yet that the site works"))
		good := w.add(plan{})
		w.pass(3 * poll)
		c.Check(w.state(good), check.Equals, dispatch.Complete)
		c.Check(w.count(dispatch.Cancelled), check.Equals, 20)
		c.Check(w.truth()[bad[0]].why, check.Matches, ".*no allocation for such jobs.*")
	})
}

func (s *OutageSuite) TestALoneContainerOutlastsBrokenHosts(c *check.C) {
	s.play(c, setup{cluster: slots(2, 4)}, func(w *world) {
		w.setBroken(func(string) bool { return true })
		id := w.add(plan{})
		w.pass(time.Hour)
		c.Check(w.state(id), check.Equals, dispatch.Locked)
		w.setBroken(nil)
		w.settleWithin(12)
		c.Check(w.state(id), check.Equals, dispatch.Complete)
		c.Check(w.mostAttempts(), check.Equals, 3)
	})
}

func (s *OutageSuite) TestAJobOnADeadHost(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4)}, func(w *world) {
		id := w.add(plan{work: forever})
		w.pass(settle)
		c.Assert(w.cluster.SetHost("node1", fakelsf.HostUnreachable), check.IsNil)
		w.pass(time.Hour)
		c.Check(w.explain(id).Reason, check.Equals, dispatch.ReasonHostUnreachable)
		w.site.setPriority(id, 0)
		w.settleWithin(30)
		c.Check(w.state(id), check.Equals, dispatch.Cancelled)
		c.Check(w.commands("bkill")[0].Command.Args, check.DeepEquals, []string{"bkill", "1"})
	})
}

func (s *OutageSuite) TestLshostsIsMissingForAMoment(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4)}, func(w *world) {
		w.stop()
		w.cluster.Inject("lshosts", 2, fakelsf.Fault{Kind: fakelsf.NotInstalled})
		w.cluster.Inject("lshosts", 1, fakelsf.Fault{Kind: fakelsf.Hang})
		w.start()
		id, _ := pend(w, "There are no suitable hosts for the job")
		w.pass(3 * settle)
		c.Check(w.state(id), check.Equals, dispatch.Locked)
	})
}

func (s *OutageSuite) TestAnAdminEmptiesTheQueue(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		w.add(plan{work: forever})
		w.pass(poll)
		w.addMany(10, plan{})
		w.pass(2 * poll)
		for _, job := range w.liveJobs("")[1:] {
			c.Assert(w.cluster.End(job.ID, 0, "TERM_ADMIN"), check.IsNil)
		}
		w.pass(settle)
		c.Check(w.problems(), check.HasLen, 0)
		if _, isArvados := w.site.(*arvadosSite); isArvados {
			c.Check(w.liveJobs(""), check.HasLen, 11)
		} else { // The built-in queue takes a person's kill as final.
			c.Check(w.count(dispatch.Cancelled), check.Equals, 10)
		}
	})
}
