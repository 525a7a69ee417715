package cloudcli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/serve"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// exclusive runs a body with the account, while no service runs here.
func exclusive(body func(run, cloud.Account) error) func(run) error {
	return func(r run) error {
		account, err := r.account()
		if err != nil {
			return err
		}
		unlock, err := serve.Lock(r.settings)
		if err != nil {
			return err
		}
		defer unlock()
		return body(r, account)
	}
}

// patient returns the context for a command that waits for the cloud.
func (r run) patient() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.ctx, cloud.ListingLag+2*r.settings.CallTimeout)
}

func launchCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "launch", Short: "Start a new cluster: its leader and its security group"}
	return withSettings(cmd, exclusive(func(r run, account cloud.Account) error {
		ctx, cancel := r.patient()
		defer cancel()
		leader, err := cloud.LaunchLeader(ctx, account, r.settings)
		if err == nil {
			fmt.Fprintf(r.out, "The leader of %s is %s, at %s. Its user data runs as it boots.\n", r.settings.Name, leader.ID, cmp.Or(leader.PublicAddress, leader.Address))
		}
		return err
	}))
}

func destroyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "destroy", Short: "Terminate the leader and all nodes, with their jobs, and delete the security group"}
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	return withSettings(cmd, exclusive(func(r run, account cloud.Account) error {
		instances, anything, err := r.showWhatGoes(account)
		if err != nil {
			return err
		}
		if !anything {
			return r.checkNoneIsHidden(nil)
		}
		if !*yes && !r.confirm() {
			return advice.Errorf("nothing was destroyed").Fix("type the cluster's name, or give --yes")
		}
		ctx, cancel := r.patient()
		defer cancel()
		if err := cloud.Destroy(ctx, account, r.settings, instances); err != nil {
			return err
		}
		fmt.Fprintln(r.out, "All of it is gone.")
		return r.checkNoneIsHidden(instances)
	}))
}

// checkNoneIsHidden fails if the service's last launches may have escaped the list.
func (r run) checkNoneIsHidden(listed []cloud.Instance) error {
	hidden, err := cloud.StillUnlisted(serve.Ledger(r.settings), r.settings, listed)
	if err != nil || hidden == 0 {
		return err
	}
	return advice.Errorf("the cloud has yet to list %s that may have been launched", english.Plural(hidden, "node", "")).
		Fix("run destroy again in %s", units.FormatDuration(cloud.ListingLag+r.settings.CallTimeout))
}

func (r run) showWhatGoes(account cloud.Account) (instances []cloud.Instance, anything bool, err error) {
	ctx, cancel := r.bounded()
	defer cancel()
	instances, err = cloud.Living(ctx, account)
	if err != nil {
		return nil, false, err
	}
	groups, err := account.Groups(ctx)
	if err != nil {
		return nil, false, fmt.Errorf("cannot list the security groups: %w", err)
	}
	if len(instances)+len(groups) == 0 {
		fmt.Fprintf(r.out, "Nothing bears the tag of cluster %s.\n", r.settings.Name)
		return nil, false, nil
	}
	fmt.Fprintln(r.out, "This goes, with its disks and any jobs on it:")
	for _, i := range instances {
		fmt.Fprintf(r.out, "  %s, %s, %v\n", i.ID, i.Marks.Pool, i.Market)
	}
	for _, group := range groups {
		fmt.Fprintf(r.out, "  security group %s\n", group)
	}
	return instances, true, nil
}

func (r run) confirm() bool {
	fmt.Fprintf(r.out, "To go on, type the cluster's name, %s: ", r.settings.Name)
	answer := make(chan string, 1)
	go func() { // It ends with the process, if Ctrl-C comes first.
		line, _ := bufio.NewReader(r.in).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		return strings.TrimSpace(line) == r.settings.Name
	case <-r.ctx.Done():
		return false
	}
}
