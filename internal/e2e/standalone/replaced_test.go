package standalone_test

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestRetryWaitLeavesOutReplacedFailures(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	old := s.exits(c, 7, "submit --name align --wait -- 'exit 7'").stdout
	s.exits(c, 3, "submit --name align --wait -- 'test -e mended || exit 3'")
	s.exits(c, 3, "retry --name align --wait")

	s.write(c, "mended", "")
	testkit.Has(c, s.ok(c, "retry --name align --state failed --wait --json"), `"succeeded":1,"failed":0`)
	s.ok(c, "retry --name align --succeeded --wait")

	// With nothing else selected, the old failure is all that there is to tell of.
	s.exits(c, 7, "retry --wait "+old)
	s.exits(c, 1, "retry --name align --replaced --wait")
}
