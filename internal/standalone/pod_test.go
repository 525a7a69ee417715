package standalone

import (
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// runPod takes a task through one attempt, whose job has ended so by the time it is first seen.
func (f *fixture) runPod(id string, job queue.Job) {
	job.ID, job.Phase, job.Started = "pod", queue.Ended, true
	_, err := f.Upstream().Start(ctx, f.container(id), job)
	f.ok(err)
	f.finish(id, dispatch.Outcome{Job: job})
}

func (*Suite) TestAnAttemptHasItsPodsOwnTimes(c *check.C) {
	withStore(c, Options{Launcher: InPod{}}, func(f *fixture) {
		receipt, err := f.Submit(ctx, batchOf(task.Request{}, task.Request{}))
		f.ok(err)
		late, skewed, locked := receipt.IDs[0], receipt.IDs[1], time.Now()
		f.take(late)
		f.take(skewed)
		time.Sleep(time.Hour)
		f.runPod(late, queue.Job{StartedAt: locked.Unix() + 30, EndedAt: locked.Unix() + 42})
		f.runPod(skewed, queue.Job{StartedAt: locked.Unix() - 9, EndedAt: locked.Unix() - 8})

		a := f.task(late).Last()
		f.is(a.StartedAt.Unix(), a.EndedAt.Sub(a.StartedAt))(locked.Unix()+30, 12*time.Second)
		a = f.task(skewed).Last()
		f.is(a.StartedAt, a.EndedAt)(a.CreatedAt, a.CreatedAt)
	})
}

func (*Suite) TestLossesOfAPreemptibleTaskAreFreeButBounded(c *check.C) {
	withStore(c, Options{Launcher: InPod{}}, func(f *fixture) {
		receipt, err := f.Submit(ctx, batchOf(task.Request{}, task.Request{Preemptible: true}))
		f.ok(err)
		for i, attempts := range []int{1, maxFreeLosses + 1} {
			id := receipt.IDs[i]
			for range attempts {
				f.is(f.task(id).State)(task.Queued)
				f.take(id)
				f.runPod(id, queue.Job{Cause: queue.CauseHostLost})
			}
			f.is(f.task(id).State)(task.Failed)
		}
	})
}
