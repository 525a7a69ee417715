package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// Exit statuses, as timeout(1) and shells have them.
const (
	exitFailed      = ExitError(1)
	exitTimedOut    = ExitError(124)
	exitInterrupted = ExitError(130)
)

const reconnectPause = time.Second

func (a *app) wait() *cobra.Command {
	var (
		s       selector
		timeout task.Seconds
		verbose bool
	)
	cmd := a.command(&cobra.Command{
		Use: "wait [ID...]", GroupID: taskGroup,
		Short: "Wait for tasks to finish, and sum up the failures",
		Long: `Wait for tasks to finish, and sum up the failures. The exit status is 0 if all
succeeded. Otherwise it is the task's own if there is one task, and 1 if there
are several.

Waiting outlasts a restart of the service. Ctrl-C ends only the waiting.`,
		Example: `  PROGRAM wait --tag run7
  PROGRAM wait --last --timeout 8h && ./merge.sh`,
	}, func(ctx context.Context, c *call, ids []string) error {
		sel, err := c.selection(ctx, s, ids)
		if err != nil {
			return err
		}
		if p, err := c.queue.Progress(ctx, sel, ""); err != nil {
			return err
		} else if p.Counts.Sum()+p.Counts[task.Retired] == 0 && !s.all {
			return errNoMatch
		}
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout.Duration())
			defer cancel()
		}
		if verbose {
			return c.await(ctx, sel, showChanges)
		}
		return c.await(ctx, sel, showBar)
	})
	a.addSelector(cmd, &s)
	cmd.Flags().Var((*timeFlag)(&timeout), "timeout", "stop waiting after this long, with exit status 124")
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "print a line for each change, in place of the bar")
	addJSONFlag(cmd, "the final counts")
	return cmd
}

// display is what is shown during a wait.
type display int

const (
	showBar display = iota
	showChanges
	showOutput
)

// await waits for a selection of a service that has answered once. It returns
// an ExitError unless all succeeded.
func (c *call) await(ctx context.Context, sel task.Selection, d display) error {
	return c.awaitExcept(ctx, sel, nil, d)
}

// awaitExcept is await, but the unsuccessful tasks with those ids have no part in
// the outcome, unless they are the whole selection.
func (c *call) awaitExcept(ctx context.Context, sel task.Selection, except map[string]bool, d display) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	var final task.Progress
	g, running := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		m := newMeter(c.err, d == showBar)
		defer m.close()
		final, err = c.watch(running, sel, m)
		return err
	})
	switch d {
	case showChanges:
		g.Go(func() error { return c.narrate(running, sel) })
	case showOutput:
		g.Go(func() error { return c.copyOutput(running, sel, logOptions{follow: true}) })
	}
	switch err := g.Wait(); {
	case err != nil && ctx.Err() != nil:
		c.note("Stopped waiting; the work goes on.\n  To wait again: %s\n  To cancel it:  %s", c.hint("wait", sel), c.hint("cancel", sel))
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return exitTimedOut
		}
		return exitInterrupted
	case err != nil:
		return err
	}
	result, err := c.outcomeOf(ctx, sel, final.Counts, except)
	if err != nil {
		return err
	}
	if c.json {
		if err := c.printJSON(finalCounts(result.counts)); err != nil {
			return err
		}
	}
	defer c.tellOfOnDone(ctx, sel)
	return c.sumUp(ctx, sel, result, d != showOutput)
}

// watch returns when the selection is finished, however often the service stops.
func (c *call) watch(ctx context.Context, sel task.Selection, m *meter) (task.Progress, error) {
	var seen task.Counts
	lost := 0
	report := func(p task.Progress) {
		lost += lostFailures(seen, p.Counts)
		seen = p.Counts
		m.update(p)
	}
	for {
		p, err := c.queue.Wait(ctx, sel, report)
		if err == nil && lost > 0 && p.Counts.Sum(task.Unsuccessful()...) == 0 {
			return p, fmt.Errorf("%s left the queue without being seen to succeed, as happens after the retention", count(lost, "task"))
		}
		if _, refused := errors.AsType[*task.Error](err); err == nil || refused || ctx.Err() != nil {
			return p, err
		}
		m.warn("Waiting for the service to come back (" + terminal.Harmless(err.Error()) + ").")
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
}

// lostFailures returns how many tasks that may not have succeeded have left the
// queue between two counts. The service keeps them while someone waits, so this
// takes a waiter who was away for long.
func lostFailures(before, after task.Counts) int {
	retired := max(0, after[task.Retired]-before[task.Retired]) // Those have not been lost.
	if after.Sum() == 0 {
		return max(0, before.Sum()-before[task.Succeeded]-retired)
	}
	failures := task.Unsuccessful()
	return max(0, min(before.Sum()-after.Sum()-retired, before.Sum(failures...)-after.Sum(failures...)))
}

// finalCounts is what --json prints after waiting.
func finalCounts(counts task.Counts) any {
	return struct {
		Succeeded int `json:"succeeded"`
		Failed    int `json:"failed"`
		Cancelled int `json:"cancelled"`
		Skipped   int `json:"skipped"`
	}{counts[task.Succeeded], counts[task.Failed], counts[task.Cancelled], counts[task.Skipped]}
}
