// Package address is how commands find the service that holds a state
// directory: a record of who holds it, a Unix socket inside it, and for other
// hosts a TLS port and the key that both ends show.
package address

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	holderFile = "service.json"
	socketFile = "service.sock"
	// maxSocketPath is the longest path that every system's sockets take.
	maxSocketPath = 103
)

// Holder is the service that last took a state directory. One that was killed
// leaves its record behind.
type Holder struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Seen is when the record was last renewed.
	Seen time.Time `json:"-"`
}

// Self describes this process.
func Self() Holder {
	host, _ := os.Hostname() // A host with no name is still a holder.
	return Holder{Host: host, PID: os.Getpid()}
}

// Announce records this process as the holder of dir, or renews that record.
func Announce(dir string) error {
	data, err := json.Marshal(Self())
	if err != nil {
		return err
	}
	path := filepath.Join(dir, holderFile)
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) { // This works on a full disk too.
		return Touch(dir)
	}
	return os.WriteFile(path, data, 0o600)
}

// Touch renews the record of dir's holder, whoever that has become meanwhile.
func Touch(dir string) error {
	return os.Chtimes(filepath.Join(dir, holderFile), time.Time{}, time.Now())
}

// Withdraw removes the record of dir's holder.
func Withdraw(dir string) error { return remove(filepath.Join(dir, holderFile)) }

// Lookup returns the recorded holder of dir, if there is one.
func Lookup(dir string) (Holder, bool) {
	var h Holder
	path := filepath.Join(dir, holderFile)
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &h) != nil {
		return Holder{}, false
	}
	if info, err := os.Stat(path); err == nil {
		h.Seen = info.ModTime()
	}
	return h, true
}

// Listen opens the socket in dir, which the caller must hold. The socket's
// file stays when it is closed, and the next holder replaces it.
func Listen(dir string) (net.Listener, error) {
	if err := remove(filepath.Join(dir, socketFile)); err != nil {
		return nil, err
	}
	l, err := atSocket(dir, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	})
	if err != nil {
		return nil, fmt.Errorf("cannot listen in %s: %w", dir, err)
	}
	l.SetUnlinkOnClose(false)
	return l, nil
}

// ErrUnfit is wrapped by the error of Dial if what listens must not or cannot be asked.
var ErrUnfit = errors.New("cannot use it")

// Dial connects to the socket in dir.
func Dial(ctx context.Context, dir string) (net.Conn, error) {
	conn, err := atSocket(dir, func(path string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	})
	if err != nil {
		return nil, err
	}
	peer, err := peerOf(conn.(*net.UnixConn))
	switch user := os.Geteuid(); {
	case err != nil:
	case int(peer.Uid) != user && user != 0: // A submit would give it our environment.
		err = fmt.Errorf("another user (%d) serves %s, so you %w", peer.Uid, dir, ErrUnfit)
	case suspended(peer.Pid):
		err = fmt.Errorf("it is suspended, as by Ctrl-Z, so you %w until `bg` or `kill -CONT %d`", ErrUnfit, peer.Pid)
	default:
		return conn, nil
	}
	return nil, errors.Join(err, conn.Close())
}

func peerOf(conn *net.UnixConn) (peer *syscall.Ucred, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := raw.Control(func(fd uintptr) {
		peer, err = syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
	})
	return peer, errors.Join(closed, err)
}

// suspended reports whether a process is stopped. Its socket still takes calls.
func suspended(pid int32) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return bytes.Contains(status, []byte("\nState:\tT"))
}

// atSocket calls use with a path to dir's socket. If the plain one is too long
// for a socket address, it goes through an open descriptor of dir.
func atSocket[T any](dir string, use func(path string) (T, error)) (result T, err error) {
	if path := filepath.Join(dir, socketFile); len(path) <= maxSocketPath {
		return use(path)
	}
	d, err := os.Open(dir)
	if err != nil {
		return result, err
	}
	defer func() { _ = d.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", d.Fd(), socketFile))
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
