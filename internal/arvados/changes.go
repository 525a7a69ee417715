package arvados

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

const (
	// scanPolls is how many poll intervals a scan of all that we hold may take.
	scanPolls = 60
	// minScan is the least that one step of the scan reads.
	minScan = 200
	// maxSkew is twice the difference of clocks that Arvados's health check allows.
	maxSkew = 2 * time.Minute
)

// progress is how far Changes has come. It moves only when a call succeeds.
//
// Arvados stamps modified_at before it commits, so a row can appear behind one
// already read. Every call reads on from the newest stamp; once a poll interval
// a thorough call reads again from where the thorough call before last had come.
// So a row is read a few times and then never again, however often we are woken.
type progress struct {
	// These three are by the server's clock.
	newest, previous, settled time.Time
	// thoroughAt is when the last thorough call began, by our clock.
	thoroughAt time.Time

	scanAfter string // The last uuid that the scan has reached.
	scanBegan round
}

// poll is one call of Changes.
type poll struct {
	*Upstream
	progress progress
	round    round
	found    []dispatch.Container
	position map[string]int
	// doubts are containers to read directly, unless they turn up anyway.
	doubts []string
}

// Changes returns what became of the containers that we hold or held. A change
// between two priorities above zero shows only when the scan comes by.
func (u *Upstream) Changes(ctx context.Context, all bool) ([]dispatch.Container, error) {
	p := poll{Upstream: u, progress: u.progress, position: map[string]int{}}
	if err := p.run(ctx, all); err != nil {
		return nil, fmt.Errorf("cannot read what changed: %w", err)
	}
	u.progress = p.progress
	return u.held.conclude(p.found), nil
}

func (p *poll) run(ctx context.Context, all bool) error {
	if err := p.identify(ctx); err != nil {
		return err
	}
	var held int
	p.round, held = p.held.begin()
	if all || p.progress.thoroughAt.IsZero() {
		return p.readAll(ctx)
	}
	// The margin keeps a tick that comes a little early from being passed over.
	thorough := time.Since(p.progress.thoroughAt) >= p.interval*9/10
	if thorough {
		p.progress.thoroughAt = time.Now()
	}
	if err := p.readModified(ctx, thorough); err != nil {
		return err
	}
	if thorough {
		if err := p.scan(ctx, max(minScan, held/scanPolls+1)); err != nil {
			return err
		}
	}
	// Priority changes leave modified_at alone.
	if _, err := p.readHeld(ctx, math.MaxInt, "", filter{"priority", "=", 0}); err != nil {
		return err
	}
	p.doubts = append(p.doubts, p.held.atZero(p.prefix)...)
	doubts := slices.DeleteFunc(p.doubts, func(id string) bool { _, found := p.position[id]; return found })
	containers, err := p.read(ctx, doubts)
	p.add(containers)
	return err
}

// add keeps the latest reading of each container.
func (p *poll) add(containers []dispatch.Container) {
	for _, c := range containers {
		c.Memo = ""
		if i, found := p.position[c.ID]; found {
			p.found[i] = c
		} else {
			p.position[c.ID] = len(p.found)
			p.found = append(p.found, c)
		}
	}
}

// readAll starts afresh. It sets the cursor first, so that what changes during
// the listing is read again.
func (p *poll) readAll(ctx context.Context) error {
	began := time.Now()
	top, err := list[record](ctx, p.api, query{
		fields: []string{"uuid", "modified_at"}, order: []string{"modified_at desc", "uuid desc"}, limit: 1,
	})
	if err != nil {
		return err
	}
	newest := cursorAfter(time.Time{}, top)
	p.progress = progress{newest: newest, previous: newest, settled: earlier(newest, top.at.Add(-p.interval)), thoroughAt: began}
	p.found, err = p.listHeld(ctx)
	return err
}

// middleKey is about half way through the random part of uuids.
const middleKey = "i00000000000000"

// listHeld returns all that we hold, in order. Nothing is dispatched until then,
// and each page waits for the one before, so a long list is read in two halves at once.
func (p *poll) listHeld(ctx context.Context) ([]dispatch.Container, error) {
	first, err := p.walkHeld(ctx, startFields, pageSize, "")
	if len(first) < pageSize {
		return first, err
	}
	last := first[pageSize-1].ID
	middle := max(last, p.prefix+middleKey)
	var lower, upper []dispatch.Container
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		lower, err = p.walkHeld(ctx, startFields, math.MaxInt, last, filter{"uuid", "<=", middle})
		return err
	})
	group.Go(func() (err error) {
		upper, err = p.walkHeld(ctx, startFields, math.MaxInt, middle)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(first, lower, upper), nil
}

// cursorAfter moves a cursor past the rows just read. The server's own time
// bounds it both ways: a stamp from the future must hide nothing, and a quiet
// spell must not leave the database ever more rows to pass over.
func cursorAfter(cursor time.Time, read page[record]) time.Time {
	if n := len(read.Items); n > 0 {
		cursor = later(cursor, read.Items[n-1].ModifiedAt)
	}
	// The Date header is rounded down to a second.
	return earlier(later(cursor, read.at.Add(-maxSkew)), read.at.Add(time.Second))
}

func (p *poll) readModified(ctx context.Context, thorough bool) error {
	at := &p.progress
	since := at.newest
	if thorough {
		since = earlier(since, at.settled)
	}
	// A container that was never locked is no concern here, however many arrive.
	filters := []filter{{"modified_at", ">", timestamp(since)}, {"lock_count", ">", 0}}
	modified := query{filters: filters, fields: changeFields, limit: math.MaxInt}
	err := byModification.eachPage(ctx, p.api, modified, record{}, func(part page[record]) error {
		at.newest = cursorAfter(at.newest, part)
		containers, err := p.containers(part.Items)
		p.add(containers)
		return err
	})
	if thorough {
		at.settled, at.previous = at.previous, at.newest
	}
	return err
}

// scan is the safety net: it reads the next stretch of all that we hold. At the
// end, whatever it should have met and did not is in doubt.
func (p *poll) scan(ctx context.Context, size int) error {
	at := &p.progress
	if at.scanAfter == "" {
		at.scanBegan = p.round
	}
	containers, err := p.readHeld(ctx, size, at.scanAfter)
	if len(containers) == size {
		at.scanAfter = containers[size-1].ID
	} else {
		at.scanAfter = ""
		p.doubts = p.held.unseenSince(at.scanBegan, p.prefix)
	}
	return err
}

// walkHeld returns up to limit of the containers that we hold, from after a uuid.
func (p *poll) walkHeld(ctx context.Context, fields []string, limit int, after string, more ...filter) ([]dispatch.Container, error) {
	filters := append([]filter{{"locked_by_uuid", "=", p.me()}}, more...)
	return p.walk(ctx, byUUID, query{filters: filters, fields: fields, limit: limit}, record{UUID: after})
}

// readHeld also adds them to what the poll has found.
func (p *poll) readHeld(ctx context.Context, limit int, after string, more ...filter) ([]dispatch.Container, error) {
	containers, err := p.walkHeld(ctx, slimFields, limit, after, more...)
	p.add(containers)
	return containers, err
}
