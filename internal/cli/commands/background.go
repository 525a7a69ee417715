package commands

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// loneAmpersand saves parsing the many commands that have only && or 2>&1.
var loneAmpersand = lazy.Regexp(`[^&<>|]&(?:[^&>]|$)`)

// lookForUnawaited points out work after which a command goes on, and for which
// it never waits. That is right for "monitor & work", and wrong for "gzip a & gzip b".
func (c *cautions) lookForUnawaited(line taskfile.Task) {
	if c.knowsOfBackground || !c.neverWaits(line.Shell) && !c.shellNeverWaits(line.Argv) {
		return
	}
	c.knowsOfBackground = true
	where := "the command"
	if line.Line > 0 {
		where = fmt.Sprintf("the command for line %d", line.Line)
	}
	c.add("%s has an & with no wait or kill after it, so its task may succeed with that work not done; if the work matters, wait for it.", where)
}

// shellNeverWaits is neverWaits for the command in arguments such as "sh -c COMMAND".
func (c *cautions) shellNeverWaits(args []string) bool {
	i := shellparse.CommandArgument(args)
	return i >= 0 && c.neverWaits(args[i])
}

// neverWaits reports whether a command has an & with no later wait or kill.
func (c *cautions) neverWaits(command string) bool {
	if !strings.Contains(command, "&") || !loneAmpersand().MatchString(command) {
		return false
	}
	file, err := c.parser.Parse(command)
	if err != nil {
		return false
	}
	pending := false
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Stmt:
			pending = pending || node.Background
		case *syntax.CallExpr:
			args := shellparse.Texts(node.Args)
			if c.shellNeverWaits(args) {
				return true
			}
			if len(args) > 0 && slices.Contains([]string{"wait", "kill"}, args[0]) {
				pending = false
			}
		}
	}
	return pending
}
