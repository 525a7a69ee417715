package standalone

import (
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (*Suite) TestAReportHasWhatRunnersMeasuredOfItsSelection(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		mine := []string{"mine"}
		ids := f.addAll(
			task.Request{Name: "align.1", Tags: mine, CPUs: 2, Memory: 8 * gib, Command: task.Strings{"bwa"}},
			task.Request{Name: "align.2"}, task.Request{Tags: mine, Command: task.Strings{"/bin/sort"}},
		)
		time.Sleep(time.Second)
		f.take(ids[0])
		f.claim(ids[0])
		time.Sleep(36 * time.Second)
		f.ok(f.claimed[ids[0]].Finish(runner.Result{Version: runner.ResultVersion, PeakMemory: gib, CPUTime: 18 * time.Second}))
		f.ok(f.collectAll(ctx))

		r, err := f.Report(ctx, task.Selection{Tags: mine}, "")
		f.ok(err)
		c.Assert(r.Kinds, check.HasLen, 2)
		align := r.Kinds[0]
		f.is(align.Kind, r.Kinds[1].Kind, r.Total.Counts)("align", "sort", task.Counts{task.Succeeded: 1, task.Queued: 1})
		f.is(align.Waited.Max, align.Ran.Max, align.MemoryAsked.Max, align.NextMemory)(1.0, 36.0, float64(8*gib), int64(3*gib/2))
		f.is(align.CoreHours)(task.CoreHours{Held: 0.02, Used: 0.005, Wasted: 0.015, Idle: 0.015})

		r, err = f.Report(ctx, task.Selection{IDs: ids[:1]}, task.ByProgram)
		f.is(len(r.Kinds), r.Kinds[0].Kind, err)(1, "bwa", nil)
		f.is(codeOf(second(f.Report(ctx, task.Selection{}, "host"))))(task.Invalid)
	})
}
