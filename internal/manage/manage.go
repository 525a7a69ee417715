// Package manage is the operator's side of the service: the management API,
// its Go client and the web page. It reads what the dispatcher already knows,
// so no read reaches the scheduler or the upstream. Opening listeners, and
// remembering a pause, are left to the caller.
package manage

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Dispatcher is the state of the service as a whole.
type Dispatcher interface {
	Status() dispatch.Status
	AvoidedHosts() []dispatch.AvoidedHost
	// ReleaseHost reports whether the host was being avoided.
	ReleaseHost(host string) bool
}

// Containers is a view of containers. Its errors are shown as they are, and one
// that matches [io/fs.ErrInvalid] is the caller's fault. It may also be an
// [Outputter], a [Withholder] or a [StateCounter].
type Containers interface {
	// Containers returns at most f.Limit matches, in an order that does not change.
	Containers(ctx context.Context, f dispatch.Filter) ([]dispatch.Summary, error)
	// Explain may return [dispatch.ErrNotFound].
	Explain(ctx context.Context, id string) (dispatch.Detail, error)
	// Cancel may return [dispatch.ErrNotFound] or [dispatch.ErrStandby].
	Cancel(ctx context.Context, id string) error
}

// Outputter is a view of containers that also has what they printed.
type Outputter interface {
	// Output opens the stream "stdout" or "stderr". It may return
	// [dispatch.ErrNotFound], or [io/fs.ErrNotExist] if there is no output
	// yet. The end of a long stream is found fastest in an [io.Seeker].
	Output(ctx context.Context, id, stream string) (io.ReadCloser, error)
}

// Withholder is a view that has containers which the dispatcher is not told of yet.
type Withholder interface {
	// Withheld counts them by the reason for which they wait.
	Withheld(ctx context.Context) (map[dispatch.Reason]int, error)
}

// StateCounter is a view whose containers have states of their own, as tasks do.
type StateCounter interface {
	// CountStates counts the unfinished ones by the name of their state.
	CountStates(ctx context.Context) (map[string]int, error)
}

// About says which service this is.
type About struct {
	Version string `json:"version"`
	// Upstream is "arvados" or "standalone".
	Upstream string `json:"upstream"`
	// Scheduler is what sentences call the back end, such as "LSF".
	Scheduler string `json:"scheduler"`
}

// Options configures a Server. The first five fields are required.
type Options struct {
	Dispatcher Dispatcher
	Containers Containers
	// SetPaused pauses or resumes dispatching. After an error nothing has changed.
	SetPaused func(paused bool) error
	Metrics   prometheus.Gatherer
	Logger    logrus.FieldLogger

	// Token guards [Server.Handler]. Without one, that refuses every request.
	Token string
	About About
	// SampleInterval is the time between two points of the history: ten
	// seconds by default.
	SampleInterval time.Duration
}

// Server answers the management API and serves the page.
type Server struct {
	opts    Options
	history history
	// pageRoutes are those that only some upstreams have.
	pageRoutes []route
	// The socket has slots of its own, so that no client of the port can take them.
	portSlots, socketSlots slots
}

// New returns a Server, whose history stays empty until [Server.Run] is called.
func New(opts Options) *Server {
	opts.SampleInterval = cmp.Or(opts.SampleInterval, 10*time.Second)
	return &Server{opts: opts, portSlots: make(slots, maxRequests), socketSlots: make(slots, maxRequests)}
}
