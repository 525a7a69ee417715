package dispatch

import (
	"maps"
	"slices"
	"unique"
)

// blame works out whose fault failures are: a container's own, one user's, a
// host's or the site's. Refusals, early deaths and successes go in; gates and
// avoided hosts come out. It does no I/O and reads no clock.
type blame struct {
	rules *rules
	words phrasebook

	outage gate                  // Closed while the scheduler takes no job at all.
	queues map[string]*queueGate // By the name of the queue.
	deaths deathLedger
}

func newBlame(r *rules, words phrasebook) *blame {
	return &blame{rules: r, words: words, queues: map[string]*queueGate{}, deaths: newDeathLedger()}
}

// An origin is what containers share that can keep them all from starting
// anywhere: their user's credentials, and their image. Either may be unknown.
type origin = unique.Handle[userAndImage]

type userAndImage struct{ user, image string }

func originOf(s *Spec) origin { return unique.Make(userAndImage{s.User, s.Image}) }

// unknownOrigin is that of a container whose spec has never been loaded.
var unknownOrigin origin

// gatesFor returns the gates before a container. Some may be nil.
func (b *blame) gatesFor(route string, from origin) (gates [4]*gate) {
	gates[0], gates[1] = &b.outage, &b.deaths.site
	if q := b.queues[route]; q != nil {
		gates[2] = &q.gate
	}
	if s := b.deaths.streaks[from]; s != nil {
		gates[3] = &s.gate
	}
	return gates
}

// closedFor reports whether refusals have closed a gate before a queue.
func (b *blame) closedFor(route string) bool {
	q := b.queues[route]
	return b.outage.closed() || q != nil && q.closed()
}

// letThrough records that a candidate passes its gates.
func (b *blame) letThrough(c *candidate, now moment) {
	for _, g := range b.gatesFor(c.route, c.origin) {
		if g != nil {
			g.letThrough(c, now, b.rules)
		}
	}
}

// problems returns what should turn health red. One closed queue does not, nor
// one user's trouble.
func (b *blame) problems() (found []Explanation) {
	for _, g := range []*gate{&b.outage, &b.deaths.site} {
		if g.closed() {
			found = append(found, g.why)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.queues)) {
		if why, broken := b.queues[name].problem(b.rules); broken {
			found = append(found, why)
		}
	}
	return found
}

// openIdleGates opens the gates at which no work has waited for a while.
func (b *blame) openIdleGates(now moment) {
	if b.outage.idle(now, b.rules) {
		b.outage.open()
	}
	for _, q := range b.queues {
		if q.idle(now, b.rules) {
			q.reopen()
		}
	}
	b.deaths.openIdleGates(now, b.rules)
}

// probeNow is for when an operator says that the trouble is mended.
func (b *blame) probeNow(now moment) {
	gates := []*gate{&b.outage, &b.deaths.site}
	for _, q := range b.queues {
		gates = append(gates, &q.gate)
	}
	for _, s := range b.deaths.streaks {
		gates = append(gates, &s.gate)
	}
	for _, g := range gates {
		g.probes, g.nextProbe = 0, min(g.nextProbe, now)
	}
}
