package service

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

// metrics is the service's registry, with the series about the process itself.
type metrics struct {
	*prometheus.Registry
	reloadFailed       prometheus.Gauge
	modified, loadedAt *prometheus.GaugeVec
}

func newMetrics(lockTrouble func() error) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	// Arvados's check fails a cluster whose services differ in
	// arvados_version_running, so our version has a name of its own.
	release, commit := version.Get()
	add.NewGauge(prometheus.GaugeOpts{
		Name: "lsf_dispatch_build_info", Help: "Always 1. The labels say which build is running.",
		ConstLabels: prometheus.Labels{"version": release, "commit": commit},
	}).Set(1)
	add.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lsf_dispatch_lock_unreachable", Help: "1 while the database that holds the cluster lock cannot be reached.",
	}, func() float64 {
		if lockTrouble() != nil {
			return 1
		}
		return 0
	})
	return &metrics{
		Registry: registry,
		reloadFailed: add.NewGauge(prometheus.GaugeOpts{
			Name: "lsf_dispatch_reload_failed", Help: "1 if the last reload was refused, so that the next start may fail too.",
		}),
		modified: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "arvados_config_source_timestamp_seconds", Help: "When the Arvados file in force was last changed.",
		}, []string{"sha256"}),
		loadedAt: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "arvados_config_load_timestamp_seconds", Help: "When the Arvados file in force was read.",
		}, []string{"sha256"}),
	}
}

// loaded tells Arvados's check which version of its file is in force.
func (m *metrics) loaded(cfg *config.Config) {
	if cfg.Cluster == nil {
		return
	}
	m.modified.Reset()
	m.loadedAt.Reset()
	m.modified.WithLabelValues(cfg.Cluster.SHA256).Set(float64(cfg.Cluster.ModTime.UnixNano()) / 1e9)
	m.loadedAt.WithLabelValues(cfg.Cluster.SHA256).SetToCurrentTime()
}
