package simulation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

type PolicySuite struct{ scenarios }

var (
	_ = check.Suite(&PolicySuite{scenarios{onArvados}})
	_ = check.Suite(&PolicySuite{scenarios{onBuiltInQueue}})
)

func (s *PolicySuite) TestAnUrgentContainerTakesTheNextFreeSlot(c *check.C) {
	s.play(c, setup{cluster: slots(1, 2)}, func(w *world) {
		running := w.addMany(2, plan{priority: 1, work: forever})
		w.pass(poll)
		w.addMany(1000, plan{priority: 1, work: forever})
		w.pass(3 * poll)
		c.Assert(w.liveJobs(""), check.HasLen, 1002)
		before := len(w.commands("btop"))
		urgent := w.add(plan{priority: 1000, work: forever})
		w.pass(2 * time.Second)
		c.Assert(w.cluster.End(w.liveJobs(running[0])[0].ID, 130, "TERM_OWNER"), check.IsNil)
		w.pass(2 * poll)
		c.Check(w.state(urgent), check.Equals, dispatch.Running)
		c.Check(len(w.commands("btop"))-before <= 10, check.Equals, true)
		c.Check(w.commands("btop")[0].Command.User, check.Equals, submitUser)
	})
}

func (s *PolicySuite) TestUrgentContainersStartInOrder(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		w.add(plan{work: 10 * time.Minute})
		var ids []string
		for priority := 1; priority <= 25; priority++ {
			w.pass(poll / 4)
			ids = append(ids, w.add(plan{priority: priority, work: time.Minute}))
		}
		w.settleWithin(400)
		jobs := w.cluster.Jobs()[1:]
		slices.SortFunc(jobs, func(a, b fakelsf.Job) int { return b.Started.Compare(a.Started) })
		for i, job := range jobs {
			c.Check(job.Name, check.Equals, ids[i])
		}
	})
}

func (s *PolicySuite) TestWhereBtopIsForbiddenItIsSaidOnce(c *check.C) {
	w := s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		w.refuse("btop", fakelsf.Fault{Kind: fakelsf.SudoDenied})
		for priority := 1; priority <= 5; priority++ {
			w.add(plan{priority: priority, work: 2 * time.Minute})
			w.pass(poll)
		}
		w.settleWithin(120)
		c.Check(w.commands("btop"), check.HasLen, 1)
	})
	c.Check(strings.Count(w.log.String(), "cannot be reordered"), check.Equals, 1)
}

// RaiseSuite is for Arvados alone, where a user can raise a container's priority.
type RaiseSuite struct{ scenarios }

var _ = check.Suite(&RaiseSuite{scenarios{onArvados}})

func (s *RaiseSuite) TestOneOfManyAlikeMovesUpWhenItsPriorityIsRaised(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		running := w.add(plan{priority: 1, work: forever})
		w.pass(poll)
		w.addMany(30, plan{priority: 1, work: forever})
		w.pass(poll)
		last := w.add(plan{priority: 1, work: forever})
		w.pass(3 * poll)
		c.Assert(w.commands("btop"), check.HasLen, 0)
		w.site.setPriority(last, 2)
		w.pass(3 * poll)
		c.Assert(w.cluster.End(w.liveJobs(running)[0].ID, 130, "TERM_OWNER"), check.IsNil)
		w.pass(2 * poll)
		c.Check(w.state(last), check.Equals, dispatch.Running)
	})
}

// workflows runs twenty runners, each of which submits five children once it
// runs, and ends when they have. It returns the children.
func workflows(w *world, lasting time.Duration) (children []string) {
	runners := w.addMany(20, plan{supervisor: true, work: forever})
	of := map[string][]string{}
	w.until(lasting, func() bool {
		truth := w.truth()
		for _, id := range runners {
			if truth[id].to != dispatch.Running {
				continue
			}
			if of[id] == nil {
				of[id] = w.addMany(5, plan{parent: id, work: time.Minute})
				children = append(children, of[id]...)
			} else if !slices.ContainsFunc(of[id], func(child string) bool { return truth[child].to != dispatch.Complete }) {
				w.site.setPriority(id, 0)
			}
		}
		return w.count(dispatch.Cancelled) == len(runners)
	})
	return children
}

