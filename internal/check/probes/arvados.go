package probes

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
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
	if upstream != nil && c.Probe(ctx, "API and token", func(ctx context.Context) check.Finding { return tryAPI(ctx, cfg, upstream, c.Timeout/3) }) {
		c.arvados = upstream
	}
	if endpoints, err := endpoint.All(cfg); err == nil { // Its error has been told.
		c.Add("Workbench", judgeWorkbench(cfg, endpoints))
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

// tryAPI believes that the token is bad only once it has been refused for patience.
func tryAPI(ctx context.Context, cfg *config.Config, upstream *arvados.Upstream, patience time.Duration) check.Finding {
	address := cfg.Cluster.Services.Controller.ExternalURL
	err := upstream.Probe(ctx)
	refusedAtFirst := arvados.TokenRefused(err)
	for deadline := time.Now().Add(patience); arvados.TokenRefused(err) && time.Now().Before(deadline); {
		err = upstream.Probe(ctx) // It pauses between its own tries.
	}
	if err == nil && refusedAtFirst {
		return check.Pass("%s takes SystemRootToken as its root token, after refusing it at first, as it does when its database has restarted", address)
	}
	if err == nil {
		return check.Pass("%s takes SystemRootToken as its root token", address)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return check.Fail(err.Error(), "Have this host trust the authority of the controller's certificate or, on a test cluster, set TLS.Insecure.")
	}
	return check.FailOf(err, "See that the controller is up and that this host can reach it, or correct Services.Controller.ExternalURL.")
}

// judgeWorkbench looks for each dispatcher among the addresses that the controller
// asks why a container waits.
func judgeWorkbench(cfg *config.Config, endpoints []endpoint.Endpoint) check.Finding {
	asked := slices.Collect(maps.Keys(cfg.Cluster.Services.DispatchCloud.InternalURLs))
	var missing []string
	for _, e := range endpoints {
		isIt := func(address string) bool { return strings.TrimSuffix(address, "/") == e.URL }
		if cfg.Management.Listen != "" { // That does not say by what name others know this host.
			isIt = func(address string) bool { return portOf(address) == portOf(e.URL) }
		}
		if !slices.ContainsFunc(asked, isIt) {
			missing = append(missing, fmt.Sprintf("%q: {}", e.URL))
		}
	}
	if missing == nil {
		return check.Pass("the controller asks this dispatcher why a container waits")
	}
	return check.Warn("Services.DispatchCloud does not list every dispatcher, so Workbench cannot say why a Queued container waits",
		"From Arvados 3.0, add "+strings.Join(missing, ", ")+" to Services.DispatchCloud.InternalURLs, with a host name that the controller can reach, and restart the controller.")
}

func portOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}
