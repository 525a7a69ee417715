package probes

import (
	"context"
	"crypto/tls"
	"errors"
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
)

func (c *checkup) tryArvados(ctx context.Context) lockState {
	cfg := c.Config
	upstream, err := service.OpenArvados(cfg, nil)
	if err != nil {
		c.Add("Arvados", Refusal(err))
	} else {
		for _, warning := range service.ArvadosWarnings(cfg) {
			c.Add("Arvados", check.WarnOf(warning, ""))
		}
	}
	lock, err := service.OpenClusterLock(cfg, nil)
	if err != nil {
		c.Add("Database", Refusal(err))
	}
	if c.Offline {
		return lockUnknown
	}
	c.Section("Arvados")
	if upstream != nil && c.Probe(ctx, "API and token", func(ctx context.Context) check.Finding { return tryAPI(ctx, cfg, upstream) }) {
		c.arvados = upstream
	}
	usable := c.Probe(ctx, "State directory", func(context.Context) check.Finding {
		return tryDirectory(cfg.StateDir, "Set StateDir, or --state-dir, to a directory that the service can write to.")
	})
	file, isFile := lock.(service.FileLock)
	if lock == nil || isFile && !usable {
		return lockUnknown
	}
	return c.probeLock(ctx, "Cluster lock", func(ctx context.Context) (lockState, check.Finding) {
		where, fix := "in PostgreSQL", "Correct PostgreSQL.Connection, and see that the database takes connections from this host (pg_hba.conf)."
		if isFile {
			where, fix = file.Path, "Run check as the service's user, or give that user the file."
			// To try would create the file, perhaps as the wrong user.
			if _, err := os.Stat(file.Path); errors.Is(err, os.ErrNotExist) {
				return lockFree, check.Pass("free (%s)", where)
			}
		}
		switch free, err := lock.Try(ctx); {
		case err != nil:
			return lockUnknown, check.FailOf(err, fix)
		case free:
			return lockFree, check.Pass("free (%s)", where)
		}
		return lockHeld, check.Note("held by a running dispatcher (%s), so another would stand by", where)
	})
}

func tryAPI(ctx context.Context, cfg *config.Config, upstream *arvados.Upstream) check.Finding {
	address := cfg.Cluster.Services.Controller.ExternalURL
	err := upstream.Probe(ctx)
	if err == nil {
		return check.Pass("%s takes SystemRootToken as its root token", address)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return check.Fail(err.Error(), "Have this host trust the authority of the controller's certificate or, on a test cluster, set TLS.Insecure.")
	}
	return check.FailOf(err, "See that the controller is up and that this host can reach it, or correct Services.Controller.ExternalURL.")
}
