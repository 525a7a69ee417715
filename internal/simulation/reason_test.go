package simulation

import (
	"regexp"
	"slices"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

type ReasonSuite struct{ scenarios }

var _ = check.Suite(&ReasonSuite{scenarios{onArvados}})

var pendingReasons = map[dispatch.Reason][]string{
	dispatch.ReasonSubmitted: {"New job is waiting for scheduling", "Requeued job is waiting for rescheduling",
		"System is not ready for scheduling after reconfiguration"},
	dispatch.ReasonClusterBusy: {"Job slot limit reached", "Not enough job slot(s)", "Just started a job recently",
		"Job's requirements for resource reservation not satisfied (Resource: mem)", "Job requirements for reserving resource (mem) not satisfied",
		"Affinity resource requirement cannot be met because there are not enough processor units to satisfy the job affinity request"},
	dispatch.ReasonSchedulerLimit: {"Resource (slot) limit defined on queue has been reached", "The specified job group has reached its job limit",
		"The user has reached his/her job slot limit", "User has reached the per-user job slot limit of the queue", "The queue has reached its job slot limit"},
	dispatch.ReasonCondition: {"Job dependency condition not satisfied", "The job has a specified start time", "The queue is inactivated by its time windows"},
	dispatch.ReasonHostsDown: {"Closed by LSF administrator", "Load information unavailable", "Unable to reach slave batch server", "Dispatch windows closed"},
	dispatch.ReasonNoSuitableHost: {"There are no suitable hosts for the job", "Job's resource requirements not satisfied",
		"Not enough processors to meet the job's spanning requirement", "Not enough hosts to meet the job's spanning requirement",
		"Not the same type as the submission host", "Not specified in job submission", "Not usable to the queue"},
	dispatch.ReasonJobHeld: {"Job was suspended by the user while pending", "Job was suspended by LSF admin or root while pending",
		"The queue is inactivated by the administrator"},
	dispatch.ReasonPending: {"The moon is in the wrong phase"},
}

// pend submits a container whose job pends with the given words.
func pend(w *world, text string) (id string, job int) {
	_ = w.cluster.SetQueue("normal", fakelsf.QueueInactive)
	id = w.add(plan{setup: settle, work: forever})
	w.pass(time.Second)
	job = w.liveJobs(id)[0].ID
	_ = w.cluster.SetPendReason(job, text)
	_ = w.cluster.SetQueue("normal", fakelsf.QueueOpen)
	return id, job
}

// notes returns what the dispatcher has written to a container without moving it.
func (w *world) notes(id string) (notes []string) {
	w.locked(func() {
		for _, st := range w.steps {
			if st.id == id && st.by == byDispatcher && st.from == st.to {
				notes = append(notes, st.why)
			}
		}
	})
	return notes
}

func (s *ReasonSuite) TestEveryPendingReasonCostsOneWriteAndOneToClear(c *check.C) {
	s.play(c, setup{cluster: slots(10, 4)}, func(w *world) {
		type wait struct {
			id, text string
			job      int
			reason   dispatch.Reason
		}
		var waits []wait
		for reason, texts := range pendingReasons {
			for _, text := range texts {
				id, job := pend(w, text)
				waits = append(waits, wait{id, text, job, reason})
			}
		}
		w.pass(time.Hour)
		for _, wait := range waits {
			why := w.explain(wait.id)
			c.Check(why.Reason, check.Equals, wait.reason, check.Commentf(wait.text))
			c.Check(why.Quote, check.Matches, regexp.QuoteMeta(wait.text)+";?")
			c.Assert(w.notes(wait.id), check.HasLen, 1)
			c.Check(w.notes(wait.id)[0], check.Matches, `\{.*"warning":".*`+regexp.QuoteMeta(why.Sentence)+".*"+regexp.QuoteMeta(wait.text)+".*")
			_ = w.cluster.SetPendReason(wait.job, "")
		}
		w.pass(3 * settle)
		for _, wait := range waits {
			c.Check(w.notes(wait.id)[1:], check.DeepEquals, []string{""})
		}
	})
}

func (s *ReasonSuite) TestAShortWaitCostsNoWrite(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		id, job := pend(w, "Job slot limit reached")
		w.pass(settle / 2)
		_ = w.cluster.SetPendReason(job, "")
		w.pass(3 * settle)
		c.Check(w.notes(id), check.HasLen, 0)
	})
}

