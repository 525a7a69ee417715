package dispatch

import (
	"cmp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/shrink"
)

// table holds the entries, and knows which of them need a decision.
type table struct {
	entries     map[string]*entry
	mostEntries int
	dirty       []*entry     // To be decided in the next pass.
	rechecks    []*entry     // To be decided again at their recheckAt.
	retired     []retirement // Oldest first.
}

type retirement struct {
	entry *entry
	at    moment
}

// What is kept of containers that need nothing more from us.
const (
	retiredPolls = 360
	retiredMost  = 5000
)

// entry returns the entry of a container, made if need be.
func (t *table) entry(id string) *entry {
	e := t.entries[id]
	if e == nil {
		e = &entry{Container: Container{ID: id}}
		t.entries[id] = e
	}
	return e
}

// touch asks for a new decision on an entry.
func (t *table) touch(e *entry) {
	if !e.inDirty && !e.forgotten {
		e.inDirty = true
		t.dirty = append(t.dirty, e)
	}
}

// touchHeld is for the rare change that bears on every container that we hold.
// The most urgent come first, since their jobs are the next to start.
func (t *table) touchHeld() {
	var held []*entry
	for _, e := range t.entries {
		if e.ours() {
			held = append(held, e)
		}
	}
	slices.SortFunc(held, func(a, b *entry) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID)) })
	for _, e := range held {
		t.touch(e)
	}
}

// recheck asks for a new decision at the first tick or snapshot from a moment
// on. Zero asks for none.
func (t *table) recheck(e *entry, at moment) {
	e.recheckAt = at
	if at != 0 && !e.inRechecks {
		e.inRechecks = true
		t.rechecks = append(t.rechecks, e)
	}
}

// touchDue touches the entries whose time to be rechecked has come.
func (t *table) touchDue(now moment) {
	var later []*entry
	for _, e := range t.rechecks {
		e.inRechecks = e.recheckAt > now
		if e.inRechecks {
			later = append(later, e)
		} else if e.recheckAt != 0 {
			t.touch(e)
		}
	}
	t.rechecks = later
}

// retire keeps an entry only for its timeline, or not even for that.
func (t *table) retire(e *entry, now moment, r *rules) {
	e.spec, e.Memo, e.justRead = nil, "", false
	neverOurs := e.lockedAt == 0 && !e.lockInDoubt && e.ended == nil && !e.State.finished()
	switch {
	case neverOurs && !e.inLine: // There is no timeline worth keeping.
		e.retiredAt = now
		t.forget(e)
	case e.retiredAt == 0:
		e.retiredAt = now
		t.retired = append(t.retired, retirement{e, now})
		t.evict(now, r)
	}
}

// evict forgets the entries that have been retired for longest.
func (t *table) evict(now moment, r *rules) {
	cutoff := now.plus(-max(r.polls(retiredPolls), r.minRetryPeriod))
	for len(t.retired) > retiredMost || len(t.retired) > 0 && t.retired[0].at < cutoff {
		switch e := t.retired[0].entry; {
		case e.retiredAt != t.retired[0].at || e.forgotten:
		case e.inDirty || e.inLine: // It joins the list again when it next retires.
			e.retiredAt = 0
		default:
			t.forget(e)
		}
		t.retired[0] = retirement{}
		t.retired = t.retired[1:]
	}
}

// tidy evicts, and gives back the memory of a map that has been much larger.
func (t *table) tidy(now moment, r *rules) {
	t.evict(now, r)
	t.entries = shrink.Map(t.entries, &t.mostEntries)
}

// forget drops an entry for good. Lists may still hold it, while its container
// has come to have another.
func (t *table) forget(e *entry) {
	e.forgotten = true
	delete(t.entries, e.ID)
}
