package httpapi

import (
	"context"
	"errors"
	"net"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// byName dials addresses whose names say what they do.
type byName struct{}

func (byName) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	switch address {
	case "silent":
		<-ctx.Done()
		return nil, ctx.Err()
	case "open":
		conn, _ := net.Pipe()
		return conn, nil
	}
	return nil, errors.New(address)
}

func (*Suite) TestDialFirst(c *check.C) {
	for _, tc := range []struct {
		addresses []string
		takes     time.Duration
		fails     string
	}{
		{addresses: []string{"open", "silent"}},
		{addresses: []string{"refused", "open"}},
		{addresses: []string{"silent", "silent", "open"}, takes: 2 * headStart},
		{addresses: []string{"refused", "unknown"}, fails: "refused; unknown"},
		{addresses: []string{"silent", "refused"}, takes: time.Minute, fails: "refused; context deadline exceeded"},
	} {
		testkit.InBubble(rootT, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			began := time.Now()
			conn, err := DialFirst(ctx, byName{}, tc.addresses)
			about := check.Commentf("%q", tc.addresses)
			c.Check(time.Since(began), check.Equals, tc.takes, about)
			if tc.fails != "" {
				c.Check(err, check.ErrorMatches, tc.fails, about)
			} else {
				c.Check(err == nil && conn != nil, check.Equals, true, about)
			}
		})
	}
}
