package commands

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

func (a *app) runs() *cobra.Command {
	var all bool
	cmd := a.command(&cobra.Command{
		Use: "runs [NAME]", GroupID: taskGroup, Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeRuns,
		Short: "List runs and batches, and how far each has come",
		Long: `List runs, and the batches that belong to none, and how far each has come.
The table has the latest ` + number(defaultRows) + `, oldest first; --all and --json give every one.`,
		Example: `  PROGRAM runs
  PROGRAM runs cohort7 --json | jq '.counts.failed // 0'`,
	}, func(ctx context.Context, c *call, names []string) error {
		if c.arvados {
			return errNoQueue
		}
		f := task.RunFilter{Run: strings.Join(names, ""), Limit: defaultRows}
		if all = all || c.json; all {
			f.Limit = task.MaxPage
		}
		page, err := c.queue.Runs(ctx, f)
		runs := page.Runs
		for f.After = page.Next; err == nil && all && f.After != ""; f.After = page.Next {
			page, err = c.queue.Runs(ctx, f)
			runs = append(runs, page.Runs...)
		}
		switch {
		case err != nil:
			return err
		case len(runs) == 0 && f.Run != "":
			return fmt.Errorf("there is no run named %q", f.Run)
		case len(runs) == 0 && !c.json:
			c.note("Nothing to list.")
		case f.After != "":
			defer c.note("Only %s are shown; --all shows the rest.", number(defaultRows))
		}
		return c.showRuns(runs)
	})
	cmd.Flags().BoolVar(&all, "all", false, "every one")
	addJSONFlag(cmd, "one object a line,")
	return cmd
}

// showRuns takes the latest first, and shows it last.
func (c *call) showRuns(runs []task.Run) error {
	t := newTable("RUN", "BATCH", "AGE", "TASKS", "DONE", "PROGRESS", "FIRST TASK")
	for _, r := range slices.Backward(runs) {
		if c.json {
			if err := c.printJSON(r); err != nil {
				return err
			}
			continue
		}
		total := r.Counts.Sum()
		done := fmt.Sprintf("%d%%", 100*(total-r.Counts.Sum(task.Unfinished()...))/max(total, 1))
		t.add(clip(r.Name, 40), strconv.FormatInt(r.Batch, 10), ago(r.CreatedAt, time.Now()), number(total), done, tally(r.Counts, task.States()...), r.Label)
	}
	return t.print(c.out)
}

func (a *app) completeRuns(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.offer(prefix, func(ctx context.Context, s *service) (names []string) {
		page, _ := s.queue.Runs(ctx, task.RunFilter{Limit: task.MaxPage})
		for _, r := range page.Runs {
			if r.Name != "" {
				names = append(names, r.Name)
			}
		}
		return names
	})
}

// addRunFlags adds the flags of submit for runs and dependencies.
func (a *app) addRunFlags(cmd *cobra.Command, o *submitOptions) {
	f := cmd.Flags()
	f.StringArrayVar(&o.After, "after", nil, "run only once this `TASK` has succeeded: an id, or a name in the file or run, in which * is any text (repeatable)")
	f.StringArrayVar(&o.AfterTag, "after-tag", nil, "run only once all tasks with this `TAG` have succeeded (repeatable)")
	f.StringArrayVar(&o.AfterAny, "after-any", nil, "like --after, but run however that `TASK` ends (repeatable)")
	f.StringVar(&o.runName, "run", "", "add to the run with this `NAME`, and queue only what is new, changed or failed, and what comes after that")
	f.BoolVar(&o.prune, "prune", false, "retire the tasks of the run that this submit leaves out")
	complete(cmd, "after", a.completeIDs)
	complete(cmd, "after-any", a.completeIDs)
	complete(cmd, "after-tag", a.completeTags)
	complete(cmd, "run", a.completeRuns)
}

func (o *submitOptions) checkRun(c *call) error {
	switch {
	case c.cmd.Flags().Changed("run") && o.runName == "":
		return errors.New("--run must not be empty")
	case o.prune && o.runName == "":
		return errors.New("--prune needs --run NAME")
	}
	return nil
}

// describeChange words what a submit does to its run. The verb is for what runs.
func describeChange(run string, change task.RunChange, verb string) string {
	list := func(counts ...string) string {
		return strings.Join(slices.DeleteFunc(counts, func(s string) bool { return s == "" }), ", ")
	}
	some := func(n int, what string) string {
		if n == 0 {
			return ""
		}
		return number(n) + " " + what
	}
	text := "nothing to do."
	if change.ToRun() > 0 {
		text = fmt.Sprintf("%s %s (%s).", verb, count(change.ToRun(), "task"),
			list(some(change.New, "new"), some(change.Changed, "changed"), some(change.Failed, "failed"), some(change.Dependent, "after those")))
	} else if change.Updated+change.Pruned+change.Unfinished > 0 {
		text = "nothing to queue."
	}
	rest := list(some(change.Unchanged, "unchanged"), some(change.Updated, "updated"), some(change.LeftOut, "left out"), some(change.Pruned, "pruned"))
	if rest != "" {
		text += " Others: " + rest + "."
	}
	return "Run " + terminal.Harmless(run) + ": " + text
}

// acknowledgeRun says what a submit did to its run, and what is amiss with what it left out.
func (o *submitOptions) acknowledgeRun(c *call, change task.RunChange, sel task.Selection) {
	text := describeChange(o.runName, change, "queued")
	if change.ToRun()+change.Unfinished > 0 && !o.wait && !o.follow {
		text += " To watch: " + c.hint("wait", sel)
	}
	c.note("%s", text)
	if change.LeftOutUnsuccessful > 0 {
		c.note("Of the tasks left out, %s did not succeed, and the run still counts them. To drop all that a submit leaves out, add --prune.",
			number(change.LeftOutUnsuccessful))
	}
}

// showDifferences is the dry run of a run.
func (c *call) showDifferences(p task.Preview) error {
	t := newTable("NAME", "ID", "WHAT", "WHY")
	t.whole = true
	for _, d := range p.Differences {
		if !c.json {
			t.add(d.Name, d.ID, string(d.Kind), d.Why)
		} else if err := c.printJSON(d); err != nil {
			return err
		}
	}
	if len(p.Differences) == task.MaxDifferences {
		defer c.note("These are the first %s.", number(task.MaxDifferences))
	}
	return t.print(c.out)
}
