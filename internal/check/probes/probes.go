// Package probes tries each part of a set-up as the service would use it.
package probes

import (
	"context"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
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
	arvados *arvados.Upstream // Set once it has answered.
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
		lock = c.tryArvados(ctx)
	} else if !c.Offline {
		lock = c.tryQueue(ctx)
	}
	if !c.Offline && len(endpoints) > 0 {
		c.Probe(ctx, "Port", func(context.Context) check.Finding { return tryPort(endpoints, lock, c.Config.Cluster != nil) })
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
