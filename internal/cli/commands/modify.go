package commands

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (a *app) modify() *cobra.Command {
	var (
		s     selector
		flags settingFlags
	)
	cmd := a.command(&cobra.Command{
		Use: "modify [ID...]", SuggestFor: []string{"bmod", "mod", "bswitch", "btop", "update"}, GroupID: taskGroup,
		Short: "Change the priority, sizes or queue of tasks that have not started",
		Long: `Change the priority, sizes, queue or options of tasks that have not started. A
pending job that no longer fits its task is taken back and submitted anew. A task
that has started is never stopped. An empty value, as in --queue '', undoes a setting.`,
		Example: `  PROGRAM modify --run cohort7 --name 'call.*' --memory 16G --queue long`,
	}, func(ctx context.Context, c *call, ids []string) (err error) {
		m := task.Modify{Settings: flags.given(c.cmd.Flags())}
		if m.Selection, err = c.selection(ctx, s, ids); err != nil {
			return err
		} else if m.Settings == (task.Settings{}) {
			return errors.New("say what to change, as with --priority, --memory or --queue")
		}
		change, err := c.queue.Modify(ctx, m)
		if err != nil {
			return err
		}
		untouched := "started or finished"
		if a.direct {
			untouched = "finished, or with a pod already; cancel those, and retry them with the same flags"
		}
		if err := c.report(m.Selection, change, "Changed", untouched, ""); err != nil {
			return err
		}
		if change.Withdrawn > 0 {
			c.note("Pending jobs taken back, to be submitted anew: %s.", number(change.Withdrawn))
		}
		if change.Started > 0 {
			c.note("Started just before the change, which counts only for a further attempt: %s.", number(change.Started))
		}
		return nil
	})
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	flags.add(cmd.Flags(), a.direct)
	addJSONFlag(cmd, "the counts")
	return cmd
}

// settingFlags are the flags of submit that modify and retry take too.
type settingFlags struct{ task.Request }

func (s *settingFlags) add(f *pflag.FlagSet, direct bool) {
	f.IntVar(&s.Priority, "priority", 0, fmt.Sprintf("a `NUMBER` from -%d to %[1]d; higher goes first", task.MaxPriority))
	f.VarP(cpusFlag{&s.Request}, "cpus", "n", "ask for this `NUMBER` of CPUs from now on")
	f.VarP((*sizeFlag)(&s.Memory), "memory", "M", "ask for this much memory from now on")
	f.VarP((*timeFlag)(&s.TimeLimit), "time", "W", "ask for this time limit from now on")
	f.Var((*sizeFlag)(&s.Scratch), "scratch", "ask for this much temporary disk space from now on")
	f.IntVar(&s.GPUs, "gpus", 0, "ask for this `NUMBER` of GPUs from now on")
	f.StringVarP(&s.Queue, "queue", "q", "", "the scheduler's `QUEUE`")
	f.IntVar(&s.Retries, "retries", 0, "try a failed task again this `NUMBER` of times")
	lsf := lsfFlags(&s.Options)
	lsf.VisitAll(func(flag *pflag.Flag) { flag.Hidden = direct })
	f.AddFlagSet(lsf)
}

// given returns the settings whose flags were given.
func (s *settingFlags) given(f *pflag.FlagSet) task.Settings {
	isEmpty := func(text string) bool { return text == "" }
	s.Resources, s.BsubArgs = slices.DeleteFunc(s.Resources, isEmpty), slices.DeleteFunc(s.BsubArgs, isEmpty)
	return task.Settings{
		Memory: s.Memory, TimeLimit: s.TimeLimit,
		CPUs: ifGiven(f, "cpus", &s.CPUs), MilliCPUs: s.MilliCPUs,
		Scratch: ifGiven(f, "scratch", &s.Scratch), GPUs: ifGiven(f, "gpus", &s.GPUs),
		Priority: ifGiven(f, "priority", &s.Priority), Retries: ifGiven(f, "retries", &s.Retries),
		Queue: ifGiven(f, "queue", &s.Queue), PerHost: ifGiven(f, "per-host", &s.PerHost),
		BsubSettings: task.BsubSettings{
			Project: ifGiven(f, "project", &s.Project), UserGroup: ifGiven(f, "user-group", &s.UserGroup), App: ifGiven(f, "app", &s.App),
			Resources: ifGiven(f, "resources", &s.Resources), BsubArgs: ifGiven(f, "bsub-arg", &s.BsubArgs),
		},
	}
}

func ifGiven[T any](f *pflag.FlagSet, name string, value *T) *T {
	if !f.Changed(name) {
		return nil
	}
	return value
}

func (a *app) forget() *cobra.Command {
	var s selector
	cmd := a.command(&cobra.Command{
		Use: "forget [ID...]", SuggestFor: []string{"remove", "delete", "purge"}, GroupID: taskGroup,
		Short: "Remove finished tasks and their output",
		Long: `Remove finished tasks from the queue for good, with the output that it keeps for
them. The files that they wrote themselves stay. So do unfinished tasks: cancel
those first. The next submit of a run takes a forgotten task for a new one.`,
		Example: `  PROGRAM forget --tag trial --state failed,skipped`,
	}, func(ctx context.Context, c *call, ids []string) error {
		sel, err := c.selection(ctx, s, ids)
		if err != nil {
			return err
		}
		change, err := c.queue.Forget(ctx, sel)
		if err != nil {
			return err
		}
		return c.report(sel, change, "Forgot", "unfinished", "")
	})
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	addJSONFlag(cmd, "the counts")
	return cmd
}
