package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/gcpace"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/timerslack"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

// A service is the parts of one serving process.
type service struct {
	opts Options
	// started is the settings at the start. A reload does not change it.
	started    *config.Config
	log        *logrus.Entry
	metrics    *metrics
	backend    Backend
	dispatcher *dispatch.Dispatcher
	pause      *pause
	supply     *supply
	// background is set if the log is to leave the terminal once the start is sure.
	background bool
	// lockTrouble says why the cluster lock cannot be reached, if so.
	lockTrouble func() error
	// storeProblems and mend are set for the built-in queue: its own troubles, and
	// what puts back the runner.
	storeProblems func() []dispatch.Explanation
	mend          func() error
	// oneQueue is what the settings in force say to [dispatch.Options.OneQueue].
	oneQueue atomic.Bool
	// warnings are logged once the start is sure, so a failed one prints one line.
	warnings []error
	// loops run side by side until the service stops. An error stops it.
	loops []func(context.Context) error
}

// Options is what the command line says to a service.
type Options struct {
	Program Program
	// File is the settings file that was named, if any.
	File string
	// Load reads the settings, at the start and on each reload.
	Load func() (*config.Config, error)
	// Profiles is the HOST:PORT at which to serve Go's profiles, if any.
	Profiles string
	// Standby has the built-in queue wait for as long as another service holds it.
	Standby bool
	Log     io.Writer
}

// Serve runs the service until ctx ends or a signal stops it.
func Serve(ctx context.Context, opts Options) error {
	// Whoever reads the log may go away; that must not end the service.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	cfg, err := opts.Load()
	if err != nil {
		return err
	}
	background, stops := cfg.Cluster == nil && inBackground(opts.Log), []os.Signal{syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGINT) { // Else a script's Ctrl-C is meant for its other commands.
		stops = append(stops, syscall.SIGINT)
	}
	ctx, stop := signal.NotifyContext(ctx, stops...)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	gcpace.Start()
	timerslack.Relax()
	if opts.Profiles == "" {
		runtime.MemProfileRate = 0 // Its samples take memory, and nobody can ask for them.
	}
	s := &service{opts: opts, started: cfg, log: newLogger(cfg, opts.Log), background: background, lockTrouble: func() error { return nil }}
	s.metrics = newMetrics(func() error { return s.lockTrouble() })
	s.metrics.loaded(cfg)
	s.loops = append(s.loops, s.notifySystemd, func(ctx context.Context) error { return s.reloadOn(ctx, hangups) })
	if cfg.Cluster != nil {
		err = s.serveArvados(ctx)
	} else {
		err = s.serveStandalone(ctx)
	}
	if err == nil {
		s.log.Info("stopped; the jobs run on, and the next start adopts them")
	}
	return err
}

func (s *service) openBackend(owns func(id string) bool) (err error) {
	s.backend, err = s.opts.Program.NewBackend(BackendOptions{Config: s.started, Logger: s.log, Owns: owns})
	if s.backend.Run != nil {
		s.loops = append(s.loops, s.backend.Run)
	}
	return err
}

// openDispatcher fills in the options that do not depend on the upstream.
func (s *service) openDispatcher(opts dispatch.Options, pauseFile string) error {
	cfg := s.started
	opts.Backend, opts.Scheduler = s.backend.Jobs, s.opts.Program.Scheduler
	opts.PollInterval, opts.SettleTime = cfg.PollInterval, SettleTime(cfg)
	opts.CommandTimeout, opts.UnknownHostGrace = cfg.CommandTimeout, cfg.UnknownHostGrace
	opts.Limits = dispatch.Limits(cfg.Limits)
	opts.Logger, opts.Registry = s.log, s.metrics
	s.dispatcher = dispatch.New(opts)
	s.pause = &pause{file: pauseFile, apply: s.dispatcher.SetPaused}
	s.supply = &supply{file: strings.TrimSuffix(pauseFile, "paused") + "supply.json", dispatcher: capacity.Of(s.dispatcher)}
	s.supply.follow(cfg, s.backend)
	_, err := s.pause.restore()
	return errors.Join(err, s.supply.restore())
}

func (s *service) openManagement(upstream string, containers manage.Containers, token string) *manage.Server {
	release, _ := version.Get()
	server := manage.New(manage.Options{
		Dispatcher:     s.operated(),
		Containers:     containers,
		SetPaused:      s.pause.set,
		Metrics:        s.metrics,
		Logger:         s.log,
		Token:          token,
		About:          manage.About{Version: release, Upstream: upstream, Scheduler: s.opts.Program.Scheduler},
		SampleInterval: s.started.PollInterval,
	})
	s.loops = append(s.loops, func(ctx context.Context) error {
		server.Run(ctx)
		return nil
	})
	return server
}

// operated is the dispatcher as an operator sees it.
type operated struct {
	*dispatch.Dispatcher
	lockTrouble   func() error
	storeProblems func() []dispatch.Explanation
	supply        *supply
}

func (s *service) operated() operated {
	return operated{s.dispatcher, s.lockTrouble, s.storeProblems, s.supply}
}

// Status tells a standby that waits its turn from one that cannot reach the
// lock, in which case perhaps nobody dispatches.
func (o operated) Status() dispatch.Status {
	status := o.Dispatcher.Status()
	if o.storeProblems != nil {
		status.Problems = standalone.WithProblems(status.Problems, o.storeProblems())
	}
	if status.Standby && o.lockTrouble != nil {
		if err := o.lockTrouble(); err != nil {
			status.Problems = append(status.Problems, dispatch.Explanation{
				Reason:      dispatch.ReasonUpstreamDown,
				Sentence:    "The database that holds the cluster lock cannot be reached, so this dispatcher does nothing.",
				Quote:       err.Error(),
				Help:        "Check PostgreSQL, and PostgreSQL.Connection in the Arvados file.",
				NeedsPerson: true,
			})
		}
	}
	return status
}

// dispatch is what the holder of the cluster lock does.
func (s *service) dispatch(ctx context.Context) error {
	// The last holder may have been paused through a shared state directory.
	paused, err := s.pause.restore()
	if err != nil {
		return err
	}
	if paused {
		s.log.Warnf(`dispatching is paused; "%s resume" ends that`, s.opts.Program.Name)
	}
	return s.dispatcher.Run(ctx)
}

// run starts the loops, and returns when all have ended.
func (s *service) run(ctx context.Context, fields logrus.Fields) error {
	if address := s.opts.Profiles; address != "" {
		if err := s.serveProfiles(address); err != nil {
			return err
		}
	}
	for _, warning := range slices.Concat(s.started.WarningErrors(), s.warnings) {
		s.log.Warn(warning)
	}
	s.log.WithFields(fields).Infof("started %s %s", s.opts.Program.Name, version.String())
	if s.background {
		s.leaveTerminal()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, loop := range s.loops {
		group.Go(func() error {
			err := loop(ctx)
			if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	if err != nil && s.background { // The terminal may be gone by now.
		s.log.WithError(err).Error("stopped")
	}
	return err
}

// SettleTime is the dispatcher's, which the built-in queue must share.
func SettleTime(cfg *config.Config) time.Duration {
	return cmp.Or(cfg.SettleTime, 6*cfg.PollInterval)
}
