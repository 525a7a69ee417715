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
		program := cfg.Cluster.Containers.CrunchRunCommand
		trial.Needs = []check.Need{{
			Test: `command -v "$1" >/dev/null`, Arg: program, Has: "found " + program, Lacks: "did not find " + program,
			Fix: "Install crunch-run on every node, on the PATH that sudo gives to jobs, or give its full path in Containers.CrunchRunCommand.",
		}}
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
	c.Run.Try(ctx, trial)
	// Only the built-in queue's retries depend on the scheduler's limit.
	if c.Program.Launch.UsesRunner() && cfg.Cluster == nil && c.Count(check.Failure) == failures && c.Count(check.Warning) == warnings {
		c.Section("Second trial job")
		c.TryMemoryLimit(ctx, trial)
	}
}
