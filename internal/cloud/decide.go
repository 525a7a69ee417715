package cloud

import (
	"cmp"
	"slices"
	"time"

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
	repeats   []*launch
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
			if known && n.staying() && n.seemsEmpty(v.now, s) && (n.leaving != "") == leaving {
				wanted[n] = work.placeOn(kind)
			}
		}
	}
	var d decision
	offerRoom(false)
	for _, l := range v.launches {
		kind, known := s.kindOf(l.Marks.Pool, l.Market)
		if !known {
			continue
		}
		needed := b.kept[l.Marks.Pool] < s.Pools[l.Marks.Pool].MinNodes
		for range l.expected() {
			needed = work.placeOn(kind) || needed
		}
		if needed && l.mayRepeat(v.now, s) {
			d.repeats = append(d.repeats, l)
		}
	}
	offerRoom(true)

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
