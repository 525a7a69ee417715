package standalone_test

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestBackupAndRestoreRefuseWhileAServerIsNamed(c *check.C) {
	const named = "LSF_DISPATCH_SERVER=https://queue.invalid:9000 lsf-dispatch "
	s.startSite(c, fakelsf.Options{})
	for _, command := range []string{"backup saved", "restore saved"} {
		r := s.sh(c, named+command)
		c.Check(r.status, check.Equals, 1)
		testkit.Has(c, r.stderr, "LSF_DISPATCH_SERVER names a server")
	}
	c.Check(len(s.read("saved")), check.Equals, 0)
	for _, flag := range []string{"--state-dir " + stateDir, "-config settings.yml"} {
		c.Check(s.sh(c, named+"backup saved "+flag), check.Equals, result{})
	}
}
