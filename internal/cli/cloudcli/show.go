package cloudcli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/serve"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// status asks the service, which knows how long nodes have been idle. If none
// runs, it looks for itself.
func (r run) status() (*cloud.Status, error) {
	ctx, cancel := r.bounded()
	defer cancel()
	status, err := serve.NewClient(r.settings).Status(ctx)
	if starting := err == nil && status.At.IsZero(); !starting && !errors.Is(err, httpapi.ErrNoService) {
		return status, err
	}
	options, err := r.options(io.Discard)
	if err != nil {
		return nil, err
	}
	scaler, err := cloud.New(options)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(r.errOut, "No service has looked yet, so idle times are counted from now.")
	return scaler.Plan(r.ctx), nil
}

// showing makes a command that prints the status, and then its problems.
func showing(cmd *cobra.Command, show func(io.Writer, *cloud.Status)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the whole status as JSON")
	return withSettings(cmd, func(r run) error {
		status, err := r.status()
		switch {
		case err != nil:
			return err
		case !status.Listed:
			return errors.New(strings.Join(status.Problems, "; "))
		case *asJSON:
			return json.NewEncoder(r.out).Encode(status)
		}
		show(r.out, status)
		for _, problem := range status.Problems {
			fmt.Fprintln(r.errOut, "Problem:", problem)
		}
		return nil
	})
}

func listCommand() *cobra.Command {
	return showing(&cobra.Command{Use: "list", Short: "Show the leader and each node, with its state, reason, age and cost so far"}, list)
}

func list(out io.Writer, s *cloud.Status) {
	if len(s.Nodes) == 0 {
		fmt.Fprintln(out, "There are no instances.")
	} else {
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "INSTANCE\tPOOL\tMARKET\tADDRESS\tSTATE\tAGE\tCOST\tREASON")
		for _, n := range s.Nodes {
			i := n.Instance
			fmt.Fprintf(table, "%s\t%s\t%v\t%s\t%s\t%s\t%.2f\t%s\n",
				i.ID, i.Marks.Pool, i.Market, cmp.Or(i.PublicAddress, i.Address, "-"), n.State, units.FormatDuration(s.At.Sub(i.Launched)), n.Cost, n.Text)
		}
		_ = table.Flush()
	}
	if s.Unlisted > 0 {
		fmt.Fprintf(out, "The cloud has yet to list %s that may have been launched.\n", english.Plural(s.Unlisted, "node", ""))
	}
}

func planCommand() *cobra.Command {
	return showing(&cobra.Command{Use: "plan", Short: "Say what would be done now, and why, without doing it"}, plan)
}

func plan(out io.Writer, s *cloud.Status) {
	outlooks := map[capacity.Need]string{}
	for _, o := range s.Outlooks {
		outlooks[o.Need] = o.Text
	}
	if len(s.Demand.Groups) == 0 {
		fmt.Fprintln(out, "No work is known to wait for room.")
	}
	for _, g := range s.Demand.Groups {
		fmt.Fprintf(out, "Waiting: %s of %s. %s\n", english.Plural(g.Count, "job", ""), describe(g.Need), cmp.Or(outlooks[g.Need], "No pool holds that."))
	}
	for _, p := range s.Purchases {
		why := "MinNodes"
		if p.Jobs > 0 {
			why = english.Plural(p.Jobs, "job", "")
		}
		fmt.Fprintf(out, "Would launch %d of %v in pool %s, at %v an hour each, for %s.\n", p.Count, p.Market, p.Pool, p.Price, why)
	}
	for _, n := range s.Nodes {
		fmt.Fprintf(out, "Would %s %s. %s\n", cmp.Or(n.Next, "keep"), n.Instance.ID, n.Text)
	}
}

func describe(need capacity.Need) string {
	parts := []string{english.Plural(max(need.Size.CPUs, 1), "CPU", "CPUs")}
	add := func(has bool, words string) {
		if has {
			parts = append(parts, words)
		}
	}
	add(need.Size.Memory > 0, units.FormatSize(need.Size.Memory))
	add(need.Size.Scratch > 0, units.FormatSize(need.Size.Scratch)+" of scratch")
	add(need.Size.GPUs > 0, english.Plural(need.Size.GPUs, "GPU", "GPUs"))
	add(need.Queue != "", fmt.Sprintf("queue %q", need.Queue))
	add(need.Preemptible, "preemptible")
	return strings.Join(parts, ", ")
}
