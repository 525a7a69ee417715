package lazy

import (
	"os"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestATestCompilesAtOnce(c *check.C) {
	c.Check(func() { Regexp("(") }, check.PanicMatches, ".*missing closing.*")
}

func (*Suite) TestAProgramCompilesOnceAtFirstUse(c *check.C) {
	defer func(name string) { os.Args[0] = name }(os.Args[0])
	os.Args[0] = "lsf-dispatch"
	bad, good := Regexp("("), Regexp("^a+$")
	c.Check(func() { bad() }, check.PanicMatches, ".*missing closing.*")
	c.Check(good().MatchString("aa"), check.Equals, true)
	c.Check(good(), check.Equals, good())
}
