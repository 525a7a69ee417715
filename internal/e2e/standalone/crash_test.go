package standalone_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var crashTasks = flag.Int("crash-tasks", 120, "how many tasks TestExactlyOnce runs")

// TestExactlyOnce kills the service ten times while tasks run. After every
// other kill it stays down until LSF has run, and forgotten, all that it had.
func (s *Suite) TestExactlyOnce(c *check.C) {
	const kills = 10
	n := *crashTasks
	s.startSite(c, fakelsf.Options{CleanPeriod: 50 * time.Millisecond, Hosts: []fakelsf.Host{{Name: "node", CPUs: 8}}})
	// The limit leaves work for each life of the service.
	s.write(c, "settings.yml", s.read("settings.yml")+fmt.Sprintf("Limits: {Jobs: %d}\n", n/(2*kills)))
	s.killService(c)
	s.serve(c)

	var file strings.Builder
	for i := range n {
		fmt.Fprintf(&file, "until sleep 0.05; [ -e begin ]; do :; done; echo %d >>ran; exit %d\n", i, exitCode(i))
	}
	s.write(c, "commands.txt", file.String())
	waiter := s.submitAndWait(c, "--file commands.txt")
	ran := func() []string { return strings.Fields(s.read("ran")) }
	forgotten := func() bool {
		return !slices.ContainsFunc(s.cluster.Jobs(), func(j fakelsf.Job) bool { return !j.Forgotten })
	}

	unattended := 0
	for kill := range kills {
		testkit.Eventually(c, "more tasks have run", func() bool { return len(ran()) >= kill*n/(kills+2) && (!forgotten() || len(ran()) >= n) })
		s.killService(c)
		if kill%2 == 0 {
			before := len(ran())
			s.write(c, "begin", "") // So the first tasks, at least, end while it is down.
			testkit.Eventually(c, "LSF has forgotten every job", forgotten)
			unattended += len(ran()) - before
		}
		s.serve(c)
	}
	c.Check(unattended, check.Not(check.Equals), 0)

	r := waiter.result()
	c.Check(r.status, check.Equals, 1)
	testkit.Has(c, r.stdout, fmt.Sprintf(`^\{"succeeded":%d,"failed":%d,"cancelled":0,"skipped":0\}$`, n-n/10, n/10))
	runs := map[string]int{}
	for _, line := range ran() {
		runs[line]++
	}
	tasks := s.tasks(c, "")
	c.Assert(tasks, check.HasLen, n)
	for i, t := range tasks {
		comment := check.Commentf("task %d: %+v", i, t)
		c.Assert(runs[strconv.Itoa(i)], check.Equals, 1, comment)
		c.Assert(t.ExitCode, check.DeepEquals, new(exitCode(i)), comment)
		c.Assert(t.State == task.Succeeded, check.Equals, exitCode(i) == 0, comment)
		c.Assert(t.Last().Host, check.Not(check.Equals), "", comment)
	}
	c.Logf("%d tasks, %d jobs; %d tasks ended while the service was down", n, len(s.cluster.Jobs()), unattended)
}

// submitAndWait returns once the command has its receipt, and only waits. The
// first tasks start before that, and a kill then would leave the submit in doubt.
func (s *Suite) submitAndWait(c *check.C, flags string) *process {
	waiter := s.start(c, "lsf-dispatch submit --wait --json "+flags)
	testkit.Eventually(c, "the tasks are queued", func() bool { return waiter.stdout.String() != "" || waiter.ended() })
	return waiter
}

// exitCode makes every tenth task fail, so that a guessed result would show.
func exitCode(i int) int {
	if i%10 == 9 {
		return 1 + i%7
	}
	return 0
}
