package dispatch

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const prefix = "lsf_dispatch_"

type metrics struct {
	commands, requests        callMetrics
	actions, deaths, refusals *prometheus.CounterVec
	avoidances                prometheus.Counter
	toSubmitted, toRunning    prometheus.Histogram
}

type callMetrics struct {
	duration *prometheus.HistogramVec
	failures *prometheus.CounterVec
}

// newMetrics makes each counter's series up front, so that a first failure
// shows as an increase.
func newMetrics(d *Dispatcher) *metrics {
	d.opts.Registry.MustRegister(gauges{d})
	with := promauto.With(d.opts.Registry)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		c := with.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, []string{label})
		for _, value := range values {
			c.WithLabelValues(value)
		}
		return c
	}
	calls := func(name, side, label string, values ...string) callMetrics {
		return callMetrics{
			failures: counter(name+"_failures_total", "Calls to the "+side+" that failed.", label, values...),
			duration: with.NewHistogramVec(prometheus.HistogramOpts{
				Name: prefix + name + "_duration_seconds", Help: "How long calls to the " + side + " took.",
				Buckets: []float64{.01, .03, .1, .3, 1, 3, 10, 30, 120},
			}, []string{label}),
		}
	}
	waits := func(name, help string) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + name, Help: help, Buckets: []float64{.1, 1, 10, 60, 300, 1800, 7200, 28800, 86400},
		})
	}
	return &metrics{
		commands: calls("command", "scheduler", "command", "list", "submit", "kill", "hosts", "promote", "release", "find"),
		requests: calls("request", "upstream", "call", "changes", "queue", "get", "load", "lock", "start", "unlock", "cancel", "finish", "note", "record"),
		actions: counter("actions_total", "Actions carried out.", "action",
			"lock", "submit", "kill", "start", "unlock", "cancel", "finish", "release", "note", "promote"),
		refusals: counter("submit_refusals_total", "Submissions that gave no job id.", "class",
			texts(OutcomeUnknown, TryLater, SiteFault, JobSuspect, JobFault)...),
		deaths: counter("deaths_total", "Jobs that failed, not counting those that the dispatcher killed.", "cause",
			texts(queue.CauseMemoryLimit, queue.CauseRunLimit, queue.CauseOtherLimit, queue.CauseOwner, queue.CauseAdmin,
				queue.CausePreempted, queue.CauseHostLost, queue.CauseSignal, queue.CauseExitCode, queue.CauseOther, queue.CauseVanished)...),
		avoidances:  with.NewCounter(prometheus.CounterOpts{Name: prefix + "host_avoidances_total", Help: "Times that a host came to be avoided."}),
		toSubmitted: waits("queued_to_submitted_seconds", "Time from first seeing a container queued to its job's acceptance."),
		toRunning:   waits("submitted_to_running_seconds", "Time from submitting a job to seeing its container start."),
	}
}

func (m *metrics) acted(a action) { m.actions.WithLabelValues(a.String()).Inc() }

func texts[S ~string](values ...S) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

// gauges reads one Status for each scrape.
type gauges struct{ d *Dispatcher }

// Describe is silent, which leaves the set of series to Collect.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, labels ...string) func(float64, ...string) {
		desc := prometheus.NewDesc(prefix+name, help, labels, nil)
		return func(value float64, values ...string) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, values...)
		}
	}
	s := g.d.Status()

	containers := gauge("containers", "Unfinished containers.", "state", "reason")
	usual := map[stateReason]int{{Queued, ReasonInLine}: 0, {Locked, ReasonSubmitted}: 0, {Running, ReasonRunning}: 0}
	for _, c := range s.Counts {
		usual[stateReason{c.State, c.Reason}] = c.Count
	}
	for key, n := range usual {
		containers(float64(n), string(key.state), string(key.reason))
	}
	jobs := gauge("jobs", "Jobs alive.", "phase")
	for _, phase := range []queue.Phase{queue.Accepted, queue.Pending, queue.Running, queue.Suspended, queue.Unreachable, queue.Missing} {
		jobs(float64(s.Jobs[phase]), string(phase))
	}
	problem := gauge("problem", "1 while this problem turns health red.", "reason")
	for _, reason := range problemReasons {
		problem(oneIf(hasReason(s.Problems, reason)), string(reason))
	}

	// A view that has never loaded is as old as the loop.
	var started time.Time
	g.d.active(func(l *loop) { started = l.time(l.startedAt) })
	gauge("snapshot_age_seconds", "Age of the snapshot of jobs.")(age(s.SnapshotAt, started))
	gauge("upstream_age_seconds", "Age of the view of the upstream.")(age(s.UpstreamAt, started))
	gauge("oldest_wait_seconds", "The longest that a container now waiting has waited to start.")(age(s.OldestWait))
	gauge("poll_interval_seconds", "The poll interval.")(g.d.opts.PollInterval.Seconds())
	gauge("healthy", "1 while there is no problem.")(oneIf(len(s.Problems) == 0))
	gauge("paused", "1 while an operator has paused dispatching.")(oneIf(s.Paused))
	gauge("standby", "1 while another dispatcher holds the cluster lock.")(oneIf(s.Standby))
	gauge("avoided_hosts", "Hosts that new jobs are kept off.")(float64(len(g.d.AvoidedHosts())))
}

// age returns the seconds since the first of times that is set, or zero.
func age(times ...time.Time) float64 {
	for _, t := range times {
		if !t.IsZero() {
			return time.Since(t).Seconds()
		}
	}
	return 0
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
