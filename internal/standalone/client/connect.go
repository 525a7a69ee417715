package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// Options says where the service is: in StateDir, or else at URL.
type Options struct {
	// StateDir is the state directory of a service on this host.
	StateDir string
	// URL, TLS and Token are for a service's TCP address.
	URL   string
	TLS   *tls.Config
	Token string
	// Patience is how long a call waits for a service that is starting or
	// restarting: five seconds by default.
	Patience time.Duration
}

// New returns a client. It connects when it is first used.
func New(o Options) *Client {
	return &Client{httpapi.NewClient(httpapi.ClientOptions{
		URL: o.URL, TLS: o.TLS, Token: o.Token, Dial: o.dial, Patience: cmp.Or(o.Patience, 5*time.Second),
	})}
}

// Transport serves to call the service's other APIs, such as the management API.
func (c *Client) Transport() *httpapi.Client { return c.service }

// Close releases idle connections.
func (c *Client) Close() { c.service.Close() }

// dial connects to the socket, or says what has become of the service.
func (o Options) dial(ctx context.Context) (net.Conn, error) {
	conn, err := address.Dial(ctx, o.StateDir)
	if err == nil || errors.Is(err, fs.ErrPermission) || errors.Is(err, address.ErrUnfit) {
		return conn, err
	}
	holder, ok := address.Lookup(o.StateDir)
	switch {
	case !ok:
		return nil, fmt.Errorf("none is running for %s; start one with `serve --standalone`", o.StateDir)
	case holder.Host != address.Self().Host:
		return nil, fmt.Errorf("it was started on %s (process %d); run this command there, or start it here if it has stopped",
			holder.Host, holder.PID)
	}
	return nil, fmt.Errorf("process %d, which served %s, does not answer; if it has stopped, start it again with `serve --standalone`",
		holder.PID, o.StateDir)
}
