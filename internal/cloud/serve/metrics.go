package serve

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// metricsOf makes the metrics afresh from the latest status, so that they agree
// with each other and with the API.
func metricsOf(status func() *cloud.Status, settings *cloud.Settings) prometheus.Gatherer {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return prometheus.Gatherers{process, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		registry := prometheus.NewRegistry()
		addGauges(promauto.With(registry), status(), settings)
		addCounters(promauto.With(registry), status().Counts)
		return registry.Gather()
	})}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func addGauges(add promauto.Factory, s *cloud.Status, settings *cloud.Settings) {
	add.NewGauge(prometheus.GaugeOpts{Name: "cloud_nodes_healthy", Help: "1 if the service has no problem."}).Set(oneIf(len(s.Problems) == 0))
	add.NewGauge(prometheus.GaugeOpts{Name: "cloud_nodes_last_pass_timestamp_seconds", Help: "When the last pass ended."}).Set(float64(max(s.At.Unix(), 0)))
	add.NewGauge(prometheus.GaugeOpts{Name: "cloud_nodes_price_per_hour", Help: "The price of all nodes that exist, or may."}).Set(s.PricePerHour)
	add.NewGauge(prometheus.GaugeOpts{Name: "cloud_nodes_unlisted", Help: "Nodes launched, or perhaps launched, that the cloud does not list yet."}).Set(float64(s.Unlisted))

	waiting := add.NewGauge(prometheus.GaugeOpts{Name: "cloud_nodes_waiting_jobs", Help: "Jobs that more hosts would start."})
	for _, group := range s.Demand.Groups {
		waiting.Add(float64(group.Count))
	}
	nodes := add.NewGaugeVec(prometheus.GaugeOpts{Name: "cloud_nodes_instances", Help: "Instances, by pool and state."}, []string{"pool", "state"})
	stopped := add.NewGaugeVec(prometheus.GaugeOpts{Name: "cloud_nodes_pool_stopped", Help: "1 if a pool has stopped launching."}, []string{"pool"})
	for pool := range settings.Pools {
		stopped.WithLabelValues(pool).Set(oneIf(slices.Contains(s.StoppedPools, pool)))
		for _, state := range []cloud.State{cloud.StateBooting, cloud.StateReady, cloud.StateUnreachable, cloud.StateDraining, cloud.StateEnding} {
			nodes.WithLabelValues(pool, string(state))
		}
	}
	for _, n := range s.Nodes {
		nodes.WithLabelValues(n.Instance.Marks.Pool, string(n.State)).Inc()
	}
}

func addCounters(add promauto.Factory, c cloud.Counts) {
	add.NewCounter(prometheus.CounterOpts{Name: "cloud_nodes_launched_total", Help: "Nodes launched."}).Add(float64(c.Launched))
	fill(add.NewCounterVec(prometheus.CounterOpts{Name: "cloud_nodes_refused_launches_total", Help: "Launches that were refused."}, []string{"class"}), c.Refused)
	fill(add.NewCounterVec(prometheus.CounterOpts{Name: "cloud_nodes_ended_total", Help: "Nodes that have gone."}, []string{"reason"}), c.Ended)
	fill(add.NewCounterVec(prometheus.CounterOpts{Name: "cloud_nodes_failed_calls_total", Help: "Calls that failed."}, []string{"call"}), c.FailedCalls)
}

func fill[Label ~string](counters *prometheus.CounterVec, counts map[Label]int) {
	for label, n := range counts {
		counters.WithLabelValues(string(label)).Add(float64(n))
	}
}
