package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// afterShown is how many of a task's dependencies explain names.
const afterShown = 10

func (a *app) explain() *cobra.Command {
	var s selector
	cmd := a.command(&cobra.Command{
		Use: "explain (ID | --last | --run NAME --name NAME)", SuggestFor: []string{"show", "why", "describe"}, GroupID: taskGroup,
		Short: "Say why one task or container is where it is, and what has happened to it",
		Example: `  PROGRAM explain k3f9x2ab-7q` + a.ifArvados(`
  PROGRAM explain -config /etc/arvados/config.yml zzzzz-dz642-0123456789abcde`),
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeIDs,
	}, func(ctx context.Context, c *call, args []string) (err error) {
		var story struct {
			dispatch.Detail
			Task   *task.Task   `json:"task,omitempty"`
			OnDone *task.OnDone `json:"on_done,omitempty"`
		}
		id, err := c.oneID(ctx, args, s)
		if err != nil {
			return err
		}
		if !c.arvados {
			t, err := c.queue.Get(ctx, id)
			if err != nil {
				return err
			}
			id, story.Task, story.OnDone = t.ID, &t, c.onDoneOf(ctx, task.Selection{Batch: t.Batch})
		}
		if story.Detail, err = c.manage.Explain(ctx, id); err != nil {
			return err
		}
		switch {
		case c.json:
			return c.printJSON(story)
		case c.arvados:
			return c.sections(c.explainContainer(story.Detail), timeline(story.Timeline))
		}
		attempts := c.explainTask(*story.Task)
		c.field("On done", onDoneLine(story.OnDone))
		return c.sections(attempts, timeline(story.Timeline))
	})
	cmd.Flags().BoolVar(&s.last, "last", false, "the task that was submitted last")
	cmd.Flags().StringVar(&s.name, "name", "", "the one task with this `NAME` or NAME[INDEX]")
	cmd.Flags().StringVar(&s.run, "run", "", "the one such task in the run with this `NAME`")
	complete(cmd, "run", a.completeRuns)
	addJSONFlag(cmd, "everything")
	return cmd
}

func (c *call) oneID(ctx context.Context, args []string, s selector) (string, error) {
	id, named := strings.Join(args, ""), s.name+s.run != ""
	switch {
	case id != "" && !s.narrows():
		return id, nil
	case id != "" || s.last == named:
		return "", errors.New("say which: one id, or --last, or --name and perhaps --run")
	case c.arvados:
		return "", errNoQueue
	case s.last:
		t, err := c.lastTask(ctx)
		return t.ID, err
	}
	sel, err := c.selection(ctx, s, nil)
	if err != nil {
		return "", err
	}
	page, err := c.queue.List(ctx, task.Filter{Selection: sel, Limit: 2})
	if err != nil || len(page.Tasks) == 0 {
		return "", cmp.Or(err, errNoMatch)
	} else if len(page.Tasks) > 1 {
		return "", fmt.Errorf("several tasks match; to see their ids: %s", c.hint("list", sel))
	}
	return page.Tasks[0].ID, nil
}

func someIDs(ids []string) string {
	text := strings.Join(ids[:min(len(ids), afterShown)], " ")
	if more := len(ids) - afterShown; more > 0 {
		text += " and " + number(more) + " more"
	}
	return text
}

