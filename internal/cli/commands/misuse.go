package commands

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// SuggestFlag adds to the error for an unknown flag what was probably meant.
func SuggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || len(unknown.GetSpecifiedName()) < 2 {
		return err
	}
	name, meant := unknown.GetSpecifiedName(), ""
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		near := strings.HasPrefix(f.Name, name) || strings.HasPrefix(name, f.Name) || levenshtein.ComputeDistance(f.Name, name) <= len(name)/3
		if near && !f.Hidden && meant == "" {
			meant = f.Name
		}
	})
	if cmd.Flag("state") != nil && (task.Selection{States: []task.State{task.State(name)}}).Validate() == nil {
		meant = "state " + name
	}
	if meant == "" {
		return err
	}
	return fmt.Errorf("%w; did you mean --%s?", err, meant)
}

// suggestForSubmit also knows the habits of bsub's users.
func (a *app) suggestForSubmit(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	switch {
	case !ok:
	case cmd.Flags().NArg() > 0 && cmd.Flags().Arg(0) != "-":
		return missingDashes(append(cmd.Flags().Args(), "..."))
	case len(unknown.GetSpecifiedName()) == 1 && !a.direct:
		return fmt.Errorf("%w; give bsub's other options word by word, as in --bsub-arg=-m --bsub-arg=HOST", err)
	}
	return SuggestFlag(cmd, err)
}

// missingDashes is the error for arguments that do not follow "--".
func missingDashes(args []string) error {
	line := terminal.ShellLine(args)
	if hint := misreadCondition(args[0]); hint != "" {
		return errors.New(hint)
	}
	if len(args) == 1 && hasDirectives(args[0]) {
		return fmt.Errorf("that is a job script, and for its #BSUB lines to count, use: submit --script %s", line)
	}
	if info, err := os.Stat(args[0]); err == nil && len(args) == 1 && info.Mode().IsRegular() {
		return fmt.Errorf("to queue each line of that file, say submit --file %s; to run it, submit -- %[1]s", line)
	}
	return fmt.Errorf("put -- before the command, so that its options stay its own: submit -- %s", line)
}

// misreadCondition explains a stray argument, if it is a condition for bsub's -w.
func misreadCondition(arg string) string {
	switch {
	case strings.HasPrefix(arg, "done("):
		return "-w is short for --wait here; for bsub's -w 'done(ID)', say --after ID"
	case strings.HasPrefix(arg, "ended("):
		return "-w is short for --wait here; for bsub's -w 'ended(ID)', say --after-any ID"
	}
	return ""
}

// misreadOption explains a stray argument, if it is the value of an option of
// bsub's whose second letter was taken for the value of a flag, as in -oo FILE.
func misreadOption(o *submitOptions) string {
	switch {
	case o.OutputFile == "o":
		return "for bsub's -oo FILE, say -o FILE --overwrite"
	case o.Name == "d":
		return "for bsub's -Jd TEXT, say -J TEXT: a task's name is its job's description"
	}
	return ""
}
