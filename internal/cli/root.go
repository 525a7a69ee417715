// Package cli is the command line: flags and commands, and nothing of serving.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

// Exit statuses. A unit file does not restart the service after exitUsage.
const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs the program on the process's arguments, and returns its exit status.
func Main(p service.Program) int { return execute(Root(p), os.Args[1:], os.Stderr) }

// Root returns the program's commands. With no subcommand it serves.
func Root(p service.Program) *cobra.Command {
	flags := &flags{program: p}
	root, serve := serveCommand(flags), serveCommand(flags)
	root.Use, root.Args = p.Name, nil
	root.Short = "Run queued work on " + p.Scheduler + ", and explain every wait"
	root.Long = root.Short + ".\n\nWith no command it serves: see \"" + p.Name + " serve --help\".\nLong flags take one dash or two."
	root.Example += "\n  " + p.Name + " submit --cpus 4 --memory 8G -- bwa mem ref.fa reads.fq\n  " + p.Name + " status"
	root.SilenceErrors, root.SilenceUsage, root.DisableAutoGenTag = true, true, true
	root.Flags().VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	addVersionFlag(root)
	root.SetFlagErrorFunc(commands.SuggestFlag)
	flags.addPersistent(root)

	own := []*cobra.Command{serve, checkCommand(flags), backupCommand(flags), restoreCommand(flags)}
	for _, cmd := range own {
		cmd.GroupID = "service"
	}
	root.AddGroup(commands.Groups()...)
	root.AddCommand(append(own, commands.New(p.Name, p.QueueOnly, flags.forClient)...)...)
	for _, cmd := range root.Commands() {
		if slices.Contains([]string{"submit", "wait", "logs", "retry"}, cmd.Name()) {
			// These mean the built-in queue, even one that is still starting.
			cmd.PreRun = func(*cobra.Command, []string) { flags.standalone = true }
		}
	}
	if p.Launch.UsesRunner() {
		root.AddCommand(runTaskCommand(), pullImageCommand())
	}
	return root
}

// addVersionFlag stands in for cobra's own flag, whose words can be changed only
// by a template. With text/template in it the linker must keep every method of
// every type, which makes the program, and so each process, megabytes larger.
func addVersionFlag(root *cobra.Command) {
	asked, otherwise := root.Flags().BoolP("version", "v", false, "version for "+root.Name()), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*asked {
			return otherwise(cmd, args)
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), cmd.Name(), version.String())
		return err
	}
}

func execute(root *cobra.Command, args []string, stderr io.Writer) int {
	// Whatever fails before a command has begun is bad usage.
	begun := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		begun = err == nil
		return err
	}
	root.SetArgs(withTwoDashes(root, args))
	cmd, err := root.ExecuteC()
	if status, ok := errors.AsType[commands.ExitError](err); ok || err == nil {
		return int(status)
	}
	fmt.Fprintf(stderr, "%s: %s\n", root.Name(), strings.TrimSpace(err.Error()))
	if begun {
		return exitFailure
	}
	fmt.Fprintf(stderr, "See \"%s --help\".\n", cmd.CommandPath())
	return exitUsage
}

// withTwoDashes respells long flags that have one dash, as unit files write
// them. It leaves alone the values of flags, and all that follows "--".
func withTwoDashes(cmd *cobra.Command, args []string) []string {
	args = append([]string{}, args...) // Never nil, for which cobra reads os.Args.
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		arg := args[i]
		if len(arg) < 2 || arg[0] != '-' {
			subcommands := cmd.Commands()
			if at := slices.IndexFunc(subcommands, func(c *cobra.Command) bool { return c.Name() == arg || c.HasAlias(arg) }); at >= 0 {
				cmd = subcommands[at]
			}
			continue
		}
		cmd.InitDefaultHelpFlag()
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		flag := cmd.Flag(name)
		if short := cmd.Flags().ShorthandLookup(arg[1:2]); flag == nil && short != nil {
			flag, hasValue = short, len(arg) > 2
		} else if len(name) > 1 && arg[1] != '-' {
			args[i] = "-" + arg
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++
		}
	}
	return args
}
