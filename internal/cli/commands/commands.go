// Package commands holds the commands that talk to a running service: those
// of a user with tasks, and those of an operator. It reads arguments and task
// files and writes for people; the service decides everything else.
package commands

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

// New returns the commands, for a root whose name is program.
func New(program string, settings func() (*config.Config, error)) []*cobra.Command {
	return nil
}

// ExitError ends the program with a status. Its cause has been printed already.
type ExitError int

func (e ExitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }
