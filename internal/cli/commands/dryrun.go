package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/spill"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/outline"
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
	t := newTable("NAME", "CPUS", "MEMORY", "SCRATCH", "GPUS", "TIME", "QUEUE", "TAGS", "AFTER", "AFTER TAG", "AFTER ANY", "OUTPUT", "ERROR", "COMMAND")
	tasks := observed(d.requests(), func(_ int, r task.Request) error {
		if r.Env = nil; c.json {
			return encoder.Encode(r)
		} else if len(t.rows) < maxDraftRows {
			t.add(r.FullName(), r.CPUText(), size(r.Memory), size(r.Scratch), number(r.GPUs), limit(r.TimeLimit), r.Queue,
				terminal.ShellLine(r.Tags), terminal.ShellLine(r.After), terminal.ShellLine(r.AfterTag), terminal.ShellLine(r.AfterAny),
				string(r.OutputFile), string(r.ErrorFile), r.CommandLine())
		}
		return nil
	})
	judge := c.queue.DryRun
	// With no sign of a service, there is none to wait for.
	_, held := address.Lookup(c.address.StateDir)
	if c.address.URL == "" && (!held || c.reach(ctx) != nil) {
		judge = func(ctx context.Context, b task.Batch, tasks task.Requests) (task.Preview, error) {
			return o.judgeAlone(ctx, c, b, tasks)
		}
	}
	preview, err := judge(ctx, d.Batch, tasks)
	if err != nil {
		return d.blame(err)
	}
	if preview.Change != nil {
		d.nameUnnamed(preview.Differences)
		err = c.showDifferences(preview)
		c.showPreview(d, preview)
		return err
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

// nameUnnamed tells the tasks that have no name by their lines.
func (d *draft) nameUnnamed(differences []task.Difference) {
	for i, difference := range differences {
		if difference.Name == "" && difference.Task != nil && d.lines[*difference.Task] > 0 {
			differences[i].Why = fmt.Sprintf("line %d: %s", d.lines[*difference.Task], difference.Why)
		}
	}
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
var mayBeID = lazy.Regexp(`(?i)^([0-9a-hjkmnp-tv-z]{1,8}|[0-9a-z]{8}-[0-9a-z]{0,6})$`)

// unseenTasks stands in for the stored tasks where there is no service. It takes
// whatever could be one of them for one.
type unseenTasks struct{ asked bool }

func (u *unseenTasks) ByID(prefix string) (int64, error) {
	if !mayBeID().MatchString(prefix) {
		return 0, task.Errorf(task.NotFound, "", "no task has such an id")
	}
	u.asked = true
	return 1, nil
}

func (u *unseenTasks) ByTag(string) ([]outline.Stored, error) {
	u.asked = true
	return []outline.Stored{{Seq: 1}}, nil
}

// judgeAlone refuses all that can be refused without the stored tasks.
func (o *submitOptions) judgeAlone(ctx context.Context, c *call, b task.Batch, tasks task.Requests) (preview task.Preview, err error) {
	batch := outline.New(b)
	err = client.Check(b, observed(tasks, func(i int, r task.Request) error {
		if o.inImage {
			if refusal := task.NeedsLSF(r, b.Common); refusal != nil {
				return refusal.At(i)
			}
		}
		preview.Add(i, r)
		batch.Add(r)
		return nil
	}))
	if err != nil {
		return preview, err
	}
	var stored unseenTasks
	_, err = batch.Compare(nil, &stored)
	if b.Run != "" || err == nil && (stored.asked || b.Key != "") {
		c.note("With no service, neither stored tasks nor keys were looked up.")
	}
	if err != nil {
		return preview, err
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
	} else if p.Change != nil {
		c.note("%s", describeChange(d.Run, *p.Change, "would queue"))
	} else {
		c.note("This would queue %s.", count(len(d.lines), "task"))
	}
}
