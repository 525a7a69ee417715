package shellparse

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// OnlySetsState reports whether a command does nothing but prepare its shell
// for later commands, as cd, export and module load do.
func OnlySetsState(file *syntax.File) bool { return listSetsState(file.Stmts) }

func listSetsState(list []*syntax.Stmt) bool {
	if len(list) == 0 {
		return false
	}
	last := len(list) - 1
	return setsState(list[last]) && !slices.ContainsFunc(list[:last], doesWork)
}

// doesWork is false for what leads up to a change of state, as in "mkdir d && cd d".
func doesWork(stmt *syntax.Stmt) bool {
	_, isTest := stmt.Cmd.(*syntax.TestClause)
	return !isTest && !runsOneOf(stmt, "mkdir", "test", "[") && !setsState(stmt)
}

// givesUp is true for what follows a failed change of state, as in "cd d || exit".
func givesUp(stmt *syntax.Stmt) bool {
	if block, ok := stmt.Cmd.(*syntax.Block); ok && len(block.Stmts) > 0 {
		return givesUp(block.Stmts[len(block.Stmts)-1])
	}
	return runsOneOf(stmt, "exit", "return", "true", ":", "echo", "die")
}

func setsState(stmt *syntax.Stmt) bool {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.FuncDecl, *syntax.LetClause:
		return true
	case *syntax.DeclClause:
		return slices.ContainsFunc(cmd.Args, func(a *syntax.Assign) bool { return a.Name != nil })
	case *syntax.CallExpr:
		return len(cmd.Args) == 0 || callSetsState(Texts(cmd.Args))
	case *syntax.Block:
		return listSetsState(cmd.Stmts)
	case *syntax.IfClause:
		for ; cmd != nil; cmd = cmd.Else {
			if !listSetsState(cmd.Then) {
				return false
			}
		}
		return true
	case *syntax.BinaryCmd:
		if IsPipe(cmd) {
			return false
		}
		if cmd.Op == syntax.OrStmt && givesUp(cmd.Y) {
			return setsState(cmd.X)
		}
		return setsState(cmd.Y) && !doesWork(cmd.X)
	}
	return false
}

func callSetsState(args []string) bool {
	program, args := args[0], args[1:]
	verb := ""
	if i := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 {
		verb = args[i]
	}
	switch program {
	case "cd", "pushd", "popd", "source", ".", "unset", "setenv", "unsetenv", "deactivate", "wait":
		return true
	case "set", "shopt", "trap":
		return len(args) > 0 // With none, they print.
	case "umask", "ulimit", "alias":
		return verb != ""
	case "exec":
		return len(args) == 0 // It only redirects.
	case "eval":
		return len(args) == 1 && args[0] == Expansion // As in eval "$(conda shell.bash hook)".
	case "module", "spack":
		return slices.Contains([]string{"load", "add", "unload", "rm", "purge", "swap", "switch", "use", "unuse", "restore", "reset"}, verb) ||
			verb == "env" && slices.Contains(args, "activate")
	case "ml":
		return verb != "" && !slices.Contains([]string{"list", "av", "avail", "spider", "show"}, verb)
	case "conda", "mamba", "micromamba", "pyenv":
		return verb == "activate" || verb == "deactivate"
	}
	return false
}
