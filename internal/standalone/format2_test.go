package standalone

import (
	"database/sql"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var remake = flag.Bool("remake", false, "make testdata/format2 anew, which is right only while no release has that format")

// format2Batch is the first batch of the queue in testdata/format2.
func format2Batch() task.Batch {
	b := format1Batch()
	b.CommonEnv, b.Umask = task.Strings{"COMMON=1"}, new(0o027)
	return b
}

// testdata/format2 is what kill -9 left in the middle of a big submit of
// pipeline, but that it records no path of its shared directory.
func (*Suite) TestAQueueOfFormat2OpensWhole(c *check.C) {
	if *remake {
		makeFormat2Sample(c)
	}
	want := readTasks(c, "testdata/format2.json")
	dir := c.MkDir()
	c.Assert(os.CopyFS(dir, os.DirFS("testdata/format2")), check.IsNil)

	withStore(c, Options{StateDir: dir}, func(f *fixture) {
		page, err := f.List(ctx, task.Filter{})
		f.is(page.Tasks, err)(want, nil)
		for _, b := range []task.Batch{format2Batch(), pipeline()} {
			receipt, err := f.Submit(ctx, b)
			f.is(receipt.Repeat, err)(true, nil)
		}
		id := map[string]string{}
		for _, t := range want {
			id[t.Name] = t.ID
		}
		f.run(id["queued again"], runner.Result{})
		f.is(f.claimed[id["queued again"]].Order.Env)(task.Strings{"COMMON=1", "OWN=2"})
		f.run(id["limited"], runner.Result{})
		f.is(f.retry(id["failed"]).Dependents, f.states(id["waiting"], id["held back"]))(1, []task.State{task.Queued, task.Queued})
	})
}

// makeFormat2Sample writes the sample, and the tasks that its maker went on to list.
func makeFormat2Sample(c *check.C) {
	const sample = "testdata/format2"
	withStore(c, Options{ID: "f0rmt2", StepSize: 2}, func(f *fixture) {
		receipt, err := f.Submit(ctx, format2Batch())
		f.ok(err)
		succeeded, failed, killed, pending, cancelled := receipt.IDs[0], receipt.IDs[1], receipt.IDs[5], receipt.IDs[6], receipt.IDs[8]
		f.run(succeeded, runner.Result{})
		for range 2 {
			f.run(failed, runner.Result{ExitCode: 3})
			f.finish(failed, ended(queue.CauseExitCode))
		}
		f.take(killed)
		f.claim(killed)
		f.ok(f.collectAll(ctx))
		f.take(pending)
		f.cancel(cancelled)
		limited := batchOf(task.Request{Name: "limited"}, task.Request{Name: "held back"})
		limited.AtOnce = 1
		f.ok(second(f.Submit(ctx, limited)))

		var crashed string
		f.stepThrough(func() { f.ok(second(f.Submit(ctx, pipeline()))) }, func() {
			decided, err := queryOne[bool](f.db, `SELECT big_call IS NOT NULL AND EXISTS (SELECT 1 FROM tasks WHERE name = 'report') FROM store`)
			if f.ok(err); decided && crashed == "" {
				crashed = f.crash()
			}
		})
		page, err := f.List(ctx, task.Filter{})
		f.ok(err)
		golden, err := json.MarshalIndent(page.Tasks, "", " ")
		f.ok(err)
		f.ok(os.WriteFile(sample+".json", append(golden, '\n'), 0o644))

		db, err := sql.Open("sqlite", filepath.Join(crashed, "queue.db"))
		f.ok(err)
		f.ok(second(db.Exec(`UPDATE store SET shared_dir = ''; VACUUM`)))
		f.ok(db.Close())
		for _, ofThisHost := range []string{"queue.lock", "service.json", "shared/f0rmt2/queue.mark"} {
			f.ok(os.Remove(filepath.Join(crashed, ofThisHost)))
		}
		f.ok(os.RemoveAll(sample))
		f.ok(os.CopyFS(sample, os.DirFS(crashed)))
	})
}
