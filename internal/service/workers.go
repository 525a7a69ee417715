package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// wireWorkers has a pause reach the store's workers, whose tasks the dispatcher
// never sees, and counts them among the metrics.
func (s *service) wireWorkers(store *standalone.Store) error {
	for _, state := range []task.State{task.Queued, task.Submitted, task.Running} {
		promauto.With(s.metrics).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "lsf_dispatch_workers", Help: "Jobs that run packed tasks, by state.", ConstLabels: prometheus.Labels{"state": string(state)},
		}, func() float64 { return float64(store.WorkerCounts()[state]) })
	}
	pauseDispatcher := s.pause.apply
	s.pause.apply = func(paused bool) {
		pauseDispatcher(paused)
		store.SetPaused(paused)
	}
	_, err := s.pause.restore()
	return err
}
