package standalone

import (
	"context"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// renderTimeout bounds what a dry run asks of a scheduler that may be down.
const renderTimeout = 10 * time.Second

// Renderer returns the command that would submit a job.
type Renderer func(context.Context, dispatch.Submission) ([]string, error)

// DryRun refuses all that SubmitAll would, and stores nothing.
func (s *Store) DryRun(ctx context.Context, b task.Batch, tasks task.Requests) (preview task.Preview, err error) {
	sub := &submission{Batch: b, store: s, tasks: tasks}
	if err := sub.check(ctx); err != nil {
		return preview, err
	}
	earlier, err := read(ctx, s, sub.earlier)
	if err != nil || earlier.repeat {
		return task.Preview{Repeat: earlier.repeat, Samples: []task.Sample{}}, err
	}
	if sub.outline != nil {
		preview, err = sub.previewCompared(ctx)
	} else {
		err = sub.eachTask(ctx, func(t newTask) error {
			preview.Add(int(-t.Ref), t.Request)
			return nil
		})
	}
	if err == nil && s.opts.Render != nil {
		s.opts.Render.Fill(ctx, &preview)
	}
	return preview, err
}

// previewCompared takes its samples from the tasks that would be queued.
func (sub *submission) previewCompared(ctx context.Context) (task.Preview, error) {
	preview := task.Preview{Samples: []task.Sample{}}
	c, err := sub.compare(ctx)
	if err != nil {
		return preview, err
	}
	if sub.Run != "" {
		preview.Change, preview.Differences = new(c.Counts()), c.differences(sub.store.ids)
	}
	err = sub.eachRequest(func(i int, r task.Request) error {
		if c.Nodes[i].Runs() {
			preview.Add(i, r)
		}
		return nil
	})
	return preview, err
}

// Fill gives each sample its command, with words in capitals for what only a
// stored task has.
func (render Renderer) Fill(ctx context.Context, p *task.Preview) {
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	for i := range p.Samples {
		sample := &p.Samples[i]
		spec := SpecOf(sample.Request)
		spec.Report, spec.Env, spec.SubmitterEnv = "REPORT", nil, []string{"PWD=" + spec.Dir}
		var err error
		if sample.Command, err = render(ctx, dispatch.Submission{Container: "ID", Attempt: 1, Spec: spec}); err != nil {
			sample.Doubt = err.Error()
		}
	}
}
