package shrink_test

import (
	"maps"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/shrink"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestCopiesOnlyAfterALargeFall(c *check.C) {
	m, most := map[int]int{}, 0
	for i := range 100 {
		m[i] = -i
	}
	for _, step := range []struct {
		left   int
		copied bool
	}{{100, false}, {25, false}, {24, true}, {23, false}, {1, true}} {
		maps.DeleteFunc(m, func(key, _ int) bool { return key >= step.left })
		next := shrink.Map(m, &most)
		c.Check(next, check.DeepEquals, m)
		next[0]++
		c.Check(next[0] != m[0], check.Equals, step.copied, check.Commentf("%d left", step.left))
		m = next
	}
}
