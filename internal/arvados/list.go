package arvados

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// pageSize is Arvados's default largest page. A server may give less.
const pageSize = 1000

// record is the changing part of a container, as far as it was selected.
type record struct {
	UUID          string          `json:"uuid"`
	State         string          `json:"state"`
	Priority      int64           `json:"priority"`
	LockCount     int             `json:"lock_count"`
	LockedBy      string          `json:"locked_by_uuid"`
	ModifiedAt    time.Time       `json:"modified_at"`
	RuntimeStatus json.RawMessage `json:"runtime_status"`
	// StartedAt is empty if it was not selected, and "null" if there was no start.
	StartedAt json.RawMessage `json:"started_at"`
}

// What to select. A field that a filter fixes is left out, to keep replies small.
var (
	slimFields   = []string{"uuid", "state", "priority", "lock_count"}
	changeFields = append(slices.Clone(slimFields), "locked_by_uuid", "modified_at", "started_at")
	startFields  = append(slices.Clone(slimFields), "runtime_status")
	allFields    = append(slices.Clone(startFields), "locked_by_uuid", "started_at")
)

var states = map[string]dispatch.State{
	"Queued": dispatch.Queued, "Locked": dispatch.Locked, "Running": dispatch.Running,
	"Complete": dispatch.Complete, "Cancelled": dispatch.Cancelled,
}

// container translates a record. With no locked_by_uuid, a held one is ours.
func (u *Upstream) container(r record) (dispatch.Container, error) {
	state, known := states[r.State]
	if !known || !u.Owns(r.UUID) {
		return dispatch.Container{}, fmt.Errorf("the reply has a container %.40q in state %.20q, which makes no sense", r.UUID, r.State)
	}
	c := dispatch.Container{
		ID: r.UUID, State: state, Priority: max(r.Priority, 0), Attempt: r.LockCount,
		Foreign: r.LockedBy != "" && r.LockedBy != u.me(),
	}
	c.NeverRan = state == dispatch.Cancelled && string(r.StartedAt) == "null"
	c.Noted = holds(c) && hasNote(r.RuntimeStatus)
	return c, nil
}

