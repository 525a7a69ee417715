package placeholder

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// Unseen code is text that is put together while the task runs, and is then
// run as commands. A cell may reach it through a variable, a pipe or a
// substitution, and loses its quotes on the way. We do not follow it there: in
// a command that runs such code, every cell must be plain.
const besideUnseenCode = "in a command that runs text as code, as eval, ssh or a pipe to a shell does,"

// stream matches the name of a script that is no ordinary file.
var stream = lazy.Regexp(`^(?:-$|/dev/|/proc/|` + shellparse.Expansion + `$)`)

// commandRunsUnseenCode looks at each part of a shell command. depth counts the
// shells round it.
func commandRunsUnseenCode(marked string, depth int) (found bool) {
	if depth > maxDepth {
		return true
	}
	file, err := new(shellparse.Parser).Parse(marked)
	if err != nil {
		return true
	}
	harmless := map[syntax.Node]bool{}
	for _, stmt := range file.Stmts {
		if depth == 0 {
			findSetup(stmt, strings.Index(marked, markStart), harmless)
		}
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && !found {
			found = runsUnseenCode(shellparse.Texts(call.Args), depth)
		}
		return !found && !harmless[node]
	})
	return found
}

// findSetup collects each eval and source that is over before any cell is used,
// as in eval "$(conda shell.bash hook)" && work {sample}.
func findSetup(stmt *syntax.Stmt, firstMark int, setup map[syntax.Node]bool) {
	if stmt.Background || len(stmt.Redirs) > 0 {
		return
	}
	switch cmd := stmt.Cmd.(type) {
	case *syntax.BinaryCmd:
		if !shellparse.IsPipe(cmd) {
			findSetup(cmd.X, firstMark, setup)
			findSetup(cmd.Y, firstMark, setup)
		}
	case *syntax.CallExpr:
		setup[stmt] = len(cmd.Args) > 0 && slices.Contains([]string{"eval", "source", "."}, cmd.Args[0].Lit()) && int(stmt.End().Offset()) <= firstMark
	}
}

// runsUnseenCode looks at one program and its arguments.
func runsUnseenCode(args []string, depth int) bool {
	if args = withoutPrefixes(args); len(args) == 0 {
		return false
	}
	inCode := func(code string) bool {
		return strings.Contains(code, shellparse.Expansion) || commandRunsUnseenCode(code, depth+1)
	}
	switch args[0] {
	case "eval":
		return inCode(strings.Join(args[1:], " "))
	case "trap", "alias":
		return slices.ContainsFunc(args[1:], inCode)
	case "source", ".":
		return slices.ContainsFunc(args[1:], stream().MatchString)
	case shellparse.Expansion: // It may be $SHELL, with commands on its input.
		if len(args) == 1 {
			return true
		}
	}
	rewritten := false
	for i, arg := range args {
		switch name := path.Base(arg); {
		case handsToShell(args[i:]):
			return true
		case name == "xargs" || name == "find": // They put text into the arguments that follow.
			rewritten = true
		case slices.Contains(awks, name) && slices.ContainsFunc(args[i+1:], runsCommandsInAwk):
			return true
		case shellparse.IsShell(name):
			// With -c put in, the command's place is that of the first word after the options.
			first := shellparse.CommandArgument(slices.Concat([]string{name, "-c"}, args[i+1:]))
			if first < 0 {
				return true // It reads its input.
			}
			first += i - 1
			if i+shellparse.CommandArgument(args[i:]) == first {
				return rewritten || inCode(args[first])
			}
			if stream().MatchString(args[first]) || slices.ContainsFunc(args[i+1:first], readsInput().MatchString) {
				return true
			}
		}
	}
	return false
}

// readsInput matches a shell's -s, alone or among other letters.
var readsInput = lazy.Regexp(`^-[A-Za-z]*s`)
