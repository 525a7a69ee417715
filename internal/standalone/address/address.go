// Package address is how commands find the service that holds a state
// directory: a record of who holds it, and a Unix socket inside it.
package address

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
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

// Announce records this process as the holder of dir.
func Announce(dir string) error {
	data, err := json.Marshal(Self())
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, holderFile), data, 0o600)
}

// Renew marks the record of dir's holder as fresh.
func Renew(dir string) error {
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

// Dial connects to the socket in dir.
func Dial(ctx context.Context, dir string) (net.Conn, error) {
	return atSocket(dir, func(path string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	})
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
