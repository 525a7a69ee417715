package hang

import (
	"context"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func taking(d time.Duration) func() (int, error) {
	return func() (int, error) {
		time.Sleep(d)
		return 7, nil
	}
}

func (*Suite) TestASlowCallIsWaitedFor(c *check.C) {
	testkit.InBubble(rootT, func(ctx context.Context) {
		g, hungMeanwhile := NewGuard(nil), make(chan bool, 1)
		for i, call := range []func(context.Context, *Guard, func() (int, error)) (int, error){Call[int], CallLong[int]} {
			time.AfterFunc(2*alarm, func() { hungMeanwhile <- g.Hung() })
			n, err := call(ctx, g, taking(3*alarm))
			c.Check([]any{n, err, <-hungMeanwhile, g.Hung()}, check.DeepEquals, []any{7, nil, i == 0, false})
		}
	})
}

// As after a forced unmount, when the old calls never return.
func (*Suite) TestATrialEndsAHangAndFewCallsAreLeftBehind(c *check.C) {
	testkit.InBubble(rootT, func(ctx context.Context) {
		g, never, made := NewGuard(nil), make(chan struct{}), make(chan struct{}, 10_000)
		defer close(never)
		for began := time.Now(); time.Since(began) < time.Hour; time.Sleep(time.Second) {
			_, err := Call(ctx, g, func() (int, error) {
				made <- struct{}{}
				<-never
				return 0, nil
			})
			c.Assert([]any{err, g.Hung()}, check.DeepEquals, []any{ErrHung, true})
		}
		c.Check(len(made) < 50, check.Equals, true)
		time.Sleep(5 * time.Minute)
		_, err := Call(ctx, g, taking(0))
		c.Check([]any{err, g.Hung()}, check.DeepEquals, []any{nil, false})
	})
}
