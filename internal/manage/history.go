package manage

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	historyLength = 8640 // A day, at the default interval.
	maxPoints     = 360  // In one reply.
	maxSpan       = 7 * 24 * 60 * 60
)

// sample is how much work there was at one time.
type sample struct {
	Time time.Time `json:"time"`
	// Queued counts containers upstream; Pending and Running count jobs.
	Queued  int `json:"queued"`
	Pending int `json:"pending"`
	Running int `json:"running"`
	// ByState counts the unfinished containers, or the built-in queue's tasks, as a listing would.
	ByState map[string]int `json:"by_state"`
}

// history keeps the latest samples, oldest first.
type history struct {
	mu      sync.Mutex
	samples []sample
}

func (h *history) add(s sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(0, len(h.samples)+1-historyLength):], s)
}

// since returns evenly spaced samples from start on, the latest among them.
func (h *history) since(start time.Time) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	first, _ := slices.BinarySearchFunc(h.samples, start, func(s sample, t time.Time) int { return s.Time.Compare(t) })
	step := (len(h.samples) - first + maxPoints - 1) / maxPoints
	picked := []sample{}
	for i := len(h.samples) - 1; i >= first; i -= step {
		picked = append(picked, h.samples[i])
	}
	slices.Reverse(picked)
	return picked
}

// Run samples the dispatcher for the page's chart until ctx ends.
func (s *Server) Run(ctx context.Context) {
	tick := time.NewTicker(s.opts.SampleInterval)
	defer tick.Stop()
	for {
		// Before its first snapshot, and on standby, it has no counts to give.
		if st := s.wholeStatus(ctx); !st.Standby && !st.SnapshotAt.IsZero() {
			s.history.add(s.sampleNow(ctx, st))
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func (s *Server) sampleNow(ctx context.Context, st dispatch.Status) sample {
	taken := sampleOf(st, time.Now())
	if view, ok := s.opts.Containers.(StateCounter); ok {
		ctx, cancel := context.WithTimeout(ctx, countTimeout)
		defer cancel()
		taken.ByState, _ = view.CountStates(ctx) // An upstream that cannot count is among the problems.
	}
	return taken
}

func sampleOf(st dispatch.Status, now time.Time) sample {
	s := sample{Time: now, Pending: st.Jobs[queue.Accepted] + st.Jobs[queue.Pending], Running: st.Jobs[queue.Running]}
	s.ByState = map[string]int{}
	for _, c := range st.Counts {
		s.ByState[string(c.State)] += c.Count
	}
	s.Queued = s.ByState[string(dispatch.Queued)]
	return s
}

func (s *Server) recentHistory(w http.ResponseWriter, r *http.Request) error {
	q := httpapi.ParseQuery(r.URL.RawQuery)
	seconds := q.Count("seconds", maxSpan)
	if err := queryError(q); err != nil {
		return err
	}
	var start time.Time
	if seconds > 0 {
		start = time.Now().Add(-time.Duration(seconds) * time.Second)
	}
	return writeJSON(w, samples{s.history.since(start)})
}
