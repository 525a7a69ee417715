package standalone_test

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestTheLogAllowsForASurplusWorker(c *check.C) {
	s.startSite(c, fakelsf.Options{Hosts: []fakelsf.Host{{Name: "node1", CPUs: 1}}})
	s.ok(c, "submit --array 1-4 --workers 3 --wait -- sleep 1")
	s.service.stderr.await(c, "killing job")
	testkit.Has(c, s.service.stderr.String(), "no longer needed")
}
