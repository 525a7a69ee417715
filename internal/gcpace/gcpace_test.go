package gcpace

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func Test(t *testing.T) {
	t.Setenv("GOGC", "")
	Start()
	check.TestingT(t)
}

type Suite struct{}

var _ = check.Suite(&Suite{})

const mib = 1 << 20

func (*Suite) TestPercent(c *check.C) {
	for _, tc := range []struct {
		live, reserved uint64
		want           int
	}{{0, 0, 50}, {3 * mib, 0, 50}, {10 * mib, 0, 40}, {20 * mib, 0, 20}, {1000 * mib, 0, 5}, {400 * mib, 100 * mib, 30}, {mib, 8 * mib, 250}} {
		c.Check(percent(tc.live, tc.reserved), check.Equals, tc.want, check.Commentf("%+v", tc))
	}
}

func (*Suite) TestOnlyLargeAmountsAreWorthACollection(c *check.C) {
	c.Check(worthCollectingFor(5*mib, 10*mib), check.Equals, false)
	c.Check(worthCollectingFor(20*mib, 10*mib), check.Equals, true)
	c.Check(worthCollectingFor(20*mib, 1000*mib), check.Equals, false)

	c.Check(hasShrunk(2*mib, 10*mib), check.Equals, false)
	c.Check(hasShrunk(10*mib, 100*mib), check.Equals, true)
	c.Check(hasShrunk(360*mib, 500*mib), check.Equals, false)

	c.Check(hasShrunkFurther(9*mib, 0), check.Equals, false)
	c.Check(hasShrunkFurther(9*mib, 10*mib), check.Equals, false)
	c.Check(hasShrunkFurther(9*mib, 22*mib), check.Equals, true)
}

func (*Suite) TestRoomForListing(c *check.C) {
	for name, tc := range map[string]struct{ bytes, live, liveBefore, want uint64 }{
		"the first, small": {4, 1, 0, 16},
		"the first, large": {100, 1, 0, 100},
		"a growing heap":   {100, 360, 15, 0},
		"a settled heap":   {100, 360, 359, 200},
	} {
		c.Check(roomForListing(tc.bytes*mib, tc.live*mib, tc.liveBefore*mib), check.Equals, tc.want*mib, check.Commentf("%s", name))
	}
}

func (*Suite) TestRoomForBurst(c *check.C) {
	c.Check(roomForBurst(1, 3*mib), check.Equals, uint64(0))
	c.Check(roomForBurst(40, 3*mib), check.Equals, uint64(5*mib))
	c.Check(roomForBurst(40, 30*mib), check.Equals, uint64(0))
}

func (*Suite) TestABurstGetsRoomWhileItLasts(c *check.C) {
	testkit.Eventually(c, "more room", func() bool {
		for range burstSubmissions {
			CountSubmission()
		}
		runtime.GC()
		return read("/gc/gogc:percent") > 2*mostPercent
	})
	awaitUsualPace(c)
}

func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func forcedCollections() uint64 { return read("/gc/cycles/forced:gc-cycles") }

func (*Suite) TestRoomIsReservedUntilTheNextCollection(c *check.C) {
	before := forcedCollections()
	MakeRoom(100 * mib)
	c.Check(forcedCollections() > before, check.Equals, true)
	c.Check(read("/gc/heap/goal:bytes") > 100*mib, check.Equals, true)
	awaitUsualPace(c)
}

func awaitUsualPace(c *check.C) {
	testkit.Eventually(c, "the usual pace", func() bool {
		runtime.GC()
		return read("/gc/gogc:percent") == mostPercent
	})
}

func (*Suite) TestOnlyTheFirstSmallListingGetsRoom(c *check.C) {
	pacer.Lock()
	pacer.betweenListings = 0
	pacer.Unlock()
	for _, first := range []bool{true, false} {
		awaitUsualPace(c)
		MakeRoom(4 * mib)
		c.Check(read("/gc/heap/goal:bytes") > 12*mib, check.Equals, first)
	}
}

func (*Suite) TestAHeapThatShrinksGivesMemoryBack(c *check.C) {
	greatest := func() uint64 {
		runtime.GC()
		pacer.Lock()
		defer pacer.Unlock()
		return pacer.greatest
	}
	var blocks [128]*[mib]byte
	for i := range blocks {
		blocks[i] = new([mib]byte)
	}
	testkit.Eventually(c, "the heap's size to be noted", func() bool { return greatest() > 128*mib })
	for _, kept := range []uint64{40, 25, 0} { // The second fall is less than a half.
		clear(blocks[kept:])
		testkit.Eventually(c, "its loss to be noted", func() bool { return greatest() < kept*mib+notable })
		c.Check(read("/memory/classes/heap/free:bytes") < notable, check.Equals, true)
	}
	runtime.KeepAlive(&blocks)
}
