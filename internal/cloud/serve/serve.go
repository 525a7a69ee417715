// Package serve is the serving process of cloud-nodes: its lock, its API, its
// metrics and systemd.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/logformat"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

// Ledger returns the file in which a scaler keeps its ledger.
func Ledger(s *cloud.Settings) cloud.FileStore {
	return cloud.FileStore(filepath.Join(s.StateDir, "ledger.json"))
}

func socketPath(s *cloud.Settings) string { return filepath.Join(s.StateDir, "socket") }

// Lock lets one process at a time launch or destroy. The kernel frees it when its
// holder dies.
func Lock(s *cloud.Settings) (unlock func(), err error) {
	lock, taken := flock.New(filepath.Join(s.StateDir, "lock")), false
	if err = private.MakeDir(s.StateDir); err == nil {
		taken, err = lock.TryLock()
	}
	if err != nil {
		return nil, s.Errorf("StateDir", "%w", err).Fix("name a directory that only this user can write to")
	}
	if !taken {
		return nil, advice.Errorf("another cloud-nodes is at work in %s", s.StateDir).Fix("stop it first")
	}
	return func() { _ = lock.Close() }, nil
}

// Run serves until ctx ends, and leaves the nodes as they are.
func Run(ctx context.Context, options cloud.Options) error {
	settings, log := options.Settings, options.Log
	unlock, err := Lock(settings)
	if err != nil {
		return err
	}
	defer unlock()
	scaler, err := cloud.New(options)
	if err != nil {
		return err
	}
	api := newAPI(scaler, settings, log)
	socket, err := listenOnSocket(socketPath(settings))
	if err != nil {
		return settings.Errorf("StateDir", "%w", err).Fix("name a directory with a path of under 100 bytes")
	}
	defer func() { _ = socket.Close() }()
	handlers := map[net.Listener]http.Handler{socket: api}
	started := log.WithField("Cluster", settings.Name)
	if address := settings.Management.Listen; address != "" {
		port, err := net.Listen("tcp", address)
		if err != nil {
			return settings.Errorf("Management.Listen", "%w", err).Fix("choose a free port")
		}
		handlers[port], started = guarded(api, string(settings.Management.Token)), started.WithField("Listen", port.Addr().String())
	}

	group, ctx := errgroup.WithContext(ctx)
	for listener, handler := range handlers {
		group.Go(func() error { return httpapi.Serve(ctx, listener, handler, log) })
	}
	group.Go(func() error { scaler.Run(ctx); return nil })
	group.Go(func() error { notifySystemd(ctx, scaler, settings.PollInterval); return nil })
	started.Info("serving")
	if err := group.Wait(); err != nil {
		return err
	}
	log.Info("stopped; the nodes run on, and the next start adopts them")
	return nil
}

// listenOnSocket must be called under the lock.
func listenOnSocket(path string) (net.Listener, error) {
	_ = os.Remove(path) // A process that was killed leaves it behind.
	socket, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// notifySystemd reports readiness, and keeps the status line fresh.
func notifySystemd(ctx context.Context, scaler *cloud.Scaler, period time.Duration) {
	for state := daemon.SdNotifyReady; ; {
		if sent, err := daemon.SdNotify(false, state); !sent && err == nil {
			return // There is no systemd.
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(period):
		}
		status := scaler.Status()
		line := fmt.Sprintf("%d instances, at %v an hour. %s", len(status.Nodes), status.PricePerHour, strings.Join(status.Problems, "; "))
		state = fmt.Sprintf("STATUS=%.500s", strings.Join(strings.Fields(line), " ")) // A new line would begin another instruction.
	}
}

// NewLogger returns the log that the settings ask for.
func NewLogger(s *cloud.Settings, out io.Writer) *logrus.Entry {
	logger := logrus.New()
	logger.SetOutput(out)
	logger.Level, _ = logrus.ParseLevel(s.Log.Level) // The settings have been checked.
	logformat.Set(logger, s.Log.Format, time.RFC3339Nano)
	return logrus.NewEntry(logger)
}
