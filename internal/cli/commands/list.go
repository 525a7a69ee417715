package commands

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// defaultRows is how many rows a table has unless the user says.
const defaultRows = 50

type listOptions struct {
	selector
	// filter's Limit is zero for no limit.
	filter dispatch.Filter
	quiet  bool
}

func (a *app) list() *cobra.Command {
	var o listOptions
	cmd := a.command(&cobra.Command{
		Use: "list [ID...]", Aliases: []string{"ls"}, GroupID: taskGroup,
		Short: "List tasks, " + a.ifArvados("or Arvados's containers, ") + "and why each is where it is",
		Long: `List tasks, and why each is where it is. The table has the newest ` + number(defaultRows) + `, oldest
first; --all, --json and --quiet give every match.` + a.ifArvados(`

With Arvados, --state takes one of queued, locked, running, complete and
cancelled, and containers come in order of id.`),
		Example: `  PROGRAM list
  PROGRAM list --tag run7 --state failed
  PROGRAM list --json | jq -r 'select(.exit_code == 3) | .id'` + a.ifArvados(`
  PROGRAM list -config /etc/arvados/config.yml --reason no_suitable_host`),
	}, o.run)
	a.addSelector(cmd, &o.selector)
	addStateFlag(cmd, &o.selector)
	f := cmd.Flags()
	f.StringVar((*string)(&o.filter.Reason), "reason", "", "only those with this `REASON`")
	f.StringVar(&o.filter.Queue, "queue", "", "only those for this `QUEUE`")
	f.StringVar(&o.filter.Host, "host", "", "only those on this `HOST`")
	f.StringVar(&o.filter.Search, "search", "", "only those with `TEXT` in the id, name, job id, command or a tag, in any case")
	f.IntVar(&o.filter.Limit, "limit", 0, "at most this `NUMBER`")
	f.BoolVarP(&o.quiet, "quiet", "q", false, "print only the ids")
	addJSONFlag(cmd, "one object a line,")
	cmd.MarkFlagsMutuallyExclusive("quiet", "json")
	complete(cmd, "reason", cobra.FixedCompletions(asStrings(dispatch.Reasons()), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (o *listOptions) run(ctx context.Context, c *call, ids []string) error {
	switch {
	case o.filter.Limit < 0:
		return errors.New("--limit must not be negative")
	case !c.cmd.Flags().Changed("limit") && !o.all && !o.quiet && !c.json:
		o.filter.Limit = defaultRows
	}
	if c.arvados {
		return o.listContainers(ctx, c, ids)
	}
	o.all = true
	sel, err := c.selection(ctx, o.selector, ids)
	if err != nil {
		return err
	}
	// With a limit, the newest are read and then shown the other way round.
	f := task.Filter{Selection: sel, Newest: o.filter.Limit > 0}
	f.Search = task.Search{Reason: string(o.filter.Reason), Queue: o.filter.Queue, Host: o.filter.Host, Text: o.filter.Search}
	if f.Newest {
		f.Limit = min(o.filter.Limit, task.MaxPage-1) + 1
	}
	return show(c, o, c.queue.All(ctx, f), f.Newest, taskColumns, taskRow)
}

var taskColumns = []string{"ID", "STATE", "REASON", "NAME", "ATTEMPTS", "HOST", "TIME", "PEAK", "COMMAND"}

func taskRow(t task.Task) []string {
	last, attempts := t.Last(), ""
	if last.Number > 1 {
		attempts = number(last.Number)
	}
	return []string{t.ID, stateOf(t), t.Brief(), clip(t.FullName(), 40), attempts, last.Host, runTime(last), size(last.PeakMemory), t.CommandLine()}
}

var containerColumns = []string{"ID", "STATE", "REASON", "FOR", "JOB", "QUEUE", "HOST", "WHY"}

func containerRow(s dispatch.Summary) []string {
	return []string{s.ID, string(s.State), string(s.Reason), ago(s.Since, time.Now()), s.JobID, s.Queue, s.Host, s.Sentence}
}

func (o *listOptions) listContainers(ctx context.Context, c *call, ids []string) error {
	switch {
	case o.narrows() || len(ids) > 0:
		return errors.New("with Arvados, select by --state, --reason, --queue, --host or --search")
	case len(o.states) > 1:
		return errors.New("with Arvados, --state takes one state")
	}
	f := o.filter
	f.State, f.Limit = dispatch.State(strings.ToLower(strings.Join(o.states, ""))), manage.MaxPageSize
	containers := func(yield func(dispatch.Summary, error) bool) {
		for {
			page, err := c.manage.Containers(ctx, f)
			if err != nil {
				yield(dispatch.Summary{}, err)
				return
			}
			for _, s := range page.Containers {
				if !yield(s, nil) {
					return
				}
			}
			if f.After = page.Next; f.After == "" {
				return
			}
		}
	}
	if status, err := c.manage.Status(ctx); err == nil && status.Standby {
		c.note("This dispatcher is on standby, so it knows no containers.")
	}
	return show(c, o, containers, false, containerColumns, containerRow)
}

// show prints items up to the limit, in the form asked for. A row begins with the id.
func show[T any](c *call, o *listOptions, items iter.Seq2[T, error], reverse bool, columns []string, row func(T) []string) error {
	t := newTable(columns...)
	emit := func(item T) (err error) {
		switch {
		case c.json:
			err = c.printJSON(item)
		case o.quiet:
			_, err = fmt.Fprintln(c.out, row(item)[0])
		default:
			t.add(row(item)...)
		}
		return err
	}
	var held []T
	n := 0
	for item, err := range items {
		if err != nil {
			return err
		}
		if n++; o.filter.Limit > 0 && n > o.filter.Limit {
			defer c.note("Only %s are shown; --all shows the rest.", number(o.filter.Limit))
			break
		}
		if reverse {
			held = append(held, item)
		} else if err := emit(item); err != nil {
			return err
		}
	}
	for _, item := range slices.Backward(held) {
		if err := emit(item); err != nil {
			return err
		}
	}
	if n == 0 && !c.json && !o.quiet {
		c.note("Nothing to list.")
	}
	return t.print(c.out)
}
