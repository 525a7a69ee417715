package cloudcli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Try the credentials, rights and templates by dry run, changing nothing"}
	return withSettings(cmd, func(r run) error {
		findings := &check.Run{Timeout: r.settings.CallTimeout, Show: check.NewPrinter(r.out).Print}
		r.checkCloud(findings)
		r.checkCluster(findings)
		findings.Section("Dispatcher")
		findings.Probe(r.ctx, "demand", func(ctx context.Context) check.Finding {
			demand, err := cloud.NewRemoteDispatcher(r.settings.Dispatcher).Demand(ctx)
			err = cmp.Or(err, r.settings.CheckSpot(demand))
			return finding(err, "Start the dispatcher, and compare Dispatcher with its Management settings.", "%s answers.", r.settings.Dispatcher.URL)
		})
		if n := findings.Count(check.Failure); n > 0 {
			return fmt.Errorf("%s failed", english.Plural(n, "check", ""))
		}
		return r.ctx.Err()
	})
}

func finding(err error, fix, format string, args ...any) check.Finding {
	if err != nil {
		return check.FailOf(err, fix)
	}
	return check.Pass(format, args...)
}

func (r run) checkCloud(findings *check.Run) {
	findings.Section("Cloud")
	account, err := r.account()
	reached := findings.Probe(r.ctx, "credentials", func(ctx context.Context) check.Finding {
		var instances []cloud.Instance
		if err == nil {
			instances, err = cloud.Living(ctx, account)
		}
		return finding(err, "Check the credentials and their rights.", "Cluster %s has %s.", r.settings.Name, english.Plural(len(instances), "instance", ""))
	})
	if !reached {
		return
	}
	try := func(topic string, request func(context.Context) (cloud.Request, error)) {
		findings.Probe(r.ctx, topic, func(ctx context.Context) check.Finding {
			launch, err := request(ctx)
			if err == nil {
				err = launch.HideSecret(account.DryRun(ctx, launch))
			}
			if err != nil {
				err = fmt.Errorf("%v: %w", launch.Market, err)
			}
			return finding(err, "Mend its settings, or grant the right.", "%v, with %d bytes of user data.", launch.Market, len(launch.UserData))
		})
	}
	for _, offer := range r.settings.Offers() {
		for _, zone := range r.settings.Pools[offer.Pool].Zones {
			try("pool "+offer.Pool, func(ctx context.Context) (cloud.Request, error) {
				return r.settings.NewRequest(ctx, cloud.Marks{Pool: offer.Pool, Token: uuid.NewString(), Price: offer.Price}, offer.In(zone), 1)
			})
		}
	}
	if r.settings.Leader != nil {
		try("leader", r.settings.LeaderRequest)
	}
	if r.settings.GCE != nil {
		findings.Add("rights", check.Note("GCE has no dry run, so only types and images were looked up. Try a launch with the add command."))
	} else {
		findings.Add("rights", check.Note("The right to terminate cannot be tried without an instance. Try it with the add and drain commands."))
	}
}

func (r run) checkCluster(findings *check.Run) {
	findings.Section("Cluster")
	cluster, err := r.cluster()
	reached := findings.Probe(r.ctx, "hosts", func(ctx context.Context) check.Finding {
		if err == nil {
			_, err = cluster.Hosts(ctx, nil)
		}
		return finding(err, "Run this where the cluster's own commands work.", "The cluster lists its hosts.")
	})
	switch checker, ok := cluster.(interface{ Check(context.Context) error }); {
	case !reached:
	case ok:
		findings.Probe(r.ctx, "rights", func(ctx context.Context) check.Finding {
			return finding(checker.Check(ctx), "Check the credentials.", "Nodes can be cordoned and removed.")
		})
	default:
		findings.Add("rights", check.Note("LSF has no dry run. The service's user must be an LSF administrator."))
	}
}
