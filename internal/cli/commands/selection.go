package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// maxIDs keeps a selection within the size of a request's URL.
const maxIDs = 2000

var errNoMatch = errors.New("no task matches")

// selector holds the flags that pick tasks.
type selector struct {
	tags, states []string
	name, run    string
	batch        int64
	last, all    bool
}

func (a *app) addSelector(cmd *cobra.Command, s *selector) {
	f := cmd.Flags()
	f.StringArrayVarP(&s.tags, "tag", "t", nil, "tasks with this `TAG` (repeat it to need several)")
	f.StringVar(&s.name, "name", "", "tasks with this `NAME` or NAME[INDEX]; end it with * for all that start so")
	f.StringVar(&s.run, "run", "", "the tasks of the run with this `NAME`")
	f.Int64Var(&s.batch, "batch", 0, "the tasks of one submit, by its `NUMBER`")
	f.BoolVar(&s.last, "last", false, "the tasks of the latest submit")
	f.BoolVar(&s.all, "all", false, "every task")
	cmd.MarkFlagsMutuallyExclusive("batch", "last")
	cmd.ValidArgsFunction = a.completeIDs
	complete(cmd, "tag", a.completeTags)
	complete(cmd, "run", a.completeRuns)
}

func addStateFlag(cmd *cobra.Command, s *selector) {
	states := append(asStrings(task.States()), string(task.Retired), "unfinished")
	cmd.Flags().StringSliceVar(&s.states, "state", nil, "only those in these `STATES`: "+strings.Join(states, ", "))
	complete(cmd, "state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
}

// narrows reports whether a flag that only the built-in queue knows was given.
func (s selector) narrows() bool {
	return len(s.tags) > 0 || s.name+s.run != "" || s.batch != 0 || s.last
}

// selection turns ids and flags into a selection. It refuses an empty one, so
// that a script's unset variable never means every task.
func (c *call) selection(ctx context.Context, s selector, ids []string) (task.Selection, error) {
	sel := task.Selection{IDs: ids, Tags: s.tags, Name: s.name, Batch: s.batch, Run: s.run, All: s.all}
	if prefix, ok := strings.CutSuffix(s.name, "*"); ok {
		sel.Name, sel.NamePrefix = "", prefix
	}
	for _, state := range s.states {
		if state = strings.ToLower(state); state == "unfinished" {
			sel.States = append(sel.States, task.Unfinished()...)
		} else {
			sel.States = append(sel.States, task.State(state))
		}
	}
	switch {
	case c.arvados:
		return sel, errNoQueue
	case c.cmd.Flags().Changed("name") && sel.Name+sel.NamePrefix == "":
		return sel, errors.New("--name must not be empty")
	case c.cmd.Flags().Changed("run") && s.run == "":
		return sel, errors.New("--run must not be empty")
	case c.cmd.Flags().Changed("batch") && s.batch < 1:
		return sel, errors.New("--batch must be 1 or more")
	case len(ids) == 0 && len(s.states) == 0 && !s.narrows() && !s.all:
		return sel, errors.New("say which tasks: ids, --tag TAG, --run NAME, --last or --all")
	case len(ids) > maxIDs:
		return sel, fmt.Errorf("a command takes at most %d ids; use --tag or --batch", maxIDs)
	}
	if err := sel.Validate(); err != nil {
		return sel, err
	}
	if s.last {
		last, err := c.lastTask(ctx)
		if err != nil {
			return sel, err
		}
		sel.Batch = last.Batch
	}
	return c.resolveElement(ctx, sel)
}

var elementName = lazy.Regexp(`^(.*)\[[1-9]\d*\]$`)

// resolveElement turns a name such as align[3] into the ids of those elements of
// arrays, since the service selects by no index. Tasks of that very name win.
func (c *call) resolveElement(ctx context.Context, sel task.Selection) (task.Selection, error) {
	match := elementName().FindStringSubmatch(sel.Name)
	if match == nil {
		return sel, nil
	}
	literal := task.Filter{Selection: sel, Limit: 1}
	literal.States = nil // What a name means does not change as tasks go on.
	if page, err := c.queue.List(ctx, literal); err != nil || len(page.Tasks) > 0 {
		return sel, err
	}
	elements := task.Filter{Selection: sel, Search: task.Search{Text: sel.Name}}
	elements.Name = match[1]
	var ids []string
	for t, err := range c.queue.All(ctx, elements) {
		if err != nil {
			return sel, err
		}
		if t.FullName() == sel.Name {
			ids = append(ids, t.ID)
		}
	}
	if len(ids) > maxIDs {
		return sel, fmt.Errorf("more than %d arrays have that element; add --tag, --run or --batch", maxIDs)
	}
	if len(ids) > 0 { // Else the name stays, and matches nothing.
		sel.IDs, sel.Name = ids, ""
	}
	return sel, nil
}

// suggestName adds to the error for an argument that is no task's id, since it may be a name.
func suggestName(cmd *cobra.Command, args []string, err error) error {
	refusal, ok := errors.AsType[*task.Error](err)
	if !ok || refusal.Code != task.NotFound || cmd.Flag("name") == nil || cmd.Name() == "submit" {
		return err
	}
	for _, arg := range args {
		if strings.HasSuffix(refusal.Message, strconv.Quote(arg)) {
			return fmt.Errorf("%w; if that is a task's name, say --name %s", err, terminal.ShellLine([]string{arg}))
		}
	}
	return err
}

func (c *call) lastTask(ctx context.Context) (task.Task, error) {
	page, err := c.queue.List(ctx, task.Filter{Newest: true, Limit: 1})
	if err != nil || len(page.Tasks) == 0 {
		return task.Task{}, cmp.Or(err, errNoMatch)
	}
	return page.Tasks[0], nil
}

// arguments is the inverse of selection, less the states, for hints.
func arguments(sel task.Selection) []string {
	args := slices.Clone(sel.IDs)
	if sel.Run != "" {
		args = append(args, "--run", sel.Run)
	}
	for _, tag := range sel.Tags {
		args = append(args, "--tag", tag)
	}
	if sel.Name != "" {
		args = append(args, "--name", sel.Name)
	} else if sel.NamePrefix != "" {
		args = append(args, "--name", sel.NamePrefix+"*")
	}
	if sel.Batch != 0 {
		args = append(args, "--batch", strconv.FormatInt(sel.Batch, 10))
	}
	if len(args) == 0 {
		return []string{"--all"}
	}
	return args
}

// hint returns the command line that applies a command to a selection.
func (c *call) hint(command string, sel task.Selection, more ...string) string {
	return c.again(slices.Concat([]string{command}, arguments(sel), more)...)
}
