package standalone_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/proctree"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var packedCrashTasks = flag.Int("packed-crash-tasks", 300, "how many tasks TestExactlyOnceInWorkers runs")

// TestExactlyOnceInWorkers kills the service ten times, and ten workers, while packed tasks run.
func (s *Suite) TestExactlyOnceInWorkers(c *check.C) {
	const kills = 10
	n := *packedCrashTasks
	s.startSite(c, fakelsf.Options{Hosts: []fakelsf.Host{{Name: "node", CPUs: 8}}})
	var file strings.Builder
	for i := range n {
		if i >= n-5*kills { // So that there are workers to kill, however quick the machine.
			file.WriteString(": >waiting; until [ -e end ]; do sleep 0.05; done; ")
		}
		fmt.Fprintf(&file, "echo %d >>began; echo %[1]d; echo %[1]d >>ended; exit %d\n", i, exitCode(i))
	}
	s.write(c, "commands.txt", file.String())
	waiter := s.submitAndWait(c, "--pack --file commands.txt")
	killed, isWorker := map[int]bool{}, regexp.MustCompile("^"+regexp.QuoteMeta(s.home)+".*run-task.*/worker-")
	for kill := range kills {
		testkit.Eventually(c, "more tasks have run", func() bool {
			_, err := os.Stat(filepath.Join(s.home, "waiting"))
			return err == nil || strings.Count(s.read("ended"), "\n") > kill*n/kills
		})
		testkit.Eventually(c, "a worker is killed", func() bool {
			for _, pid := range proctree.Tree(os.Getpid()) {
				if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); !killed[pid] && isWorker.Match(command) {
					killed[pid] = true
					return syscall.Kill(pid, syscall.SIGKILL) == nil
				}
			}
			return false
		})
		s.killService(c)
		s.serve(c)
	}
	s.write(c, "end", "")
	for !waiter.ended() { // A wait has only so much patience, so each is for one more step.
		before := len(s.read("ended"))
		testkit.Eventually(c, "the tasks go on", func() bool { return waiter.ended() || len(s.read("ended")) > before+1000 })
	}
	r := waiter.result()
	c.Assert(r.stdout, check.Matches, `(?s).*\{"succeeded":\d+,"failed":\d+,"cancelled":0,"skipped":0\}\n`, check.Commentf("%s", r.stderr))
	c.Check(r.status, check.Equals, 1)

	began, ended := map[string]int{}, map[string]int{}
	for line := range strings.Lines(s.read("began")) {
		began[strings.Fields(line)[0]]++
	}
	for word := range strings.FieldsSeq(s.read("ended")) {
		ended[word]++
	}
	tasks, lost := s.tasks(c, ""), map[string]int{}
	c.Assert(tasks, check.HasLen, n)
	for i, t := range tasks {
		number, comment := strconv.Itoa(i), check.Commentf("task %d: %+v", i, t)
		c.Assert(began[number] <= 1 && len(t.Attempts) == 1, check.Equals, true, comment)
		if cause := t.Last().Cause; cause != "" && cause != queue.CauseExitCode {
			lost[t.Last().Worker]++
			c.Assert([]any{t.State, lost[t.Last().Worker]}, check.DeepEquals, []any{task.Failed, 1}, comment)
			continue
		}
		c.Assert([]any{ended[number], *t.ExitCode, t.State == task.Succeeded}, check.DeepEquals, []any{1, exitCode(i), exitCode(i) == 0}, comment)
		if i%(n/10) == 0 {
			c.Check(strings.TrimSpace(s.ok(c, "logs "+t.ID)), check.Equals, number)
		}
	}
	c.Check(len(lost) <= kills, check.Equals, true)
	c.Logf("%d tasks, %d jobs; %d tasks died with their workers", n, len(s.cluster.Jobs()), len(lost))
}

