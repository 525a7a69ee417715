package dispatch

import (
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func (s *Suite) TestOnlyAWantOfRoomIsDemand(c *check.C) {
	for wait, want := range map[queue.Wait]bool{
		queue.WaitBusy: true, queue.WaitNoHost: true, queue.WaitHostsDown: true, "": true,
		queue.WaitTurn: false, queue.WaitLimit: false, queue.WaitCondition: false, queue.WaitHeld: false, queue.WaitStarting: false, queue.WaitNever: false,
	} {
		c.Check(lacksRoom(queue.Job{Phase: queue.Pending, Wait: wait}, time.Minute, time.Second), check.Equals, want, check.Commentf("%q", wait))
	}
	c.Check(lacksRoom(queue.Job{Phase: queue.Pending}, 0, time.Second), check.Equals, false)
	c.Check(estimateHeldBack(250, 500, 10_000, 0, 0), check.Equals, 5000)
	c.Check(estimateHeldBack(250, 500, 10_000, 100, 70), check.Equals, 30)
}

func (s *Suite) TestWorkThatAPoolHoldsIsNotTooBig(c *check.C) {
	hosts, big := newHostSizes([]Size{{CPUs: 1}}), Size{CPUs: 8}
	spotOnly := supply{kinds: []capacity.Kind{{Size: capacity.Size(big), Spot: true}}}
	for _, preemptible := range []bool{true, false} {
		e := &entry{request: request{spec: &Spec{Size: big, Preemptible: preemptible}}}
		f := facts{rules: &rules{}, spec: e.spec, hosts: &hosts, stuckFor: time.Hour, prospect: spotOnly.prospect(e, queue.Job{})}
		c.Check(f.tooBig(), check.Equals, !preemptible)
	}
}

func (s *Suite) TestAJobOnALostHostIsNotKilledByAPerson(c *check.C) {
	known := supply{lostAt: map[string]time.Time{"new": time.Now().Add(time.Hour), "old": time.Now().Add(-time.Hour)}}
	for name, row := range map[string]struct {
		host                string
		marked, preemptible bool
		cause, want         queue.Cause
	}{
		"just lost":               {"new", false, false, queue.CauseAdmin, queue.CauseHostLost},
		"marked, then renamed":    {"lost_and_found", true, true, queue.CauseOther, queue.CausePreempted},
		"it had succeeded":        {"new", true, true, "", ""},
		"a later host, same name": {"old", false, true, queue.CauseAdmin, queue.CauseAdmin},
	} {
		e := &entry{request: request{spec: &Spec{Preemptible: row.preemptible}}}
		if row.marked {
			e.editSetbacks().lostJob = "7"
		}
		c.Check(known.withLoss(e, queue.Job{ID: "7", Host: row.host, Cause: row.cause}).Cause, check.Equals, row.want, check.Commentf("%s", name))
	}
}