func (s *PolicySuite) TestWorkflowsFinishUnderASupervisorLimit(c *check.C) {
	s.play(c, setup{cluster: slots(5, 2), limits: dispatch.Limits{Supervisors: 5}}, func(w *world) {
		time.AfterFunc(5*time.Minute+1, func() { c.Check(w.reasons()[dispatch.ReasonSupervisorLimit] > 0, check.Equals, true) })
		c.Check(workflows(w, 2*time.Hour), check.HasLen, 100)
		w.settleWithin(12)
		c.Check(w.count(dispatch.Complete), check.Equals, 100)
	})
}

func (s *PolicySuite) TestWithoutTheLimitTheDeadlockIsNamed(c *check.C) {
	s.play(c, setup{cluster: slots(5, 2)}, func(w *world) {
		children := workflows(w, 3*settle)
		c.Assert(children, check.HasLen, 50)
		for range 2 { // A new process, too, finds it out.
			for _, id := range children {
				c.Assert(w.explain(id).Reason, check.Equals, dispatch.ReasonDeadlock)
			}
			c.Check(w.explain(children[0]).Help, check.Matches, ".*Limits.Supervisors.*")
			w.stop()
			w.start()
			w.pass(2 * settle)
		}
	})
}

func (s *PolicySuite) TestOtherPeoplesJobsAreNoDeadlock(c *check.C) {
	s.play(c, setup{cluster: slots(5, 2)}, func(w *world) {
		for range 9 {
			_, _ = w.cluster.Add(fakelsf.Job{Name: "theirs", User: "someone"})
		}
		runner := w.add(plan{supervisor: true, work: forever})
		w.pass(poll)
		child := w.add(plan{parent: runner})
		w.pass(5 * settle)
		c.Check(w.explain(child).Reason, check.Equals, dispatch.ReasonClusterBusy)
	})
}

func (s *PolicySuite) TestABadHostIsAvoided(c *check.C) {
	s.play(c, setup{cluster: slots(10, 4), limits: dispatch.Limits{PendingJobs: 40}}, func(w *world) {
		w.setBroken(func(host string) bool { return host == "node3" })
		w.addMany(500, plan{work: 20 * time.Second})
		c.Assert(w.until(3*poll, func() bool { return len(w.dispatcher.AvoidedHosts()) > 0 }), check.Equals, true)
		avoided := time.Now()
		c.Check(w.dispatcher.AvoidedHosts()[0].Host, check.Equals, "node3")
		w.settleWithin(120)
		c.Check(w.count(dispatch.Complete), check.Equals, 500)
		later := slices.DeleteFunc(w.cluster.Jobs(), func(job fakelsf.Job) bool { return job.Submitted.Before(avoided) })
		c.Check(len(later) > 300, check.Equals, true)
		for _, job := range later {
			c.Assert(job.Host, check.Not(check.Equals), "node3")
		}
		w.pass(30 * time.Minute)
		c.Check(w.dispatcher.AvoidedHosts(), check.HasLen, 0)
	})
}

func (s *PolicySuite) TestABadHostCostsNoContainerWithoutLimits(c *check.C) {
	s.play(c, setup{cluster: slots(10, 4)}, func(w *world) {
		w.setBroken(func(host string) bool { return host == "node3" })
		w.addMany(500, plan{work: 20 * time.Second})
		w.settleWithin(120)
		c.Check(w.count(dispatch.Complete), check.Equals, 500)
		c.Check(w.dispatcher.ReleaseHost("node3"), check.Equals, true)
		c.Check(w.dispatcher.ReleaseHost("node3"), check.Equals, false)
	})
}

