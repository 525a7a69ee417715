package dispatch

import (
	"strings"
	"time"
)

// A gate stands before some work: one scheduler queue, one user's image, or
// everything. While it is closed, only two kinds of container pass it:
//
//   - A probe finds out whether the trouble is over. Probes back off.
//   - A scout has not been tried yet. Those that failed may all be at fault
//     themselves, and sound work must not wait behind them.
type gate struct {
	why      Explanation // Zero while it is open.
	trouble  trouble
	closedAt moment
	activeAt moment // When work last failed, probed or waited here.

	probes    int
	nextProbe moment
	probed    map[string]bool // By container id.
	lastProbe string          // Its container's id, unless it has been given back.

	scoutsFrom moment // When the present poll interval's scouting began.
	scouts     [2]int // Scouts in that interval, by likeness.
	allScouts  int    // Since it closed.

	// What has failed here since the last success.
	failed map[string]bool // By container id.
	shapes map[shape]bool
}

// A shape is all that makes one container's request differ from another's, as
// far as a scheduler or a host may object to it.
type shape struct {
	Size
	runTime time.Duration
	origin  origin
	options string // Its own, for the scheduler.
}

func shapeOf(s *Spec, from origin) shape {
	return shape{s.Size, s.RunTime, from, strings.Join(s.Arguments, " ")}
}

// likeness says whether a scout's shape has failed at the gate already.
type likeness int

const (
	alike likeness = iota
	unlike
)

// trouble is what closed a gate.
type trouble int

const (
	passingTrouble trouble = iota // An outage or a closed queue: no container's fault.
	wrongSettings                 // Refusals whose words point at the site.
	manyRefusals                  // Refusals that may each be the job's own fault.
	freeDeaths                    // Jobs die, and their containers stay Locked.
	costlyDeaths                  // Jobs die, and each takes an attempt or a container with it.
)

// gatePolicies says how freely each trouble lets containers through.
var gatePolicies = map[trouble]struct {
	longestBackoff int
	scoutsPerPoll  [2]int // By likeness.
	mostScouts     int    // In one closure. Each holds a lock until the gate opens.
	idleSettles    int    // After how many settle times with no work it opens by itself.
}{
	passingTrouble: {longestBackoff, [2]int{0, 0}, 0, 1},
	wrongSettings:  {longestBackoff, [2]int{0, 100}, mostRemembered, 1},
	manyRefusals:   {longestBackoff, [2]int{100, 100}, mostRemembered, 1},
	freeDeaths:     {longestBackoff, [2]int{10, 10}, mostRemembered, 5},
	costlyDeaths:   {longestCostlyBackoff, [2]int{0, 1}, 5, 10},
}

// mostRemembered bounds the failures that a gate keeps in mind.
const mostRemembered = 5000

func (g *gate) closed() bool { return g.why.Reason != "" }

func (g *gate) open() { *g = gate{} }

func (g *gate) close(why Explanation, t trouble, now moment, r *rules) {
	if !g.closed() {
		g.closedAt, g.activeAt = now, now
		g.nextProbe, g.scoutsFrom = now.plus(r.poll), now.plus(r.poll)
	}
	g.why, g.trouble = why, t
}

// remember notes that a container has failed here.
func (g *gate) remember(id string, s shape, now moment) {
	if g.failed == nil {
		g.failed, g.shapes = map[string]bool{}, map[shape]bool{}
	}
	if len(g.failed) < mostRemembered {
		g.failed[id], g.shapes[s] = true, true
	}
	g.activeAt = now
}

// A passage is how a container gets through a gate.
type passage int

const (
	barred passage = iota
	freely
	asScout
	asProbe
)

func (g *gate) likenessOf(s shape) likeness {
	if g.shapes[s] {
		return alike
	}
	return unlike
}

// hasRoomForScout reports whether one more of a likeness may pass now.
func (g *gate) hasRoomForScout(l likeness, now moment, r *rules) bool {
	policy, sent := gatePolicies[g.trouble], g.scouts[l]
	if now.since(g.scoutsFrom) >= r.poll {
		sent = 0
	}
	return now >= g.scoutsFrom && sent < policy.scoutsPerPoll[l] && g.allScouts < policy.mostScouts
}

// barsAll reports whether no container at all can pass just now.
func (g *gate) barsAll(now moment, r *rules) bool {
	return g.closed() && now < g.nextProbe && !g.hasRoomForScout(alike, now, r) && !g.hasRoomForScout(unlike, now, r)
}

// passageFor says whether, and how, a container may pass.
func (g *gate) passageFor(c *candidate, now moment, r *rules) passage {
	// All that were tried may be at fault themselves, so every other probe is
	// left for a poll interval to a container that has not been.
	leftToNewcomer := g.probes%2 == 1 && (c.locked || c.hasFailed) && g.trouble != costlyDeaths
	// A site's hook may refuse a probe before the scheduler sees it, which tells
	// nothing of an outage. So the rest are left to those that have not probed.
	leftToAnother := g.probes%2 == 0 && g.probed[c.id] && g.trouble == passingTrouble
	switch {
	case !g.closed():
		return freely
	case !c.hasFailed && g.hasRoomForScout(g.likenessOf(c.shape()), now, r):
		return asScout
	case now < g.nextProbe, (leftToNewcomer || leftToAnother) && now < g.nextProbe.plus(r.poll):
		return barred
	}
	return asProbe
}

// letThrough records that a container passes, as passageFor allows.
func (g *gate) letThrough(c *candidate, now moment, r *rules) {
	switch g.passageFor(c, now, r) {
	case asScout:
		if now.since(g.scoutsFrom) >= r.poll {
			g.scoutsFrom, g.scouts = now, [2]int{}
		}
		g.scouts[g.likenessOf(c.shape())]++
		g.allScouts++
		g.nextProbe = max(g.nextProbe, now.plus(r.poll)) // It will tell as much as a probe.
	case asProbe:
		g.probes++
		if g.probed == nil || len(g.probed) >= mostRemembered {
			g.probed = map[string]bool{}
		}
		g.probed[c.id], g.lastProbe = true, c.id
		g.nextProbe = now.plus(r.backoff(g.probes+1, gatePolicies[g.trouble].longestBackoff))
	default:
	}
}

// giveBackProbe is for a container that got no job. If it was a costly probe, it has
// risked nothing and shown nothing, so another may go at once.
func (g *gate) giveBackProbe(id string, now moment) {
	if g.trouble == costlyDeaths && g.lastProbe == id {
		g.probes, g.nextProbe, g.lastProbe = max(g.probes-1, 0), now, ""
	}
}

// idle reports whether nothing has come to the gate for so long that it should
// open, since no probe would ever open it.
func (g *gate) idle(now moment, r *rules) bool {
	patience := time.Duration(gatePolicies[g.trouble].idleSettles) * r.settle
	return now.since(g.activeAt) > max(patience, r.polls(2))
}
