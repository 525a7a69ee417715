package standalone

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// OnDoneSuite runs real commands, and so on the real clock. They run in dir.
type OnDoneSuite struct {
	*fixture
	dir string
}

var _ = check.Suite(&OnDoneSuite{})

// untilGo waits for the file go, or for the test's directory to be removed.
const untilGo = `until [ -e go ] || [ ! -e "$PWD" ]; do sleep 0.02; done`

func (s *OnDoneSuite) begin(c *check.C, o Options) {
	o.StateDir, o.Volatile, o.Launcher = c.MkDir(), true, ThroughRunner{Command: []string{"run"}}
	s.fixture, s.dir = &fixture{c: c, options: o, claimed: map[string]*runner.Attempt{}}, c.MkDir()
	s.serve()
}

func (s *OnDoneSuite) TearDownTest(*check.C) { s.stop() }

func (s *OnDoneSuite) serve() {
	store, err := Open(s.options)
	s.ok(err)
	running, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { _ = store.Run(running) })
	s.Store, s.stop = store, func() {
		cancel()
		wg.Wait()
		_ = store.Close()
	}
}

func (s *OnDoneSuite) submit(command string, requests ...task.Request) task.Receipt {
	b := batchOf(requests...)
	b.OnDone, b.Dir, b.Env = task.Text(command), task.Text(s.dir), task.Strings{"MINE=hush"}
	receipt, err := s.Submit(ctx, b)
	s.ok(err)
	return receipt
}

func (s *OnDoneSuite) await(batch int64, state task.State) (o task.OnDone) {
	testkit.Eventually(s.c, "the command is "+string(state), func() bool {
		list, err := s.OnDone(ctx, "", batch)
		s.ok(err)
		o = list.Commands[0]
		return o.State == state
	})
	return o
}

func (s *OnDoneSuite) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

// pid waits for a command to write a process id to the file of that name.
func (s *OnDoneSuite) pid(name string) (pid int) {
	testkit.Eventually(s.c, name+" is written", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(s.file(name)))
		return pid > 0
	})
	return pid
}

func (s *OnDoneSuite) TestItRunsOnceForEachEndWithTheSummary(c *check.C) {
	s.begin(c, Options{StepSize: 1})
	r := s.submit(`cat >>text; cp "$LSF_DISPATCH_DONE_JSON" json; echo $MINE $LSF_DISPATCH_DONE_RESULT >>ends`,
		task.Request{Name: "$(a)"}, after("b", "$(a)"), task.Request{})
	s.exit(r.IDs[2], 0)
	s.exit(r.IDs[0], 3)
	s.await(r.Batch, task.Succeeded)
	s.is(s.file("text"))("Batch 1 did not succeed: 1 succeeded, 1 failed, 1 skipped.\n\nFailed:\n  " + r.IDs[0] + "  $(a): It failed on node1 with exit code 3.\n")
	var summary task.Summary
	s.ok(json.Unmarshal([]byte(s.file("json")), &summary))
	s.is(summary)(task.Summary{Batch: 1, Result: task.Failed, Text: s.file("text"), Counts: task.Counts{task.Succeeded: 1, task.Failed: 1, task.Skipped: 1}})

	s.stop()
	s.serve()
	s.retry(r.IDs...)
	s.exit(r.IDs[0], 0)
	s.await(r.Batch, task.Waiting)
	s.exit(r.IDs[1], 0)
	s.await(r.Batch, task.Succeeded)
	s.is(s.file("ends"))("hush failed\nhush succeeded\n")
}

func (s *OnDoneSuite) TestThatOfARunStaysUntilAnotherIsGiven(c *check.C) {
	s.begin(c, Options{})
	submit := func(command, onDone task.Text) task.Receipt {
		b := batchOf(task.Request{Name: "a", Command: task.Strings{string(command)}})
		b.Run, b.OnDone, b.Dir = "r", onDone, task.Text(s.dir)
		receipt, err := s.Submit(ctx, b)
		s.ok(err)
		return receipt
	}
	s.exit(submit("typo", "head -1 >>ends").IDs[0], 127)
	s.await(1, task.Succeeded)
	s.exit(submit("mended", "").IDs[0], 0)
	s.await(2, task.Succeeded)
	submit("mended", "echo nothing to do >>ends")
	s.await(2, task.Succeeded)
	s.is(s.file("ends"))("Run r did not succeed: 1 failed.\nRun r succeeded: 1 task.\nnothing to do\n")
}

func (s *OnDoneSuite) TestItOutlivesTheServiceAndItsFailureIsKept(c *check.C) {
	s.begin(c, Options{})
	r := s.submit(`echo $$ >>pid; `+untilGo+`; echo no route to host >&2; exit 7`, task.Request{})
	s.cancel(r.IDs...)
	s.pid("pid")
	s.stop()
	s.serve()
	s.await(r.Batch, task.Running)
	s.ok(os.WriteFile(filepath.Join(s.dir, "go"), nil, 0o600))
	o := s.await(r.Batch, task.Failed)
	s.is(o.Sentence, o.Output, strings.Count(s.file("pid"), "\n"))("It failed with exit code 7.", "no route to host", 1)
	s.is(s.OnDone(ctx, "", 0))(task.OnDones{Commands: []task.OnDone{o}}, nil)
}

func (s *OnDoneSuite) TestOneThatIsLostWithTheServiceStartsAgainButNotForEver(c *check.C) {
	s.begin(c, Options{})
	r := s.submit(`echo $PPID >pid$LSF_DISPATCH_DONE_TRY; `+untilGo, task.Request{})
	s.cancel(r.IDs...)
	for try := 1; try <= maxOnDoneTries; try++ {
		group := s.pid("pid" + strconv.Itoa(try))
		s.stop()
		s.ok(syscall.Kill(-group, syscall.SIGKILL))
		s.serve()
	}
	s.is(s.await(r.Batch, task.Failed).Sentence, s.file("pid4"))("It was killed before it had ended.", "")
}

func (s *OnDoneSuite) TestAtItsDeadlineAllThatItStartedIsKilled(c *check.C) {
	s.begin(c, Options{})
	r := s.submit(`(`+untilGo+`) & echo $! >pid; wait`, task.Request{})
	other := s.submit(`true`, task.Request{})
	s.cancel(r.IDs...)
	child := s.pid("pid")
	s.cancel(other.IDs...)
	s.await(other.Batch, task.Succeeded)
	s.stop()
	s.options.OnDoneTimeout = time.Millisecond
	s.serve()
	s.is(s.await(r.Batch, task.Failed).Sentence)("It did not end within its deadline of 1ms.")
	testkit.Eventually(c, "its child is dead", func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(child) + "/stat")
		return syscall.Kill(child, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}

func (s *OnDoneSuite) TestItRunsThoughItsDirectoryIsGone(c *check.C) {
	s.begin(c, Options{})
	r := s.submit(`cat`, task.Request{})
	s.ok(os.Remove(s.dir))
	s.exit(r.IDs[0], 0)
	s.is(s.await(r.Batch, task.Succeeded).Output)("Batch 1 succeeded: 1 task.")
}
