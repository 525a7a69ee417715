package httpapi

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

const maxConnections = 1024

// connectionLimit leaves most of the process's file descriptors for the private
// socket, the store and the scheduler's commands.
func connectionLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return maxConnections
	}
	return int(min(maxConnections, files.Cur/4))
}

// connectionKey finds a request's [connection] in its context.
type connectionKey struct{}

type connection struct {
	net.Conn
	// trusted is set once a request on it has shown a good token.
	trusted atomic.Bool
	// idle is set between requests, under the lock of [connections].
	idle bool
}

// connections keeps the number of a listener's open connections within a limit.
// It makes room for a new one rather than have it wait, so that strangers cannot
// lock out those who have a token.
type connections struct {
	limit int
	mu    sync.Mutex
	open  []*connection // Oldest first.
}

// add is the server's ConnContext.
func (cs *connections) add(ctx context.Context, conn net.Conn) context.Context {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	added := &connection{Conn: conn}
	if len(cs.open) < cs.limit || cs.dropOne() {
		cs.open = append(cs.open, added)
	} else {
		hangUp(conn)
	}
	return context.WithValue(ctx, connectionKey{}, added)
}

// dropOne closes the oldest stranger's connection, or else the oldest idle one.
// It fails if all are in use by trusted clients.
func (cs *connections) dropOne() bool {
	i := slices.IndexFunc(cs.open, func(c *connection) bool { return !c.trusted.Load() })
	if i < 0 {
		i = slices.IndexFunc(cs.open, func(c *connection) bool { return c.idle })
	}
	if i < 0 {
		return false
	}
	hangUp(cs.open[i].Conn)
	cs.open = slices.Delete(cs.open, i, i+1)
	return true
}

// track is the server's ConnState.
func (cs *connections) track(conn net.Conn, state http.ConnState) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	switch i := slices.IndexFunc(cs.open, func(c *connection) bool { return c.Conn == conn }); {
	case i < 0: // It was dropped.
	case state == http.StateClosed:
		cs.open = slices.Delete(cs.open, i, i+1)
	default:
		cs.open[i].idle = state == http.StateIdle
	}
}

// hangUp closes conn without TLS's farewell, which waits for a client that does not read.
func hangUp(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}
