package simulation

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var (
	seeds     = flag.Uint64("seeds", 200, "how many seeds to run")
	firstSeed = flag.Uint64("first-seed", 1, "the seed to begin with")
)

var rootT *testing.T

func Test(t *testing.T) {
	// A seed runs one goroutine at a time and keeps little, so more threads and
	// frequent collections would only slow it.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(1000)
	rootT = t
	check.TestingT(t)
}

type Suite struct{}

var _ = check.Suite(&Suite{})

// Needs that fill a node, and one that shares it.
var (
	smallNode = capacity.Need{Size: capacity.Size{CPUs: 2, Memory: 8 * gib}}
	largeNode = capacity.Need{Size: capacity.Size{CPUs: 8, Memory: 32 * gib}}
	gpuNode   = capacity.Need{Size: capacity.Size{CPUs: 4, Memory: gib, GPUs: 1}}
	oneCPU    = capacity.Need{Size: capacity.Size{CPUs: 1, Memory: gib}}
)

func preemptible(need capacity.Need) capacity.Need {
	need.Preemptible = true
	return need
}

func newSite(seed uint64) *site {
	settings := cloud.DefaultSettings()
	settings.Name = "lab"
	settings.Pools = map[string]*cloud.Pool{
		"main": {MaxNodes: 10, Zones: []string{"a", "b"}, Markets: []string{"spot", "on-demand"}, Types: map[string]cloud.InstanceType{
			"small": {CPUs: 2, Memory: 8 * gib, Price: 0.1, SpotPrice: 0.04},
			"large": {CPUs: 8, Memory: 32 * gib, Price: 0.44, SpotPrice: 0.17},
		}},
		"gpu": {MaxNodes: 2, Zones: []string{"a"}, Types: map[string]cloud.InstanceType{"gpu": {CPUs: 4, Memory: 16 * gib, GPUs: 1, Price: 1}}},
	}
	return &site{world: newWorld(seed, settings)}
}

func oneOf[T any](s *site, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

const stormTime = 8 * time.Minute

// drawStorm gives a seed its settings, work and faults. Each kind of fault is
// absent from many seeds, so that the others get to show.
func (s *site) drawStorm() {
	s.settings.IdleTime = oneOf(s, 20*time.Second, time.Minute)
	s.settings.BootTime, s.settings.CallTimeout = oneOf(s, 2*time.Minute, 4*time.Minute), 10*time.Second
	s.settings.Pools["main"].MaxNodes = oneOf(s, 2, 4, 10)
	s.settings.Pools["main"].MinNodes = oneOf(s, 0, 0, 1)
	s.settings.Limits = cloud.Limits{Nodes: oneOf(s, 0, 3, 6), PricePerHour: oneOf(s, 0, 1.5, 2.5)}
	s.bootTime, s.passive = oneOf(s, 45*time.Second, 80*time.Second), s.chance(0.3)
	s.weather = weather{
		fail: oneOf(s, 0, 0.02, 0.15), loseReply: oneOf(s, 0, 0.02, 0.15), crash: oneOf(s, 0, 0.002, 0.008),
		shortage: oneOf(s, 0, 0.4), throttle: oneOf(s, 0, 0.3), strangersJob: oneOf(s, 0, 0.5),
		neverJoins: oneOf(s, 0, 0, 0.2), interrupted: oneOf(s, 0, 0.6), powersOff: oneOf(s, 0, 0, 0.2), addressStolen: oneOf(s, 0, 0, 0.3),
		listLag: oneOf(s, 0, 30*time.Second, cloud.ListingLag), addressLag: oneOf(s, 0, 0, cloud.ListingLag),
		demandLag: oneOf(s, 0, 15*time.Second), downtime: oneOf(s, 0, 3*time.Minute), flickers: s.chance(0.3),
		halfStarts: oneOf(s, 0, 0.5),
	}
	for range 1 + s.rand.IntN(4) {
		need := oneOf(s, smallNode, smallNode, largeNode, gpuNode, oneCPU)
		need.Preemptible = s.chance(0.5)
		s.submit(1+s.rand.IntN(4), need, 10*time.Second+s.upTo(2*time.Minute), s.upTo(stormTime/2))
	}
}

// stranded reports whether jobs are left on the dead host of a node that the
// scaler knew.
func (w *world) stranded() bool {
	return slices.ContainsFunc(w.hosts, func(h *host) bool { return !h.works() && h.machine.listed && len(h.jobs) > 0 })
}

func (s *site) workIsDone() bool {
	return len(s.waiting) == 0 && !slices.ContainsFunc(s.hosts, func(h *host) bool { return h.works() && len(h.jobs) > 0 })
}

// operate does what red health asks of an operator, and no more.
func (s *site) operate() {
	status := s.scaler.Status()
	if len(status.StoppedPools) > 0 {
		s.life.crash()
	}
	for _, h := range s.hosts {
		if !h.works() && strings.Contains(strings.Join(status.Problems, ""), "the jobs on "+h.name+",") {
			s.requeue(h)
		}
	}
}

// runSeed weathers a storm, then lets a calm come, and returns what was broken.
func runSeed(seed uint64, plant func(*process, *cloud.Options)) (s *site, faults map[string]string) {
	testkit.InBubble(rootT, func(ctx context.Context) {
		s = newSite(seed)
		s.plant = plant
		s.drawStorm()
		s.during(ctx, func() {
			time.Sleep(stormTime)
			s.with(func() { s.weather = weather{} })
			settled := s.await(time.Hour, 20*time.Second, func() bool {
				s.operate()
				return s.workIsDone() && !s.stranded() && checkLeaks(s.world) == ""
			})
			s.with(func() {
				faults = s.broken()
				if !settled && len(faults) == 0 {
					faults["all work is done"] = fmt.Sprintf("%d jobs wait; stranded: %v", len(s.waiting), s.stranded())
				}
			})
		})
	})
	return s, faults
}

func (w *world) story() (text string) {
	for _, e := range w.history {
		text += fmt.Sprintf("%s %s %s %s %v\n", e.at.Format("15:04:05.00"), e.kind, e.machine.ID, e.machine.Name, e.machine.Market)
	}
	return text
}

func (*Suite) TestSeeds(c *check.C) {
	totals := map[eventKind]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s, faults := runSeed(seed, nil)
		if len(faults) > 0 {
			c.Errorf("-first-seed %d -seeds 1: %v", seed, faults)
		}
		if *seeds == 1 {
			c.Logf("%+v\n%s", s.scaler.Status(), s.story())
		}
		for _, e := range s.history {
			totals[e.kind]++
		}
	}
	c.Log(totals)
	if *seeds >= 100 {
		c.Check(totals, check.HasLen, 6, check.Commentf("some kind of event never happened"))
	}
}

func (*Suite) TestASeedTellsOneStory(c *check.C) {
	for seed := range uint64(10) {
		first, _ := runSeed(seed, nil)
		second, _ := runSeed(seed, nil)
		c.Check(sortedLines(first.story()), check.DeepEquals, sortedLines(second.story()))
	}
}
