package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
)

func (s *service) serveArvados(ctx context.Context) error {
	cfg := s.started
	upstream, err := OpenArvados(cfg, s.log)
	if err != nil {
		return err
	}
	if err := s.openBackend(upstream.Owns); err != nil {
		return err
	}
	lock, err := OpenClusterLock(cfg, s.log)
	if err != nil {
		return err
	}
	if remote, ok := lock.(*arvados.ClusterLock); ok {
		s.lockTrouble = remote.Err
	}
	s.oneQueue.Store(oneQueue(cfg.LSF))
	opts := dispatch.Options{
		Upstream: upstream, MinRetryPeriod: cfg.Cluster.Containers.MinRetryPeriod, OneQueue: s.oneQueue.Load,
		OtherDispatchers: true, // All of a cluster's dispatchers have the same token.
	}
	if err := s.openDispatcher(opts, filepath.Join(cfg.StateDir, cfg.Cluster.ID+".paused")); err != nil {
		return err
	}
	management := s.openManagement("arvados", s.dispatcher, string(cfg.Management.Token))
	at, err := s.listenBesideHolder(ctx, lock, management.Handler())
	if err != nil {
		return err
	}
	s.loops = append(s.loops, func(ctx context.Context) error { return lock.Hold(ctx, s.dispatch) })
	s.warnings = append(s.warnings, ArvadosWarnings(cfg)...)
	return s.run(ctx, logrus.Fields{"Listen": at.Address, "URL": at.URL})
}

// oneQueue reports whether bsub's -q is the same for every job. An Arvados
// container cannot name a queue itself.
func oneQueue(lsf config.LSF) bool {
	always, sometimes := slices.Concat(lsf.BsubArguments, lsf.ExtraBsubArguments), lsf.BsubGPUArguments
	for _, route := range lsf.Routes {
		sometimes = slices.Concat(sometimes, route.BsubArguments)
	}
	for i := 1; i < len(always); i++ {
		if always[i-1] == "-q" && strings.Contains(always[i], "%") {
			return false
		}
	}
	return !slices.Contains(sometimes, "-q")
}

// OpenArvados returns the upstream of the cluster that the settings describe.
func OpenArvados(cfg *config.Config, log logrus.FieldLogger) (*arvados.Upstream, error) {
	switch {
	case cfg.Cluster.Services.Controller.ExternalURL == "":
		return nil, advice.Errorf("%s: not set", cfg.Where("Cluster.Services.Controller.ExternalURL")).Fix("give the address of the API, as in https://HOST")
	case cfg.Cluster.SystemRootToken == "":
		return nil, advice.Errorf("%s: not set", cfg.Where("Cluster.SystemRootToken")).Fix("give the token that the cluster's other services use")
	}
	return arvados.New(arvados.Options{Cluster: cfg.Cluster, PollInterval: cfg.PollInterval, Logger: log})
}

// retryPeriod is how often a standby tries a file lock or a port.
func retryPeriod(cfg *config.Config) time.Duration { return min(cfg.PollInterval, time.Second) }

// OpenClusterLock returns the lock in the cluster's database, or else in a file.
func OpenClusterLock(cfg *config.Config, log logrus.FieldLogger) (ClusterLock, error) {
	if len(cfg.Cluster.PostgreSQL.Connection) == 0 {
		return FileLock{Path: filepath.Join(cfg.StateDir, cfg.Cluster.ID+".lock"), period: retryPeriod(cfg), log: log}, nil
	}
	lock, err := arvados.NewClusterLock(arvados.LockOptions{Connection: cfg.Cluster.PostgreSQL.Connection, Logger: log})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Where("Cluster.PostgreSQL.Connection"), err)
	}
	return lock, nil
}

// ErrUnlisted is the warning for an [endpoint.Endpoint] that is Unlisted.
var ErrUnlisted = advice.Errorf("%s is not among Services.DispatchLSF.InternalURLs, and is used anyway", endpoint.Variable).Fix("add it there")

// listenBesideHolder opens the management port. A port in use stops the start,
// unless the lock is taken too: the holder then runs on this host from the
// same file, and the standby opens the port when that one has gone.
func (s *service) listenBesideHolder(ctx context.Context, lock ClusterLock, handler http.Handler) (endpoint.Endpoint, error) {
	endpoints, err := endpoint.All(s.started)
	if err != nil {
		return endpoint.Endpoint{}, err
	}
	if endpoints[0].Unlisted {
		s.warnings = append(s.warnings, ErrUnlisted)
	}
	l, at, err := endpoint.Listen(endpoints)
	if err == nil {
		s.loops = append(s.loops, s.httpLoop(l, handler))
	}
	if !errors.Is(err, syscall.EADDRINUSE) {
		return at, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if free, unknown := lock.Try(ctx); free || unknown != nil {
		return at, err
	}
	s.log.Warn("the management port is in use and another dispatcher holds the cluster lock; the port will be opened when it is free")
	s.loops = append(s.loops, func(ctx context.Context) error {
		for tick := time.Tick(retryPeriod(s.started)); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-tick:
			}
			if l, at, err := endpoint.Listen(endpoints); err == nil {
				s.log.WithFields(logrus.Fields{"Listen": at.Address, "URL": at.URL}).Info("opened the management port")
				return s.httpLoop(l, handler)(ctx)
			} else if !errors.Is(err, syscall.EADDRINUSE) {
				return err
			}
		}
	})
	return at, nil
}

// ArvadosWarnings returns what an admin should know about a set-up that works.
func ArvadosWarnings(cfg *config.Config) (warnings []error) {
	cluster := cfg.Cluster
	if len(cluster.PostgreSQL.Connection) == 0 {
		warnings = append(warnings, advice.Errorf("PostgreSQL.Connection is not set, so the cluster lock is a file in %s: "+
			"it keeps out neither arvados-dispatch-lsf nor a dispatcher on a host that does not share that directory", cfg.StateDir).
			Fix("give this host the cluster's PostgreSQL.Connection, or run only one dispatcher"))
	}
	if cfg.Management.Token == "" {
		warnings = append(warnings, advice.Errorf("ManagementToken is not set, so the management API refuses every request, from status and Prometheus too").
			Fix("set it to what this prints: openssl rand -hex 25"))
	}
	controller, _ := url.Parse(cluster.Services.Controller.ExternalURL)
	for _, v := range []struct {
		name   string
		agrees func(value string) bool
	}{
		{"ARVADOS_API_HOST", func(v string) bool { return v == controller.Host }},
		{"ARVADOS_API_TOKEN", func(v string) bool { return v == string(cluster.SystemRootToken) }},
		{"ARVADOS_API_HOST_INSECURE", func(v string) bool {
			return slices.Contains([]string{"1", "true", "yes"}, strings.ToLower(v)) == cluster.TLS.Insecure
		}},
	} {
		if value := os.Getenv(v.name); value != "" && !v.agrees(value) {
			warnings = append(warnings, advice.Errorf("%s in the environment disagrees with %s, and is ignored", v.name, cfg.Arvados).Fix("unset it"))
		}
	}
	return warnings
}
