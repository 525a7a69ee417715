package simulation

import (
	"context"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// CornerSuite plays what random storms are too short or too small to reach.
type CornerSuite struct{ scenarios }

var _ = check.Suite(&CornerSuite{scenarios{onArvados}})

// failCalls makes one kind of call to Arvados fail.
func (w *world) failCalls(kind arvadostest.Kind) {
	w.setAPIFault(func(call string) apiFault {
		if strings.HasPrefix(call, string(kind)) {
			return apiFails
		}
		return ""
	})
}

func (s *CornerSuite) TestABadHostThatCannotBeAvoidedDrainsNothing(c *check.C) {
	s.play(c, setup{cluster: slots(3, 4)}, func(w *world) {
		w.setBroken(func(host string) bool { return host == "node3" })
		w.addMany(60, plan{work: 3 * time.Minute})
		w.settleWithin(400)
		c.Check(w.count(dispatch.Complete), check.Equals, 60)
		c.Check(w.mostAttempts() <= 3, check.Equals, true, check.Commentf("%d attempts", w.mostAttempts()))
	})
}

func (s *CornerSuite) TestContainersThatAlwaysDieAreGivenUp(c *check.C) {
	s.play(c, setup{cluster: slots(3, 4)}, func(w *world) {
		w.addMany(20, plan{flaw: neverStarts, priority: 1000})
		// Only sound work shows that the site is not at fault. By the seed, it takes 16 to 24 rounds.
		for range 30 {
			w.addMany(2, plan{work: time.Minute})
			w.pass(settle)
		}
		w.settleWithin(60)
		c.Check(w.count(dispatch.Complete), check.Equals, 60)
		c.Check(w.count(dispatch.Cancelled), check.Equals, 20)
	})
}

func (s *CornerSuite) TestAnEmptyListingAtStartMakesNoSecondJob(c *check.C) {
	s.play(c, setup{cluster: slots(1, 3)}, func(w *world) {
		w.addMany(6, plan{work: forever})
		w.pass(settle)
		w.stop()
		w.refuse("bjobs", fakelsf.Fault{Kind: fakelsf.Lie})
		w.start()
		w.pass(4 * settle)
		w.setLSFFault(nil)
		w.pass(settle)
		c.Check(w.commands("bsub"), check.HasLen, 6)
	})
}

func (s *CornerSuite) TestAKilledCopyLeavesTheJobItsTimeToCleanUp(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		id := w.add(plan{work: 20 * time.Minute, cleanup: 4 * poll})
		w.pass(2 * poll)
		_, err := w.cluster.Add(fakelsf.Job{Name: id, User: submitUser, Status: fakelsf.Pending, PendReason: "Job slot limit reached"})
		c.Assert(err, check.IsNil)
		w.settleWithin(200)
		c.Check(w.commands("bkill"), check.HasLen, 1)
	})
}

func (s *CornerSuite) TestAFailedCancelIsNotTakenForALaterOne(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		id, job := pend(w, "Dependency condition invalid or never satisfied")
		w.failCalls(arvadostest.KindUpdate)
		w.pass(2 * settle)
		c.Assert(w.cluster.SetPendReason(job, ""), check.IsNil)
		w.pass(3 * settle)
		w.setAPIFault(nil)
		c.Assert(w.state(id), check.Equals, dispatch.Running)
		c.Assert(w.site.(*arvadosSite).Cancel(id), check.IsNil)
		w.pass(2 * poll)
		c.Check(w.explain(id).Reason, check.Not(check.Equals), dispatch.ReasonCannotStart)
	})
}

func (s *CornerSuite) TestAContainerThatLeavesTheLineAndReturnsKeepsItsJob(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		w.add(plan{work: forever})
		w.pass(poll)
		w.failCalls(arvadostest.KindLock)
		id := w.add(plan{})
		w.pass(poll / 2)
		w.setAPIFault(nil)
		w.site.setPriority(id, 0)
		for w.explain(id).ID != "" {
			w.pass(time.Second)
		}
		w.site.setPriority(id, 1)
		w.pass(3 * settle)
		c.Check(w.commands("bkill"), check.HasLen, 0)
		c.Check(w.reasons(), check.DeepEquals, map[dispatch.Reason]int{dispatch.ReasonRunning: 1, dispatch.ReasonClusterBusy: 1})
	})
}