// containers translates records.
func (u *Upstream) containers(records []record) (_ []dispatch.Container, err error) {
	all := make([]dispatch.Container, len(records))
	for i, r := range records {
		if all[i], err = u.container(r); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// walk returns up to q.limit containers that follow last in a sequence.
func (u *Upstream) walk(ctx context.Context, s sequence, q query, last record) ([]dispatch.Container, error) {
	var pages [][]dispatch.Container // Joined once, since a list that grew with each would be copied often.
	err := s.eachPage(ctx, u.api, q, last, func(p page[record]) error {
		containers, err := u.containers(p.Items)
		pages = append(pages, containers)
		return err
	})
	if err != nil {
		return nil, err
	} else if len(pages) == 1 {
		return pages[0], nil
	}
	return slices.Concat(pages...), nil
}

// holds reports whether we have the container's lock.
func holds(c dispatch.Container) bool {
	return !c.Foreign && (c.State == dispatch.Locked || c.State == dispatch.Running)
}

// filter is a field, an operator and an operand.
type filter [3]any

// query is one list request. Arvados ignores an order by a field not selected.
type query struct {
	filters       []filter
	fields, order []string
	limit         int
	count         bool
}

type page[T any] struct {
	Items []T `json:"items"`
	// Limit is lower than was asked if the server cut the page short.
	Limit     int `json:"limit"`
	Available int `json:"items_available"`
	// at is when it was read, by the server's clock.
	at time.Time
	// presized is set if the reply has several uuids, and Items was made to hold them.
	presized bool
}

// presize counts the rows by their uuids. A list that grew row by row would take twice the memory.
func (p *page[T]) presize(reply []byte) {
	if rows := min(bytes.Count(reply, []byte(`"uuid":`)), pageSize); rows > 1 {
		p.Items, p.presized = make([]T, 0, rows), true
	}
}

// lacksItems reports whether a reply has no list, or has its uuids somewhere else.
func (p *page[T]) lacksItems() bool { return p.Items == nil || p.presized && len(p.Items) == 0 }

func list[T any](ctx context.Context, api *client, q query) (page[T], error) {
	params := url.Values{"select": {jsonText(q.fields)}, "limit": {strconv.Itoa(q.limit)}, "count": {"none"}}
	if q.filters != nil {
		params.Set("filters", jsonText(q.filters))
	}
	if q.order != nil {
		params.Set("order", jsonText(q.order))
	}
	if q.count {
		params.Set("count", "exact")
	}
	var p page[T]
	var err error
	if p.at, err = api.do(ctx, call{http.MethodGet, "containers", params}, &p); err == nil && p.lacksItems() {
		// Taking this for an empty list would make containers vanish.
		err = errors.New("the reply is not a list of containers")
	}
	return p, err
}

// sequence is an order that can be resumed after any row: by an optional
// column, then by uuid. Offsets would skip rows as others leave the set.
type sequence struct {
	column, direction, beyond string
	// value is text, since a priority as a JSON number may be rounded on its way.
	value func(record) string
}

var (
	byUUID         = sequence{}
	byPriority     = sequence{"priority", "desc", "<", func(r record) string { return strconv.FormatInt(r.Priority, 10) }}
	byModification = sequence{"modified_at", "asc", ">", func(r record) string { return timestamp(r.ModifiedAt) }}
)

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000000Z") }

// eachPage reads up to q.limit rows that follow last, which may be the zero
// record. It calls take at least once, and gives every page the time of the first.
// Filters have no "or", so it reads last's ties first, and then what lies beyond.
func (s sequence) eachPage(ctx context.Context, api *client, q query, last record, take func(page[record]) error) error {
	q.order = []string{"uuid asc"}
	if s.column != "" {
		q.order = []string{s.column + " " + s.direction, "uuid asc"}
	}
	var began time.Time
	for inTies, left := last.UUID != "", q.limit; left > 0; {
		next := q
		next.filters = slices.Concat(q.filters, s.after(last, inTies))
		next.limit = min(left, pageSize)
		p, err := list[record](ctx, api, next)
		if err != nil {
			return err
		}
		if began.IsZero() {
			began = p.at
		}
		n := min(len(p.Items), next.limit)
		if n > 0 {
			if inTies && p.Items[n-1].UUID == last.UUID {
				return errors.New("the server gives the same page again")
			}
			last, left = p.Items[n-1], left-n
		}
		if err := take(page[record]{Items: p.Items[:n], at: began}); err != nil {
			return err
		}
		full := n > 0 && n >= min(p.Limit, next.limit)
		if !full && (!inTies || s.column == "") {
			break
		}
		inTies = full
	}
	return nil
}

func (s sequence) after(last record, inTies bool) []filter {
	switch {
	case last.UUID == "":
		return nil
	case s.column == "":
		return []filter{{"uuid", ">", last.UUID}}
	case inTies:
		return []filter{{s.column, "=", s.value(last)}, {"uuid", ">", last.UUID}}
	}
	return []filter{{s.column, s.beyond, s.value(last)}}
}

// identified is a row that knows its uuid.
type identified interface{ id() string }

func (r record) id() string { return r.UUID }

// fetch reads rows by uuid, up to batch at a time. One counts as absent only
// once a request for it has come back empty, so no short page can lose it.
// tooLarge stands in for a row that is over the size limit by itself.
func fetch[T identified](ctx context.Context, u *Upstream, ids, fields []string, batch int, tooLarge func(id string) T) (map[string]T, error) {
	if err := u.identify(ctx); err != nil {
		return nil, err
	}
	found := make(map[string]T, len(ids))
	// Another cluster's uuid would send the whole request to federation.
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !u.Owns(id) })
	for len(ids) > 0 {
		asked := ids[:min(batch, len(ids))]
		p, err := list[T](ctx, u.api, query{filters: []filter{{"uuid", "in", asked}}, fields: fields, limit: len(asked)})
		switch {
		case errors.Is(err, errTooLarge) && len(asked) > 1:
			batch = len(asked) / 2
			continue
		case errors.Is(err, errTooLarge) && tooLarge != nil:
			p.Items = []T{tooLarge(asked[0])}
		case err != nil:
			return nil, err
		case len(p.Items) == 0:
			ids = ids[len(asked):]
			continue
		}
		for _, item := range p.Items {
			found[item.id()] = item
		}
		before := len(ids)
		if ids = slices.DeleteFunc(ids, func(id string) bool { _, ok := found[id]; return ok }); len(ids) == before {
			return nil, errors.New("the reply has none of the containers that were asked for")
		}
	}
	return found, nil
}
