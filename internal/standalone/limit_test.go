package standalone

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (f *fixture) addLimited(atOnce int, requests ...task.Request) []string {
	b := batchOf(requests...)
	b.AtOnce = atOnce
	receipt, err := f.Submit(ctx, b)
	f.ok(err)
	return receipt.IDs
}

func (f *fixture) expectStates(ids []string, want string) {
	var got []string
	for _, state := range f.states(ids...) {
		got = append(got, string(state))
	}
	f.c.Check(strings.Join(got, " "), check.Equals, want)
}

func (*Suite) TestALimitHoldsThroughRestartsCancelsAndRetries(c *check.C) {
	withStore(c, Options{StepSize: 2, Retention: time.Hour}, func(f *fixture) {
		gate := f.add(task.Request{})
		ids := f.addLimited(2, slices.Repeat([]task.Request{{After: []string{gate}}}, 5)...)
		f.is(f.task(ids[4]).Reason)(dispatch.ReasonDependency)
		f.run(gate, runner.Result{Version: runner.ResultVersion})
		time.Sleep(time.Minute)
		f.expectStates(ids, "queued queued waiting waiting waiting")
		f.is(f.task(ids[4]).Reason, f.task(ids[4]).Sentence)(dispatch.ReasonNamedLimit, "Only 2 tasks of its array may be under way at once.")
		f.is(f.View(nil).Withheld(ctx))(map[dispatch.Reason]int{dispatch.ReasonDependency: 0, dispatch.ReasonNamedLimit: 3}, nil)

		f.take(ids[0])
		f.stop()
		f.open()
		f.cancel(ids[0], ids[2])
		f.expectStates(ids, "submitted queued cancelled waiting waiting") // Its job may still run.
		f.run(ids[1], runner.Result{Version: runner.ResultVersion})
		f.retry(ids[2])
		f.expectStates(ids, "submitted succeeded waiting queued waiting")
		f.unlock(ids[0], dispatch.Outcome{})
		f.expectStates(ids, "cancelled succeeded queued queued waiting")

		f.cancel(ids...)
		time.Sleep(3 * time.Hour)
		f.is(f.rows("limits"), f.rows("limit_tasks"))(0, 0)
	})
}

func (*Suite) TestALimitIsAlwaysFullAndNeverPassed(c *check.C) {
	for seed := range 10 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		withStore(c, Options{}, func(f *fixture) {
			ids := f.addLimited(3, make([]task.Request, 8)...)
			for range 40 {
				step := random.IntN(3 * len(ids))
				switch id := ids[step/3]; {
				case step%3 == 0:
					f.cancel(id)
				case step%3 == 1:
					f.retry(id)
				case f.task(id).State == task.Queued:
					f.run(id, runner.Result{Version: runner.ResultVersion})
				}
				counts, err := f.Count(ctx, task.Selection{})
				f.ok(err)
				c.Assert(counts[task.Queued], check.Equals, min(3, counts[task.Queued]+counts[task.Waiting]), check.Commentf("seed %d", seed))
				c.Assert(f.rows("limit_tasks"), check.Equals, counts[task.Waiting]+counts[task.Queued])
			}
		})
	}
}

func (*Suite) TestASpecHasTheTasksOwnOptionsAndItsSubmittersVariables(c *check.C) {
	const gib = 1 << 30
	withStore(c, Options{Hosts: []dispatch.Size{{CPUs: 4, Memory: 8 * gib}}}, func(f *fixture) {
		b := batchOf(task.Request{
			Name: "x", Index: 3, CPUs: 16, Memory: 4 * gib, Env: task.Strings{"LSB_DEFAULTQUEUE=long", "OWN=hush"},
			Options: task.Options{Project: "lab", PerHost: 4, Resources: []string{"rusage[mem=1000:gmem=5]"}, BsubArgs: []string{"-M", "4000"}},
		})
		b.Env = task.Strings{"ACCOUNT=a"}
		receipt, err := f.Submit(ctx, b)
		f.ok(err)
		id := receipt.IDs[0]
		spec := f.specOf(id)
		f.is(spec.Name, spec.Unrunnable, spec.PerHost, spec.SubmitterEnv, strings.Join(spec.Arguments, " "))(
			"x[3]", "", dispatch.Size{CPUs: 4, Memory: gib}, []string{"ACCOUNT=a", "LSB_DEFAULTQUEUE=long"},
			"-M 4000 -P lab -R rusage[mem=1000:gmem=5] -R span[ptile=4]")

		f.cancel(id)
		_, err = f.Retry(ctx, task.Retry{Selection: task.Selection{IDs: receipt.IDs}, Settings: task.Settings{Memory: 8 * gib}})
		f.ok(err)
		f.is(strings.Join(f.specOf(id).Arguments, " "))("-M 8000 -P lab -R rusage[mem=2000:gmem=5] -R span[ptile=4]")
	})
}

func (*Suite) TestAPodRefusesByNameWhatNeedsLSFAndGetsItsIndex(c *check.C) {
	withStore(c, Options{Launcher: InPod{}}, func(f *fixture) {
		for field, r := range map[string]task.Request{
			"project": {Options: task.Options{Project: "lab"}}, "resources": {Options: task.Options{Resources: []string{"a"}}},
			"output_file": {Files: task.Files{OutputFile: "out"}},
		} {
			_, err := f.Submit(ctx, batchOf(r))
			c.Check(err, check.ErrorMatches, `tasks\[0\]\.`+field+": needs LSF.*")
		}
		f.is(f.specOf(f.add(task.Request{Index: 7})).Env[0])("LSB_JOBINDEX=7")
	})
}

func (*Suite) TestAKeyCoversTheScript(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		b := batchOf(task.Request{})
		b.Key, b.Script, b.Umask = "k", "echo 1", new(0o22)
		_, err := f.Submit(ctx, b)
		f.ok(err)
		b.Umask = new(0o77)
		receipt, err := f.Submit(ctx, b)
		f.is(receipt.Repeat, err)(true, nil)
		b.Script = "echo 2"
		_, err = f.Submit(ctx, b)
		f.is(codeOf(err))(task.Conflict)
	})
}

func (*Suite) TestADryRunRefusesAsSubmitDoesAndStoresNothing(c *check.C) {
	render := func(_ context.Context, s dispatch.Submission) ([]string, error) { return s.Spec.Arguments, nil }
	withStore(c, Options{Render: render}, func(f *fixture) {
		used := batchOf(task.Request{})
		used.Key = "k"
		_, err := f.Submit(ctx, used)
		f.ok(err)
		used.Tasks[0].CPUs = 2
		for _, b := range []task.Batch{used, batchOf(task.Request{After: []string{"nothing"}}), batchOf(task.Request{Name: "a", After: []string{"a"}})} {
			_, dry := f.DryRun(ctx, b, b.Requests())
			_, wet := f.Submit(ctx, b)
			c.Check(dry, check.NotNil)
			c.Check(dry, check.DeepEquals, wet)
		}
		b := batchOf(task.Request{Name: "a"}, task.Request{Name: "b"}, task.Request{Options: task.Options{Project: "lab"}})
		preview, err := f.DryRun(ctx, b, b.Requests())
		f.ok(err)
		c.Assert(preview.Samples, check.HasLen, 2)
		f.is(preview.Samples[1].Task, preview.Samples[1].Command, f.rows("tasks"))(2, task.Strings{"-P", "lab"}, 1)
	})
}
