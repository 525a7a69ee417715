package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check/probes"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// A checkup is one run of the check command.
type checkup struct {
	check.Run
	flags        *flags
	json, trial  bool
	trialTimeout time.Duration
}

func checkCommand(f *flags) *cobra.Command {
	name := f.program.Name
	c := &checkup{flags: f, Run: check.Run{Timeout: 30 * time.Second}, trialTimeout: 5 * time.Minute}
	source := "Arvados or the built-in queue,"
	if f.program.QueueOnly {
		source = "the built-in queue"
	}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Try the set-up, and say how to fix what is wrong",
		Long: "Try the settings, " + source + " and " + f.program.Scheduler + ". Say how to fix what is wrong.\n\n" +
			"Run it as the service's user, with the service's flags. It is safe beside a running\n" +
			"service, and submits nothing without --trial. The exit status is 1 if anything fails.",
		Example: "  " + name + " check\n  " + name + " check -config new.yml --offline\n  " + name + " check --trial",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.report(cmd.Context(), cmd.OutOrStdout()) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.BoolVar(&c.Offline, "offline", false, "check only the settings")
	set.BoolVar(&c.trial, "trial", false, "also send one small job, and follow it to its end")
	set.BoolVar(&c.json, "json", false, "print the findings as JSON")
	set.Func("timeout", "give each probe `TIME` to answer (default 30s)", positiveTime(&c.Timeout))
	set.Func("trial-timeout", "kill the trial job if it has not ended in `TIME` (default 5m)", positiveTime(&c.trialTimeout))
	cmd.MarkFlagsMutuallyExclusive("offline", "trial")
	f.addServing(cmd)
	set.Lookup("standalone").Usage = "check the built-in queue, even on a host with an Arvados file"
	set.BoolVar(&f.standby, "standby", false, "check the built-in queue, as for serve --standby")
	set.Lookup("pprof").Hidden = true
	return cmd
}

func positiveTime(into *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *into, err = units.ParseDuration(value); err == nil && *into <= 0 {
			return errors.New("the time must be above zero")
		}
		return err
	}
}

func (c *checkup) report(ctx context.Context, out io.Writer) error {
	// Neither a lost terminal nor a closed pipe may leave a trial job behind.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	printer := check.NewPrinter(out)
	if !c.json {
		c.Show = printer.Print
	}
	c.Section("Settings")
	if cfg := c.loadSettings(); cfg != nil {
		probes.Try(ctx, &c.Run, probes.Options{Program: c.flags.program, Config: cfg, Trial: c.trial, TrialTimeout: c.trialTimeout})
	}
	if ctx.Err() != nil {
		c.Add("Interrupted", check.Fail("the check did not come to its end", "Run it again."))
	}
	failed, hint := c.Count(check.Failure) > 0, ""
	switch {
	case c.Offline:
		hint = "Only the settings were checked."
	case !c.trial && !failed:
		hint = "Nothing was submitted: --trial sends one job."
	}
	if !c.json {
		printer.Sum(&c.Run, hint)
	} else if err := c.WriteJSON(out); err != nil {
		return err
	}
	if failed {
		return commands.ExitError(exitFailure)
	}
	return nil
}

// loadSettings takes what serve would. Where serve would need --standalone to be
// sure, it finds the built-in queue as the other commands do.
func (c *checkup) loadSettings() *config.Config {
	f := c.flags
	sure := f.standalone || f.standby || f.program.QueueOnly
	load := f.forService
	if !sure {
		f.file, load = cmp.Or(f.file, os.Getenv("ARVADOS_CONFIG")), f.forClient
	}
	cfg, err := load()
	if err != nil {
		c.Add("File", probes.Refusal(err))
		return nil
	}
	c.Hide(string(cfg.Management.Token))
	c.Hide(string(cfg.Standalone.Token))
	if cluster := cfg.Cluster; cluster != nil {
		c.Hide(string(cluster.SystemRootToken))
		c.Hide(string(cluster.ManagementToken))
		c.Hide(string(cluster.PostgreSQL.Connection["password"]))
	}
	switch {
	case cfg.Cluster != nil && f.file != "" && f.file != cfg.Arvados:
		c.Add("File", check.Pass("%s with %s, for Arvados cluster %s", f.file, cfg.Arvados, cfg.Cluster.ID))
	case cfg.Cluster != nil:
		c.Add("File", check.Pass("%s, for Arvados cluster %s", cfg.Arvados, cfg.Cluster.ID))
	case f.file == "":
		c.Add("File", check.Pass("none, so the built-in queue with its defaults"))
	case sure:
		c.Add("File", check.Pass("%s, for the built-in queue", f.file))
	default:
		c.Add("File", check.Warn(f.file+" has neither Clusters nor Arvados, so it is checked for the built-in queue",
			"If that is meant, give --standalone here and to serve, which does not start without it."))
	}
	for _, warning := range cfg.WarningErrors() {
		c.Add("File", check.WarnOf(warning, "Correct that setting."))
	}
	return cfg
}
