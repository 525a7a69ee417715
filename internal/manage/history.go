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
			s.history.add(sampleOf(st, time.Now()))
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func sampleOf(st dispatch.Status, now time.Time) sample {
	s := sample{Time: now, Pending: st.Jobs[queue.Accepted] + st.Jobs[queue.Pending], Running: st.Jobs[queue.Running]}
	for _, c := range st.Counts {
		if c.State == dispatch.Queued {
			s.Queued += c.Count
		}
	}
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
