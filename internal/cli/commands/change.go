package commands

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

func (a *app) cancel() *cobra.Command {
	var s selector
	cmd := a.command(&cobra.Command{
		Use: "cancel [ID...]", SuggestFor: []string{"kill", "bkill", "rm"}, GroupID: taskGroup,
		Short: "Cancel tasks, " + a.ifArvados("or Arvados's containers, ") + "and kill their jobs",
		Long: `Cancel tasks. Their jobs are killed until they are gone.
Tasks that come after a cancelled one are skipped.` + a.ifArvados(`

It also cancels Arvados's containers, for which Arvados may start a replacement.
To stop the work for good, cancel its container request in Arvados.`),
		Example: `  PROGRAM cancel k3f9x2ab-7q
  PROGRAM cancel --tag run7 --state waiting,queued,submitted`,
	}, func(ctx context.Context, c *call, ids []string) error {
		if c.arvados {
			return c.cancelContainers(ctx, s, ids)
		}
		sel, err := c.selection(ctx, s, ids)
		if err != nil {
			return err
		}
		change, err := c.queue.Cancel(ctx, sel)
		if err != nil {
			return err
		}
		return c.report(sel, change, "Cancelled", "already finished or cancelled", "skipped")
	})
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	addJSONFlag(cmd, "the counts")
	return cmd
}

func (c *call) cancelContainers(ctx context.Context, s selector, ids []string) error {
	if len(ids) == 0 || s.narrows() || s.all || len(s.states) > 0 {
		return errors.New("with Arvados, cancel takes only the ids of containers")
	}
	change := task.Change{Matched: len(ids)}
	var failures []error
	for _, id := range ids {
		if err := c.manage.Cancel(ctx, id); err != nil {
			failures = append(failures, fmt.Errorf("cannot cancel %s: %w", terminal.Harmless(id), err))
			continue
		}
		if change.Changed++; !c.json {
			fmt.Fprintf(c.out, "Cancelled %s.\n", id)
		}
	}
	if change.Changed > 0 {
		c.note("Warning: Arvados may start a replacement. To stop the work for good, cancel its container request in Arvados.")
	}
	if c.json {
		failures = append(failures, c.printJSON(change))
	}
	return errors.Join(failures...)
}

func (a *app) retry() *cobra.Command {
	var (
		s     selector
		r     task.Retry
		flags settingFlags
		wait  bool
	)
	cmd := a.command(&cobra.Command{
		Use: "retry [ID...]", GroupID: taskGroup,
		Short: "Queue failed, cancelled and skipped tasks again",
		Long: `Queue failed, cancelled and skipped tasks again, with the tasks that were skipped
because of them. They keep their ids and their earlier attempts. Tasks that
succeeded or have not finished are left alone, and so are those that a newer task
of the same name has replaced.

A task runs as it was submitted: from the stored copy of a --script, and with the
command and environment of that time. After editing a script or a task file, submit
it again instead. With submit --run, that queues only what is changed or failed.

With --succeeded, the selected tasks that succeeded run again too, and so does all
that comes after the selected tasks. Any of that which is running is stopped first.

--wait waits for the selected tasks, and with --succeeded and --run for the whole run.
Replaced tasks that were left alone count only if nothing else is selected.`,
		Example: `  PROGRAM retry --tag run7 --wait
  PROGRAM retry k3f9x2ab-7q --memory 64G
  PROGRAM retry --run cohort7 --name align.S12 --succeeded`,
	}, func(ctx context.Context, c *call, ids []string) (err error) {
		r.Settings = flags.given(c.cmd.Flags())
		if r.Selection, err = c.selection(ctx, s, ids); err != nil {
			return err
		}
		change, err := c.queue.Retry(ctx, r)
		if err != nil {
			return err
		}
		if err := c.reportRetry(r, change); err != nil {
			return err
		}
		c.warnOfSkipped(ctx, r.Selection)
		if !wait {
			c.warnOfTrouble(ctx)
			return nil
		}
		r.States = nil                  // The tasks have just left those states.
		if r.Succeeded && r.Run != "" { // What comes after them is under way too.
			r.Selection = task.Selection{Run: r.Run}
		}
		replaced, err := c.replacedFailures(ctx, r.Selection)
		if err != nil {
			return err
		}
		return c.awaitExcept(ctx, r.Selection, replaced, showBar)
	})
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	f := cmd.Flags()
	f.BoolVar(&r.Succeeded, "succeeded", false, "also redo those that succeeded, and all that comes after")
	f.BoolVar(&r.Replaced, "replaced", false, "also retry those that a newer task of the same name has replaced")
	flags.add(f, a.direct)
	f.BoolVarP(&wait, "wait", "w", false, "then wait, as the wait command does")
	addJSONFlag(cmd, "the counts")
	return cmd
}

func (c *call) reportRetry(r task.Retry, change task.Change) error {
	untouched := "succeeded, unfinished or still skipped"
	if r.Succeeded {
		untouched = "unfinished"
	}
	if change.Replaced > 0 {
		untouched = "replaced, " + untouched
		defer c.note("Not retried: %s that newer tasks of the same name have replaced. To run the old commands all the same, add --replaced.", count(change.Replaced, "task"))
	}
	return c.report(r.Selection, change, "Queued again:", untouched, "queued again")
}

// replacedFailures returns the ids of the unsuccessful tasks that newer ones have replaced.
func (c *call) replacedFailures(ctx context.Context, sel task.Selection) (map[string]bool, error) {
	sel.States = task.Unsuccessful()
	ids := map[string]bool{}
	for t, err := range c.queue.All(ctx, task.Filter{Selection: sel}) {
		if err != nil {
			return nil, err
		} else if t.ReplacedBy != "" {
			ids[t.ID] = true
		}
	}
	return ids, nil
}

// warnOfSkipped names a task that a retry could not bring back, and why.
func (c *call) warnOfSkipped(ctx context.Context, sel task.Selection) {
	if len(sel.States) > 0 && !slices.Contains(sel.States, task.Skipped) {
		return
	}
	sel.States = []task.State{task.Skipped}
	page, _ := c.queue.List(ctx, task.Filter{Selection: sel, Limit: 1}) // The retry stands all the same.
	for _, t := range page.Tasks {
		if t.ReplacedBy == "" {
			c.note("%s is still skipped: %s", t.ID, sentence(t.Explanation))
		}
	}
}

// report says what was done, why the other tasks were not touched, and what
// became of those that come after.
func (c *call) report(sel task.Selection, change task.Change, done, untouched, dependents string) error {
	switch {
	case change.Matched == 0 && !sel.All && len(sel.States) == 0:
		return errNoMatch
	case c.json:
		return c.printJSON(change)
	}
	line := fmt.Sprintf("%s %s.", done, count(change.Changed, "task"))
	if n := change.Matched - change.Changed; n > 0 {
		line += fmt.Sprintf(" Left alone: %s (%s).", number(n), untouched)
	}
	if change.Dependents > 0 {
		line += fmt.Sprintf(" Dependent tasks %s: %s.", dependents, number(change.Dependents))
	}
	_, err := fmt.Fprintln(c.out, line)
	return err
}
