package testkit

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
)

// InBubble runs body on a fake clock, in a [synctest] bubble of t, which is the
// *testing.T that was given to gocheck. ctx ends when body does.
//
// body has a goroutine of its own, since a failed gocheck assertion would
// otherwise end the whole test binary.
func InBubble(t *testing.T, body func(ctx context.Context)) {
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		wg.Go(func() { body(t.Context()) })
		wg.Wait()
	})
}
