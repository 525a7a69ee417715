package arvados

import (
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// inWorkbench returns all that Workbench shows of a container's runtime_status.
// An error there marks the container as failing.
func (s site) inWorkbench(id string) (warning, failure string) {
	shown := parseStatus(s.truth(id).RuntimeStatus)
	return shown.text("warning"), shown.text("error")
}

func (s site) checkWarning(id, want string) {
	warning, failure := s.inWorkbench(id)
	s.c.Check(warning, check.Matches, want)
	s.c.Check(failure, check.Equals, "")
}

func (*Suite) TestWorkbenchShowsAWaitUntilItEnds(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		s.dispatching(1, func() {
			s.arvados.Add(fake.Request{Behavior: fake.Behavior{Work: time.Hour}})
			s.until(1, fake.Running)
			id := s.arvados.Add(fake.Request{Behavior: fake.Behavior{Work: time.Hour}})
			time.Sleep(time.Hour / 2)
			s.checkWarning(id, "Dispatcher: .*slot.*")
			time.Sleep(time.Hour)
			s.checkWarning(id, "")
		})
	})
}

func (s site) lock(id string) dispatch.Container {
	locked, err := s.Lock(s.ctx, s.get(id))
	s.ok(err)
	return locked
}

func (*Suite) TestWorkbenchShowsWhyAnEarlierJobDied(c *check.C) {
	const earlier = "Dispatcher, on attempt 1: The host was lost."
	atSite(c, fake.Options{}, func(s site) {
		id := s.arvados.Add(fake.Request{})
		_, err := s.Unlock(s.ctx, s.lock(id), outcome(queue.CauseHostLost, "The host was lost."))
		s.ok(err)
		locked := s.lock(id)
		s.checkWarning(id, earlier)

		s = s.restart()
		c.Check(s.changes(true)[id].Noted, check.Equals, false)
		s.ok(s.Note(s.ctx, locked, dispatch.Explanation{Sentence: "Busy.\nDispatcher, on attempt 7: No."}))
		s.checkWarning(id, "Dispatcher: Busy. Dispatcher, on attempt 7: No.\n"+earlier)
		s.ok(s.Note(s.ctx, locked, dispatch.Explanation{}))
		c.Check(s.truth(id).RuntimeStatus, check.Equals, `{"warning":"`+earlier+`"}`)

		_, err = s.Unlock(s.ctx, locked, outcome(queue.CauseUnwanted, "Its user held it."))
		s.ok(err)
		s.lock(id)
		s.checkWarning(id, "")
	})
}

func (*Suite) TestALockHoldsThoughTheEarlierDeathCannotBeTold(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		id := s.arvados.Add(fake.Request{})
		_, err := s.Unlock(s.ctx, s.lock(id), outcome(queue.CauseHostLost, "The host was lost."))
		s.ok(err)
		s.arvados.SetFaults(func(call fake.Call) fake.Fault { return fake.Fault{Hang: call.Kind == fake.KindUpdate} })
		c.Check(s.lock(id).State, check.Equals, dispatch.Locked)
	})
}

func (*Suite) TestWorkbenchShowsWhyTheLastAttemptDied(c *check.C) {
	atSite(c, fake.Options{MaxDispatchAttempts: 2}, func(s site) {
		s.cluster.Containers.MaxDispatchAttempts = 2
		id := s.arvados.Add(fake.Request{})
		for _, want := range []dispatch.State{dispatch.Queued, dispatch.Cancelled} {
			got, err := s.Unlock(s.ctx, s.lock(id), outcome(queue.CauseHostLost, "The host was lost."))
			s.ok(err)
			c.Check(got.State, check.Equals, want)
		}
		_, failure := s.inWorkbench(id)
		c.Check(failure, check.Matches, "The host was lost. .*attempt 2.*MaxDispatchAttempts.*")
	})
}
