package hostsize

import (
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestOn(c *check.C) {
	need := Size{CPUs: 4, Memory: 8, Scratch: 2}
	for host, want := range map[Size]Fit{
		{CPUs: 4, Memory: 8, Scratch: 2}:                Fits,
		{CPUs: 4, Memory: 8, Scratch: Unknown}:          Fits,
		{CPUs: 4, Memory: 8, Scratch: 2, GPUs: Unknown}: Fits,
		{CPUs: 4, Memory: Unknown, Scratch: 2}:          MayFit,
		{CPUs: 3, Memory: Unknown, Scratch: 2}:          TooSmall,
		{CPUs: 4, Memory: 7, Scratch: 2}:                TooSmall,
		{CPUs: 4, Memory: 8, Scratch: 1}:                TooSmall,
	} {
		c.Check(On(need, host), check.Equals, want, check.Commentf("%+v", host))
	}
	c.Check(On(Size{GPUs: 1}, Size{CPUs: 64}), check.Equals, TooSmall)
}
