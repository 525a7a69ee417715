package commands

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

type logOptions struct {
	follow                 bool
	stdout, stderr, report bool
	attempt                int
}

func (a *app) logs() *cobra.Command {
	var (
		s selector
		o logOptions
	)
	cmd := a.command(&cobra.Command{
		Use: "logs [ID...]", GroupID: taskGroup,
		Short: "Show what tasks printed",
		Long: `Show what tasks printed, byte for byte: their standard output on standard
output, and their standard error on standard error. Several tasks come one
after the other in order of submission, each named on standard error.`,
		Example: `  PROGRAM logs --last --follow
  PROGRAM logs k3f9x2ab-7q > result.txt
  PROGRAM logs --tag run7 --state failed --stderr`,
	}, func(ctx context.Context, c *call, ids []string) error {
		if o.attempt < 0 {
			return errors.New("--attempt counts from 1")
		}
		sel, err := c.selection(ctx, s, ids)
		if err != nil {
			return err
		}
		return c.copyOutput(ctx, sel, o)
	})
	f := cmd.Flags()
	f.BoolVarP(&o.follow, "follow", "f", false, "wait for more, through retries, until the task is finished")
	f.BoolVar(&o.stdout, "stdout", false, "only standard output")
	f.BoolVar(&o.stderr, "stderr", false, "only standard error, on standard output")
	f.BoolVar(&o.report, "report", false, "only the scheduler's report on the job")
	f.IntVar(&o.attempt, "attempt", 0, "the attempt with this `NUMBER`, instead of the latest")
	cmd.MarkFlagsMutuallyExclusive("stdout", "stderr", "report")
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	return cmd
}

func (c *call) copyOutput(ctx context.Context, sel task.Selection, o logOptions) error {
	first, err := c.queue.List(ctx, task.Filter{Selection: sel, Limit: 2})
	if err != nil {
		return err
	}
	if len(first.Tasks) == 0 {
		return errNoMatch
	}
	queue := c.queue
	if o.follow {
		queue = c.patientQueue()
		defer queue.Close()
	}
	for t, err := range queue.All(ctx, task.Filter{Selection: sel}) {
		if err != nil {
			return err
		}
		if len(first.Tasks) > 1 {
			c.note("==> %s  %s <==", t.ID, clip(t.Label(), lineWidth))
		}
		if !o.follow && !o.report && o.attempt == 0 && t.Last().StartedAt.IsZero() {
			c.note("%s (%s) has no output: %s", t.ID, stateOf(t), sentence(t.Explanation))
			continue
		}
		g, ctx := errgroup.WithContext(ctx)
		if !o.follow {
			g.SetLimit(1)
		}
		for _, s := range o.streams(c) {
			g.Go(func() error {
				return queue.Output(ctx, t.ID, task.Output{Stream: s.name, Attempt: o.attempt, Follow: o.follow}, s.to)
			})
		}
		if err := g.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// stream is a part of a task's output, and where it is shown.
type stream struct {
	name string
	to   io.Writer
}

func (o logOptions) streams(c *call) []stream {
	switch {
	case o.stdout:
		return []stream{{task.Stdout, c.out}}
	case o.stderr:
		return []stream{{task.Stderr, c.out}}
	case o.report:
		return []stream{{task.Report, c.out}}
	}
	return []stream{{task.Stdout, c.out}, {task.Stderr, c.err}}
}