func (s *Suite) TestAPackedTaskIsStillATask(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "litter.sh", "sleep 600 >/dev/null 2>&1 & echo $! >left")
	s.write(c, "tasks.jsonl", `
{"name": "litters", "command": "sh litter.sh; echo one; echo uno >&2"}
{"name": "looks", "command": "test ! -e /proc/$(cat left) && echo two $COLOUR", "env": {"COLOUR": "red"}}
{"name": "second-try", "command": "test -e tried || { touch tried; echo first; exit 3; }; echo again", "retries": 1}
{"name": "endless", "command": "trap 'exit 0' TERM; echo begun; sleep 600 & wait"}
{"name": "last", "command": "echo last $COLOUR", "after": "second-try"}`)
	ids := strings.Fields(s.ok(c, "submit --workers 1 --file tasks.jsonl"))
	follower := s.start(c, "lsf-dispatch logs -f "+ids[3])
	s.awaitState(c, ids[3], task.Running)
	testkit.Eventually(c, "its output shows", func() bool { return strings.Contains(s.ok(c, "logs "+ids[3]), "begun") })
	testkit.Has(c, s.ok(c, "status"), `Workers +1 running`)
	s.ok(c, "cancel "+ids[3])
	s.exits(c, 1, "wait "+strings.Join(ids, " "))
	c.Check(follower.result().stdout, check.Equals, "begun\n")

	var states []task.State
	for _, t := range s.tasks(c, "") {
		states = append(states, t.State)
		c.Check(t.Last().PeakMemory > 0, check.Equals, true)
	}
	c.Check(states, check.DeepEquals, []task.State{task.Succeeded, task.Succeeded, task.Succeeded, task.Cancelled, task.Succeeded})
	for args, want := range map[string][2]string{
		ids[0]: {"one\n", "uno\n"}, ids[1]: {"two red\n"}, ids[2] + " --attempt 1": {"first\n"}, ids[4]: {"last\n"},
	} {
		r := s.exits(c, 0, "logs "+args)
		c.Check([2]string{r.stdout, r.stderr}, check.Equals, want)
	}
}

func (s *Suite) TestAPackedTaskThatMeetsALimitGetsAJobOfItsOwn(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.ok(c, "submit --pack --time 1s --wait -- 'test -e tried || { touch tried; sleep 600; }'")
	t := s.tasks(c, "")[0]
	c.Assert(t.Attempts, check.HasLen, 2)
	c.Check([]any{t.Attempts[0].Cause, t.Attempts[1].Worker, t.Attempts[1].TimeLimit}, check.DeepEquals, []any{queue.CauseRunLimit, "", task.Seconds(2)})
}

func (s *Suite) TestAKilledPackedCommandDoesNotSucceedThoughItExitsWithZero(c *check.C) {
	s.startSite(c, fakelsf.Options{Quirks: fakelsf.Quirks{ChildrenFirst: true}})
	s.write(c, "commands.txt", "trap 'exit 0' INT; sleep 2; echo $LSB_JOBID >>ready; sleep 600\necho spared\n")
	ids := strings.Fields(s.ok(c, "submit --workers 1 --file commands.txt"))
	s.sh(c, "bkill "+s.readyJobs(c, 1)[0])
	s.exits(c, 1, "wait "+strings.Join(ids, " "))
	tasks := s.tasks(c, "")
	c.Check([]any{tasks[0].State, tasks[0].Last().Cause}, check.DeepEquals, []any{task.Failed, queue.CauseOwner})
	c.Check([]any{tasks[1].State, len(tasks[1].Attempts)}, check.DeepEquals, []any{task.Succeeded, 1})
}

func (s *Suite) TestWaitSuggestsPackingOnlyAfterManyShortJobs(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "many.txt", strings.Repeat("true\n", 50))
	s.write(c, "few.txt", "true\ntrue\n")
	for args, want := range map[string]bool{"many.txt": true, "many.txt --pack": false, "few.txt": false} {
		said := s.exits(c, 0, "submit --wait --file "+args).stderr
		c.Check(strings.Contains(said, "With submit --pack"), check.Equals, want, check.Commentf("%s: %s", args, said))
	}
}

func (s *Suite) TestSharedFilesUnderTheServicesOwnDefault(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	const submit = "submit --array 1-2 -o %J.out --overwrite "
	c.Check(s.exits(c, 0, submit+"-- true").stderr, check.Not(check.Matches), `(?s).*packed.*`)
	testkit.Has(c, s.exits(c, 1, submit+"--pack -- true").stderr, `nothing was queued: output: packed tasks`)
	c.Check(s.tasks(c, ""), check.HasLen, 2)

	s.killService(c)
	s.write(c, "settings.yml", s.read("settings.yml")+"Standalone: {Pack: true}\n")
	s.serve(c)
	testkit.Has(c, s.exits(c, 0, submit+"-- true").stderr, `^Warning: .*Standalone.Pack.*overwrite`, `cancel --batch 2$`)
}