func (s *CornerSuite) TestAnUpstreamThatTakesNoWritesTurnsHealthRed(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4)}, func(w *world) {
		w.failCalls(arvadostest.KindLock)
		ids := w.addMany(2, plan{})
		w.pass(10 * settle)
		c.Check(w.problems(), check.DeepEquals, []dispatch.Reason{dispatch.ReasonUpstreamDown})
		c.Check(w.explain(ids[0]).Reason, check.Equals, dispatch.ReasonBackingOff)
		c.Check(w.explain(ids[0]).Quote, check.Matches, "cannot lock .*")
		for _, id := range ids { // It turns green even if no write is left to succeed.
			w.site.setPriority(id, 0)
		}
		w.settleWithin(24)
	})
}

func (s *CornerSuite) TestALoneContainerThatCannotBeLockedSoonTurnsHealthRed(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4)}, func(w *world) {
		w.failCalls(arvadostest.KindLock)
		id := w.add(plan{})
		w.pass(2 * poll)
		c.Check(w.problems(), check.HasLen, 0)
		w.pass(settle)
		c.Check(w.problems(), check.DeepEquals, []dispatch.Reason{dispatch.ReasonUpstreamDown})
		w.site.setPriority(id, 0)
		w.settleWithin(24)
	})
}

func (s *CornerSuite) TestPendingJobsThatFillTheLimitAreNoDeadlock(c *check.C) {
	s.play(c, setup{cluster: slots(5, 2), limits: dispatch.Limits{Jobs: 3}}, func(w *world) {
		for range 9 {
			_, _ = w.cluster.Add(fakelsf.Job{Name: "theirs", User: "someone"})
		}
		runner := w.add(plan{supervisor: true, work: forever})
		w.pass(poll)
		w.addMany(5, plan{parent: runner})
		w.pass(5 * settle)
		c.Check(w.reasons()[dispatch.ReasonJobLimit], check.Equals, 3)
		w.dispatcher.SetLimits(dispatch.Limits{Jobs: 1})
		for _, job := range w.liveJobs("")[1:] {
			w.site.setPriority(job.Name, 0)
		}
		w.pass(2 * settle)
		c.Check(w.reasons()[dispatch.ReasonDeadlock], check.Equals, 3)
	})
}

func (s *CornerSuite) TestKeptJobsThatEndedDuringARestartAreSettledAtOnce(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4), keepsJobs: true}, func(w *world) {
		ids := w.addMany(4, plan{work: forever})
		w.pass(settle)
		w.stop()
		for _, job := range w.liveJobs("") {
			c.Assert(w.cluster.End(job.ID, 137, "TERM_PREEMPT"), check.IsNil)
		}
		w.start()
		w.pass(2 * poll)
		c.Check(w.problems(), check.HasLen, 0)
		c.Check(w.truth()[ids[0]].why, check.Matches, ".*was preempted.*")
	})
}

func (s *CornerSuite) TestAMendedQueueNameLeavesNoTrace(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4)}, func(w *world) {
		w.setArguments("-q", "nromal")
		id := w.add(plan{setup: 3 * poll})
		w.pass(3 * settle)
		c.Assert(w.notes(id), check.HasLen, 1)
		w.add(plan{flaw: overLimit}) // It goes on waiting, for another queue.
		w.setArguments()
		c.Assert(w.until(2*poll, func() bool { return len(w.liveJobs(id)) > 0 }), check.Equals, true)
		w.pass(time.Second)
		c.Check(w.notes(id)[1:], check.DeepEquals, []string{""})
		w.pass(settle + 2*poll)
		c.Check(w.problems(), check.HasLen, 0)
	})
}

func (s *CornerSuite) TestAnUpstreamThatGivesNoSpecsTurnsHealthRed(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4)}, func(w *world) {
		w.setAPIFault(func(call string) apiFault {
			if strings.Contains(call, "runtime_constraints") {
				return apiFails
			}
			return ""
		})
		w.add(plan{})
		w.pass(10 * settle)
		c.Check(w.problems(), check.DeepEquals, []dispatch.Reason{dispatch.ReasonUpstreamDown})
		w.setAPIFault(nil)
		w.settleWithin(9)
	})
}

func (s *CornerSuite) TestRestartsOnBrokenHostsCostNoMoreAttempts(c *check.C) {
	s.play(c, setup{cluster: slots(2, 4)}, func(w *world) {
		w.setBroken(func(string) bool { return true })
		id := w.add(plan{})
		for range 8 {
			w.pass(10 * settle)
			w.stop()
			w.start()
		}
		c.Check(w.state(id), check.Equals, dispatch.Locked)
		c.Check(w.mostAttempts(), check.Equals, 3)
	})
}

