package cloud

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

// view is all that a decision goes by.
type view struct {
	offers         []Offer // Cheapest first.
	now, lookBegan time.Time
	nodes          []*node // Oldest first.
	launches       []*launch
	demand         capacity.Demand
	obstacles      obstacles
}

// step is the decision on one node.
type step struct {
	node   *node
	action Action
	reason Reason
}

// Purchase is a launch that is to be made.
type Purchase struct {
	Pool   string `json:"pool"`
	Market Market `json:"market"`
	Price  Price  `json:"price_millionths"`
	Count  int    `json:"count"`
	// Jobs is how many waiting jobs the nodes are for. With none, they are for MinNodes.
	Jobs int `json:"jobs"`
}

// decision is what to do now, and what to tell those who wait.
type decision struct {
	steps     []step
	purchases []Purchase
	outlooks  []capacity.Outlook
}

// decide does no I/O and changes nothing. Waiting work goes first to the nodes
// that we have or await, then to those that can be reopened, then to new ones.
func decide(v view, s *Settings) decision {
	b := newBuyer(v, s)
	work := newBacklog(v.demand, b.offers)
	wanted := map[*node]bool{}
	offerRoom := func(leaving bool) {
		for _, n := range v.nodes {
			kind, known := s.kindOf(n.Marks.Pool, n.Market)
			seemsEmpty := !n.joined || v.now.Sub(n.lastEmpty) < s.polls(demandLagPolls)
			if known && n.staying() && seemsEmpty && (n.leaving != "") == leaving {
				wanted[n] = work.placeOn(kind)
			}
		}
	}
	offerRoom(false)
	for _, l := range v.launches {
		if kind, known := s.kindOf(l.Marks.Pool, l.Market); known {
			for range l.expected() {
				work.placeOn(kind)
			}
		}
	}
	offerRoom(true)

	var d decision
	minimum, shared := minimumNodes(v.nodes, s), sharedNames(v.nodes)
	namesUnknown := len(v.launches) > 0 || slices.ContainsFunc(v.nodes, func(n *node) bool { return n.Phase == Alive && n.Address == "" })
	for _, n := range v.nodes {
		c := circumstances{
			now: v.now, lookBegan: v.lookBegan, wanted: wanted[n], minimum: minimum[n], nameShared: n.inCluster && shared[n.host.Name], namesUnknown: namesUnknown,
		}
		action, reason := decideNode(n, c, s)
		d.steps = append(d.steps, step{n, action, reason})
	}
	for i := range work {
		b.buyFor(work[i:])
	}
	b.buyMinimum()
	for _, w := range work {
		d.outlooks = append(d.outlooks, capacity.Outlook{Need: w.need, Text: b.outlook(w)})
	}
	d.purchases = b.purchases
	return d
}

// minimumNodes picks the nodes that make up each pool's MinNodes: busy ones
// first, and last those that would have to be reopened.
func minimumNodes(nodes []*node, s *Settings) map[*node]bool {
	staying := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !n.staying() })
	slices.SortStableFunc(staying, func(a, b *node) int {
		return cmp.Or(compareBools(a.leaving != "", b.leaving != ""), compareBools(a.host.Jobs == 0, b.host.Jobs == 0))
	})
	picked, counts := map[*node]bool{}, map[string]int{}
	for _, n := range staying {
		if pool := s.Pools[n.Marks.Pool]; pool != nil && counts[n.Marks.Pool] < pool.MinNodes {
			picked[n] = true
			counts[n.Marks.Pool]++
		}
	}
	return picked
}

// sharedNames finds the host names that both a gone and a living node have.
func sharedNames(nodes []*node) map[string]bool {
	gone, shared := map[string]bool{}, map[string]bool{}
	for _, n := range nodes {
		if n.Phase == Gone {
			gone[n.host.Name] = true
		}
	}
	for _, n := range nodes {
		if n.Phase != Gone && gone[n.host.Name] {
			shared[n.host.Name] = true
		}
	}
	return shared
}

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
	// staying counts towards each pool's MinNodes.
	staying   map[string]int
	purchases []Purchase
}

func newBuyer(v view, s *Settings) *buyer {
	b := &buyer{settings: s, offers: v.offers, now: v.now, obstacles: v.obstacles, poolNodes: map[string]int{}, staying: map[string]int{}}
	for _, n := range v.nodes {
		if n.Phase != Gone {
			b.count(n.Marks.Pool, n.Marks.Price, 1)
		}
		if n.staying() {
			b.staying[n.Marks.Pool]++
		}
	}
	for _, l := range v.launches {
		b.count(l.Marks.Pool, l.Marks.Price, l.unlisted())
		b.staying[l.Marks.Pool] += l.expected()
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
		if lacking := pool.MinNodes - b.staying[o.Pool]; lacking > 0 && pool.mayKeep(o) {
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
	b.staying[o.Pool] += nodes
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
