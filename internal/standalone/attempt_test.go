package standalone

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var shot = runner.Result{ExitCode: 137, Signal: 9}

func (*Suite) TestAResultShowsWithinASecond(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		f.claim(id)
		time.Sleep(time.Hour)
		f.ok(f.claimed[id].Finish(runner.Result{ExitCode: 3, PeakMemory: 1234}))
		time.Sleep(time.Second)
		t := f.task(id)
		a := t.Last()
		f.is(t.State, *t.ExitCode, t.Sentence, f.container(id).State)(task.Failed, 3, "It failed on node1 with exit code 3.", dispatch.Complete)
		f.is(a.Host, a.JobID, a.PeakMemory, a.Cause, a.EndedAt.Sub(a.StartedAt))("node1", "7", int64(1234), queue.CauseExitCode, time.Hour)
		spooled, _ := f.shared.Spooled()
		c.Check(spooled, check.HasLen, 0)
		_, err := os.Stat(f.shared.OrderPath(runner.Ref{Task: id, Attempt: 1}))
		c.Check(errors.Is(err, fs.ErrNotExist), check.Equals, true)
	})
}

func (*Suite) TestGetIsAheadOfTheScan(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		f.claim(id)
		f.ok(f.claimed[id].Finish(runner.Result{}))
		f.is(f.container(id).State)(dispatch.Complete)
	})
}

func (*Suite) TestAKillWaitsForItsCause(c *check.C) {
	for _, tc := range []struct {
		result   runner.Result
		job      queue.Cause
		state    task.State
		cause    queue.Cause
		sentence string
	}{
		{shot, queue.CauseAdmin, task.Failed, queue.CauseAdmin, "Its job on node1 was killed by an administrator."},
		{shot, queue.CauseExitCode, task.Failed, queue.CauseSignal, "Its job on node1 was ended by signal 9."},
		{shot, queue.CauseVanished, task.Failed, queue.CauseSignal, "Its job on node1 was ended by signal 9."},
		{runner.Result{ExitCode: 130}, queue.CauseExitCode, task.Failed, queue.CauseExitCode, "It failed on node1 with exit code 130."},
		{runner.Result{Interrupted: true}, queue.CauseRunLimit, task.Failed, queue.CauseRunLimit, "Its job on node1 was killed at its run time limit."},
		{runner.Result{ExitCode: 1, PeakMemory: gib}, queue.CauseMemoryLimit, task.Queued, queue.CauseMemoryLimit,
			"Its job on node1 was killed at its memory limit (asked for 1 GiB, peak 1 GiB)."},
		{runner.Result{ExitCode: 137, PeakMemory: gib}, queue.CauseVanished, task.Queued, queue.CauseMemoryLimit,
			"Its job on node1 was killed at its memory limit (asked for 1 GiB, peak 1 GiB), to judge by the runner's measures."},
	} {
		withStore(c, Options{}, func(f *fixture) {
			id := f.add(task.Request{Memory: gib})
			f.run(id, tc.result)
			f.stop()
			f.open()
			f.is(f.task(id).State)(task.Running)
			f.finish(id, ended(tc.job))
			t := f.task(id)
			f.is(t.State, t.Last().Cause, t.Last().Sentence, t.Last().Quote)(tc.state, tc.cause, tc.sentence, "LSF's words")
		})
	}
}

