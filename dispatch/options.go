package dispatch

import (
	"cmp"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
)

// Errors of the [Dispatcher] methods that an operator calls.
var (
	ErrNotFound = errors.New("no such container")
	ErrStandby  = errors.New("this dispatcher is a standby")
)

// Options configures a Dispatcher. Only Upstream and Backend are required.
type Options struct {
	Upstream Upstream
	Backend  Backend
	// Scheduler is what sentences call the back end, such as "LSF".
	Scheduler string

	// PollInterval is the unit of all other times: ten seconds by default.
	PollInterval time.Duration
	// SettleTime is how long a working scheduler may take to show a job: six
	// poll intervals by default.
	SettleTime time.Duration
	// CommandTimeout bounds each call: twelve poll intervals by default.
	CommandTimeout time.Duration
	// UnknownHostGrace is how long a job that fits no known host waits while
	// some hosts' sizes are unknown: thirty minutes by default.
	UnknownHostGrace time.Duration
	// MinRetryPeriod is the least time between two locks of one container.
	MinRetryPeriod time.Duration
	Limits         Limits
	// OneQueue, if set, reports whether all containers go to the same scheduler
	// queue. While that is at Limits.PendingJobs, the upstream is then spared
	// the search of its whole queue for work that could go elsewhere.
	OneQueue func() bool
	// OtherDispatchers is set if another program may dispatch this upstream's
	// containers with our credentials, now or before, perhaps as another user
	// of the scheduler. We then stand back at any lock or job that we did not
	// make, and ask a [Finder] before we give up a job that we never saw.
	OtherDispatchers bool

	// Logger and Registry default to discarding.
	Logger   logrus.FieldLogger
	Registry prometheus.Registerer
}

// Limits holds work back upstream. A zero field is no limit.
type Limits struct {
	// PendingJobs bounds the jobs that have not started, in each queue.
	PendingJobs int
	// Jobs bounds the jobs alive.
	Jobs             int
	SubmitsPerSecond float64
	// Supervisors bounds the jobs of containers whose Spec says Supervisor.
	Supervisors int
	// PendingTime cancels a container whose job has pended that long, not
	// counting outages and holds.
	PendingTime time.Duration
	// ConcurrentSubmits bounds the submissions under way. Zero means eight.
	ConcurrentSubmits int
}

func (o Options) withDefaults() Options {
	o.Scheduler = cmp.Or(o.Scheduler, "the scheduler")
	o.PollInterval = cmp.Or(o.PollInterval, 10*time.Second)
	o.SettleTime = cmp.Or(o.SettleTime, 6*o.PollInterval)
	o.CommandTimeout = cmp.Or(o.CommandTimeout, 12*o.PollInterval)
	o.UnknownHostGrace = cmp.Or(o.UnknownHostGrace, 30*time.Minute)
	if o.Logger == nil {
		quiet := logrus.New()
		quiet.SetLevel(logrus.PanicLevel)
		o.Logger = quiet
	}
	if o.Registry == nil {
		o.Registry = prometheus.NewRegistry()
	}
	return o
}
