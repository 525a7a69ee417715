package httpapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

// Why a call got no whole reply.
var (
	// ErrNoService means that the request was not sent.
	ErrNoService = errors.New("cannot reach the service")
	// ErrBroken means that the service may have acted on it.
	ErrBroken = errors.New("lost the connection to the service")
)

// The time between tries to reach a service grows from the first of these to the second.
const shortestRedialPause, longestRedialPause = 50 * time.Millisecond, time.Second

// Passing is an error of [ClientOptions.Dial] that is known to pass, so that a
// call waits for at least Patience.
type Passing struct {
	Err      error
	Patience time.Duration
}

func (p Passing) Error() string { return p.Err.Error() }

func (p Passing) Unwrap() error { return p.Err }

// ClientOptions says how to reach a service: at URL, or else through Dial.
type ClientOptions struct {
	// URL is such as "http://localhost:9009".
	URL   string
	TLS   *tls.Config
	Token string
	// Standbys are the HOST:PORT of each service that may take the place of URL's.
	Standbys []string
	// Dial connects to the service as its owner. Its error is shown to the user.
	Dial func(context.Context) (net.Conn, error)
	// Patience is how long a call waits for a service that is starting.
	Patience time.Duration
}

// Client carries requests to one service, for any of its APIs. It is safe for
// concurrent use.
type Client struct {
	base, token string
	transport   *http.Transport
}

// NewClient returns a Client. It connects when it is first used.
func NewClient(o ClientOptions) *Client {
	return &Client{
		base:      strings.TrimRight(cmp.Or(o.URL, "http://localhost"), "/"),
		token:     o.Token,
		transport: &http.Transport{DialContext: o.dial, TLSClientConfig: o.TLS, TLSHandshakeTimeout: time.Minute},
	}
}

// URL returns the service's address.
func (c *Client) URL() string { return c.base }

// Close releases idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Send makes one request, whose body is JSON or nil. The caller closes the
// reply's body. An error, here or in reading that body, is the context's or wraps
// [ErrNoService] or [ErrBroken].
func (c *Client) Send(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), method, c.base+path, body)
	if err != nil {
		return nil, fmt.Errorf("%w at %q: %w", ErrNoService, c.base, err)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	resp, err := (&http.Client{Transport: c.transport}).Do(req)
	if err != nil {
		return nil, callError(ctx, errors.Unwrap(err), connected.Load()) // The wrapper only repeats the URL.
	}
	resp.Body = replyBody{resp.Body, ctx}
	return resp, nil
}

func callError(ctx context.Context, err error, connected bool) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, ErrNoService):
		return err
	case !connected:
		return fmt.Errorf("%w: %w", ErrNoService, err)
	}
	return fmt.Errorf("%w: %w", ErrBroken, err)
}

// replyBody lets whoever copies a reply tell a broken one from a writer that fails.
type replyBody struct {
	io.ReadCloser
	ctx context.Context
}

func (r replyBody) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = callError(r.ctx, err, true)
	}
	return n, err
}

func (o ClientOptions) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	began, patience := time.Now(), o.Patience
	for {
		conn, err := o.dialOnce(ctx, addr)
		if err == nil {
			return conn, nil
		}
		if passing, ok := errors.AsType[Passing](err); ok {
			patience = max(patience, passing.Patience)
		}
		waited := time.Since(began)
		if errors.Is(err, fs.ErrPermission) || waited >= patience {
			return nil, fmt.Errorf("%w: %w", ErrNoService, err)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(min(max(waited/10, shortestRedialPause), longestRedialPause)):
		}
	}
}

func (o ClientOptions) dialOnce(ctx context.Context, addr string) (net.Conn, error) {
	if o.URL == "" {
		return o.Dial(ctx)
	}
	return DialFirst(ctx, TCPDialer(), append([]string{addr}, o.Standbys...))
}
