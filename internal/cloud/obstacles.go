package cloud

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

const (
	// backOffPolls is how long a market that refused is left alone.
	backOffPolls = 6
	// strikesToStop is how many new nodes in a row may fail, or stay empty,
	// before their pool launches no more.
	strikesToStop = 3

	spotIsUnsafe = "no spot node is bought, since the dispatcher could not keep other work off it"
)

// obstacles is what stands in the way of launches, besides the caps.
type obstacles struct {
	everywhere backOff
	// noSpot is the dispatcher's last word on whether spot nodes are unsafe.
	noSpot  bool
	markets map[poolMarket]backOff
	// By pool, how many nodes in a row never joined, and how many stayed empty.
	failedBoots, emptyNodes map[string]int
}

type poolMarket struct {
	pool   string
	market Market
}

type backOff struct {
	until time.Time
	why   string
}

func (b backOff) at(now time.Time) string {
	if now.Before(b.until) {
		return b.why
	}
	return ""
}

func newObstacles() obstacles {
	return obstacles{markets: map[poolMarket]backOff{}, failedBoots: map[string]int{}, emptyNodes: map[string]int{}}
}

// ofPool says why a pool can launch nothing, or returns "".
func (o obstacles) ofPool(pool string, now time.Time) string {
	return cmp.Or(o.stop(pool), o.everywhere.at(now))
}

// stop says why a pool's launches have stopped, or returns "".
func (o obstacles) stop(pool string) string {
	switch {
	case o.failedBoots[pool] >= strikesToStop:
		return fmt.Sprintf("pool %s has stopped launching, since its last %d nodes failed to boot", pool, o.failedBoots[pool])
	case o.emptyNodes[pool] >= strikesToStop:
		return fmt.Sprintf("pool %s has stopped launching, since its last %d nodes stayed empty while work waited", pool, o.emptyNodes[pool])
	}
	return ""
}

func (o obstacles) ofMarket(pool string, market Market, now time.Time) string {
	if market.Spot && o.noSpot {
		return spotIsUnsafe
	}
	return o.markets[poolMarket{pool, market}].at(now)
}

// CheckSpot returns an error if a pool would buy spot nodes, and the dispatcher's
// demand says that it must not.
func (s *Settings) CheckSpot(demand capacity.Demand) error {
	for _, pool := range s.Pools {
		if demand.NoSpot && pool.buys(spot) {
			return advice.Errorf(spotIsUnsafe).Fix("set LSF.SpotResource in the dispatcher's settings")
		}
	}
	return nil
}

// refused backs off from as much as a refusal speaks of, and no more.
func (o *obstacles) refused(p Purchase, refusal *Refusal, now time.Time, s *Settings) {
	until := now.Add(s.polls(backOffPolls))
	switch refusal.Class {
	case Throttled:
		o.everywhere = backOff{now.Add(s.PollInterval), "the cloud is turning calls away"}
	case Shortage:
		o.markets[poolMarket{p.Pool, p.Market}] = backOff{until, fmt.Sprintf("the cloud is short of %v", p.Market)}
	case Rejected:
		o.markets[poolMarket{p.Pool, p.Market}] = backOff{until, fmt.Sprintf("the launch of %v was rejected", p.Market)}
	case Quota:
		for _, zone := range s.Pools[p.Pool].Zones {
			market := Market{Type: p.Market.Type, Zone: zone, Spot: p.Market.Spot}
			o.markets[poolMarket{p.Pool, market}] = backOff{until, "the account's quota allows no more of " + market.Type}
		}
	}
}

// judgeBoot counts a node's boot as good or failed, once that is clear. A host
// must stay ready for a while, since LSF can call a half-started one ready.
func (o obstacles) judgeBoot(n *node, s *Settings) {
	switch {
	case n.judged:
	case n.readyFor >= min(s.IdleTime, s.BootTime):
		n.judged = true
		delete(o.failedBoots, n.Marks.Pool)
	case n.leaving == NeverJoined, n.leaving == Unreachable, n.diedBooting():
		n.judged = true
		o.failedBoots[n.Marks.Pool]++
	}
}

// diedBooting reports whether an instance ended by itself, under our eyes,
// before it had joined.
func (n *node) diedBooting() bool {
	return (n.Phase == Stopped || n.Phase == Gone) && n.sawBooting && !n.joined && !n.Reclaimed
}
