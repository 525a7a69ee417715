package timerslack

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// usual is Linux's default slack.
const usual = 50 * time.Microsecond

// Relax itself does nothing under the race detector, which needs cgo.
func (*Suite) SetUpTest(*check.C) { inherited.Store(int64(usual)) }

func (*Suite) TestAThreadIsTightenedOnlyUntilTheUndo(c *check.C) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	slack := func() time.Duration {
		ns, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
		c.Assert(err, check.IsNil)
		return time.Duration(ns)
	}
	setForThread(relaxed)
	undo := tightenThread()
	c.Check(slack(), check.Equals, usual)
	undo()
	c.Check(slack(), check.Equals, relaxed)
}

func (*Suite) TestAfterIsNeverEarly(c *check.C) {
	for _, d := range []time.Duration{-time.Second, 0, 2 * time.Millisecond} {
		began := time.Now()
		c.Check((<-After(d)).Sub(began) >= d, check.Equals, true, check.Commentf("%v", d))
	}
}
