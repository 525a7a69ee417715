package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/spill"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// maxDraftRows is how many tasks a dry run's table shows. With --json it shows all.
const maxDraftRows = 10_000

// showDraft has the service judge a batch, or does that itself if there is none,
// and then shows the tasks. It shows nothing of a batch that is refused.
func (o *submitOptions) showDraft(ctx context.Context, c *call, d *draft) error {
	var lines spill.Buffer
	defer lines.Close()
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	t := newTable("NAME", "CPUS", "MEMORY", "SCRATCH", "GPUS", "TIME", "QUEUE", "TAGS", "AFTER", "OUTPUT", "ERROR", "COMMAND")
	tasks := observed(d.requests(), func(_ int, r task.Request) error {
		if r.Env = nil; c.json {
			return encoder.Encode(r)
		} else if len(t.rows) < maxDraftRows {
			t.add(r.FullName(), r.CPUText(), size(r.Memory), size(r.Scratch), number(r.GPUs), limit(r.TimeLimit), r.Queue,
				terminal.ShellLine(r.Tags), terminal.ShellLine(r.After), string(r.OutputFile), string(r.ErrorFile), r.CommandLine())
		}
		return nil
	})
	judge := c.queue.DryRun
	// With no sign of a service, there is none to wait for.
	_, held := address.Lookup(c.address.StateDir)
	if !held || c.reach(ctx) != nil {
		judge = func(ctx context.Context, b task.Batch, tasks task.Requests) (task.Preview, error) {
			return o.judgeAlone(ctx, c, b, tasks)
		}
	}
	preview, err := judge(ctx, d.Batch, tasks)
	if err != nil {
		return d.blame(err)
	}

	contents, err := lines.Contents()
	if err == nil {
		_, err = io.Copy(c.out, contents)
	}
	if err == nil {
		err = t.print(c.out)
	}
	if !c.json && len(d.lines) > maxDraftRows {
		c.note("These are the first %d. To see all, add --json.", maxDraftRows)
	}
	c.showPreview(d, preview)
	return err
}

// observed returns the same tasks, and calls see with each on its way.
func observed(tasks task.Requests, see func(int, task.Request) error) task.Requests {
	return func(yield func(task.Request, error) bool) {
		i := 0
		for r, err := range tasks {
			if err == nil {
				err = see(i, r)
			}
			if i++; !yield(r, err) || err != nil {
				return
			}
		}
	}
}

// mayBeID matches the start of a stored task's id.
var mayBeID = regexp.MustCompile(`(?i)^([0-9a-hjkmnp-tv-z]{1,8}|[0-9a-z]{8}-[0-9a-z]{0,6})$`)

// judgeAlone refuses all that can be refused without the stored tasks.
func (o *submitOptions) judgeAlone(ctx context.Context, c *call, b task.Batch, tasks task.Requests) (preview task.Preview, err error) {
	var graph task.Graph
	firstWaiter := map[string]int{} // For each entry of any After.
	err = client.Check(b, observed(tasks, func(i int, r task.Request) error {
		if o.inImage {
			if refusal := task.NeedsLSF(r, b.Common); refusal != nil {
				return refusal.At(i)
			}
		}
		for _, name := range r.After {
			if _, known := firstWaiter[name]; !known {
				firstWaiter[name] = i
			}
		}
		preview.Add(i, r)
		return graph.Add(r)
	}))
	if err == nil {
		err = graph.Check()
	}
	if err != nil {
		return preview, err
	}
	var unknown *task.Error
	unchecked := b.Key != ""
	for name, i := range firstWaiter {
		switch {
		case len(graph.Named(name)) > 0:
		case mayBeID.MatchString(name):
			unchecked = true
		case unknown == nil || i < *unknown.Task:
			unknown = task.UnknownPrerequisite(name).At(i)
		}
	}
	if unknown != nil {
		return preview, unknown
	}
	if unchecked {
		c.note("With no service, neither stored tasks nor keys were looked up.")
	}
	if !o.inImage {
		c.render.Fill(ctx, &preview)
	}
	return preview, nil
}

// showPreview shows the bsub commands, which are for people even with --json.
func (c *call) showPreview(d *draft, p task.Preview) {
	out := c.out
	if c.json {
		out = c.err
	}
	for _, sample := range p.Samples {
		which := ""
		if line := d.lines[sample.Task]; len(p.Samples) > 1 && line > 0 {
			which = fmt.Sprintf("  # As for line %d.", line)
		}
		if sample.Doubt != "" {
			c.note("Cannot tell the bsub command: %s", terminal.Harmless(sample.Doubt))
		} else if len(sample.Command) > 0 {
			fmt.Fprintln(out, terminal.ShellLine(sample.Command)+which)
		}
	}
	if p.MoreKinds && slices.ContainsFunc(p.Samples, func(s task.Sample) bool { return len(s.Command) > 0 }) {
		c.note("Other tasks have other bsub commands.")
	}
	if p.Repeat {
		c.note("This key was used before, so nothing new would be queued.")
	} else {
		c.note("This would queue %s.", count(len(d.lines), "task"))
	}
}
