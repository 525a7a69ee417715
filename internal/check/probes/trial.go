package probes

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
)

func (c *checkup) sendTrial(ctx context.Context, backend dispatch.Backend, name string) {
	cfg := c.Config
	trial := check.Trial{
		Backend: backend, Name: name,
		Poll: min(cfg.PollInterval, 2*time.Second), Settle: service.SettleTime(cfg), Patience: c.TrialTimeout,
	}
	switch {
	case !c.Program.Launch.UsesRunner():
		trial.Image = cmp.Or(cfg.Kubernetes.DefaultImage, "busybox")
	case cfg.Cluster != nil:
		trial.Needs = arvadosNeeds(cfg.Cluster, c.arvados != nil)
		trial.Memory = cfg.Cluster.Containers.ReserveExtraRAM // That is what arv-mount gets beside a container.
		if c.arvados != nil {
			trial.Env = c.arvados.JobEnv(name)
		}
	default:
		// A node may have a directory of the same name that is its own.
		shared := service.SharedDir(cfg)
		marker, err := os.CreateTemp(nearestExisting(shared), "."+name+"-")
		if err != nil {
			c.Add("Submission", check.Fail(fmt.Sprintf("cannot leave a file for the job to find: %v", err), sharedDirFix))
			return
		}
		defer func() { _, _ = marker.Close(), os.Remove(marker.Name()) }()
		trial.Needs = []check.Need{{
			Test: `test -w "$1"`, Arg: marker.Name(), Has: "reached the shared directory", Lacks: "cannot reach the shared directory " + shared,
			Fix: sharedDirFix,
		}}
	}
	failures, warnings := c.Count(check.Failure), c.Count(check.Warning)
	c.Try(ctx, trial)
	// Only the built-in queue's retries depend on the scheduler's limit.
	if c.Program.Launch.UsesRunner() && cfg.Cluster == nil && c.Count(check.Failure) == failures && c.Count(check.Warning) == warnings {
		c.Section("Second trial job")
		c.TryMemoryLimit(ctx, trial)
	}
}
