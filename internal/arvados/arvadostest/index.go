package arvadostest

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/google/btree"
)

// index keeps some of the rows in order of one column, then uuid. Indexes only
// make queries quick: every row found through one still passes all filters.
type index struct {
	// needs are the filters that a query must have to be served by the index.
	needs []filter
	holds func(*row) bool
	key   sortKey
	tree  *btree.BTreeG[entry]
}

// entry holds its own keys, which spares a cache miss for each comparison.
type entry struct {
	number int64 // Negated if the index descends.
	uuid   string
	row    *row
}

// newIndexes returns the indexes, the most selective first. The last has all rows.
func newIndexes(root string) []*index {
	need := func(name, op string, v value) filter { return filter{name: name, op: op, operands: []value{v}} }
	ours := need("locked_by_uuid", "=", value{text: root})
	indexes := []*index{{
		needs: []filter{ours, need("priority", "=", value{})},
		holds: func(r *row) bool { return r.LockedBy == root && r.Priority == 0 },
		key:   sortKey{name: "uuid"},
	}, {
		needs: []filter{ours},
		holds: func(r *row) bool { return r.LockedBy == root },
		key:   sortKey{name: "uuid"},
	}, {
		needs: []filter{need("state", "=", value{text: string(Queued)}), need("priority", ">", value{})},
		holds: func(r *row) bool { return r.State == Queued && r.Priority > 0 },
		key:   sortKey{name: "priority", desc: true},
	}, {
		needs: []filter{need("lock_count", ">", value{})},
		holds: func(r *row) bool { return r.LockCount > 0 },
		key:   sortKey{name: "modified_at"},
	}, {
		holds: func(*row) bool { return true },
		key:   sortKey{name: "modified_at"},
	}}
	for _, ix := range indexes {
		ix.tree = btree.NewG(32, func(a, b entry) bool {
			return cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.uuid, b.uuid)) < 0
		})
	}
	return indexes
}

func (ix *index) number(v value) int64 {
	if ix.key.desc {
		return -v.number
	}
	return v.number
}

func (ix *index) entry(r *row) entry { return entry{ix.number(columns[ix.key.name].of(r)), r.UUID, r} }

func (s *Server) index(r *row) {
	s.inState[r.State]++
	for _, ix := range s.indexes {
		if ix.holds(r) {
			ix.tree.ReplaceOrInsert(ix.entry(r))
		}
	}
}

func (s *Server) unindex(r *row) {
	s.inState[r.State]--
	for _, ix := range s.indexes {
		if ix.holds(r) {
			ix.tree.Delete(ix.entry(r))
		}
	}
}

func (ix *index) serves(filters []filter) bool {
	for _, n := range ix.needs {
		if !slices.ContainsFunc(filters, func(f filter) bool {
			return f.name == n.name && f.op == n.op && slices.Equal(f.operands, n.operands)
		}) {
			return false
		}
	}
	return true
}

// sorts reports whether walking the index, forward or back, gives that order.
func (ix *index) sorts(order []sortKey) (sorted, backward bool) {
	if len(order) == 0 || order[0].name != ix.key.name {
		return false, false
	}
	backward = order[0].desc != ix.key.desc
	return ix.key.name == "uuid" || len(order) > 1 && order[1] == sortKey{"uuid", backward}, backward
}

// walk visits a stretch of the index that has all rows that pass the filters.
func (ix *index) walk(filters []filter, backward bool, visit func(*row) bool) {
	low, high, lowUUID := int64(math.MinInt64), int64(math.MaxInt64), ""
	if ix.key.name == "uuid" {
		low, high = 0, 0
	}
	for _, f := range filters {
		if comparisons[f.op] == nil {
			continue
		}
		fromBelow, fromAbove := f.op[0] != '<', f.op[0] != '>'
		if f.name == "uuid" && fromBelow {
			lowUUID = max(lowUUID, f.operands[0].text)
		} else if f.name == ix.key.name {
			if ix.key.desc {
				fromBelow, fromAbove = fromAbove, fromBelow
			}
			if fromBelow {
				low = max(low, ix.number(f.operands[0]))
			}
			if fromAbove {
				high = min(high, ix.number(f.operands[0]))
			}
		}
	}
	step := func(e entry) bool { return low <= e.number && e.number <= high && visit(e.row) }
	if backward {
		ix.tree.DescendLessOrEqual(entry{number: high, uuid: "~"}, step)
	} else {
		ix.tree.AscendGreaterOrEqual(entry{number: low, uuid: lowUUID}, step)
	}
}
