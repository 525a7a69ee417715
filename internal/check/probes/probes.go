// Package probes tries each part of a set-up as the service would use it.
package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
)

// Options says what to try.
type Options struct {
	Program service.Program
	Config  *config.Config
	// Trial asks for one small job, which is killed after TrialTimeout.
	Trial        bool
	TrialTimeout time.Duration
}

// A checkup is one run of all the probes.
type checkup struct {
	*check.Run
	Options
	arvados dispatch.Upstream // Set once it has answered.
}

// Try adds to run what it finds in each part of the set-up.
func Try(ctx context.Context, run *check.Run, opts Options) {
	(&checkup{Run: run, Options: opts}).tryAll(ctx)
}

func (c *checkup) tryAll(ctx context.Context) {
	endpoints, err := endpoint.All(c.Config)
	if err != nil {
		c.Add("Port", Refusal(err))
	} else if len(endpoints) > 0 && endpoints[0].Unlisted {
		c.Add("Port", check.WarnOf(service.ErrUnlisted, ""))
	}
	var lock lockState
	if c.Config.Cluster != nil {
		lock = c.checkArvados(ctx)
	} else if !c.Offline {
		lock = c.checkQueue(ctx)
	}
	if !c.Offline && len(endpoints) > 0 {
		c.Probe(ctx, "Port", func(context.Context) check.Finding { return tryPort(endpoints, lock) })
	}

	c.Section(c.Program.Scheduler)
	name, failures := check.TrialName(), c.Count(check.Failure)
	backend := c.Program.Check(ctx, c.Run, service.BackendOptions{Config: c.Config, Owns: func(id string) bool { return id == name }})
	works := backend != nil && c.Count(check.Failure) == failures
	if works && c.arvados != nil {
		c.Probe(ctx, "Running work", func(ctx context.Context) check.Finding { return tryAdoption(ctx, c.arvados, backend) })
	}
	if !c.Trial {
		return
	}
	c.Section("Trial job")
	if !works {
		c.Add("Submission", check.Note("not tried, since %s's part has a failure", c.Program.Scheduler))
		return
	}
	c.sendTrial(ctx, backend, name)
}

// Refusal is the finding for an error that would stop the service's start.
func Refusal(err error) check.Finding {
	return check.FailOf(err, "Correct that setting.")
}

// lockState is what is known of the lock that a running dispatcher holds.
type lockState int

const (
	lockUnknown lockState = iota
	lockFree
	lockHeld
)

func tryPort(endpoints []endpoint.Endpoint, lock lockState) check.Finding {
	l, at, err := endpoint.Listen(endpoints)
	switch inUse := errors.Is(err, syscall.EADDRINUSE); {
	case err == nil:
		_ = l.Close()
		return check.Pass("%s is free", at.Address)
	case inUse && lock == lockHeld:
		return check.Note("in use, as it is while a dispatcher runs on this host")
	case inUse && lock == lockUnknown: // It may be a standby's.
		return check.WarnOf(err, "")
	}
	return Refusal(err)
}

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
	c.Run.Try(ctx, trial)
}
