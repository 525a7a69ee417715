package commands

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (a *app) pause() *cobra.Command {
	return a.serviceOrTasks(&cobra.Command{
		Use: "pause [ID...]", SuggestFor: []string{"hold", "bstop"},
		Short: "Stop submitting new jobs, or hold back some tasks",
		Long: `With no selection, stop submitting new jobs. Those already submitted run on, results
are recorded and cancelled work is killed. The service stays paused across a restart.

With ids or a selection, keep those tasks from starting until they are resumed. Jobs
that pend in LSF are taken back, and those that run go on. Later submits are not paused.`,
		Example: `  PROGRAM pause
  PROGRAM pause --tag run7 --name 'call.*'`,
	}, func(ctx context.Context, c *call) error {
		return c.confirm(c.manage.Pause(ctx), "Paused. Jobs already submitted run on. To go on: "+c.again("resume"))
	}, a.pauseTasks)
}

func (a *app) resume() *cobra.Command {
	return a.serviceOrTasks(&cobra.Command{
		Use:   "resume [ID...]",
		Short: "Submit new jobs again after a pause, or let paused tasks go on",
		Long: `With no selection, end the pause of the service. With ids or a selection, end the
pause of those tasks. Neither ends the other kind of pause.`,
		Example: `  PROGRAM resume
  PROGRAM resume --tag run7`,
	}, resumeService, resumeTasks)
}

// serviceOrTasks makes a command that acts on the whole service, unless it is
// given a selection. A flag with an empty value counts as one, and is refused.
func (a *app) serviceOrTasks(cmd *cobra.Command, onService func(context.Context, *call) error,
	onTasks func(context.Context, *call, task.Selection) error) *cobra.Command {
	var s selector
	cmd.GroupID = serviceGroup
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	var selecting []*pflag.Flag
	cmd.Flags().VisitAll(func(f *pflag.Flag) { selecting = append(selecting, f) })
	addJSONFlag(cmd, "a selection's counts")
	return a.command(cmd, func(ctx context.Context, c *call, ids []string) error {
		selects := len(ids) > 0
		for _, f := range selecting {
			selects = selects || f.Changed
		}
		if !selects && c.json {
			return errors.New("--json needs a selection of tasks")
		} else if !selects {
			return onService(ctx, c)
		}
		sel, err := c.selection(ctx, s, ids)
		if err != nil {
			return err
		}
		return onTasks(ctx, c, sel)
	})
}

func (a *app) pauseTasks(ctx context.Context, c *call, sel task.Selection) error {
	change, err := c.queue.Pause(ctx, sel)
	if err != nil {
		return err
	}
	if err := c.report(sel, change, "Paused", "finished or paused already", ""); err != nil || change.Changed == 0 {
		return err
	}
	sel.States = nil                       // The tasks have just left those states.
	p, _ := c.queue.Progress(ctx, sel, "") // The pause stands all the same.
	if n := p.Counts[task.Running]; n > 0 {
		c.note("What has started runs on: %s.", count(n, "task"))
	}
	if n := p.Counts[task.Submitted]; n > 0 && a.direct {
		c.note("What has a pod already will start all the same: %s.", count(n, "task"))
	}
	c.note("To go on: %s", c.hint("resume", sel))
	return nil
}

func resumeTasks(ctx context.Context, c *call, sel task.Selection) error {
	change, err := c.queue.Resume(ctx, sel)
	if err == nil {
		err = c.report(sel, change, "Resumed", "not paused", "")
	}
	if err == nil {
		c.warnOfTrouble(ctx)
	}
	return err
}

func resumeService(ctx context.Context, c *call) error {
	if err := c.confirm(c.manage.Resume(ctx), "Resumed."); err != nil || c.arvados {
		return err
	}
	p, _ := c.queue.Progress(ctx, task.Selection{}, "") // The resume stands all the same.
	for _, why := range p.Waits {
		if why.Reason == dispatch.ReasonPaused {
			c.note("Some tasks have a pause of their own. To end that too: %s", c.again("resume", "--all"))
		}
	}
	return nil
}
