package standalone

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// format1Batch is what was submitted to the queue in testdata/format1.
func format1Batch() task.Batch {
	b := batchOf(
		task.Request{
			Name: "succeeded", Command: task.Strings{"echo", "é", "\xff"}, Dir: "/own", Env: task.Strings{"OWN=1"},
			CPUs: 2, Memory: gib, Scratch: 2 * gib, GPUs: 1, TimeLimit: 60, Queue: "long", Priority: -5,
			Tags: []string{"run7", "k=v"}, Image: "busybox", Supervisor: true, Document: []byte(`{"inputs":[]}`),
		},
		task.Request{Name: "failed", Retries: 1, Tags: []string{"run7"}},
		after("skipped", "failed", "succeeded"),
		task.Request{Name: "queued again", Memory: gib, Env: task.Strings{"OWN=2"}},
		after("waiting", "queued again"),
		task.Request{Name: "killed", TimeLimit: 60},
		task.Request{Name: "result in the spool"},
		task.Request{Name: "cancelling"},
		task.Request{Name: "cancelled"},
	)
	b.Key, b.Dir, b.Env = "first", "/data", task.Strings{"ALL=\xfe"}
	return b
}

// readTasks reads what a sample store must list.
func readTasks(c *check.C, path string) (tasks []task.Task) {
	golden, err := os.ReadFile(path)
	c.Assert(err, check.IsNil)
	decoder := json.NewDecoder(bytes.NewReader(golden))
	decoder.DisallowUnknownFields()
	c.Assert(decoder.Decode(&tasks), check.IsNil)
	return tasks
}

// Users have files like those in testdata/format1. They are never made anew.
func (*Suite) TestAQueueOfFormat1OpensWhole(c *check.C) {
	want := readTasks(c, "testdata/format1.json")
	dir := c.MkDir()
	c.Assert(os.CopyFS(dir, os.DirFS("testdata/format1")), check.IsNil)

	withStore(c, Options{StateDir: dir}, func(f *fixture) {
		id := map[string]string{}
		for _, t := range want {
			if id[t.Name] = t.ID; t.Name != "result in the spool" {
				c.Check(f.task(t.ID), check.DeepEquals, t)
			}
		}
		// That runner could miss a signal, so its success waits for its job's end.
		f.finish(id["result in the spool"], dispatch.Outcome{Job: queue.Job{ID: "8", Phase: queue.Ended}})
		spooled := f.task(id["result in the spool"])
		f.is(spooled.State, spooled.Last().Host, spooled.Last().JobID)(task.Succeeded, "node2", "8")
		succeeded := f.task(id["succeeded"])
		f.ok(f.LoadDocuments(ctx, &succeeded))
		f.is(string(succeeded.Document), string(succeeded.Last().Document))(`{"inputs":[]}`, `{"outputs":[]}`)
		counts, err := f.Count(ctx, task.Selection{Tags: []string{"run7"}})
		f.is(counts, err)(task.Counts{task.Succeeded: 1, task.Failed: 1}, nil)
		receipt, err := f.Submit(ctx, format1Batch())
		f.is(receipt.Repeat, len(receipt.IDs), err)(true, len(want), nil)

		f.run(id["queued again"], runner.Result{})
		o := f.claimed[id["queued again"]].Order
		f.is(o.Attempt, o.Size.Memory, o.Captured, o.Env)(2, int64(2*gib), task.Strings{"ALL=\xfe"}, task.Strings{"OWN=2"})
		f.claim(id["cancelling"])
		f.finish(id["killed"], ended(queue.CauseRunLimit))
		f.is(f.retry(id["failed"]).Dependents, f.states(id["waiting"], id["killed"]))(1, []task.State{task.Queued, task.Queued})
	})
}

// The first release made testdata/format1-in-flight. Its service was killed while
// two jobs ran and one pended, and "later" is what their runners then left.
func (*Suite) TestJobsOfTheFirstReleaseFinishAfterAnUpgrade(c *check.C) {
	o := Options{StateDir: c.MkDir(), SharedDir: c.MkDir(), Launcher: InPod{}}
	c.Assert(os.CopyFS(o.StateDir, os.DirFS("testdata/format1-in-flight/state")), check.IsNil)
	c.Check(second(Open(o)), check.ErrorMatches, ".*it has jobs, and their files are not in .*")

	withStore(c, Options{StateDir: o.StateDir}, func(f *fixture) {
		ids := f.listed(task.Filter{})
		c.Assert(ids, check.HasLen, 7)
		failed, skipped, runs, fails, waits, pends := ids[1], ids[2], ids[3], ids[4], ids[5], ids[6]
		f.is(f.states(ids...))([]task.State{task.Succeeded, task.Failed, task.Skipped, task.Running, task.Running, task.Waiting, task.Submitted})

		f.ok(os.CopyFS(filepath.Join(f.shared.Path, "spool"), os.DirFS("testdata/format1-in-flight/later")))
		f.ok(f.collectAll(ctx))
		for id, job := range map[string]queue.Job{
			runs: {ID: "2"}, pends: {ID: "5"}, fails: {ID: "1", Cause: queue.CauseExitCode, ExitCode: 4, ExitKnown: true},
		} {
			job.Phase = queue.Ended
			f.finish(id, dispatch.Outcome{Job: job})
			f.is(len(f.task(id).Attempts), f.task(id).ExitCode)(1, new(int(job.ExitCode)))
		}
		f.run(waits, runner.Result{})
		f.is(f.retry(skipped).Changed, f.retry(failed).Dependents)(0, 1)
		f.run(failed, runner.Result{})
		f.run(skipped, runner.Result{})
		counts, err := f.Count(ctx, task.Selection{})
		f.is(counts, err, f.task(fails).State)(task.Counts{task.Succeeded: 6, task.Failed: 1}, nil, task.Failed)
	})
}
