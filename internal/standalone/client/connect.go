package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// ErrNoService is wrapped by the error of a call that reached no service.
var ErrNoService = errors.New("cannot reach the service")

// redialPause is the time between tries to reach a service that is starting.
const redialPause = 50 * time.Millisecond

// Options says where the service is: in StateDir, or else at URL.
type Options struct {
	// StateDir is the state directory of a service on this host.
	StateDir string
	// URL and TLS are for a service's TCP address. Only the callers of
	// [Client.HTTP] can bear the token that it asks for.
	URL string
	TLS *tls.Config
	// Patience is how long a call waits for a service that is starting or
	// restarting: five seconds by default.
	Patience time.Duration
}

// New returns a client. It connects when it is first used.
func New(o Options) *Client {
	o.Patience = cmp.Or(o.Patience, 5*time.Second)
	base := strings.TrimRight(cmp.Or(o.URL, "http://localhost"), "/")
	transport := &http.Transport{DialContext: o.dial, TLSClientConfig: o.TLS, TLSHandshakeTimeout: time.Minute}
	return &Client{base: base, http: &http.Client{Transport: transport}}
}

// URL and HTTP serve to call the service's other routes, such as the management API's.
func (c *Client) URL() string { return c.base }

// HTTP returns the client that carries the requests.
func (c *Client) HTTP() *http.Client { return c.http }

// Close releases idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (o Options) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	deadline := time.Now().Add(o.Patience)
	for {
		conn, err := o.dialOnce(ctx, network, addr)
		if err == nil {
			return conn, nil
		}
		if errors.Is(err, fs.ErrPermission) || time.Now().After(deadline) {
			return nil, fmt.Errorf("%w: %s", ErrNoService, o.diagnose(err))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(redialPause):
		}
	}
}

func (o Options) dialOnce(ctx context.Context, network, addr string) (net.Conn, error) {
	if o.URL != "" {
		return (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, network, addr)
	}
	return address.Dial(ctx, o.StateDir)
}

func (o Options) diagnose(err error) string {
	if o.URL != "" || errors.Is(err, fs.ErrPermission) || errors.Is(err, address.ErrUnfit) {
		return err.Error()
	}
	holder, ok := address.Lookup(o.StateDir)
	switch {
	case !ok:
		return fmt.Sprintf("none is running for %s; start one with `serve --standalone`", o.StateDir)
	case holder.Host != address.Self().Host:
		return fmt.Sprintf("it was started on %s (process %d); run this command there, or start it here if it has stopped",
			holder.Host, holder.PID)
	}
	return fmt.Sprintf("process %d, which served %s, does not answer; if it has stopped, start it again with `serve --standalone`",
		holder.PID, o.StateDir)
}
