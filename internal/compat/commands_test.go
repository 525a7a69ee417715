package compat

import (
	"go/ast"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/cloudcli"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/kubecli"
)

// fakelsfWords says which declarations read fakelsf's command lines.
var fakelsfWords = []struct{ pkg, declaration, prefix string }{
	{"cmd/fakelsf", "dispatch", "fakelsf "},
	{"cmd/fakelsf", "parseFlags", "fakelsf run --"},
	{"cmd/fakelsf", "parseFlags", "fakelsf serve --"},
	{"cmd/fakelsf", "addHosts", "fakelsf run --host "},
	{"cmd/fakelsf", "addQueue", "fakelsf run --queue "},
	{"cmd/fakelsf", "quirks", "fakelsf run --quirk "},
	{"fakelsf", "programs", "fakelsf answers as "},
	{"fakelsf", "obey", "fakectl "},
	{"fakelsf", "obeyOnJob", "fakectl "},
	{"fakelsf", "injectFromShell", "fakectl inject --"},
}

func commands(t *tree, f *facts) error {
	f.addCommand(cli.Root(cli.LSF()))
	f.addCommand(cli.Root(kubecli.Program()))
	f.addCommand(cloudcli.Root())
	for _, w := range fakelsfWords {
		for _, word := range t.source(w.pkg).words(w.declaration) {
			f.addf("%s%s", w.prefix, word)
		}
	}
	return nil
}

// addCommand adds hidden commands and flags too: unit files and pending jobs use them.
func (f *facts) addCommand(cmd *cobra.Command) {
	path := cmd.CommandPath()
	f.addf("%s", path)
	for _, alias := range cmd.Aliases {
		f.addf("%s %s", cmd.Parent().CommandPath(), alias)
	}
	add := func(flag *pflag.Flag) {
		takes := "takes a value"
		if flag.NoOptDefVal != "" {
			takes = "switch"
		}
		f.addf("%s --%s: %s", path, flag.Name, takes)
		if flag.Shorthand != "" {
			f.addf("%s -%s: short for --%s", path, flag.Shorthand, flag.Name)
		}
	}
	if !cmd.HasParent() {
		cmd.InitDefaultVersionFlag()
		cmd.InitDefaultCompletionCmd()
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, sub := range cmd.Commands() {
		f.addCommand(sub)
	}
}

// variable matches NAME or NAME=... of ours, Arvados's or an LSF job's, and the
// suffix that follows a program's name.
var variable = regexp.MustCompile(`^((?:LSF_DISPATCH|KUBE_DISPATCH|ARVADOS|FAKELSF|LSB)_[A-Z_]+|_STATE_DIR)(?:=|$)`)

// environment lists the variables that are read, or set for jobs.
func environment(t *tree, f *facts) error {
	for _, s := range t.sources {
		user := "the service"
		if within(s.name, "fakelsf", "cmd/fakelsf") {
			user = "fakelsf"
		}
		add := func(name string) {
			if strings.HasPrefix(name, "_") {
				name = "PROGRAM" + name
			}
			f.addf("%s, in %s", name, user)
		}
		s.walk(func(_ string, n ast.Node) {
			if m := variable.FindStringSubmatch(s.text(n)); m != nil {
				add(m[1])
			}
			if call, ok := n.(*ast.CallExpr); ok && readsVariable(call.Fun) {
				if name := s.text(call.Args[len(call.Args)-1]); name != "" {
					add(name)
				}
			}
		})
	}
	return nil
}

func readsVariable(function ast.Expr) bool {
	if selector, ok := function.(*ast.SelectorExpr); ok {
		if from, ok := selector.X.(*ast.Ident); ok && from.Name == "jobenv" {
			return selector.Sel.Name == "Get"
		}
		function = selector.Sel
	}
	name, ok := function.(*ast.Ident)
	return ok && (strings.EqualFold(name.Name, "getenv") || name.Name == "LookupEnv")
}
