package commands

import (
	"errors"
	"iter"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// source is where a batch's tasks come from. Each kind has a file of its own.
type source struct {
	// file names the source in errors. It is empty for a command given as arguments.
	file string
	// entries can be ranged over once. An error comes last, and voids the batch.
	entries iter.Seq2[entry, error]
}

// entry is one task of a source.
type entry struct {
	task.Request
	// line is where the source's file asks for it, or 0 if no one line does.
	line int
}

// only returns the entries of a source that has one task.
func only(r task.Request) iter.Seq2[entry, error] {
	return func(yield func(entry, error) bool) { yield(entry{Request: r}, nil) }
}

// source chooses the source that the flags and the arguments name. It may add
// to the batch what all of that source's tasks share.
func (o *submitOptions) source(c *call, args []string, batch *task.Batch) (source, error) {
	dash := c.cmd.ArgsLenAtDash()
	if o.script != "" && (len(args) == 0 || dash == 0) {
		return o.scriptSource(c, args, batch)
	}
	if o.file == "" && dash < 0 && slices.Equal(args, []string{"-"}) {
		o.file, args = "-", nil
	}
	switch {
	case len(args) > 0 && dash != 0 && misreadOption(o) != "":
		return source{}, errors.New(misreadOption(o))
	case o.script != "" && len(args) > 0 && misreadCondition(args[0]) != "":
		return source{}, errors.New(misreadCondition(args[0]))
	case o.script != "":
		return source{}, errors.New("put -- before the script's arguments")
	case o.file != "" && o.array.given():
		return source{}, errArrayOfMany
	case o.each != "" && (o.file != "" || len(args) == 0):
		return source{}, errors.New("--each needs a command after --, with {column} where each row's cell goes")
	case o.each != "" && dash == 0:
		return o.eachSource(c.cmd.InOrStdin(), args), nil
	case o.file != "" && len(args) > 0:
		return source{}, errors.New("give either --file or a command, not both")
	case o.file != "":
		return o.fileSource(c.cmd.InOrStdin()), nil
	case len(args) == 0 && stdinHasDirectives(c.cmd.InOrStdin()):
		return source{}, errors.New("standard input is a job script, and for its #BSUB lines to count, use: submit --script FILE")
	case len(args) == 0:
		return source{}, errors.New("nothing to submit: give a command after --, --file FILE or --script FILE")
	case dash != 0:
		return source{}, missingDashes(args)
	}
	if stdinHasDirectives(c.cmd.InOrStdin()) {
		o.cautions.add("a task does not get this standard input, and the #BSUB lines in it will not count; use: submit --script FILE")
	}
	return o.commandSource(args, batch), nil
}