func (*Suite) TestLimitKillsAreRetriedWithMoreUpToACap(c *check.C) {
	for _, tc := range []struct {
		options Options
		cause   queue.Cause
		want    []int64
	}{
		{Options{}, queue.CauseMemoryLimit, []int64{1, 2, 4, 8}},
		{Options{MaxMemory: 3 * gib}, queue.CauseMemoryLimit, []int64{1, 2, 3}},
		{Options{MaxMemory: gib / 2}, queue.CauseMemoryLimit, []int64{1}},
		{Options{Hosts: []dispatch.Size{{CPUs: 2, Memory: 5 * gib}, {CPUs: 1, Memory: 99 * gib}}}, queue.CauseMemoryLimit, []int64{1, 2, 4, 5}},
		{Options{MaxRunTime: 3 * time.Hour}, queue.CauseRunLimit, []int64{1, 2, 3}},
	} {
		withStore(c, tc.options, func(f *fixture) {
			id := f.add(task.Request{CPUs: 2, Memory: gib, TimeLimit: 3600, Retries: 9})
			var asked []int64
			for f.task(id).State == task.Queued {
				spec := f.specOf(id)
				asked = append(asked, spec.Memory/gib*int64(spec.RunTime/time.Hour))
				f.run(id, shot)
				f.finish(id, ended(tc.cause))
			}
			t := f.task(id)
			f.is(asked, t.State, t.Memory, strings.Contains(t.Help, " more "))(tc.want, task.Failed, int64(gib), true)
			_, err := f.Retry(ctx, task.Retry{Selection: task.Selection{IDs: []string{id}}, Settings: task.Settings{Memory: 20 * gib}})
			f.ok(err)
			f.is(f.specOf(id).Memory)(int64(20 * gib))
		})
	}
}

func (*Suite) TestOnlyFailuresUseRetries(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{Retries: 1})
		f.take(id)
		f.is(f.unlock(id, ended(queue.CauseHostLost)), f.container(id).Ran)(dispatch.Queued, false)
		f.run(id, runner.Result{ExitCode: 1})
		page, err := f.Upstream().Queue(ctx, dispatch.Container{}, 1)
		f.ok(err)
		f.is(page.Containers, f.container(id).Ran)([]dispatch.Container{f.container(id)}, true)
		f.run(id, runner.Result{ExitCode: 2})
		t := f.task(id)
		f.is(t.State, len(t.Attempts), *t.Attempts[1].ExitCode, *t.ExitCode)(task.Failed, 3, 1, 2)

		killed := f.add(task.Request{Retries: 5})
		f.run(killed, shot)
		f.is(f.finish(killed, ended(queue.CauseOwner)))(dispatch.Cancelled)
	})
}

func (*Suite) TestAJobThatComesAfterUnlockDoesNothing(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		order := f.specOf(id).Command[1]
		f.unlock(id, ended(queue.CauseVanished))
		f.take(id)
		_, err := runner.Claim(order, runner.Options{})
		c.Check(err, check.Equals, runner.ErrClaimed)
		f.claim(id)
	})
}

func (*Suite) TestAClaimWithNoRecordIsNeverRunAgain(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		f.ok(os.WriteFile(f.shared.File(runner.Ref{Task: id, Attempt: 1}, "claim"), nil, 0o600))
		f.is(f.unlock(id, ended(queue.CauseHostLost)))(dispatch.Running)
	})
}

func (*Suite) TestAResultMayComeLongAfterTheSettleTime(c *check.C) {
	withStore(c, Options{SettleTime: time.Second}, func(f *fixture) {
		ids := f.addAll(task.Request{}, task.Request{})
		late, lost := ids[0], ids[1]
		for _, id := range ids {
			f.take(id)
			f.claim(id)
			f.ok(f.collectAll(ctx))
			f.is(f.finish(id, ended("")))(dispatch.Running)
		}
		time.Sleep(fileSystemLag - time.Second)
		f.ok(f.claimed[late].Finish(runner.Result{}))
		f.is(f.finish(late, ended("")), f.finish(lost, ended("")))(dispatch.Complete, dispatch.Running)
		time.Sleep(time.Second)
		f.is(f.finish(lost, ended("")), f.task(lost).Sentence)(dispatch.Cancelled, "Its job on node1 ended without leaving a result.")

		f.ok(f.claimed[lost].Finish(runner.Result{ExitCode: 4}))
		time.Sleep(time.Second)
		f.is(f.task(lost).State, *f.task(lost).Last().ExitCode)(task.Failed, 4)
	})
}

