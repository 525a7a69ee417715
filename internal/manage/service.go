package manage

import (
	"context"
	_ "embed"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const countTimeout = 5 * time.Second

//go:embed openapi.yaml
var openAPI []byte

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) error {
	httpapi.Write(w, http.StatusOK, "application/yaml", openAPI)
	return nil
}

// wholeStatus is the dispatcher's status, with the containers that it cannot count.
func (s *Server) wholeStatus(ctx context.Context) dispatch.Status {
	st := s.opts.Dispatcher.Status()
	if view, ok := s.opts.Containers.(Withholder); ok {
		// An upstream that cannot count is among the problems, which must still be told.
		ctx, cancel := context.WithTimeout(ctx, countTimeout)
		defer cancel()
		withheld, err := view.Withheld(ctx)
		for _, reason := range dispatch.Reasons() {
			if n := withheld[reason]; err == nil && n > 0 {
				st.Counts = withQueued(st.Counts, reason, n)
			}
		}
	}
	return st
}

// withQueued returns counts with n more queued containers. Each state and reason
// keeps to one row.
func withQueued(counts []dispatch.Count, reason dispatch.Reason, n int) []dispatch.Count {
	counts = slices.Clone(counts)
	at := slices.IndexFunc(counts, func(c dispatch.Count) bool { return c.State == dispatch.Queued && c.Reason == reason })
	if at < 0 {
		return append(counts, dispatch.Count{State: dispatch.Queued, Reason: reason, Count: n})
	}
	counts[at].Count += n
	return counts
}

func (s *Server) status(w http.ResponseWriter, r *http.Request) error {
	st := s.wholeStatus(r.Context())
	st.Problems, st.Counts = orEmpty(st.Problems), orEmpty(st.Counts)
	if st.Jobs == nil {
		st.Jobs = map[queue.Phase]int{}
	}
	_, hasOutput := s.opts.Containers.(Outputter)
	return writeJSON(w, Status{
		About:     s.opts.About,
		Healthy:   len(st.Problems) == 0,
		HasOutput: hasOutput,
		Now:       time.Now(),
		Caller:    httpapi.CallerOf(r.Context()),
		Status:    st,
	})
}

func (s *Server) pause(*http.Request) error {
	if err := s.opts.SetPaused(true); err != nil {
		return fmt.Errorf("cannot pause: %w", err)
	}
	return nil
}

func (s *Server) resume(*http.Request) error {
	if err := s.opts.SetPaused(false); err != nil {
		return fmt.Errorf("cannot resume: %w", err)
	}
	return nil
}

func (s *Server) avoidedHosts(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, avoidedHosts{orEmpty(s.opts.Dispatcher.AvoidedHosts())})
}

func (s *Server) release(r *http.Request) error {
	if host := httpapi.Param(r, "host"); !s.opts.Dispatcher.ReleaseHost(host) {
		return errorf(CauseNotFound, "cannot release %q: it is not being avoided", host)
	}
	return nil
}

// orEmpty keeps null out of a reply where a list belongs.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
