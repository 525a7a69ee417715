// Package commands holds the commands that talk to a running service: those
// of a user with tasks, and those of an operator. It reads arguments and task
// files and writes for people; the service decides everything else.
//
// Results go to standard output. Progress, hints and warnings go to standard
// error, so a script can read the one and a person the other.
package commands

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	taskGroup    = "tasks"
	serviceGroup = "service"
)

// ExitError ends the program with a status. Its cause has been printed already.
type ExitError int

func (e ExitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// New returns the commands, for a root whose name is program. They call
// settings once the flags are parsed, to find the service. A direct program
// runs every task in an image, and serves the built-in queue only.
func New(program string, direct bool, settings func() (*config.Config, error)) []*cobra.Command {
	a := &app{program: program, direct: direct, settings: settings}
	all := []*cobra.Command{
		a.submit(), a.list(), a.logs(), a.wait(), a.explain(), a.cancel(), a.retry(), a.modify(), a.forget(), a.runs(),
		a.limit(), a.usageReport(),
		a.status(), a.pause(), a.resume(), a.avoidedHosts(), a.ui(), a.token(),
	}
	if !direct {
		all = append(all, a.images())
	}
	for _, cmd := range all {
		cmd.Example = strings.ReplaceAll(cmd.Example, "PROGRAM", program)
		cmd.Flags().SortFlags = false
		a.addServerFlags(cmd)
	}
	return all
}

// Groups returns the headings of the root's help, which the root must add.
func Groups() []*cobra.Group {
	return []*cobra.Group{{ID: taskGroup, Title: "Tasks:"}, {ID: serviceGroup, Title: "The service:"}}
}

// app is what all commands share.
type app struct {
	program  string
	direct   bool
	settings func() (*config.Config, error)
	server   serverFlags
}

// ifArvados returns a piece of help, unless the program cannot serve Arvados.
func (a *app) ifArvados(text string) string {
	if a.direct {
		return ""
	}
	return text
}

// call is one run of a command.
type call struct {
	*service
	program  string
	cmd      *cobra.Command
	out, err io.Writer
	json     bool
	// direct is that of the app.
	direct bool
}

type action func(ctx context.Context, c *call, args []string) error

// command makes cmd find the service and then run do.
func (a *app) command(cmd *cobra.Command, do action) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.locate(cmd.Context())
		if err != nil {
			return a.suggestSystemd(err) // locate tries no address but Arvados's.
		}
		defer s.queue.Close()
		c := &call{service: s, program: a.program, direct: a.direct, cmd: cmd, out: cmd.OutOrStdout(), err: cmd.ErrOrStderr()}
		if flag := cmd.Flag("json"); flag != nil {
			c.json = flag.Value.String() == "true"
		}
		err = do(cmd.Context(), c, args)
		if s.arvados {
			return a.suggestSystemd(err)
		}
		return suggestName(cmd, args, err)
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	return cmd
}

func addJSONFlag(cmd *cobra.Command, what string) {
	cmd.Flags().Bool("json", false, "print "+what+" as JSON")
}

// note tells the person something on standard error.
func (c *call) note(format string, args ...any) { fmt.Fprintf(c.err, format+"\n", args...) }

// again returns a command line that reaches the same service, for a hint.
func (c *call) again(args ...string) string {
	words := append([]string{c.program}, args...)
	for _, name := range []string{"config", "state-dir", "server", "token-file", "server-ca"} {
		if flag := c.cmd.Flag(name); flag != nil && flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	return terminal.ShellLine(words)
}
