package arvadostest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type sortKey struct {
	name string
	desc bool
}

// query is a checked list request.
type query struct {
	filters       []filter
	selected      []string
	order         []sortKey
	limit, offset int
	count         bool
}

func (s *Server) parseQuery(p params) (q query, err error) {
	var filters [][3]any
	if err := unmarshal([]byte(cmp.Or(p["filters"], "[]")), &filters); err != nil {
		return q, &refusal{http.StatusBadRequest, "unexpected end of JSON input"}
	}
	for _, triple := range filters {
		f, err := parseFilter(fmt.Sprint(triple[0]), fmt.Sprint(triple[1]), triple[2])
		if err != nil {
			return q, err
		}
		q.filters = append(q.filters, f)
	}
	if err := s.checkFederation(q.filters, p); err != nil {
		return q, err
	}
	if q.selected, err = selection(p["select"]); err != nil {
		return q, err
	}
	if q.limit, err = p.size("limit", "100"); err != nil {
		return q, err
	}
	if q.offset, err = p.size("offset", "0"); err != nil {
		return q, err
	}
	if q.count = p["count"] != "none"; q.count && cmp.Or(p["count"], "exact") != "exact" {
		return q, argumentError("count parameter must be 'exact' or 'none'")
	}
	q.limit = min(q.limit, s.opts.MaxItemsPerResponse)
	q.order = parseOrder(p["order"], q.selected)
	return q, nil
}

func (p params) size(name, otherwise string) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(p[name], otherwise), 10, 31)
	if err != nil {
		return 0, argumentError("Invalid value for %s parameter", name)
	}
	return int(n), nil
}

// parseOrder adds the tie-breaks, and silently drops what is not selected.
func parseOrder(param string, selected []string) []sortKey {
	var terms []string
	if json.Unmarshal([]byte(param), &terms) != nil {
		terms = strings.Split(param, ",")
	}
	var order []sortKey
	for _, term := range append(terms, "modified_at desc", "uuid desc") {
		name, direction, _ := strings.Cut(strings.TrimSpace(term), " ")
		if slices.Contains(selected, name) {
			order = append(order, sortKey{name, direction == "desc"})
		}
	}
	return order
}

// checkFederation fails a request that is only for uuids, some of another cluster.
func (s *Server) checkFederation(filters []filter, p params) error {
	var local bool
	var foreign string
	for _, f := range filters {
		if f.name != "uuid" || f.op != "=" && f.op != "in" {
			return nil
		}
		for _, v := range f.operands {
			if s.isForeign(v.text) {
				foreign = v.text
			} else {
				local = true
			}
		}
	}
	switch {
	case foreign == "":
		return nil
	case local && p["limit"]+p["offset"]+p["order"] != "":
		return &refusal{http.StatusBadRequest, "Federated multi-object may not provide 'limit', 'offset' or 'order'."}
	}
	return noProxy(foreign)
}

func (s *Server) isForeign(uuid string) bool { return len(uuid) == 27 && uuid[:5] != s.opts.Cluster }

func noProxy(uuid string) error {
	return &refusal{http.StatusNotFound, "no proxy available for cluster " + uuid[:5]}
}

func (s *Server) list(req *request) ([]byte, error) {
	q, err := s.parseQuery(req.params)
	if err != nil {
		return nil, err
	}
	var rows []*row
	var total int
	if req.who != User {
		rows, total = s.find(q)
	}
	rows = rows[min(q.offset, len(rows)):]
	limit := min(q.limit, cmp.Or(req.pageSize, q.limit))
	rows = rows[:min(limit, len(rows))]
	if fit := s.withinRead(rows, q.selected); fit < len(rows) {
		rows, limit = rows[:fit], fit
	}
	b := fmt.Appendf(nil, `{"kind":"arvados#containerList","etag":"","self_link":"","offset":%d,"limit":%d,"items":[`, q.offset, limit)
	for i, r := range rows {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendRecord(b, r, q.selected, true)
	}
	if q.count {
		return fmt.Appendf(b, `],"items_available":%d}`, total), nil
	}
	return append(b, "]}"...), nil
}

// withinRead returns how many rows come before MaxIndexDatabaseRead is reached,
// but at least one.
func (s *Server) withinRead(rows []*row, selected []string) int {
	var size int
	for i, r := range rows {
		for _, name := range selected {
			size += len(r.fields[name])
		}
		if size >= s.opts.MaxIndexDatabaseRead {
			return max(i, 1)
		}
	}
	return len(rows)
}

// find returns matching rows in order, at least to the end of the page, and
// their whole number if the query asks for it.
func (s *Server) find(q query) (rows []*row, total int) {
	wanted := math.MaxInt
	collect := func(r *row) bool {
		if !slices.ContainsFunc(q.filters, func(f filter) bool { return !f.matches(r) }) {
			rows = append(rows, r)
		}
		return len(rows) < wanted
	}
	var sorted, backward bool
	if i := slices.IndexFunc(q.filters, func(f filter) bool { return f.name == "uuid" && (f.op == "=" || f.op == "in") }); i >= 0 {
		for _, v := range q.filters[i].operands {
			if r := s.rows[v.text]; r != nil {
				collect(r)
			}
		}
	} else {
		ix := s.indexes[slices.IndexFunc(s.indexes, func(ix *index) bool { return ix.serves(q.filters) })]
		sorted, backward = ix.sorts(q.order)
		if len(ix.needs) == len(q.filters) {
			total, q.count = ix.tree.Len(), false
		}
		if !q.count && (sorted || q.limit == 0) {
			wanted = q.offset + q.limit
		}
		ix.walk(q.filters, backward, collect)
	}
	if !sorted {
		sortRows(rows, q.order)
	}
	return rows, max(total, len(rows))
}

func sortRows(rows []*row, order []sortKey) {
	slices.SortStableFunc(rows, func(a, b *row) int {
		for _, key := range order {
			of := columns[key.name].of
			if o := of(a).compare(of(b)); o != 0 && key.desc {
				return -o
			} else if o != 0 {
				return o
			}
		}
		return 0
	})
}
