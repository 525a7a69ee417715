package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dialTimeout = 30 * time.Second
	// longestSilence is how long the other host may acknowledge nothing.
	longestSilence = 30 * time.Second
	// headStart is how long one address is tried alone before the next joins it.
	headStart = 250 * time.Millisecond
)

// Dialer is a [net.Dialer] or a [crypto/tls.Dialer].
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// TCPDialer returns a dialer whose connections break if the other host goes silent.
func TCPDialer() *net.Dialer {
	return &net.Dialer{
		Timeout:         dialTimeout,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4},
		// Keep-alives watch only a connection on which all that was sent has arrived.
		Control: func(_, _ string, conn syscall.RawConn) (err error) {
			closed := conn.Control(func(fd uintptr) {
				err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(longestSilence.Milliseconds()))
			})
			if errors.Is(err, unix.ENOPROTOOPT) { // As in some sandboxes.
				return closed
			}
			return errors.Join(closed, err)
		},
	}
}

// DialFirst returns a connection to the first of one or more TCP addresses to
// answer. An address that says nothing does not hold up the others.
func DialFirst(ctx context.Context, dialer Dialer, addresses []string) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, len(addresses))
	var winner net.Conn
	var failures error
	for begun, ended := 0, 0; ended < begun || winner == nil && begun < len(addresses); {
		var nextTurn <-chan time.Time
		if winner == nil && begun < len(addresses) {
			go func(address string) {
				conn, err := dialer.DialContext(ctx, "tcp", address)
				outcomes <- outcome{conn, err}
			}(addresses[begun])
			begun++
			nextTurn = time.After(headStart)
		}
		select {
		case <-nextTurn:
		case one := <-outcomes:
			ended++
			switch {
			case one.err != nil && failures == nil:
				failures = one.err
			case one.err != nil:
				failures = fmt.Errorf("%w; %w", failures, one.err)
			case winner == nil:
				winner = one.conn
				cancel()
			default:
				hangUp(one.conn)
			}
		}
	}
	if winner == nil {
		return nil, failures
	}
	return winner, nil
}
