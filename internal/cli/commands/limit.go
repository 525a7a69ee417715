package commands

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// noLimit stands in place of a number for a limit that is lifted.
const noLimit = "none"

func (a *app) limit() *cobra.Command {
	cmd := a.command(&cobra.Command{
		Use: "limit [NAME[=N]...]", Aliases: []string{"limits"}, GroupID: taskGroup,
		Short: "List or change the limits on how many tasks are under way at once",
		Long: `List the limits that submit's --limit names, or make or change some. A limit lets
at most N of its tasks be queued, pend or run at once. A lower number stops no job
that is already submitted. NAME=none lifts a limit.

The limit of an array, as in --array 1-100%10, is named batch:NUMBER.`,
		Example: `  PROGRAM limit
  PROGRAM limit database=8 batch:12=none`,
	}, func(ctx context.Context, c *call, args []string) error {
		if c.arvados {
			return errNoQueue
		}
		change, names, err := limitChange(args)
		if err != nil {
			return err
		}
		var all task.Limits
		if len(change.Set)+len(change.Lift) > 0 {
			all, err = c.queue.ChangeLimits(ctx, change)
		} else {
			all, err = c.queue.Limits(ctx)
		}
		if err != nil {
			return err
		}
		return c.showLimits(all.Limits, names, change)
	})
	addJSONFlag(cmd, "one limit a line,")
	return cmd
}

// limitChange returns what the arguments ask to change, and all the names in them.
func limitChange(args []string) (change task.LimitChange, names []string, err error) {
	change.Set = map[string]int{}
	for _, arg := range args {
		text, lift := strings.CutSuffix(arg, "="+noLimit)
		name, most, err := task.ParseLimit(text)
		switch {
		case err != nil:
			return change, nil, err
		case lift && most > 0:
			return change, nil, fmt.Errorf("%q: say NAME=N or NAME=%s", arg, noLimit)
		case slices.Contains(names, name):
			return change, nil, fmt.Errorf("the limit %s is given twice", name)
		case lift:
			change.Lift = append(change.Lift, name)
		case most > 0:
			change.Set[name] = most
		}
		names = append(names, name)
	}
	return change, names, nil
}

// showLimits prints the limits with those names, or all if there are no names.
func (c *call) showLimits(limits []task.Limit, names []string, change task.LimitChange) error {
	if len(names) > 0 {
		all := limits
		limits = nil
		for _, name := range names {
			i := slices.IndexFunc(all, func(l task.Limit) bool { return l.Name == name })
			switch {
			case i >= 0:
				limits = append(limits, all[i])
			case change.Set[name] > 0 || slices.Contains(change.Lift, name): // It is too idle to be listed.
				limits = append(limits, task.Limit{Name: name, Most: change.Set[name]})
			default:
				return fmt.Errorf("there is no limit named %s", name)
			}
		}
	}
	t := newTable("NAME", "LIMIT", "UNDER WAY", "WAITING")
	for _, l := range limits {
		most := noLimit
		if l.Most > 0 {
			most = number(l.Most)
		}
		if !c.json {
			t.add(l.Name, most, humanize.Comma(int64(l.Taken)), humanize.Comma(int64(l.Waiting)))
		} else if err := c.printJSON(l); err != nil {
			return err
		}
		if change.Set[l.Name] > 0 && l.Taken+l.Waiting == 0 {
			c.note("No task has the limit %s at present. Tasks get it by submit's --limit.", l.Name)
		}
	}
	if len(limits) == 0 && !c.json {
		c.note("No limit is set. Tasks get one by submit's --limit NAME=N.")
	}
	return t.print(c.out)
}
