// Package managetest is a service held in memory, for testing the management
// API and its page without a dispatcher.
package managetest

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus/hooks/test"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
)

// Token is the management token in [Service.Options].
const Token = "sesame-0123456789"

// World is everything that a Service reports.
type World struct {
	// Status has its Counts worked out from Containers.
	Status dispatch.Status
	// Containers is in order of id.
	Containers []dispatch.Detail
	// Output is keyed by "id/stream".
	Output map[string]string
	Hosts  []dispatch.AvoidedHost
	// Fault, if set, is the result of cancelling and of pausing.
	Fault error
}

// Service implements every interface that [manage.Options] asks for.
type Service struct {
	mu    sync.Mutex
	world World
}

// New returns a Service that reports w.
func New(w World) *Service { return &Service{world: w} }

// With lets a test read or change the world.
func (s *Service) With(f func(*World)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(&s.world)
}

// Options returns options for a server of s, and a hook that records its log.
func (s *Service) Options() (manage.Options, *test.Hook) {
	logger, hook := test.NewNullLogger()
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "example_answer", Help: "An example."}, func() float64 { return 42 }))
	return manage.Options{
		Dispatcher: s, Containers: s, SetPaused: s.setPaused, Metrics: registry, Logger: logger, Token: Token,
		About: manage.About{Version: "1.2.3", Upstream: "standalone", Scheduler: "LSF"},
	}, hook
}

func (s *Service) setPaused(paused bool) (err error) {
	s.With(func(w *World) {
		if err = w.Fault; err == nil {
			w.Status.Paused = paused
		}
	})
	return err
}

// Status implements [manage.Dispatcher].
func (s *Service) Status() (st dispatch.Status) {
	s.With(func(w *World) {
		st = w.Status
		for i := range w.Containers {
			c := &w.Containers[i]
			if c.State == dispatch.Complete || c.State == dispatch.Cancelled {
				continue
			}
			at := slices.IndexFunc(st.Counts, func(n dispatch.Count) bool { return n.State == c.State && n.Reason == c.Reason })
			if at < 0 {
				at, st.Counts = len(st.Counts), append(st.Counts, dispatch.Count{State: c.State, Reason: c.Reason})
			}
			st.Counts[at].Count++
		}
	})
	return st
}

// AvoidedHosts implements [manage.Dispatcher].
func (s *Service) AvoidedHosts() (hosts []dispatch.AvoidedHost) {
	s.With(func(w *World) { hosts = slices.Clone(w.Hosts) })
	return hosts
}

// ReleaseHost implements [manage.Dispatcher].
func (s *Service) ReleaseHost(host string) (found bool) {
	s.With(func(w *World) {
		before := len(w.Hosts)
		w.Hosts = slices.DeleteFunc(w.Hosts, func(h dispatch.AvoidedHost) bool { return h.Host == host })
		found = len(w.Hosts) < before
	})
	return found
}

// Containers implements [manage.Containers].
func (s *Service) Containers(_ context.Context, f dispatch.Filter) (found []dispatch.Summary, _ error) {
	s.With(func(w *World) {
		for i := 0; i < len(w.Containers) && len(found) < f.Limit; i++ {
			c := &w.Containers[i].Summary
			if c.ID > f.After && is(f.State, c.State) && is(f.Reason, c.Reason) && is(f.Queue, c.Queue) && is(f.Host, c.Host) &&
				strings.Contains(c.ID+" "+c.Name+" "+c.JobID, f.Search) {
				found = append(found, *c)
			}
		}
	})
	return found, nil
}

func is[T ~string](wanted, value T) bool { return wanted == "" || wanted == value }

// Explain implements [manage.Containers].
func (s *Service) Explain(_ context.Context, id string) (detail dispatch.Detail, err error) {
	err = s.withContainer(id, func(_ *World, c *dispatch.Detail) error {
		detail = *c
		return nil
	})
	return detail, err
}

// Cancel implements [manage.Containers].
func (s *Service) Cancel(_ context.Context, id string) error {
	return s.withContainer(id, func(w *World, c *dispatch.Detail) error {
		if w.Fault == nil {
			c.State = dispatch.Cancelled
			c.Explanation = dispatch.Explanation{Reason: dispatch.ReasonOperator, Sentence: "An operator cancelled it."}
		}
		return w.Fault
	})
}

// Output implements [manage.Outputter].
func (s *Service) Output(_ context.Context, id, stream string) (out io.ReadCloser, err error) {
	err = s.withContainer(id, func(w *World, _ *dispatch.Detail) error {
		text, ok := w.Output[id+"/"+stream]
		if !ok {
			return fs.ErrNotExist
		}
		out = io.NopCloser(strings.NewReader(text))
		return nil
	})
	return out, err
}

func (s *Service) withContainer(id string, f func(*World, *dispatch.Detail) error) (err error) {
	s.With(func(w *World) {
		err = dispatch.ErrNotFound
		if i := slices.IndexFunc(w.Containers, func(c dispatch.Detail) bool { return c.ID == id }); i >= 0 {
			err = f(w, &w.Containers[i])
		}
	})
	return err
}

// Demand implements [capacity.Dispatcher], with no work that waits for room.
func (*Service) Demand() (capacity.Demand, error) {
	return capacity.Demand{Groups: []capacity.Group{}}, nil
}

// SetSupply implements [capacity.Dispatcher], and ignores the report.
func (*Service) SetSupply(capacity.Supply) error { return nil }
