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
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// serveStandalone takes no cluster lock: only one process can open the store.
func (s *service) serveStandalone(ctx context.Context) (err error) {
	cfg := s.started
	var upstream dispatch.Upstream
	if err := s.openBackend(func(id string) bool { return upstream.Owns(id) }); err != nil {
		return err
	}
	store, err := s.openStore(ctx)
	if s.opts.Standby && errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	upstream, s.storeProblems = store.Upstream(), store.Problems
	if err := s.openDispatcher(dispatch.Options{Upstream: upstream}, queuePauseFile(cfg)); err != nil {
		return err
	}
	if err := s.wireWorkers(store); err != nil {
		return err
	}

	keyring, err := access.Open(cfg.StateDir)
	if err != nil {
		return err
	}
	keyring.CheckHold = store.CheckHold
	page := newPagePort(cfg.StateDir)
	all, err := s.openAPIs(store, keyring, page)
	if err != nil {
		return err
	}
	s.loops = append(s.loops, s.pageLoop(page, all.forTokens()))

	fields := logrus.Fields{"StateDir": cfg.StateDir}
	urlFile := filepath.Join(cfg.StateDir, "url")
	_ = os.Remove(urlFile) // A service that was killed leaves it behind.
	if cfg.Management.Listen != "" {
		at, err := s.listenForUsers(all.forTokens())
		if err != nil {
			return err
		}
		if err := private.WriteFile(urlFile, strings.NewReader(at.LocalURL()+"\n"), 0o600, true); err != nil {
			return err
		}
		defer func() { _ = os.Remove(urlFile) }()
		page.adopt(at)
		fields["Listen"], fields["Page"] = at.Address, at.LocalURL()+"/ui/"
	}
	if s.servesOtherHosts() {
		if fields["Remote"], err = s.listenForOtherHosts(all.forOtherHosts()); err != nil {
			return err
		}
	}
	if keyring.OwnerIsSignedIn() {
		if _, err := page.open(); err != nil {
			s.warnings = append(s.warnings, fmt.Errorf("cannot serve the page again: %w", err))
		}
	}
	if err := address.AnnouncePipefail(s.started.StateDir, s.started.Standalone.Pipefail); err != nil {
		return fmt.Errorf("cannot record Standalone.Pipefail: %w", err)
	}
	socket, err := store.Listen()
	if err != nil {
		return err
	}
	s.loops = append(s.loops, s.httpLoop(socket, all.forOwner()), store.Run, s.dispatch)
	return s.run(ctx, fields)
}

func (s *service) openAPIs(store *standalone.Store, keyring *access.Keyring, page *pagePort) (_ apis, err error) {
	cfg := s.started
	var managementToken, queueToken string
	if cfg.Management.Listen != "" || s.servesOtherHosts() {
		if managementToken, err = s.token(store, "management", cfg.Management.Token); err != nil {
			return nil, err
		}
		if queueToken, err = s.token(store, "queue", cfg.Standalone.Token); err != nil {
			return nil, err
		}
	}
	var making sync.Mutex // Of two first tokens, each would make a key.
	sharing := access.Server{Keyring: keyring, OpenPage: page.open, Logger: s.log, Fingerprint: func() (string, error) {
		making.Lock()
		defer making.Unlock()
		identity, err := address.OwnIdentity(cfg.StateDir)
		if err != nil {
			return "", err
		}
		return identity.Fingerprint(), nil
	}}
	view := store.View(s.dispatcher)
	return s.mountAPIs(view, s.openManagement("standalone", view, managementToken), sharing, queueToken), nil
}

func (s *service) openStore(ctx context.Context) (*standalone.Store, error) {
	cfg := s.started
	launcher, err := s.opts.Program.Launch.launcher(ctx, s)
	if err != nil {
		return nil, err
	}
	opts := standalone.Options{
		StateDir:      cfg.StateDir,
		SharedDir:     SharedDir(cfg),
		SettleTime:    SettleTime(cfg),
		Retention:     cfg.Standalone.Retention,
		MaxMemory:     cfg.Standalone.MaxRetryMemory,
		MaxRunTime:    cfg.Standalone.MaxRetryRunTime,
		Pack:          cfg.Standalone.Pack && s.opts.Program.Launch.UsesRunner(),
		OnDoneTimeout: cfg.Standalone.OnDoneTimeout,
		Launcher:      launcher,
		Admit:         s.backend.Admit,
		Mend:          s.mend,
		Render:        s.backend.Render,
		Logger:        s.log,
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Hosts)) {
		host := dispatch.Size(cfg.Hosts[name])
		if host.Scratch == 0 {
			host.Scratch = dispatch.Unknown
		}
		opts.Hosts = append(opts.Hosts, host)
	}
	if s.opts.Standby {
		return s.standBy(ctx, opts)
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