func (*Suite) TestResultsThatCameWhileClosedAreAllRecorded(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(make([]task.Request, collectChunk)...)
		var orders []string
		for _, id := range ids {
			f.take(id)
			orders = append(orders, f.specOf(id).Command[1])
		}
		f.stop()
		for _, order := range orders {
			a, err := runner.Claim(order, runner.Options{Volatile: true})
			f.ok(err)
			f.ok(a.Finish(runner.Result{}))
		}
		f.ok(os.WriteFile(filepath.Join(f.shared.Path, "spool", "0-junk"), []byte("{"), 0o600))
		f.open()
		counts, err := f.Count(ctx, task.Selection{})
		f.is(counts, err)(task.Counts{task.Succeeded: len(ids)}, nil)
	})
}

func (*Suite) TestCancelOfAHeldTask(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(task.Request{Retries: 3}, task.Request{Retries: 3}, task.Request{}, task.Request{})
		for _, id := range ids {
			f.take(id)
		}
		f.is(f.cancel(ids...), f.task(ids[0]).Cancelling, f.container(ids[0]).Priority)(task.Change{Matched: 4, Changed: 4}, true, int64(0))
		f.unlock(ids[0], ended(queue.CauseUnwanted))
		for i, result := range []runner.Result{{ExitCode: 1}, shot, {}} {
			f.claim(ids[i+1])
			f.ok(f.claimed[ids[i+1]].Finish(result))
			f.ok(f.collectAll(ctx))
			f.finish(ids[i+1], ended(""))
		}
		// The last had done its work before the kill came.
		f.is(f.states(ids...))([]task.State{task.Cancelled, task.Cancelled, task.Cancelled, task.Succeeded})
	})
}

func (*Suite) TestTheDispatchersCancel(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		for reason, want := range map[dispatch.Reason]task.State{dispatch.ReasonTooBig: task.Failed, dispatch.ReasonOperator: task.Cancelled} {
			id := f.add(task.Request{Retries: 3})
			f.take(id)
			order, why := f.specOf(id).Command[1], because(reason, "So there.")
			_, err := f.Upstream().Cancel(ctx, f.container(id), dispatch.Outcome{Explanation: why})
			f.ok(err)
			_, err = runner.Claim(order, runner.Options{})
			f.is(f.task(id).State, f.task(id).Explanation, err)(want, why, runner.ErrClaimed)
		}
	})
}

func (*Suite) TestDeclaredHostsDecideWhatFits(c *check.C) {
	withStore(c, Options{Hosts: []dispatch.Size{{CPUs: 64, Memory: 8 * gib}, {CPUs: 4, Memory: 64 * gib}}}, func(f *fixture) {
		small, big := f.specOf(f.add(task.Request{CPUs: 64, Scratch: gib})), f.specOf(f.add(task.Request{CPUs: 8, Memory: 9 * gib}))
		f.is(small.Fits, small.Unrunnable, big.Fits)(true, "", false)
		c.Check(big.Unrunnable, check.Matches, "it asks for 8 CPUs, 9 GiB of memory, .* the largest has 4 CPUs, 64 GiB of memory")
	})
}

