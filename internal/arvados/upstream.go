// Package arvados makes an Arvados cluster a [dispatch.Upstream]. It owns all
// that is particular to Arvados: the API and its event feed, the size
// arithmetic, how crunch-run is launched, and the database lock that keeps two
// dispatchers apart. It decides nothing: when to lock or cancel is the caller's.
package arvados

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// Options configures an Upstream. Only Cluster is required.
type Options struct {
	Cluster *config.Cluster
	// PollInterval paces the work that need not be done on every poll. It is
	// the cluster's by default.
	PollInterval time.Duration
	Logger       logrus.FieldLogger
	// Transport replaces the network, for the event feed too.
	Transport http.RoundTripper
}

// Upstream is one Arvados cluster. It is also a [dispatch.Watcher].
type Upstream struct {
	cluster  *config.Cluster
	interval time.Duration
	logger   logrus.FieldLogger
	api      *client
	prefix   string // Of every container's uuid.
	self     atomic.Pointer[string]
	held     heldSet
	deaths   deaths

	// These belong to the goroutine that calls Changes and Queue.
	progress  progress
	total     int
	countedAt time.Time
}

var (
	_ dispatch.Upstream = (*Upstream)(nil)
	_ dispatch.Watcher  = (*Upstream)(nil)
)

// New checks the settings, and makes no request.
func New(o Options) (*Upstream, error) {
	cluster := o.Cluster
	controller, err := url.Parse(cluster.Services.Controller.ExternalURL)
	if err != nil || controller.Hostname() == "" {
		return nil, errors.New("cannot reach Arvados: Services.Controller.ExternalURL must be a URL such as https://api.example.org")
	}
	if cluster.SystemRootToken == "" {
		return nil, advice.Errorf("cannot log in to Arvados: SystemRootToken is empty").Fix("copy it from the controller's config.yml")
	}
	if o.Transport == nil {
		o.Transport = newTransport(controller, os.Getenv("ARVADOS_SERVER_ADDRESS"), cluster.TLS.Insecure)
	}
	return &Upstream{
		cluster:  cluster,
		interval: cmp.Or(o.PollInterval, cluster.Containers.CloudVMs.PollInterval, 10*time.Second),
		logger:   orQuiet(o.Logger),
		api:      newClient(controller.Host, string(cluster.SystemRootToken), o.Transport),
		prefix:   cluster.ID + "-dz642-",
		held:     heldSet{seen: map[key]round{}, zero: map[key]struct{}{}},
	}, nil
}

func orQuiet(logger logrus.FieldLogger) logrus.FieldLogger {
	if logger != nil {
		return logger
	}
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	return quiet
}

// Owns reports whether id is a container uuid of this cluster.
func (u *Upstream) Owns(id string) bool {
	tail, ok := strings.CutPrefix(id, u.prefix)
	return ok && len(tail) == len(key{}) &&
		!strings.ContainsFunc(tail, func(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'z') })
}

// Probe checks that the API answers, and takes the token as the cluster's root.
func (u *Upstream) Probe(ctx context.Context) error {
	var token struct {
		UUID  string `json:"uuid"`
		Owner string `json:"owner_uuid"`
	}
	if _, err := u.api.do(ctx, call{method: http.MethodGet, path: "api_client_authorizations/current"}, &token); err != nil {
		return fmt.Errorf("cannot log in to Arvados: %w", err)
	}
	// To a lesser token, running containers would look as if they did not exist.
	id := u.cluster.ID
	if token.UUID == "" || token.UUID != id+"-gj3su-000000000000000" && token.Owner != id+"-tpzed-000000000000000" {
		return advice.Errorf("cannot log in to Arvados: %s knows the token as %q, which is not the root token of cluster %s", u.api.host, clip(u.api.redact(token.UUID), 50), id).Fix("check SystemRootToken and Services.Controller.ExternalURL")
	}
	u.self.Store(&token.UUID)
	return nil
}

// identify learns our token's uuid, once, and must succeed before [Upstream.me].
func (u *Upstream) identify(ctx context.Context) error {
	if u.self.Load() != nil {
		return nil
	}
	return u.Probe(ctx)
}

// me is what locked_by_uuid says of the containers that we hold.
func (u *Upstream) me() string { return *u.self.Load() }
