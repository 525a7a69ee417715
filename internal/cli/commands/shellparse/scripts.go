package shellparse

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var launcher = lazy.Regexp(`^(\.|source|exec|command|xargs|sudo|env|nohup|time|timeout|nice|setsid|stdbuf|mpirun|mpiexec|conda|micromamba|docker|podman|singularity|apptainer|t?csh|python[\d.]*|perl|Rscript)$`)

// Launches reports whether a program runs a file or program that is named among its arguments.
func Launches(program string) bool {
	return IsShell(program) || launcher().MatchString(path.Base(program))
}

// ScriptsOfArgv returns the arguments that may name a script which is run: the
// program, and what follows a shell or the like.
func ScriptsOfArgv(args []string) []string {
	if len(args) == 0 {
		return nil
	}
	if !Launches(args[0]) {
		return args[:1]
	}
	scripts := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if i := CommandArgument(args); i >= 0 {
		if file, err := new(Parser).Parse(args[i]); err == nil {
			scripts = append(scripts, Scripts(file)...)
		}
	}
	return scripts
}

// Scripts is ScriptsOfArgv for each part of a command. It also knows
// "sh <FILE", "cat FILE | sh" and "cd DIRECTORY && ./FILE".
func Scripts(file *syntax.File) (scripts []string) {
	dir := ""
	add := func(names ...string) {
		for _, name := range names {
			if dir != "" && !path.IsAbs(name) {
				name = dir + "/" + name
			}
			scripts = append(scripts, name)
		}
	}
	for node := range syntax.Preorder(file) {
		if pipe, ok := node.(*syntax.BinaryCmd); ok && IsPipe(pipe) && runsOneOf(pipe.X, "cat") {
			if reader := argumentsOf(pipe.Y); len(reader) == 1 && IsShell(reader[0]) {
				add(argumentsOf(pipe.X)[1:]...)
			}
		}
		stmt, ok := node.(*syntax.Stmt)
		if !ok {
			continue
		}
		args := argumentsOf(stmt)
		if len(args) == 2 && args[0] == "cd" {
			dir = args[1]
			continue
		}
		add(ScriptsOfArgv(args)...)
		for _, redirect := range stmt.Redirs {
			if redirect.Op == syntax.RdrIn && len(args) > 0 && Launches(args[0]) {
				add(Text(redirect.Word))
			}
		}
	}
	return scripts
}
