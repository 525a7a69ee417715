package dispatch

import (
	"maps"
	"slices"
	"time"
)

// A gate stands before one scheduler queue, or all of them. While it is closed
// nothing is locked for what lies behind it, but for a probe now and then.
type gate struct {
	why      Explanation // Zero while it is open.
	passing  bool        // The trouble cannot be any one container's own.
	closedAt moment
	probes   int
	probedAt moment
	next     moment // When the next probe is due.
	wantedAt moment // When a container last waited to pass.

	// failed holds the containers that have failed here since the last success,
	// and shapes what they asked for.
	failed  map[string]bool
	shapes  map[shape]bool
	suspect Explanation // The latest of those failures.

	acceptedAt moment // When the latest submission that got through began.
	pending    int    // Jobs behind it that have not started.
}

// A shape is what of a spec a scheduler may object to.
type shape struct {
	Size
	runTime time.Duration
}

const (
	// several failures in a row, of different containers, point at the site.
	several = 3
	// mostSuspects bounds how many are locked while it is not known whether
	// the fault is theirs or the site's. Up to then they block nobody.
	mostSuspects = 100
)

func (g *gate) closed() bool { return g.why.Reason != "" }

func (g *gate) open() { *g = gate{acceptedAt: g.acceptedAt, pending: g.pending} }

func (g *gate) fail(e *entry) {
	if g.failed == nil {
		g.failed, g.shapes = map[string]bool{}, map[shape]bool{}
	}
	if len(g.failed) < mostSuspects {
		g.failed[e.ID] = true
	}
	if e.spec != nil && len(g.shapes) < mostSuspects {
		g.shapes[shape{e.spec.Size, e.spec.RunTime}] = true
	}
}

func (l *loop) gate(route string) *gate {
	g := l.gates[route]
	if g == nil {
		g = &gate{}
		l.gates[route] = g
	}
	return g
}

func (l *loop) gatesOf(e *entry) [3]*gate { return [...]*gate{l.outage, l.dying, l.gate(e.route)} }

// allGates returns the gates in a fixed order.
func (l *loop) allGates() []*gate {
	gates := []*gate{l.outage, l.dying}
	for _, route := range slices.Sorted(maps.Keys(l.gates)) {
		gates = append(gates, l.gates[route])
	}
	return gates
}

func (l *loop) close(g *gate, why Explanation, passing bool) {
	if !g.closed() {
		g.closedAt, g.probedAt, g.next = l.now(), l.now(), l.now()+l.opts.PollInterval
	}
	g.why, g.passing, l.relabel = why, passing, true
}

// lets reports whether a container may pass a gate, if only as a probe.
func (l *loop) lets(g *gate, e *entry) bool {
	now, poll := l.now(), l.opts.PollInterval
	switch {
	case !g.closed():
		return true
	case !g.passing && len(g.shapes) < mostSuspects && !g.shapes[shape{e.spec.Size, e.spec.RunTime}]:
		return now >= g.probedAt+poll // Unlike those that failed, so worth a try soon.
	case g.probes%2 == 1 && (e.State == Locked || e.diedAt != 0):
		// All that were tried may be at fault themselves, so every other probe
		// is left to a new container, if there is one.
		return now >= g.next+poll
	}
	return now >= g.next
}

func (l *loop) probe(g *gate) {
	if g.closed() {
		g.probes++
		g.probedAt, g.next = l.now(), l.now()+l.backoff(g.probes+1)
	}
}

// expireGates opens the gates at which nothing has waited for a while, since no
// probe would. Whether jobs still die may take longer to show.
func (l *loop) expireGates() {
	if _, down := l.viewTrouble(); down || l.jobs.doubts > 0 || l.submitting > 0 {
		return
	}
	for _, g := range l.allGates() {
		patience := l.opts.SettleTime
		if g == l.dying {
			patience *= 5
		}
		if l.now() > max(g.wantedAt, g.probedAt)+max(patience, 2*l.opts.PollInterval) {
			g.open()
		}
	}
}