func (*Suite) TestSecretsAndDocumentsReachOnlyTheRunner(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		b := batchOf(task.Request{Command: task.Strings{"cat", "\xff<", ""}, Env: task.Strings{"OWN=hush\xfe"}, Document: []byte(`{"a":"hush"}`)})
		b.Env, b.Dir = task.Strings{"ALL=hush\x80"}, "/d\xff"
		receipt, err := f.Submit(ctx, b)
		f.ok(err)
		id, plain := receipt.IDs[0], f.add(task.Request{Env: task.Strings{"A=b"}})
		f.run(id, runner.Result{Document: []byte(`["hush"]`)})
		o := f.claimed[id].Order
		f.is(o.Command, o.Dir, o.Env, o.Captured, string(o.Document))(b.Tasks[0].Command, b.Dir, b.Tasks[0].Env, b.Env, `{"a":"hush"}`)

		t := f.task(id)
		f.ok(f.LoadDocuments(ctx, &t))
		f.is(string(t.Document), string(t.Last().Document), t.Env == nil)(`{"a":"hush"}`, `["hush"]`, true)
		spec := f.specOf(id)
		f.is(spec.SubmitterEnv)([]string(b.Env)) // It is bsub's environment, and no argument.
		spec.SubmitterEnv = nil
		shown, _ := json.Marshal([]any{t, spec})
		c.Check(string(shown), check.Not(check.Matches), ".*hush.*")
		f.is(f.listed(task.Filter{Selection: task.Selection{Documents: true}}))([]string{id})
		f.run(plain, runner.Result{})
		c.Check(f.claimed[plain].Order.Document, check.IsNil)
	})
}

func (*Suite) TestInPod(c *check.C) {
	var logErr error
	options := Options{
		Launcher: InPod{Output: podLogs{&logErr}},
		Admit: func(r *task.Request) error {
			if r.Image == "" {
				return errors.New("it needs an image")
			}
			return nil
		},
	}
	withStore(c, options, func(f *fixture) {
		_, err := f.Submit(ctx, batchOf(task.Request{Image: "i"}, task.Request{}))
		c.Check(err, check.ErrorMatches, `tasks\[1\]: it needs an image`)
		b := batchOf(task.Request{Image: "i", Env: task.Strings{"OWN=1"}, Memory: gib})
		b.Env, b.Dir = task.Strings{"HOME=/home/me"}, "/d"
		receipt, err := f.Submit(ctx, b)
		f.ok(err)
		id := receipt.IDs[0]
		f.is(f.specOf(id))(dispatch.Spec{Size: dispatch.Size{Memory: gib}, Image: "i", Dir: "/d", Command: []string{"true"}, Env: []string{"OWN=1"}})
		start := func() {
			f.take(id)
			_, err := f.Upstream().Start(ctx, f.container(id), queue.Job{ID: "7", Host: "kube1", Started: true})
			f.ok(err)
		}
		output := func(stream string) string {
			var text strings.Builder
			source, err := f.Source(ctx, id, task.Output{Stream: stream})
			f.ok(err)
			f.ok(source.Copy(ctx, &text))
			return text.String()
		}

		start()
		how := ended(queue.CauseMemoryLimit) // A child was killed, and the command still exited with 0.
		how.Job.ExitKnown = true
		f.is(f.finish(id, how), f.specOf(id).Memory, output(task.Stdout))(dispatch.Queued, int64(2*gib), "log of 7")

		start()
		how.Job.Cause, how.Job.ExitCode, logErr = queue.CauseExitCode, 3, errors.New("the node is gone")
		f.is(f.finish(id, how))(dispatch.Running)
		time.Sleep(time.Minute)
		f.is(f.finish(id, how), *f.task(id).ExitCode, f.task(id).Last().Host)(dispatch.Complete, 3, "kube1")
		c.Check(output(task.Stderr), check.Matches, ".*the node is gone\n")
	})
}

// The first job landed unseen and left the scheduler's lists, so the attempt got a second.
func (*Suite) TestTheResultOfAJobThatWasNeverSeenIsAwaited(c *check.C) {
	withStore(c, Options{SettleTime: time.Minute}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		f.ok(f.Upstream().RecordJob(ctx, f.container(id), "8"))
		f.claim(id)
		f.ok(f.collectAll(ctx))
		second := ended("")
		second.Job.ID = "8"
		f.finish(id, second)
		time.Sleep(fileSystemLag - time.Second)
		f.is(f.finish(id, second))(dispatch.Running)
		f.ok(f.claimed[id].Finish(runner.Result{}))
		f.ok(f.collectAll(ctx))
		f.is(f.task(id).State)(task.Succeeded)
	})
}
