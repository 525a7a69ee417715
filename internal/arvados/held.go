package arvados

import (
	"slices"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/shrink"
)

// key is the random part of a container's uuid.
type key [15]byte

func keyOf(id string) (k key) {
	copy(k[:], id[len(id)-len(k):])
	return k
}

// round counts the calls to Changes.
type round uint32

// heldSet is the containers that our caller may believe we hold, so that
// Changes can report their end. Any call adds to it, but only Changes takes
// away, and never what another call has seen since that Changes began.
type heldSet struct {
	mu  sync.Mutex
	now round
	// seen is when each container was last seen held.
	seen     map[key]round
	mostSeen int
	// zero has those seen with priority 0, whose release leaves no other trace.
	zero map[key]struct{}
}

// begin starts a round, and returns it with the size of the set.
func (h *heldSet) begin() (round, int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.now++
	h.seen = shrink.Map(h.seen, &h.mostSeen)
	return h.now, len(h.seen)
}

// observe adds those of the containers that we hold.
func (h *heldSet) observe(containers ...dispatch.Container) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range containers {
		h.add(c)
	}
}

func (h *heldSet) add(c dispatch.Container) {
	if !holds(c) {
		return
	}
	h.seen[keyOf(c.ID)] = h.now
	if c.Priority == 0 {
		h.zero[keyOf(c.ID)] = struct{}{}
	}
}

// conclude takes in what this round has read, and returns the part of it that
// we hold or held.
func (h *heldSet) conclude(read []dispatch.Container) []dispatch.Container {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(read, func(c dispatch.Container) bool {
		k := keyOf(c.ID)
		last, known := h.seen[k]
		if last < h.now {
			delete(h.seen, k)
			delete(h.zero, k)
		}
		h.add(c)
		return !known && !holds(c)
	})
}

// unseenSince returns the uuids last seen before a round, in order.
func (h *heldSet) unseenSince(since round, prefix string) (ids []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for k, last := range h.seen {
		if last < since {
			ids = append(ids, prefix+string(k[:]))
		}
	}
	slices.Sort(ids)
	return ids
}

func (h *heldSet) isAtZero(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, found := h.zero[keyOf(id)]
	return found
}

// atZero returns the uuids last seen with priority 0, in order.
func (h *heldSet) atZero(prefix string) (ids []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for k := range h.zero {
		ids = append(ids, prefix+string(k[:]))
	}
	slices.Sort(ids)
	return ids
}
