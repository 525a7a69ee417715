package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/executor"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
)

func runTaskCommand() *cobra.Command {
	var containers executor.Options
	cmd := &cobra.Command{
		Use:    service.RunTask + " PATH",
		Short:  "Run one attempt of a task on a compute node",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return commands.ExitError(runner.Main(args[0], runner.Options{Executor: containers.Run}))
		},
	}
	addExecutorFlags(cmd, &containers)
	return cmd
}

func pullImageCommand() *cobra.Command {
	var containers executor.Options
	cmd := &cobra.Command{
		Use:    service.PullImage + " DIR URI",
		Short:  "Pull an image into a directory of them, on a compute node",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return containers.Pull(ctx, args[0], args[1], cmd.ErrOrStderr())
		},
	}
	addImageFlags(cmd, &containers)
	return cmd
}

func addImageFlags(cmd *cobra.Command, o *executor.Options) {
	cmd.Flags().StringVar(&o.Program, "apptainer", "", "run containers with `PROGRAM`")
	cmd.Flags().Int64Var(&o.CacheSize, "cache-size", 0, "keep at most `BYTES` of pulled images")
}

// addExecutorFlags has a command read the flags that the service gives to jobs.
func addExecutorFlags(cmd *cobra.Command, o *executor.Options) {
	set := cmd.Flags()
	addImageFlags(cmd, o)
	set.StringArrayVar(&o.Arguments, "apptainer-arg", nil, "add one `WORD` to its exec")
	set.StringArrayVar(&o.AllowedDirectories, "allow", nil, "let TES tasks name files in `DIR`")
	set.StringArrayVar(&o.WritableDirectories, "allow-writing", nil, "let TES tasks change directory inputs in `DIR`")
	set.StringArrayVar(&o.S3.AllowedBuckets, "allow-bucket", nil, "let TES tasks name objects in `BUCKET`")
	set.StringVar(&o.S3.Endpoint, "s3-endpoint", "", "reach buckets at `URL`")
	set.StringVar(&o.S3.Region, "s3-region", "", "sign requests for `REGION`")
	set.BoolVar(&o.S3.InstanceRole, "s3-instance-role", false, "ask the cloud's metadata service for credentials")
	set.StringVar(&o.WorkDir, "work-dir", "", "keep a TES task's files in `DIR` while it runs")
}
