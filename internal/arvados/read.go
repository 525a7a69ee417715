package arvados

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// countPolls is how many poll intervals a count of a long queue is kept.
const countPolls = 6

var waiting = []filter{{"state", "=", "Queued"}, {"priority", ">", 0}}

// Queue returns a stretch of the queue. Equal priorities go in order of uuid.
func (u *Upstream) Queue(ctx context.Context, after dispatch.Container, limit int) (dispatch.Page, error) {
	containers, err := u.readQueue(ctx, record{UUID: after.ID, Priority: after.Priority}, limit)
	if err != nil {
		return dispatch.Page{}, fmt.Errorf("cannot read the queue: %w", err)
	}
	if after.ID == "" && len(containers) < limit {
		u.total = len(containers)
	} else if time.Since(u.countedAt) >= countPolls*u.interval {
		u.countedAt = time.Now()
		// The total is only for show, so the last one serves if this fails.
		if p, err := list[record](ctx, u.api, query{filters: waiting, fields: []string{"uuid"}, count: true}); err == nil {
			u.total = p.Available
		}
	}
	return dispatch.Page{Containers: containers, Total: max(u.total, len(containers))}, nil
}

func (u *Upstream) readQueue(ctx context.Context, after record, limit int) ([]dispatch.Container, error) {
	if err := u.identify(ctx); err != nil {
		return nil, err
	}
	return u.walk(ctx, byPriority, query{filters: waiting, fields: slimFields, limit: limit}, after)
}

// Get reads containers directly. The Memo of one that we hold is its
// runtime_status, which spares Cancel and Finish a read of their own.
func (u *Upstream) Get(ctx context.Context, ids []string) ([]dispatch.Container, error) {
	containers, err := u.read(ctx, ids)
	if err != nil {
		return nil, fmt.Errorf("cannot read containers: %w", err)
	}
	u.held.observe(containers...)
	return containers, nil
}

func (u *Upstream) getOne(ctx context.Context, id string) (dispatch.Container, error) {
	containers, err := u.Get(ctx, []string{id})
	if err != nil {
		return dispatch.Container{}, err
	}
	return containers[0], nil
}

func (u *Upstream) read(ctx context.Context, ids []string) ([]dispatch.Container, error) {
	records, err := fetch[record](ctx, u, ids, allFields, pageSize, nil)
	if err != nil {
		return nil, err
	}
	containers := make([]dispatch.Container, len(ids))
	for i, id := range ids {
		r, found := records[id]
		if !found {
			containers[i] = dispatch.Container{ID: id, State: dispatch.NotFound}
		} else if containers[i], err = u.container(r); err != nil {
			return nil, err
		} else if holds(containers[i]) {
			containers[i].Memo = cmp.Or(string(r.RuntimeStatus), "{}")
		}
	}
	return containers, nil
}
