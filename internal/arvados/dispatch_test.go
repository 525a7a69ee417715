package arvados

import (
	"context"
	"regexp"
	"sync"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// dispatching runs the real loop on this upstream while body does. Its jobs
// run crunch-run, which any signal kills outright.
func (s site) dispatching(slots int, body func()) {
	s.dispatchingWith(slots, func(*dispatch.Dispatcher) { body() })
}

func (s site) dispatchingWith(slots int, body func(*dispatch.Dispatcher)) {
	uuid := regexp.MustCompile(s.prefix + `\w+`)
	cluster := fakelsf.New(fakelsf.Options{
		Hosts: []fakelsf.Host{{Name: "node", CPUs: slots}}, Latency: 20 * time.Millisecond, NoHistory: true,
		Body: func(ctx context.Context, p *fakelsf.Process) int {
			if s.arvados.CrunchRun(ctx, uuid.FindString(p.Script), nil) != nil {
				return 1
			}
			return 0
		},
	})
	defer cluster.Close()
	backend, err := lsf.New(lsf.Options{
		Settings: lsf.Settings{Template: []string{"-J", "%U"}}, User: "root", Env: []string{}, Runner: cluster.Runner("root"),
	})
	s.ok(err)
	ctx, cancel := context.WithCancel(s.ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	d := dispatch.New(dispatch.Options{Upstream: s.Upstream, Backend: backend})
	wg.Go(func() { _ = d.Run(ctx) })
	time.Sleep(time.Second)
	body(d)
}

// until returns the time and the requests that it took for n containers to be in a state.
func (s site) until(n int, state fake.State) (time.Duration, int) {
	s.arvados.ResetStats()
	began := time.Now()
	for ; s.arvados.Count(state) != n; time.Sleep(10 * time.Millisecond) {
		s.c.Assert(time.Since(began) < time.Hour, check.Equals, true)
	}
	s.c.Logf("%d %s after %s: %+v", n, state, time.Since(began), s.arvados.Stats())
	return time.Since(began), s.arvados.Stats().Requests
}

func (*Suite) TestBurstsThroughTheRealLoop(c *check.C) {
	atSite(c, fake.Options{Latency: 5 * time.Millisecond, NoHistory: true}, func(s site) {
		s.dispatching(2000, func() {
			ids := s.arvados.AddMany(2000, fake.Request{Behavior: fake.Behavior{Work: fake.Forever}})
			_, requests := s.until(2000, fake.Running)
			c.Check(requests <= 2400, check.Equals, true)
			time.Sleep(3 * interval)
			for _, id := range ids {
				s.arvados.Hold(id)
			}
			_, requests = s.until(2000, fake.Cancelled)
			c.Check(requests <= 2400, check.Equals, true)
		})
	})
}

func (*Suite) TestEventsOnlyMakeThingsSooner(c *check.C) {
	for feed, within := range map[fake.Feed]time.Duration{
		{}:                     150 * time.Millisecond,
		{DisconnectAfter: 1}:   150 * time.Millisecond,
		{Down: true}:           interval,
		{Silent: true}:         interval,
		{Delay: 10 * interval}: interval,
	} {
		atSite(c, fake.Options{Latency: 5 * time.Millisecond}, func(s site) {
			s.arvados.SetFeed(feed)
			s.dispatching(1, func() {
				s.arvados.Add(fake.Request{Behavior: fake.Behavior{Work: time.Minute}})
				took, _ := s.until(1, fake.Running)
				c.Check(took <= within, check.Equals, true, check.Commentf("%+v", feed))
				s.until(1, fake.Complete)
			})
		})
	}
}

func (*Suite) TestAnHoursWaitCostsTwoWrites(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		s.dispatching(1, func() {
			s.arvados.Add(fake.Request{Behavior: fake.Behavior{Work: time.Hour}})
			s.until(1, fake.Running)
			id := s.arvados.Add(fake.Request{Priority: 1, Behavior: fake.Behavior{Setup: time.Minute, Work: time.Minute}})
			time.Sleep(time.Hour - time.Minute)
			c.Check(s.truth(id).RuntimeStatus, check.Matches, `\{"activity":"Dispatcher: .+"\}`)
			time.Sleep(5 * time.Minute)
			c.Check([]any{s.truth(id).State, s.truth(id).RuntimeStatus, s.arvados.Stats().ByKind[fake.KindUpdate]},
				check.DeepEquals, []any{fake.Complete, "{}", 2})
		})
	})
}
