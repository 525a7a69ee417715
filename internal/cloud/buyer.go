package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
)

// buyer chooses new nodes within the caps.
type buyer struct {
	settings  *Settings
	offers    []Offer
	now       time.Time
	obstacles obstacles

	// All that exists, or may, counts against the caps.
	nodes     int
	price     Price
	poolNodes map[string]int
	// kept is each pool's nodes that stay. With those to come, they make up MinNodes.
	kept, coming map[string]int
	purchases    []Purchase
}

func newBuyer(v view, s *Settings) *buyer {
	b := &buyer{settings: s, offers: v.offers, now: v.now, obstacles: v.obstacles, poolNodes: map[string]int{}, kept: map[string]int{}, coming: map[string]int{}}
	for _, n := range v.nodes {
		if n.Phase != Gone {
			b.count(n.Marks.Pool, n.Marks.Price, 1)
		}
		if n.staying() {
			b.kept[n.Marks.Pool]++
		}
	}
	for _, l := range v.launches {
		b.count(l.Marks.Pool, l.Marks.Price, l.unlisted())
		b.coming[l.Marks.Pool] += l.expected()
	}
	return b
}

func (b *buyer) count(pool string, price Price, nodes int) {
	b.nodes += nodes
	b.poolNodes[pool] += nodes
	b.price += price * Price(nodes)
}

// headroom returns how many more nodes of an offer the caps allow, and the key
// of the cap that allows fewest.
func (b *buyer) headroom(o Offer) (nodes int, key string) {
	limits := b.settings.Limits
	nodes, key = b.settings.Pools[o.Pool].MaxNodes-b.poolNodes[o.Pool], "MaxNodes"
	if n := limits.Nodes - b.nodes; limits.Nodes > 0 && n < nodes {
		nodes, key = n, "Limits.Nodes"
	}
	if n := int((PriceOf(limits.PricePerHour) - b.price) / o.Price); limits.PricePerHour > 0 && n < nodes {
		nodes, key = n, "Limits.PricePerHour"
	}
	return max(nodes, 0), key
}

// market returns where an offer can be bought now, if anywhere.
func (b *buyer) market(o Offer) (Market, bool) {
	if nodes, _ := b.headroom(o); nodes == 0 || b.obstacles.ofPool(o.Pool, b.now) != "" {
		return Market{}, false
	}
	for _, zone := range b.settings.Pools[o.Pool].Zones {
		if b.obstacles.ofMarket(o.Pool, o.In(zone), b.now) == "" {
			return o.In(zone), true
		}
	}
	return Market{}, false
}

// buyFor buys nodes until the first entry of the backlog is placed or nothing
// more can be had for it. Later entries fill what room is left.
func (b *buyer) buyFor(work backlog) {
	for work[0].left > 0 {
		var best Offer
		var bestLoad load
		for _, o := range work[0].offers {
			if _, open := b.market(o); !open {
				continue
			}
			if l := work.loadFor(o.Kind); bestLoad.shares == nil || betterBuy(l, o.Price, bestLoad, best.Price) {
				best, bestLoad = o, l
			}
		}
		if bestLoad.shares == nil {
			return
		}
		jobsEach := 0
		for _, s := range bestLoad.shares {
			jobsEach += s.jobs
		}
		bestLoad.place(b.buy(best, bestLoad.repeats(), jobsEach))
	}
}

// buyMinimum buys on demand where a pool can, since any work may use such a node.
func (b *buyer) buyMinimum() {
	for _, o := range b.offers {
		pool := b.settings.Pools[o.Pool]
		if lacking := pool.MinNodes - b.kept[o.Pool] - b.coming[o.Pool]; lacking > 0 && pool.mayKeep(o) {
			b.buy(o, lacking, 0)
		}
	}
}

// buy adds as many of the nodes as can be had, and returns that number. Nodes of
// one market share one launch.
func (b *buyer) buy(o Offer, nodes, jobsEach int) int {
	market, open := b.market(o)
	if !open {
		return 0
	}
	allowed, _ := b.headroom(o)
	nodes = min(nodes, allowed)
	b.count(o.Pool, o.Price, nodes)
	b.coming[o.Pool] += nodes
	i := slices.IndexFunc(b.purchases, func(p Purchase) bool { return p.Pool == o.Pool && p.Market == market })
	if i < 0 {
		i = len(b.purchases)
		b.purchases = append(b.purchases, Purchase{Pool: o.Pool, Market: market, Price: o.Price})
	}
	b.purchases[i].Count += nodes
	b.purchases[i].Jobs += nodes * jobsEach
	return nodes
}

// obstacle says why an offer cannot be bought.
func (b *buyer) obstacle(o Offer) string {
	pool := b.settings.Pools[o.Pool]
	switch nodes, key := b.headroom(o); {
	case nodes > 0:
		return cmp.Or(b.obstacles.ofPool(o.Pool, b.now), b.obstacles.ofMarket(o.Pool, o.In(pool.Zones[0]), b.now))
	case key == "MaxNodes":
		return fmt.Sprintf("pool %s is at its cap of %s (MaxNodes)", o.Pool, english.Plural(pool.MaxNodes, "node", ""))
	case key == "Limits.Nodes":
		return fmt.Sprintf("the cloud is at its cap of %s (%s)", english.Plural(b.settings.Limits.Nodes, "node", ""), key)
	default:
		return fmt.Sprintf("another node would pass the cap of %v an hour (%s)", PriceOf(b.settings.Limits.PricePerHour), key)
	}
}

// outlook tells the owners of some work what is being done for it.
func (b *buyer) outlook(w waiting) string {
	if w.left == 0 {
		return "A cloud node is on its way."
	}
	cheapest := w.offers[0]
	if w.left < w.count {
		return fmt.Sprintf("Cloud nodes are on their way for some work of this size, but %s.", b.obstacle(cheapest))
	}
	return fmt.Sprintf("No cloud node can be added now: %s.", b.obstacle(cheapest))
}
