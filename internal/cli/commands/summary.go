package commands

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	// A summary shows so many tasks for each way of failing, and so many ways.
	examplesShown = 3
	groupsShown   = 10
	// It ends each with so many lines of its standard error.
	tailLines   = 3
	tailBytes   = 4 << 10
	tailTimeout = 2 * time.Second
	lineWidth   = 160
)

// failures are the tasks that ended badly in one way.
type failures struct {
	heading  string
	count    int
	examples []task.Task
	// replaced is set if newer tasks of the same names have replaced them.
	replaced bool
}

// outcome is how a selection ended, apart from the tasks whose ids are in leftOut.
type outcome struct {
	counts  task.Counts
	leftOut map[string]bool
}

// outcomeOf takes the unsuccessful tasks with those ids out of a finished
// selection's counts, unless that would leave none.
func (c *call) outcomeOf(ctx context.Context, sel task.Selection, counts task.Counts, except map[string]bool) (outcome, error) {
	if len(except) == 0 {
		return outcome{counts: counts}, nil
	}
	rest := maps.Clone(counts)
	sel.States = task.Unsuccessful()
	for t, err := range c.queue.All(ctx, task.Filter{Selection: sel}) {
		if err != nil {
			return outcome{}, err
		} else if except[t.ID] && rest[t.State] > 0 {
			rest[t.State]--
		}
	}
	if rest.Sum() == 0 {
		return outcome{counts: counts}, nil
	}
	return outcome{counts: rest, leftOut: except}, nil
}

// sumUp tells how a finished selection ended, and returns the exit status.
func (c *call) sumUp(ctx context.Context, sel task.Selection, result outcome, tails bool) error {
	counts, total := result.counts, result.counts.Sum()
	if retired := counts[task.Retired]; retired > 0 && (total == 0 || len(sel.IDs) > 0) {
		return c.explainRetired(ctx, sel)
	}
	if total == 1 {
		page, err := c.queue.List(ctx, task.Filter{Selection: sel, Newest: true})
		if err != nil {
			return err
		}
		if tasks := slices.DeleteFunc(page.Tasks, func(t task.Task) bool { return result.leftOut[t.ID] }); len(tasks) == 1 {
			return c.sumUpOne(ctx, tasks[0], tails)
		}
	}
	defer c.suggestPack(ctx, sel, counts)
	if counts[task.Succeeded] == total {
		c.note("All %s succeeded.", count(total, "task"))
		return nil
	}
	groups, err := c.failuresOf(ctx, sel, result.leftOut)
	if err != nil {
		return err
	}
	for _, g := range groups[:min(len(groups), groupsShown)] {
		c.note("\n%s %s:", count(g.count, "task"), g.heading)
		for i, t := range g.examples {
			if i == 0 && t.Reason != dispatch.ReasonComplete && t.Reason != dispatch.ReasonCancelled {
				c.note("  %s", sentence(t.Explanation))
			}
			c.note("  %s  %s", t.ID, clip(t.Label(), lineWidth))
			if tails {
				c.showTail(ctx, t)
			}
		}
		if more := g.count - len(g.examples); more > 0 {
			c.note("  and %s more", number(more))
		}
	}
	c.note("\n%s: %s.", count(total, "task"), tally(counts, task.States()...))
	c.note("  To list them:      %s", c.hint("list", sel, "--state", strings.Join(asStrings(statesIn(counts)), ",")))
	c.note("  To see one:        %s", c.again("explain", "ID"))
	if slices.ContainsFunc(groups, func(g *failures) bool { return !g.replaced }) {
		c.note("  To run them again: %s", c.hint("retry", sel))
		if sel.Run == "" {
			c.note("  A retry runs each command or script as stored. After an edit, submit it again.")
		}
	} else {
		c.note("  To drop them:      %s", c.hint("forget", sel, "--state", strings.Join(asStrings(statesIn(counts)), ",")))
	}
	if sel.Run != "" {
		c.note("  Or mend them and submit the run again, which runs only what is needed.")
	}
	return exitFailed
}

// explainRetired ends a wait for the very tasks that have left their run. It must not
// seem to have succeeded, since their successors may not have.
func (c *call) explainRetired(ctx context.Context, sel task.Selection) error {
	sel.States = []task.State{task.Retired}
	page, err := c.queue.List(ctx, task.Filter{Selection: sel, Limit: 1})
	for _, t := range page.Tasks {
		c.note("%s is retired: %s\n  To wait for its run: %s", t.ID, sentence(t.Explanation), c.hint("wait", task.Selection{Run: t.Run}))
	}
	return cmp.Or(err, error(exitFailed))
}

func statesIn(counts task.Counts) []task.State {
	return slices.DeleteFunc(task.Unsuccessful(), func(s task.State) bool { return counts[s] == 0 })
}

func (c *call) sumUpOne(ctx context.Context, t task.Task, tail bool) error {
	if t.State == task.Succeeded {
		c.note("%s succeeded. To see its output: %s", t.ID, c.again("logs", t.ID))
		return nil
	}
	c.note("%s %s: %s", t.ID, t.State, sentence(t.Explanation))
	if tail {
		c.showTail(ctx, t)
	}
	if t.ExitCode != nil && *t.ExitCode > 0 && *t.ExitCode < 256 {
		return ExitError(*t.ExitCode)
	}
	return exitFailed
}

// failuresOf groups the unsuccessful tasks, the commonest way first.
func (c *call) failuresOf(ctx context.Context, sel task.Selection, leftOut map[string]bool) ([]*failures, error) {
	sel.States = task.Unsuccessful()
	groups := map[string]*failures{}
	for t, err := range c.queue.All(ctx, task.Filter{Selection: sel}) {
		if err != nil {
			return nil, err
		} else if leftOut[t.ID] {
			continue
		}
		heading := string(t.State)
		if why := t.Brief(); why != "" {
			heading += " (" + why + ")"
		}
		if t.ReplacedBy != "" {
			heading += " and since replaced by name"
		}
		g := cmp.Or(groups[heading], &failures{heading: heading, replaced: t.ReplacedBy != ""})
		if g.count++; g.count <= examplesShown {
			g.examples = append(g.examples, t)
		}
		groups[heading] = g
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *failures) int {
		return cmp.Or(b.count-a.count, strings.Compare(a.heading, b.heading))
	}), nil
}

// showTail shows the end of a failed task's standard error, if that is quick to get.
func (c *call) showTail(ctx context.Context, t task.Task) {
	ctx, cancel := context.WithTimeout(ctx, tailTimeout)
	defer cancel()
	var end tail
	stream := task.Stderr
	if t.OutputFile != "" && cmp.Or(t.ErrorFile, t.OutputFile) == t.OutputFile { // Both streams are one.
		stream = task.Stdout
	}
	if t.State != task.Failed || c.queue.Output(ctx, t.ID, task.Output{Stream: stream}, &end) != nil {
		return
	}
	lines := strings.FieldsFunc(string(end), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[max(0, len(lines)-tailLines):] {
		c.note("    | %s", clip(terminal.Harmless(strings.ReplaceAll(line, "\t", " ")), lineWidth))
	}
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = slices.Delete(*t, 0, max(0, len(*t)-tailBytes))
	return len(p), nil
}
