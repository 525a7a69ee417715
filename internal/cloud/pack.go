package cloud

import (
	"cmp"
	"math"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

// backlog is waiting work that has yet to be given a node.
type backlog []waiting

type waiting struct {
	need        capacity.Need
	count, left int
	// worth is the least that an hour of one such job can cost: its share of
	// the offer that suits it best.
	worth  float64
	offers []Offer // Those that may be bought for it, cheapest first.
}

// newBacklog puts the work that is hardest to place first: what needs a node on
// demand, then the biggest.
func newBacklog(demand capacity.Demand, offers []Offer) backlog {
	b := make(backlog, 0, len(demand.Groups))
	for _, group := range demand.Groups {
		w := waiting{need: group.Need, count: group.Count, left: group.Count, offers: offersFor(group.Need, offers)}
		for _, offer := range w.offers {
			share := float64(offer.Price) / float64(roomOf(offer.Kind).takes(w.need.Size))
			w.worth = min(cmp.Or(w.worth, share), share)
		}
		if w.count > 0 && len(w.offers) > 0 {
			b = append(b, w)
		}
	}
	slices.SortStableFunc(b, func(x, y waiting) int {
		return cmp.Or(compareBools(x.need.Preemptible, y.need.Preemptible), cmp.Compare(y.worth, x.worth))
	})
	return b
}

// offersFor returns the offers that hold a job. GPUs are dear, so a node that has
// them is not bought for a job that needs none, unless no other would do.
func offersFor(need capacity.Need, offers []Offer) []Offer {
	holding := slices.DeleteFunc(slices.Clone(offers), func(o Offer) bool { return !o.Kind.Holds(need) })
	if !slices.ContainsFunc(holding, func(o Offer) bool { return o.Kind.Size.GPUs == 0 }) {
		return holding
	}
	return slices.DeleteFunc(holding, func(o Offer) bool { return o.Kind.Size.GPUs > 0 })
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// room is what is left of a node.
type room capacity.Size

func roomOf(kind capacity.Kind) room {
	r := room(kind.Size)
	r.Scratch = cmp.Or(r.Scratch, math.MaxInt64)
	return r
}

// takes returns how many jobs of a size fit. Every job takes a CPU at least.
func (r room) takes(size capacity.Size) int {
	if size.CPUs > r.CPUs || size.Memory > r.Memory || size.Scratch > r.Scratch || size.GPUs > r.GPUs {
		return 0
	}
	n := int64(r.CPUs / max(size.CPUs, 1))
	for _, pair := range [...][2]int64{{r.Memory, size.Memory}, {r.Scratch, size.Scratch}, {int64(r.GPUs), int64(size.GPUs)}} {
		if pair[1] > 0 {
			n = min(n, pair[0]/pair[1])
		}
	}
	return int(n)
}

func (r *room) subtract(size capacity.Size, n int) {
	r.CPUs -= n * max(size.CPUs, 1)
	r.GPUs -= n * size.GPUs
	r.Memory -= int64(n) * size.Memory
	r.Scratch -= int64(n) * size.Scratch
}

// load is the work for one node.
type load struct {
	shares []share
	worth  float64
}

// share is some jobs of one entry of a backlog.
type share struct {
	of   *waiting
	jobs int
}

// loadFor fills an empty node from the backlog, in order, and changes nothing.
func (b backlog) loadFor(kind capacity.Kind) load {
	var l load
	free := roomOf(kind)
	for i := 0; i < len(b) && free.CPUs > 0; i++ {
		w := &b[i]
		if w.left == 0 {
			continue
		}
		if jobs := min(w.left, free.takes(w.need.Size)); jobs > 0 && kind.Serves(w.need) {
			free.subtract(w.need.Size, jobs)
			l.shares = append(l.shares, share{w, jobs})
			l.worth += float64(jobs) * w.worth
		}
	}
	return l
}

// repeats returns how many nodes could be given this very load.
func (l load) repeats() int {
	n := math.MaxInt
	for _, s := range l.shares {
		n = min(n, s.of.left/s.jobs)
	}
	return n
}

// place takes the load of some nodes off its backlog.
func (l load) place(nodes int) {
	for _, s := range l.shares {
		s.of.left -= nodes * s.jobs
	}
}

// placeOn fills one empty node, and reports whether it got any work.
func (b backlog) placeOn(kind capacity.Kind) bool {
	l := b.loadFor(kind)
	l.place(1)
	return len(l.shares) > 0
}

// betterBuy reports whether load a at its price does more for the money than b.
// Between equals, the fuller node wins, since fewer nodes boot and idle.
func betterBuy(a load, priceA Price, b load, priceB Price) bool {
	const tolerance = 1e-9
	yieldA, yieldB := a.worth/float64(priceA), b.worth/float64(priceB)
	if math.Abs(yieldA-yieldB) > tolerance {
		return yieldA > yieldB
	}
	return a.worth > b.worth
}