func (s *PolicySuite) TestOnlyASmallShareOfHostsIsAvoided(c *check.C) {
	s.play(c, setup{cluster: slots(10, 2)}, func(w *world) {
		w.setBroken(func(host string) bool { return host >= "node7" })
		w.addMany(100, plan{work: time.Minute})
		w.pass(2 * settle)
		c.Check(w.dispatcher.AvoidedHosts(), check.HasLen, 1)
	})
}

func (s *PolicySuite) TestWhenEveryHostIsBadNothingIsCancelled(c *check.C) {
	s.play(c, setup{cluster: slots(10, 4)}, func(w *world) {
		w.setBroken(func(string) bool { return true })
		w.addMany(500, plan{})
		w.pass(20 * time.Minute)
		c.Check(w.count(dispatch.Cancelled), check.Equals, 0)
		c.Check(w.problems(), check.DeepEquals, []dispatch.Reason{dispatch.ReasonJobsDying})
		c.Check(w.dispatcher.AvoidedHosts(), check.HasLen, 0)
		w.setBroken(nil)
		w.settleWithin(60)
		c.Check(w.count(dispatch.Complete), check.Equals, 500)
		c.Check(w.mostAttempts(), check.Equals, 1)
	})
}

func (s *PolicySuite) TestWhatIsOverALimitWaitsUnlocked(c *check.C) {
	for reason, limits := range map[dispatch.Reason]dispatch.Limits{
		dispatch.ReasonJobLimit:     {Jobs: 5},
		dispatch.ReasonPendingLimit: {PendingJobs: 3},
		dispatch.ReasonRateLimit:    {SubmitsPerSecond: 1.0 / 14},
	} {
		s.play(c, setup{cluster: slots(1, 2), limits: limits}, func(w *world) {
			w.dispatcher.SetPaused(true)
			low, high := w.addMany(15, plan{priority: 1, work: forever}), w.addMany(5, plan{work: forever})
			w.pass(poll)
			c.Check(w.reasons(), check.DeepEquals, map[dispatch.Reason]int{dispatch.ReasonPaused: 20})
			w.dispatcher.SetPaused(false)
			w.pass(settle)
			for range 2 { // A new process counts the jobs that it adopts.
				c.Check(w.count(dispatch.Queued), check.Equals, 15)
				c.Check(w.explain(low[0]).Reason, check.Equals, reason)
				c.Check(w.liveJobs(high[4]), check.HasLen, 1)
				if limits.SubmitsPerSecond > 0 {
					break
				}
				w.stop()
				w.start()
				w.pass(settle)
			}
			w.dispatcher.SetLimits(dispatch.Limits{})
			w.pass(time.Second)
			c.Check(w.count(dispatch.Queued), check.Equals, 0)
		})
	}
}

func (s *PolicySuite) TestABlockedQueueStarvesNoOther(c *check.C) {
	for _, limits := range []dispatch.Limits{{}, {PendingJobs: 2}} {
		s.play(c, setup{cluster: slots(1, 2), limits: limits}, func(w *world) {
			state := fakelsf.QueueInactive
			if limits.PendingJobs == 0 {
				state = fakelsf.QueueClosed
			}
			c.Assert(w.cluster.SetQueue("other", state), check.IsNil)
			w.addMany(1200, plan{queue: "other", priority: 1000})
			id := w.add(plan{priority: 1})
			w.pass(settle)
			c.Check(w.state(id), check.Equals, dispatch.Complete)
			c.Check(w.count(dispatch.Locked) < 16, check.Equals, true)
			c.Check(w.problems(), check.HasLen, 0)
		})
	}
}

func (s *PolicySuite) TestTheOnlyQueueIsNotSearchedWhileFull(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1), limits: dispatch.Limits{PendingJobs: 2}, oneQueue: true}, func(w *world) {
		w.addMany(1200, plan{priority: 1000, work: forever})
		last := w.add(plan{priority: 1})
		known := func() bool {
			_, err := w.dispatcher.Explain(context.Background(), last)
			return !errors.Is(err, dispatch.ErrNotFound)
		}
		c.Check(w.until(settle, known), check.Equals, false)
		c.Check(w.liveJobs(""), check.HasLen, 3)

		w.stop()
		w.oneQueue = false
		w.start()
		c.Check(w.until(settle, known), check.Equals, true)
	})
}

