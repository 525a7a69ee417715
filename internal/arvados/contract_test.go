package arvados

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/upstreamtest"
)

var (
	_ = check.Suite(contract(fake.Options{}))
	_ = check.Suite(contract(fake.Options{MaxItemsPerResponse: 1}))
)

func contract(o fake.Options) *upstreamtest.Suite {
	return &upstreamtest.Suite{With: func(c *check.C, body func(upstreamtest.Site)) {
		atSite(c, o, func(s site) {
			body(upstreamtest.Site{
				Upstream: s.Upstream,
				Add:      func(priority int) string { return s.arvados.Add(fake.Request{Priority: priority, VCPUs: 2}) },
				Withdraw: s.arvados.Hold,
				Start:    func(id string) { s.ok(s.arvados.SetState(id, fake.Running)) },
				Complete: func(id string) { s.ok(s.arvados.SetState(id, fake.Complete)) },
				Restart:  func() dispatch.Upstream { return s.restart().Upstream },
				Unknown:  "zzzzz-dz642-000000000000404",
			})
		})
	}}
}
