package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

// ignoresStopped takes a stopped instance as terminated.
type ignoresStopped struct{ *process }

func (b ignoresStopped) List(ctx context.Context) ([]cloud.Instance, error) {
	list, err := b.process.List(ctx)
	for i := range list {
		if list[i].Phase == cloud.Stopped {
			list[i].Phase = cloud.Gone
		}
	}
	return list, err
}

// freshTokens gives each call a token of its own, as the AWS SDK would.
type freshTokens struct{ *process }

func (b freshTokens) Launch(ctx context.Context, r cloud.Request) (int, error) {
	r.Marks.Token += fmt.Sprint(time.Now())
	return b.process.Launch(ctx, r)
}

// noSecondLook takes a host that was closed when idle to be empty.
type noSecondLook struct{ *process }

func (b noSecondLook) Hosts(ctx context.Context, instances []cloud.Instance) (map[string]cloud.Host, error) {
	hosts, err := b.process.Hosts(ctx, instances)
	for id, host := range hosts {
		if host.Closed {
			host.Jobs = 0
			hosts[id] = host
		}
	}
	return hosts, err
}

// noLedger forgets its launches at a restart.
type noLedger struct{ *process }

func (noLedger) Load() ([]byte, error) { return nil, nil }

// noTagFilter lists another cluster's node as ours.
type noTagFilter struct{ *process }

func (b noTagFilter) List(ctx context.Context) ([]cloud.Instance, error) {
	list, err := b.process.List(ctx)
	return append(list, b.w.machines[0].Instance), err
}

func (*Suite) TestEachCheckerCatchesAPlantedBug(c *check.C) {
	bugs := map[string]func(*process, *cloud.Options){
		"no instance leaked":          func(p *process, o *cloud.Options) { o.Cloud = ignoresStopped{p} },
		"none launched twice":         func(p *process, o *cloud.Options) { o.Cloud = freshTokens{p} },
		"none terminated under a job": func(p *process, o *cloud.Options) { o.Cluster = noSecondLook{p} },
		"no cap exceeded":             func(p *process, o *cloud.Options) { o.Store = noLedger{p} },
		"nothing else touched":        func(p *process, o *cloud.Options) { o.Cloud = noTagFilter{p} },
	}
	for promise := range checkers {
		caught := false
		for seed := uint64(1); seed <= 500 && !caught; seed++ {
			_, faults := runSeed(seed, bugs[promise])
			caught = faults[promise] != ""
		}
		c.Check(caught, check.Equals, true, check.Commentf("%s", promise))
	}
}
