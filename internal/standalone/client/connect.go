package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

const (
	// takeoverPatience is how long any call waits for a standby to take over.
	takeoverPatience = time.Minute
	// holderPause is the time between two looks at who holds the state directory.
	holderPause = 2 * time.Second
)

// Options says where the service is: in StateDir, or else at URL.
type Options struct {
	// StateDir is the state directory of a service, on this host or another.
	StateDir string
	// URL, TLS and Token are for a service's TCP address. Standbys are the
	// HOST:PORT of each service that may take its place.
	URL      string
	TLS      *tls.Config
	Token    string
	Standbys []string
	// Patience is how long a call waits for a service that is starting or
	// restarting: five seconds by default.
	Patience time.Duration
}

// New returns a client. It connects when it is first used.
func New(o Options) *Client {
	return &Client{httpapi.NewClient(httpapi.ClientOptions{
		URL: o.URL, TLS: o.TLS, Token: o.Token, Standbys: o.Standbys, Dial: o.dial, Patience: cmp.Or(o.Patience, 5*time.Second),
	})}
}

// Transport serves to call the service's other APIs, such as the management API.
func (c *Client) Transport() *httpapi.Client { return c.service }

// Close releases idle connections.
func (c *Client) Close() { c.service.Close() }

// dial connects to whichever service holds the state directory.
func (o Options) dial(ctx context.Context) (net.Conn, error) {
	holder, _ := address.Lookup(o.StateDir)
	conn, err := o.dialHolder(ctx, holder)
	switch {
	case err == nil && holder.Host == "":
		return conn, nil
	case err == nil:
		return untilTakeover(conn, o.StateDir, holder.Host), nil
	case address.HasStandby(o.StateDir) && !errors.Is(err, address.ErrUnfit):
		return nil, httpapi.Passing{Err: err, Patience: takeoverPatience}
	}
	return nil, err
}

// dialHolder connects by the socket or by TLS, or says what has become of the
// service. Holder is zero if there is no record of one.
func (o Options) dialHolder(ctx context.Context, holder address.Holder) (net.Conn, error) {
	elsewhere := holder.Host != "" && holder.Host != address.Self().Host
	remote, hasPort := address.CurrentRemote(o.StateDir)
	if elsewhere && hasPort {
		conn, err := address.DialRemote(ctx, o.StateDir, remote)
		if err != nil {
			err = fmt.Errorf("it was started on %s (process %d), and does not answer from there: %w", holder.Host, holder.PID, err)
		}
		return conn, err
	}
	conn, err := address.Dial(ctx, o.StateDir) // A container with a name of its own can reach the socket, too.
	switch {
	case err == nil || errors.Is(err, fs.ErrPermission) || errors.Is(err, address.ErrUnfit):
		return conn, err
	case hasPort: // Two hosts may have the same name.
		if conn, err := address.DialRemote(ctx, o.StateDir, remote); err == nil {
			return conn, nil
		}
	case elsewhere:
		return nil, fmt.Errorf("it was started on %s (process %d); run this command there, or restart it with `serve --standalone --remote` "+
			"to reach it from every node, or start it here if it has stopped", holder.Host, holder.PID)
	case holder.Host == "" && os.Getenv("LSF_DISPATCH_TASK") != "":
		return nil, fmt.Errorf("none is running for %s; a task can reach its own service if that is started with `serve --standalone --remote`", o.StateDir)
	case holder.Host == "":
		return nil, fmt.Errorf("none is running for %s; start one with `serve --standalone`", o.StateDir)
	}
	return nil, fmt.Errorf("process %d, which served %s, does not answer; if it has stopped, start it again with `serve --standalone`",
		holder.PID, o.StateDir)
}

// watchedConn is a connection with a watch that ends when it is closed.
type watchedConn struct {
	net.Conn
	endWatch context.CancelFunc
}

func (c watchedConn) Close() error {
	c.endWatch()
	return c.Conn.Close()
}

// untilTakeover has conn break once another host holds the state directory. A
// service that stands still would keep it open, and its caller waiting, for ever.
func untilTakeover(conn net.Conn, stateDir, host string) net.Conn {
	ctx, endWatch := context.WithCancel(context.Background())
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(holderPause):
			}
			if holder, known := address.Lookup(stateDir); known && holder.Host != host {
				_ = conn.Close()
				return
			}
		}
	}()
	return watchedConn{conn, endWatch}
}
