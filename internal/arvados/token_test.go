package arvados

import (
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

func (*Suite) TestAMomentOf401FailsNoCall(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		queued := s.get(s.arvados.Add(fake.Request{}))
		s.arvados.RestartDatabase(0, 200*time.Millisecond)
		locked, err := s.Lock(s.ctx, queued)
		s.ok(err)
		c.Check([]any{locked.State, locked.Attempt}, check.DeepEquals, []any{dispatch.Locked, 1})
	})
}

func (*Suite) TestOnlyALasting401IsBlamedOnTheToken(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		for range 2 { // A second restart is as innocent as the first.
			s.arvados.RestartDatabase(time.Hour, time.Hour)
			c.Check(s.Probe(s.ctx), check.ErrorMatches, ".*500.*")
			time.Sleep(time.Hour)
			err := s.Probe(s.ctx)
			c.Check(err, check.ErrorMatches, ".*401 Unauthorized.*database restarts")
			c.Check(err, check.Not(check.ErrorMatches), ".*SystemRootToken.*")
			time.Sleep(tokenPatience)
			c.Check(s.Probe(s.ctx), check.ErrorMatches, ".*401 Unauthorized.*if SystemRootToken was changed, restart.*")
			time.Sleep(time.Hour)
			s.ok(s.Probe(s.ctx))
		}
	})
}

func (*Suite) TestADatabaseRestartCostsNoContainer(c *check.C) {
	for confused, turnsRed := range map[time.Duration]bool{5 * time.Second: false, 100 * time.Second: true, time.Hour: true} {
		atSite(c, fake.Options{}, func(s site) {
			s.dispatchingWith(2, func(d *dispatch.Dispatcher) {
				ids := s.arvados.AddMany(4, fake.Request{Behavior: fake.Behavior{Work: 2 * time.Hour}})
				s.until(2, fake.Running)
				s.arvados.RestartDatabase(5*time.Second, confused)
				ids = append(ids, s.arvados.Add(fake.Request{}))
				red := false
				for range confused / time.Second {
					time.Sleep(time.Second)
					for _, problem := range d.Status().Problems {
						red = true
						c.Assert(problem.Reason, check.Equals, dispatch.ReasonUpstreamDown)
						if confused < tokenPatience {
							c.Assert(problem.String(), check.Not(check.Matches), ".*SystemRootToken.*")
						}
					}
				}
				c.Check(red, check.Equals, turnsRed, check.Commentf("%s", confused))
				time.Sleep(5 * interval)
				c.Check(d.Status().Problems, check.HasLen, 0)
				time.Sleep(5 * time.Hour)
				for _, id := range ids {
					c.Check([]any{s.truth(id).State, s.truth(id).LockCount}, check.DeepEquals, []any{fake.Complete, 1})
				}
			})
		})
	}
}
