package check

import (
	"context"
	"fmt"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	askedMiB, takenMiB = 64, 192
	// notGiven is the job's exit code if it could not take the memory.
	notGiven = 79
)

// TryMemoryLimit finds out whether the site enforces what a job asks of memory.
// It submits a job that takes more, and holds that for the settle time, since a
// scheduler measures only now and then. It cleans up as [Run.Try] does.
func (r *Run) TryMemoryLimit(ctx context.Context, opts Trial) {
	hold := max(opts.Settle, 2*time.Second)
	// dd prints its first byte once it has the whole block, and holds it until the reader goes.
	script := fmt.Sprintf(`dd if=/dev/zero bs=%dk count=1 2>/dev/null | { [ $(head -c 1 | wc -c) = 1 ] || exit %d; sleep %.0f; }`,
		takenMiB<<10, notGiven, hold.Seconds())
	opts.Patience += hold
	t := newTrial(r, opts)
	t.carryOut(ctx, "Memory limit", dispatch.Spec{
		Size: dispatch.Size{CPUs: 1, Memory: askedMiB * units.MiB}, RunTime: hold + 5*time.Minute,
		Report: "/dev/null", Command: []string{"sh", "-c", script},
	}, func() Finding { return memoryFinding(t.job, hold) })
}

func memoryFinding(job queue.Job, hold time.Duration) Finding {
	who := fmt.Sprintf("a job that asked for %d MiB and took %d MiB", askedMiB, takenMiB)
	switch {
	case job.Cause == queue.CauseMemoryLimit:
		return Pass("enforced: %s was killed", who)
	case job.Cause == "":
		return Warn(fmt.Sprintf("not enforced: %s held it for %s", who, units.FormatDuration(hold)),
			"Tasks can use more than their --memory, and are not run again with more. To change that, ask LSF's administrator, or end -M's value with ! in LSF.BsubArguments.")
	case job.ExitKnown && job.ExitCode == notGiven && job.Text == "":
		return Warn("enforced with no word from the scheduler: "+who+" did not get it",
			"A task that needs more than its --memory may fail with its own error, and not be run again with more.")
	case job.Text == "":
		return Note("enforced, it seems: %s failed, and the scheduler does not say why", who)
	}
	return Note("unknown: %s failed: %s", who, job.Text)
}
