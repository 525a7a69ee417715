package standalone

import (
	"cmp"
	"context"
	"os"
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
		f.runPod(late, queue.Job{}.With(queue.Details{StartedAt: locked.Unix() + 30, EndedAt: locked.Unix() + 42}))
		f.runPod(skewed, queue.Job{}.With(queue.Details{StartedAt: locked.Unix() - 9, EndedAt: locked.Unix() - 8}))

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

func (*Suite) TestOnlyADirectoryThatAPodSeesMayBeNamed(c *check.C) {
	withStore(c, Options{Launcher: InPod{Mounts: []string{"/data"}}}, func(f *fixture) {
		for dir, seen := range map[task.Text]bool{"": true, "/data": true, "/data/a/": true, "/database": false, "/data/../etc": false} {
			b := batchOf(task.Request{Dir: dir})
			b.Dir = "/home/me"
			if _, err := f.Submit(ctx, b); seen {
				f.ok(err)
			} else {
				c.Check(err, check.ErrorMatches, `tasks\[0\].dir: .* would have no effect.*\(/data\).*`)
			}
		}
	})
}

func (*Suite) TestOnlyAPodGetsAFractionOfACPU(c *check.C) {
	var r task.Request
	r.SetCPUs(1500)
	for milli, o := range map[int]Options{0: {}, 1500: {Launcher: InPod{}}} {
		withStore(c, o, func(f *fixture) {
			receipt, err := f.Submit(ctx, batchOf(r))
			f.ok(err)
			spec := f.specOf(receipt.IDs[0])
			f.is(spec.CPUs, spec.MilliCPUs, f.task(receipt.IDs[0]).DescribeSize())(2, milli, "1.5 CPUs")
			_, err = f.Submit(ctx, batchOf(task.Request{MilliCPUs: 1500}))
			c.Check(err, check.ErrorMatches, ".*cpus: must be milli_cpus rounded up.* 2, not 0")
		})
	}
}

// podLogs gives each job a log that names it, or fails.
type podLogs struct{ err *error }

func (podLogs) FollowLogs(context.Context, func(string) (string, string, bool)) {}

func (l podLogs) KeepLog(_ context.Context, job queue.Job, stdout, _ string) error {
	return cmp.Or(*l.err, os.WriteFile(stdout, []byte("log of "+job.ID), 0o600))
}