func (s *CornerSuite) TestKillsThatAreAlwaysDeniedTurnHealthRed(c *check.C) {
	w := s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		id := w.add(plan{work: forever, ignoredSignals: 9})
		w.pass(settle)
		w.refuse("bkill", fakelsf.Fault{Kind: fakelsf.Refuse, Text: "Job <1>: User permission denied"})
		c.Assert(w.dispatcher.Cancel(context.Background(), id), check.IsNil)
		w.pass(10 * settle)
		c.Assert(w.problems(), check.DeepEquals, []dispatch.Reason{dispatch.ReasonSiteFault})
		c.Check(w.dispatcher.Status().Problems[0].Quote, check.Matches, ".*permission denied.*")
		w.setLSFFault(nil)
		w.settleWithin(12)
	})
	c.Check(w.log.String(), check.Matches, `(?s).*msg="killing job"[^\n]* reason=operator.*`)
}

// The job of the attempt before has been released, but the last snapshot still lists it.
func (s *CornerSuite) TestALockWhoseReplyIsLostInheritsNoEndedJob(c *check.C) {
	s.play(c, setup{cluster: slots(1, 4), keepsJobs: true}, func(w *world) {
		w.pass(2 * settle) // Just after a start, a second lock would have to wait.
		id := w.add(plan{flaw: givesUp, setup: 3 * poll})
		w.pass(poll)
		var lostAt time.Time
		w.setAPIFault(func(call string) apiFault {
			if !lostAt.IsZero() || !strings.HasPrefix(call, "lock") {
				return ""
			}
			lostAt = time.Now()
			return apiLosesReply
		})
		w.setLSFFault(func(cmd fakelsf.Command) (f fakelsf.Fault) {
			if cmd.Args[0] == "bjobs" && time.Since(lostAt) < 2*poll {
				f.Kind = fakelsf.BrokenJSON
			}
			return f
		})
		w.pass(4 * settle)
		c.Check(lostAt.IsZero(), check.Equals, false)
		c.Check(w.truth()[id].to, check.Equals, dispatch.Complete)
		c.Check(w.mostAttempts(), check.Equals, 2)
	})
}

func (s *CornerSuite) TestBsubsThatEndTogetherAreFollowedAtOnce(c *check.C) {
	s.play(c, setup{cluster: slots(1, 32)}, func(w *world) {
		w.stop()
		w.addMany(32, plan{work: forever})
		together := time.Now().Add(poll)
		w.setLSFFault(func(cmd fakelsf.Command) (f fakelsf.Fault) {
			if left := time.Until(together); left > 0 && jobName(cmd) != "" {
				f = fakelsf.Fault{Kind: fakelsf.Slow, Duration: left}
			}
			return f
		})
		const lockTime = 400 * time.Millisecond
		w.site.(*arvadosSite).SetFaults(func(arvadostest.Call) arvadostest.Fault { return arvadostest.Fault{Delay: lockTime} })
		w.start()
		w.pass(time.Until(together) + lockTime/2)
		c.Check(len(w.liveJobs("")), check.Equals, 8+6)
	})
}

func (s *CornerSuite) TestASlowLockKeepsItsPlaceInLine(c *check.C) {
	s.play(c, setup{cluster: slots(1, 8), limits: dispatch.Limits{ConcurrentSubmits: 4}}, func(w *world) {
		w.stop()
		slowBsubs := map[string]time.Duration{}
		for i, id := range w.addMany(4, plan{priority: 900, work: forever}) {
			slowBsubs[id] = time.Duration(i+1) * time.Second
		}
		urgent, later := w.add(plan{priority: 2, work: forever}), w.add(plan{priority: 1, work: forever})
		w.setLSFFault(func(cmd fakelsf.Command) (f fakelsf.Fault) {
			if d := slowBsubs[jobName(cmd)]; d > 0 {
				f = fakelsf.Fault{Kind: fakelsf.Slow, Duration: d}
			}
			return f
		})
		lockTimes := map[string]time.Duration{urgent: 200 * time.Millisecond, later: 100 * time.Millisecond}
		w.site.(*arvadosSite).SetFaults(func(call arvadostest.Call) arvadostest.Fault {
			return arvadostest.Fault{Delay: lockTimes[call.UUID]}
		})
		w.start()
		w.pass(poll)
		c.Assert(w.liveJobs(""), check.HasLen, 6)
		c.Check(w.liveJobs(urgent)[0].ID < w.liveJobs(later)[0].ID, check.Equals, true)
	})
}
