package dispatch

import (
	"os"
	"regexp"
	"unsafe"

	"gopkg.in/check.v1"
)

// The files of the policy know nothing of the loop, so their tests need none.
func (s *Suite) TestThePolicyIsPure(c *check.C) {
	impure := regexp.MustCompile(`\*loop\b|\*entry\b|\btime\.(Now|Since|Until|After)\(|"context"|"sync"|logrus|\bgo func`)
	for _, file := range []string{
		"admit.go", "blame.go", "blame_deaths.go", "blame_hosts.go", "blame_refusals.go", "clock.go",
		"decide.go", "facts.go", "gate.go", "presence.go", "rival.go", "watch.go",
	} {
		source, err := os.ReadFile(file)
		c.Assert(err, check.IsNil)
		c.Check(string(impure.Find(source)), check.Equals, "", check.Commentf("in %s", file))
	}
}

// A site with half a million jobs has as many entries. 416 is one of Go's sizes of allocation.
func (s *Suite) TestAnEntryStaysSmall(c *check.C) {
	c.Check(unsafe.Sizeof(entry{}) <= 416, check.Equals, true, check.Commentf("%d bytes", unsafe.Sizeof(entry{})))
}
