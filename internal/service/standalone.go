package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
)

// serveStandalone takes no cluster lock: only one process can open the store.
func (s *service) serveStandalone(ctx context.Context) (err error) {
	cfg := s.started
	var upstream dispatch.Upstream
	if err := s.openBackend(func(id string) bool { return upstream.Owns(id) }); err != nil {
		return err
	}
	store, err := s.openStore(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	upstream, s.storeProblems = store.Upstream(), store.Problems
	if err := s.openDispatcher(dispatch.Options{Upstream: upstream}, queuePauseFile(cfg)); err != nil {
		return err
	}

	var managementToken, queueToken string
	if cfg.Management.Listen != "" {
		if managementToken, err = s.token(store, "management", cfg.Management.Token); err != nil {
			return err
		}
		if queueToken, err = s.token(store, "queue", cfg.Standalone.Token); err != nil {
			return err
		}
	}
	view := store.View(s.dispatcher)
	management, tasks := s.openManagement("standalone", view, managementToken), s.withTES(view, api.Handler(view))

	fields := logrus.Fields{"StateDir": cfg.StateDir}
	urlFile := filepath.Join(cfg.StateDir, "url")
	_ = os.Remove(urlFile) // A service that was killed leaves it behind.
	if cfg.Management.Listen != "" {
		at, err := s.listenForUsers(byPrefix(api.RequireToken(queueToken, nil, tasks), management.Handler()))
		if err != nil {
			return err
		}
		if err := private.WriteFile(urlFile, strings.NewReader(at.LocalURL()+"\n"), 0o600, true); err != nil {
			return err
		}
		defer func() { _ = os.Remove(urlFile) }()
		fields["Listen"], fields["Page"] = at.Address, at.LocalURL()+"/ui/"
	}
	if err := address.AnnouncePipefail(s.started.StateDir, s.started.Standalone.Pipefail); err != nil {
		return fmt.Errorf("cannot record Standalone.Pipefail: %w", err)
	}
	socket, err := store.Listen()
	if err != nil {
		return err
	}
	s.loops = append(s.loops, s.httpLoop(socket, byPrefix(tasks, management.SocketHandler())), store.Run, s.dispatch)
	return s.run(ctx, fields)
}

func (s *service) openStore(ctx context.Context) (*standalone.Store, error) {
	cfg := s.started
	launcher, err := s.opts.Program.Launch.launcher(ctx, s)
	if err != nil {
		return nil, err
	}
	opts := standalone.Options{
		StateDir:   cfg.StateDir,
		SharedDir:  SharedDir(cfg),
		SettleTime: SettleTime(cfg),
		Retention:  cfg.Standalone.Retention,
		MaxMemory:  cfg.Standalone.MaxRetryMemory,
		MaxRunTime: cfg.Standalone.MaxRetryRunTime,
		Launcher:   launcher,
		Admit:      s.backend.Admit,
		Mend:       s.mend,
		Render:     s.backend.Render,
		Logger:     s.log,
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Hosts)) {
		host := dispatch.Size(cfg.Hosts[name])
		if host.Scratch == 0 {
			host.Scratch = dispatch.Unknown
		}
		opts.Hosts = append(opts.Hosts, host)
	}
	return standalone.Open(opts)
}

func queuePauseFile(cfg *config.Config) string { return filepath.Join(cfg.StateDir, "paused") }

// Restore is [standalone.Restore] by the settings. It leaves dispatching paused.
func Restore(ctx context.Context, cfg *config.Config, backup string) (standalone.Restored, error) {
	// It launches nothing, so any launcher will do.
	opts := standalone.Options{StateDir: cfg.StateDir, SharedDir: SharedDir(cfg), Launcher: standalone.InPod{}}
	return standalone.Restore(ctx, opts, backup, func() error { return (&pause{file: queuePauseFile(cfg)}).record(true) })
}

// SharedDir returns the directory that the service and its jobs share.
func SharedDir(cfg *config.Config) string {
	return cmp.Or(cfg.Standalone.SharedDir, filepath.Join(cfg.StateDir, "shared"))
}

// token returns the token that is set, else one that the store generates once.
func (s *service) token(store *standalone.Store, name string, given config.Secret) (string, error) {
	if given != "" {
		return string(given), nil
	}
	token, err := store.Token(name)
	if err == nil {
		s.log.Infof("the %s token is in %s", name, filepath.Join(s.started.StateDir, name+".token"))
	}
	return token, err
}

func (s *service) listenForUsers(handler http.Handler) (endpoint.Endpoint, error) {
	endpoints, err := endpoint.All(s.started)
	if err != nil {
		return endpoint.Endpoint{}, err
	}
	l, at, err := endpoint.Listen(endpoints)
	if err != nil {
		return at, err
	}
	if at.TLS.Certificate == "" && !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		s.log.Warnf("tokens sent to %s cross the network unencrypted; set Management.TLS, or listen on 127.0.0.1", at.Address)
	}
	s.loops = append(s.loops, s.httpLoop(l, handler))
	return at, nil
}

// byPrefix joins the two APIs. Unlike a ServeMux it never redirects, so every
// path meets one of their guards.
func byPrefix(tasks, management http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, api.Prefix) || isTES(r.URL.Path) {
			tasks.ServeHTTP(w, r)
		} else {
			management.ServeHTTP(w, r)
		}
	})
}