func (s *ReasonSuite) TestANewProcessClearsAnOldNote(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		id, job := pend(w, "Job slot limit reached")
		w.pass(2 * settle)
		w.stop()
		_ = w.cluster.SetPendReason(job, "")
		w.pass(3 * settle)
		w.start()
		w.pass(poll)
		c.Check(w.notes(id)[1:], check.DeepEquals, []string{""})
	})
}

func (s *ReasonSuite) TestAJobThatCanNeverRunIsCancelled(c *check.C) {
	for _, text := range []string{"Dependency condition invalid or never satisfied", "Job no longer satisfies queue PROCLIMIT configuration"} {
		s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
			id, _ := pend(w, text)
			w.locked(func() { w.plans[id] = plan{flaw: tooBig} }) // The checkers allow its cancel.
			w.pass(settle)
			c.Check(w.state(id), check.Equals, dispatch.Locked)
			w.pass(2 * poll)
			c.Check(w.truth()[id].why, check.Matches, `.*"error":".*cannot start as submitted.*`+text+".*")
			c.Check(w.liveJobs(id), check.HasLen, 0)
		})
	}
}

func (s *ReasonSuite) TestEveryDeathHasItsCause(c *check.C) {
	for keyword, says := range map[string]string{
		"TERM_MEMLIMIT":        `was killed at its memory limit \(asked for 1.5\d* GiB`,
		"TERM_RUNLIMIT":        "was killed at its run time limit",
		"TERM_OWNER":           "was killed by its owner",
		"TERM_FORCE_OWNER":     "was killed by its owner",
		"TERM_ADMIN":           "was killed by an administrator",
		"TERM_FORCE_ADMIN":     "was killed by an administrator",
		"TERM_BUCKET_KILL":     "was killed by its owner",
		"TERM_PREEMPT":         "was preempted",
		"TERM_EXTERNAL_SIGNAL": "was ended by signal 9",
		"TERM_CPULIMIT":        "was killed for passing a limit",
		"TERM_DEADLINE":        "(limit|exited with code 137)",
		"TERM_LOAD":            "(preempted|limit|exited with code 137)",
		"TERM_CHKPNT":          "exited with code 137",
		"TERM_CWD_NOTEXIST":    "exited with code 137",
		"TERM_ZOMBIE":          "was lost with its host",
		"TERM_NEVER_SEEN":      "exited with code 137",
		"":                     "(signal 9|code 137)",
	} {
		s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
			id := w.add(plan{work: forever})
			w.pass(2 * poll)
			w.stop() // The figures must not depend on having submitted it.
			w.start()
			w.pass(poll)
			c.Assert(w.cluster.End(1, 137, keyword), check.IsNil)
			w.pass(2 * poll)
			c.Check(w.state(id), check.Equals, dispatch.Cancelled)
			c.Check(w.truth()[id].why, check.Matches, ".*Its job 1 on node1 .*"+says+".*"+keyword+".*")
			c.Check(w.deaths(), check.Equals, 1.0)
		})
	}
}

func (s *ReasonSuite) TestOurOwnKillIsNoFailure(c *check.C) {
	s.play(c, setup{cluster: slots(1, 1)}, func(w *world) {
		id := w.add(plan{setup: 4 * poll, work: forever, ignoredSignals: 9})
		w.pass(2 * settle)
		w.site.setPriority(id, 0)
		w.settleWithin(6)
		c.Check(w.deaths(), check.Equals, 0.0)
		var reasons []dispatch.Reason
		for _, ev := range w.explain(id).Timeline {
			reasons = append(reasons, ev.Reason)
		}
		c.Check(slices.Compact(reasons), check.DeepEquals, []dispatch.Reason{
			dispatch.ReasonInLine, dispatch.ReasonSubmitting, dispatch.ReasonSubmitted, dispatch.ReasonStarting,
			dispatch.ReasonRunning, dispatch.ReasonNotWanted,
		})
	})
}

func (w *world) deaths() (n float64) {
	families, _ := w.registry.Gather()
	for _, family := range families {
		if family.GetName() == "lsf_dispatch_deaths_total" {
			for _, m := range family.GetMetric() {
				n += m.GetCounter().GetValue()
			}
		}
	}
	return n
}

func (s *ReasonSuite) TestADebugLogTellsOfEachNewReason(c *check.C) {
	w := simulate(rootT, setup{site: s.site, cluster: slots(1, 1)}, func(w *world) {
		w.pass(poll / 10)
		pend(w, "Job slot limit reached")
		w.pass(2 * poll)
	})
	c.Check(w.log.String(), check.Matches, `(?s).*msg="new reason" [^\n]*reason=`+string(dispatch.ReasonClusterBusy)+`.*`)
}
