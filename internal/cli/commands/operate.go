package commands

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// overview is what status shows.
type overview struct {
	manage.Status
	AvoidedHosts []dispatch.AvoidedHost `json:"avoided_hosts"`
	// Tasks counts all that the built-in queue stores.
	Tasks task.Counts `json:"tasks,omitempty"`
	// FailedOnDone holds the on-done commands that have lately failed.
	FailedOnDone []task.OnDone `json:"failed_on_done,omitempty"`
	Workers      []task.Worker `json:"workers,omitempty"`
}

func (a *app) status() *cobra.Command {
	cmd := a.command(&cobra.Command{
		Use: "status", GroupID: serviceGroup, Args: cobra.NoArgs,
		Short: "Show the service's health, and what the work is waiting for",
		Long: `Show the service's health, and what the work is waiting for. The exit status is 1
if the service has a problem or cannot be reached.`,
		Example: `  PROGRAM status` + a.ifArvados(`
  PROGRAM status -config /etc/arvados/config.yml --json`),
	}, func(ctx context.Context, c *call, _ []string) (err error) {
		var o overview
		if !c.arvados {
			p, err := c.queue.Progress(ctx, task.Selection{}, "")
			if err != nil {
				return err
			}
			o.Tasks, o.FailedOnDone = p.Counts, c.recentOnDoneFailures(ctx)
			o.Workers, _ = c.queue.Workers(ctx) // A service of the first release has no such route.
		}
		if o.Status, err = c.manage.Status(ctx); err != nil {
			return err
		}
		if o.AvoidedHosts, err = c.manage.AvoidedHosts(ctx); err != nil {
			return err
		}
		if c.json {
			err = c.printJSON(o)
		} else {
			err = c.showOverview(o)
		}
		if err == nil && !o.Healthy {
			return exitFailed
		}
		return err
	})
	addJSONFlag(cmd, "the status")
	return cmd
}

func (c *call) showOverview(o overview) error {
	health := "Healthy."
	if !o.Healthy {
		health = "NOT HEALTHY: " + count(len(o.Problems), "problem") + "."
	}
	fmt.Fprintln(c.out, health)
	for _, problem := range o.Problems {
		c.explanation(problem)
	}
	if o.Standby {
		fmt.Fprintln(c.out, "On standby: waiting for the cluster lock.")
	}
	if o.Paused {
		fmt.Fprintf(c.out, "Paused: nothing new is submitted. To go on: %s\n", c.again("resume"))
	}
	for _, failed := range o.FailedOnDone[:min(len(o.FailedOnDone), examplesShown)] {
		fmt.Fprintln(c.out, onDoneFailure(failed))
	}
	if more := len(o.FailedOnDone) - examplesShown; more > 0 {
		fmt.Fprintf(c.out, "With --json it shows %s more of those.\n", number(more))
	}
	fmt.Fprintln(c.out)

	var jobs, hosts []string
	for _, phase := range slices.Sorted(maps.Keys(o.Jobs)) {
		if o.Jobs[phase] > 0 {
			jobs = append(jobs, number(o.Jobs[phase])+" "+string(phase))
		}
	}
	for _, h := range o.AvoidedHosts {
		hosts = append(hosts, h.Host)
	}
	seen := func(at time.Time) string {
		if at.IsZero() {
			return "no answer yet"
		}
		return "answered " + ago(at, o.Now) + " ago"
	}
	c.field("Version", o.Version)
	c.field("Upstream", o.Upstream+", "+seen(o.UpstreamAt))
	c.field("Back end", o.Scheduler+", "+seen(o.SnapshotAt))
	c.field("Tasks", tally(o.Tasks, task.States()...))
	c.field("Workers", describeWorkers(o.Workers))
	c.field("Jobs", strings.Join(jobs, ", "))
	c.field("Oldest wait", ago(o.OldestWait, o.Now))
	c.field("Avoiding", strings.Join(hosts, ", "))

	t := newTable("COUNT", "STATE", "REASON")
	slices.SortStableFunc(o.Counts, func(a, b dispatch.Count) int { return b.Count - a.Count })
	for _, n := range o.Counts {
		if n.State == dispatch.Locked && !c.arvados {
			n.State = dispatch.State(task.Submitted)
		}
		t.add(number(n.Count), string(n.State), string(n.Reason))
	}
	return c.sections(t)
}

func (a *app) avoidedHosts() *cobra.Command {
	cmd := a.command(&cobra.Command{
		Use: "avoided-hosts", GroupID: serviceGroup, Args: cobra.NoArgs,
		Short: "List the hosts that new jobs are kept off, or release one",
		Long: `List the hosts that new jobs are kept off, because jobs died there before their
work began. A host is tried again after a while, or at once if it is released.`,
		Example: `  PROGRAM avoided-hosts
  PROGRAM avoided-hosts release node17`,
	}, func(ctx context.Context, c *call, _ []string) error {
		hosts, err := c.manage.AvoidedHosts(ctx)
		if err != nil {
			return err
		}
		t := newTable("HOST", "DEATHS", "UNTIL")
		for _, h := range hosts {
			if !c.json {
				t.add(h.Host, number(h.Deaths), clock(h.Until))
			} else if err := c.printJSON(h); err != nil {
				return err
			}
		}
		if len(hosts) == 0 && !c.json {
			c.note("No host is avoided.")
		}
		return t.print(c.out)
	})
	addJSONFlag(cmd, "one host a line,")
	cmd.AddCommand(a.command(&cobra.Command{
		Use: "release HOST", Short: "Let new jobs onto an avoided host again",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeHosts,
	}, func(ctx context.Context, c *call, args []string) error {
		return c.confirm(c.manage.ReleaseHost(ctx, args[0]), "Released "+terminal.Harmless(args[0])+".")
	}))
	return cmd
}

// confirm prints a line if an action worked.
func (c *call) confirm(err error, line string) error {
	if err == nil {
		_, err = fmt.Fprintln(c.out, line)
	}
	return err
}
