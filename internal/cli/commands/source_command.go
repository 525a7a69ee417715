package commands

import (
	"os"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// commandSource is the one command that follows "--", once or as an array.
func (o *submitOptions) commandSource(args []string, batch *task.Batch) source {
	line := taskfile.Task{Argv: args}
	if len(args) == 1 && isShellLine(args[0]) {
		line = taskfile.Task{Shell: args[0]}
	}
	return source{entries: elements(o.request(line), o.array.Array, batch)}
}

// isShellLine reports whether a lone argument was quoted for a shell, as
// bsub's users do, rather than being the name of a program.
func isShellLine(arg string) bool {
	if !strings.ContainsAny(arg, " \t\n|&;<>$`") {
		return false
	}
	_, err := os.Stat(arg)
	return err != nil
}