// explainTask prints the facts of a task, and returns the table of its attempts.
func (c *call) explainTask(t task.Task) *table {
	why := t.Explanation
	if t.State == task.Failed && why.Reason == dispatch.ReasonComplete {
		why.Reason = "" // It means only that the command ran to its end, but reads as success.
	}
	c.headline(t.ID, stateOf(t), why)
	if t.State == task.Failed && !t.Last().StartedAt.IsZero() {
		fmt.Fprintf(c.out, "  To see its output: %s\n", c.again("logs", t.ID))
	}
	fmt.Fprintln(c.out)
	jobID := cmp.Or(t.Last().JobID, "%J")
	c.field("Name", t.FullName())
	c.field("Options", terminal.ShellLine(bsubargs.Words(t.Bsub()...)))
	c.field("Output", task.FillPath(t.OutputFile, jobID, t.Index))
	c.field("Errors", task.FillPath(t.ErrorFile, jobID, t.Index))
	c.field("Command", terminal.ShellLine(t.Command))
	c.field("Directory", string(t.Dir))
	c.field("Image", t.Image)
	c.field("Asks for", t.DescribeSize())
	c.field("Time limit", limit(t.TimeLimit))
	c.field("Queue", t.Queue)
	if t.Packed() {
		c.field("Worker", cmp.Or(t.Last().Worker, "none"))
	}
	c.field("Priority", number(t.Priority))
	c.field("Retries", number(t.Retries))
	c.field("Limits", terminal.ShellLine(t.Limits))
	if t.Paused && t.Reason != dispatch.ReasonPaused {
		c.field("Paused", "no further attempt begins until it is resumed")
	}
	c.field("Tags", terminal.ShellLine(t.Tags))
	c.field("Run", t.Run)
	c.field("After", someIDs(t.After))
	c.field("After any", someIDs(t.AfterAny))
	c.field("Submitted", fmt.Sprintf("%s, in batch %d", clock(t.CreatedAt), t.Batch))

	attempts := newTable("ATTEMPT", "JOB", "HOST", "STARTED", "TIME", "LIMIT", "CPU", "PEAK", "MEMORY", "EXIT", "CAUSE")
	for _, a := range t.Attempts {
		exit := ""
		if a.ExitCode != nil {
			exit = fmt.Sprint(*a.ExitCode)
		}
		attempts.add(number(a.Number), a.JobID, a.Host, clock(a.StartedAt), runTime(a), limit(a.TimeLimit), limit(task.Seconds(math.Round(a.CPUSeconds))),
			size(a.PeakMemory), size(a.Memory), exit, string(a.Cause))
	}
	return attempts
}

// explainContainer prints the facts of a container, and returns the table of its jobs.
func (c *call) explainContainer(d dispatch.Detail) *table {
	c.headline(d.ID, string(d.State), d.Explanation)
	fmt.Fprintln(c.out)
	c.field("Name", d.Name)
	c.field("Since", clock(d.Since))
	c.field("Asks for", task.Describe(d.Size))
	c.field("Priority", fmt.Sprint(d.Priority))
	c.field("Attempt", number(d.Attempt))

	jobs := newTable("JOB", "PHASE", "QUEUE", "HOST", "CAUSE", "TEXT")
	for _, j := range d.Jobs {
		jobs.add(j.ID, string(j.Phase), j.Queue, j.Host, string(j.Cause), j.Text)
	}
	return jobs
}

func timeline(events []dispatch.Event) *table {
	t := newTable("WHEN", "WHAT")
	for _, e := range events {
		e.Help = "" // It may no longer apply.
		t.add(clock(e.Time), sentence(e.Explanation))
	}
	return t
}

func (c *call) headline(id, state string, why dispatch.Explanation) {
	fmt.Fprintf(c.out, "%s: %s\n", terminal.Harmless(id), state)
	c.explanation(why)
}

// explanation prints the sentence, the quote and the help, each on its own lines.
func (c *call) explanation(why dispatch.Explanation) {
	headline := terminal.Harmless(why.Sentence)
	if why.Reason != "" {
		headline += " (" + string(why.Reason) + ")"
	}
	fmt.Fprintf(c.out, "  %s\n", headline)
	for line := range strings.Lines(why.Quote) {
		fmt.Fprintf(c.out, "  > %s\n", terminal.Harmless(strings.TrimSpace(line)))
	}
	if why.Help != "" {
		fmt.Fprintf(c.out, "  %s\n", terminal.Harmless(why.Help))
	}
}

// field prints a labelled value, unless it is empty.
func (c *call) field(name, value string) {
	if value != "" {
		fmt.Fprintf(c.out, "%-12s%s\n", name, terminal.Harmless(value))
	}
}

// sections prints, uncut, each table that has rows, after a blank line.
func (c *call) sections(tables ...*table) error {
	for _, t := range slices.DeleteFunc(tables, func(t *table) bool { return len(t.rows) == 0 }) {
		fmt.Fprintln(c.out)
		t.whole = true
		if err := t.print(c.out); err != nil {
			return err
		}
	}
	return nil
}

// clock is a moment in local time, or "" for the zero time.
func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format("Jan _2 15:04:05")
}
