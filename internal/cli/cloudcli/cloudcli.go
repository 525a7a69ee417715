// Package cloudcli is the commands of cloud-nodes. No other program may import it.
package cloudcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/ec2"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/gce"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/kubenodes"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/lsfhosts"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/serve"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

// failure is the error of a command that began. Any other is bad usage.
type failure struct{ error }

// Main runs the program on the process's arguments, and returns its exit status.
func Main() int {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // Whoever reads the log may go away.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	cmd, err := Root().ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "cloud-nodes:", err)
	if _, began := errors.AsType[failure](err); began {
		return exitFailure
	}
	fmt.Fprintf(os.Stderr, "See \"%s --help\".\n", cmd.CommandPath())
	return exitUsage
}

// Root returns the program's commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use: "cloud-nodes", Short: "Grow a cluster into a cloud while work waits, and shrink it when idle",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
		Example: "  cloud-nodes check --config cloud.yml\n  cloud-nodes serve --config cloud.yml",
	}
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.PersistentFlags().String("config", "", "read the settings from `FILE` (default $CLOUD_NODES_CONFIG, or "+defaultConfig+")")
	root.AddCommand(serveCommand(), checkCommand(), planCommand(), listCommand(), addCommand(), drainCommand(), launchCommand(), destroyCommand())
	return root
}

const defaultConfig = "/etc/cloud-nodes/config.yml"

// run is a command's surroundings.
type run struct {
	ctx      context.Context
	settings *cloud.Settings
	args     []string
	in       io.Reader
	out      io.Writer
	errOut   io.Writer
}

// withSettings gives a command a body that runs once the settings are read.
func withSettings(cmd *cobra.Command, body func(run) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := cloud.LoadSettings(cmp.Or(cmd.Flag("config").Value.String(), os.Getenv("CLOUD_NODES_CONFIG"), defaultConfig))
		if err == nil {
			err = body(run{cmd.Context(), settings, args, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()})
		}
		if err != nil {
			return failure{err}
		}
		return nil
	}
	return cmd
}

// bounded returns the context for a command that makes a few calls.
func (r run) bounded() (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.ctx, r.settings.CallTimeout)
}

func (r run) account() (cloud.Account, error) {
	if r.settings.EC2 != nil {
		return ec2.New(r.ctx, r.settings)
	}
	return gce.New(r.settings)
}

func (r run) cluster() (cloud.Cluster, error) {
	if r.settings.LSF != nil {
		return lsfhosts.New(r.settings, cloud.RunCommand)
	}
	return kubenodes.New(r.settings)
}

func (r run) options(log io.Writer) (o cloud.Options, err error) {
	s := r.settings
	o = cloud.Options{Settings: s, Dispatcher: cloud.NewRemoteDispatcher(s.Dispatcher), Store: serve.Ledger(s), Log: serve.NewLogger(s, log)}
	if o.Cloud, err = r.account(); err == nil {
		o.Cluster, err = r.cluster()
	}
	return o, err
}

func serveCommand() *cobra.Command {
	return withSettings(&cobra.Command{Use: "serve", Short: "Launch nodes for waiting work, and terminate idle ones"}, func(r run) error {
		options, err := r.options(r.errOut)
		if err != nil {
			return err
		}
		return serve.Run(r.ctx, options)
	})
}

// needsService adds a fix to the error of a call that found no service.
func needsService(err error) error {
	if errors.Is(err, httpapi.ErrNoService) {
		return advice.Errorf("%w", err).Fix("start `cloud-nodes serve`, which sees nodes to their end, and run this as its user")
	}
	return err
}

func addCommand() *cobra.Command {
	var asked cloud.Addition
	cmd := withSettings(&cobra.Command{
		Use: "add POOL", Short: "Launch nodes now, within the caps", Args: cobra.ExactArgs(1),
		Long: "Launch nodes now, within the caps. They go when idle, as any node does; to keep some, set MinNodes.\nA pool that has stopped launching starts again once such a node has joined.",
	}, func(r run) error {
		if err := serve.NewClient(r.settings).Add(r.ctx, r.args[0], asked); err != nil {
			return needsService(err)
		}
		fmt.Fprintf(r.out, "Launched %s.\n", english.Plural(asked.Count, "node", ""))
		return nil
	})
	cmd.Flags().IntVar(&asked.Count, "count", 1, "launch `N` nodes")
	cmd.Flags().StringVar(&asked.Type, "type", "", "the instance `TYPE` (default the cheapest)")
	cmd.Flags().BoolVar(&asked.Spot, "spot", false, "buy them on the spot market")
	return cmd
}

func drainCommand() *cobra.Command {
	return withSettings(&cobra.Command{
		Use: "drain NODE...", Short: "Close nodes, by id or host name, and terminate them when their jobs have ended", Args: cobra.MinimumNArgs(1),
	}, func(r run) error {
		client := serve.NewClient(r.settings)
		for _, node := range r.args {
			if err := client.Drain(r.ctx, node); err != nil {
				return needsService(err)
			}
			fmt.Fprintf(r.out, "Closed %s. It goes when its jobs have ended.\n", node)
		}
		return nil
	})
}