func (s *PolicySuite) TestPendingTimeLeavesOutOutagesAndHolds(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1), limits: dispatch.Limits{PendingTime: 10 * time.Minute}}, func(w *world) {
		w.add(plan{work: forever})
		w.pass(poll)
		id := w.add(plan{})
		w.pass(4 * time.Minute)
		mend := daemon(fakelsf.DaemonDown)(w, nil)
		w.pass(time.Hour)
		mend()
		c.Assert(w.cluster.Suspend(2), check.IsNil)
		w.pass(time.Hour)
		c.Assert(w.cluster.Resume(2), check.IsNil)
		w.pass(5 * time.Minute)
		c.Check(w.state(id), check.Equals, dispatch.Locked)
		w.pass(2 * time.Minute)
		c.Check(w.state(id), check.Equals, dispatch.Cancelled)
		c.Check(w.explain(id).Reason, check.Equals, dispatch.ReasonPendingTooLong)
		c.Check(w.liveJobs(id), check.HasLen, 0)
	})
}

func (s *PolicySuite) TestUnsuitableHosts(c *check.C) {
	known, unknown := fakelsf.Host{Name: "node1", CPUs: 2}, fakelsf.Host{Name: "node2", SizeUnknown: true}
	for _, tc := range []struct {
		hosts   []fakelsf.Host
		lshosts fakelsf.FaultKind
		flaw    flaw
		after   time.Duration
		says    string
	}{
		{[]fakelsf.Host{known}, "", tooBig, settle, "it needs 1 CPU, 1 TiB of memory.* the largest has 2 CPUs, 8 GiB of memory"},
		{[]fakelsf.Host{known, unknown}, "", tooBig, 3 * settle, "the largest has 2 CPUs"},
		{[]fakelsf.Host{known}, fakelsf.NotInstalled, tooBig, settle, "It needs 1 CPU, 1 TiB of memory"},
		{[]fakelsf.Host{known}, fakelsf.Refuse, tooBig, forever, "No host suits"},
		{[]fakelsf.Host{known}, "", "", forever, "hosts that are big enough"},
	} {
		c.Log(tc)
		s.play(c, setup{cluster: fakelsf.Options{Hosts: tc.hosts}}, func(w *world) {
			w.stop()
			w.refuse("lshosts", fakelsf.Fault{Kind: tc.lshosts})
			w.start()
			_ = w.cluster.SetQueue("normal", fakelsf.QueueInactive)
			id := w.add(plan{flaw: tc.flaw})
			w.pass(time.Second)
			c.Assert(w.cluster.SetPendReason(1, "There are no suitable hosts for the job"), check.IsNil)
			_ = w.cluster.SetQueue("normal", fakelsf.QueueOpen)
			w.pass(min(tc.after, time.Hour))
			c.Check(w.state(id), check.Equals, dispatch.Locked)
			w.pass(3 * poll)
			c.Check(w.state(id) == dispatch.Cancelled, check.Equals, tc.after != forever)
			c.Check(w.explain(id).String(), check.Matches, ".*"+tc.says+".*There are no suitable hosts for the job.*")
		})
	}
}

func (s *PolicySuite) TestNoBsubBeginsAfterAPause(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		w.refuse("bsub", fakelsf.Fault{Kind: fakelsf.Slow, Duration: 2 * poll})
		w.addMany(20, plan{})
		w.pass(poll)
		w.dispatcher.SetPaused(true)
		w.pass(settle)
		c.Check(w.commands("bsub"), check.HasLen, 8)
		w.dispatcher.SetPaused(false)
		w.settleWithin(24)
	})
}
