package cli

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
)

func serveCommand(f *flags) *cobra.Command {
	name := f.program.Name
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service",
		Long: "Run the service, logging to standard error. In the background of a terminal, the\n" +
			"built-in queue logs to " + service.LogName + " in the state directory.\n\n" +
			"SIGTERM stops it and touches no job: the next start adopts them.\n" +
			"SIGHUP applies new limits, routes, templates and log level.",
		Example: "  " + name + " serve &",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// Go would exit with 2 after a panic or the watchdog's SIGABRT, and so pass
			// for bad usage. This way it prints every stack, and dies of SIGABRT.
			debug.SetTraceback("crash")
			return service.Serve(cmd.Context(), service.Options{
				Program: f.program, File: f.file, Load: f.forService, Profiles: f.pprof, Standby: f.standby, Log: cmd.ErrOrStderr(),
			})
		},
	}
	if !f.program.QueueOnly {
		cmd.Example = "  " + name + " -config " + defaultArvadosFile + "\n  " + name + " serve --standalone &"
	}
	f.addServing(cmd)
	cmd.Flags().BoolVar(&f.standby, "standby", false, "serve the built-in queue as with --remote, but only once no other service has it")
	return cmd
}
