package shellparse

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// MayDetach is a quick test that every command passes for which LeavesWorkBehind holds.
func MayDetach(command string) bool {
	return strings.Contains(command, "&") || strings.Contains(command, "coproc") || strings.Contains(command, "setsid")
}

// LeavesWorkBehind reports whether a command ends while work that it put in
// the background still runs. Any real command after the & may be what waits for
// that work, as in "server & client", so then it reports false.
func LeavesWorkBehind(file *syntax.File) bool {
	behind := false
	syntax.Walk(file, func(node syntax.Node) bool { return trackBackground(node, &behind) })
	return behind
}

// trackBackground updates behind for one node, in the order of the text, and
// reports whether the nodes inside it matter.
func trackBackground(node syntax.Node, behind *bool) bool {
	switch node := node.(type) {
	case *syntax.Stmt:
		if node.Background {
			*behind = true
			return false
		}
	case *syntax.CoprocClause:
		*behind = true
		return false
	case *syntax.BinaryCmd:
		if IsPipe(node) { // The reader lasts as long as anything can write to it.
			syntax.Walk(node.Y, func(node syntax.Node) bool { return trackBackground(node, behind) })
			return false
		}
	case *syntax.CallExpr:
		if args := Texts(node.Args); len(args) > 0 && !slices.Contains(afterthoughts, args[0]) {
			*behind = Detaches(args)
		}
		return false
	case *syntax.Word, *syntax.FuncDecl:
		return false
	}
	return true
}

// afterthoughts are the commands that follow an & in a script without waiting for it.
var afterthoughts = []string{"disown", "echo", "printf", "date", "sleep", "jobs", "true", ":", "exit", "cd", "popd"}

// Detaches reports whether a program with these arguments leaves work behind:
// it is setsid told to fork, or a shell whose command does so.
func Detaches(args []string) bool {
	if len(args) > 1 && args[0] == "setsid" && (args[1] == "-f" || args[1] == "--fork") {
		return !slices.Contains(args, "-w") && !slices.Contains(args, "--wait")
	}
	i := CommandArgument(args)
	if i < 0 || !MayDetach(args[i]) {
		return false
	}
	file, err := new(Parser).Parse(args[i])
	return err == nil && LeavesWorkBehind(file)
}

// HandsToLSF reports whether a command ends in a bsub that does not wait for its job.
func HandsToLSF(file *syntax.File) bool {
	if len(file.Stmts) == 0 {
		return false
	}
	last := file.Stmts[len(file.Stmts)-1]
	if binary, ok := last.Cmd.(*syntax.BinaryCmd); ok {
		last = binary.Y
	}
	waits := func(arg string) bool { return arg == "-K" || strings.HasPrefix(arg, "-I") }
	return runsOneOf(last, "bsub") && !slices.ContainsFunc(argumentsOf(last), waits)
}
