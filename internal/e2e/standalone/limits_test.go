package standalone_test

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// countingJob notes how many of its like are running, and waits for the file go.
const countingJob = "#!/bin/sh\nmkdir running.$1; ls -d running.* | wc -l >>counts\n" +
	"until [ -e go ]; do sleep 0.1; done; sleep 0.1; echo $1 >>ran; rmdir running.$1\n"

func (s *Suite) awaitCount(c *check.C, selection string, n int) {
	testkit.Eventually(c, fmt.Sprintf("%d tasks match %s", n, selection), func() bool { return len(s.tasks(c, selection)) == n })
}

func (s *Suite) TestALimitHoldsAcrossSubmitsAndACrash(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "job.sh", countingJob)
	s.write(c, "sheet.csv", "n,disk\n1,a\n2,a\n3,a\n")
	s.write(c, "tasks", `{"command": "./job.sh 4", "limits": "disk-a"}`+"\n"+`{"command": "./job.sh 5", "limits": ["disk-a=2"]}`)
	s.ok(c, "submit --each sheet.csv --limit 'disk-{disk}=2' -- ./job.sh {n}")
	s.ok(c, "submit --file tasks")
	s.ok(c, "submit --wait -- true")
	s.awaitCount(c, "--state running", 2)
	s.killService(c)
	s.serve(c)
	testkit.Has(c, s.ok(c, "limit"), `^disk-a +2 +2 +3$`)
	testkit.Has(c, s.ok(c, "explain "+s.tasks(c, "--reason named_limit")[0].ID), `Only 2 tasks with the limit disk-a .*\(named_limit\)`, `^Limits +disk-a$`)
	testkit.Has(c, s.exits(c, 1, "submit --limit disk-a=0 -- true").stderr, "nothing was queued.*a limit of 0")
	testkit.Has(c, s.exits(c, 1, "limit disk-b").stderr, "no limit named disk-b")

	s.ok(c, "limit disk-a=3")
	s.awaitCount(c, "--state running", 3)
	waiting := s.start(c, "lsf-dispatch wait --all")
	waiting.stderr.await(c, "Only 3 tasks with the limit disk-a")
	s.write(c, "go", "")
	c.Check(waiting.result().status, check.Equals, 0)
	c.Check(slices.Sorted(strings.FieldsSeq(s.read("ran"))), check.DeepEquals, strings.Fields("1 2 3 4 5"))
	c.Check(slices.Max(strings.Fields(s.read("counts"))) <= "3", check.Equals, true)
}

func (s *Suite) TestAPauseOfSomeTasksTakesBackTheirPendingJobs(c *check.C) {
	s.startSite(c, fakelsf.Options{Hosts: []fakelsf.Host{{Name: "node", CPUs: 1, MemoryMiB: 4096}}})
	s.write(c, "job.sh", countingJob)
	first := s.ok(c, "submit --tag t -- ./job.sh 1")
	s.awaitState(c, first, task.Running)
	second := s.ok(c, "submit --tag t -- ./job.sh 2")
	testkit.Eventually(c, "its job pends", func() bool { return len(s.cluster.Jobs()) == 2 })

	s.exits(c, 1, "pause --tag ''")
	testkit.Has(c, s.exits(c, 0, "pause --tag t").stderr, "runs on: 1 task", "resume --tag t")
	s.awaitState(c, second, task.Waiting)
	s.killService(c)
	s.serve(c)
	s.write(c, "go", "")
	s.ok(c, "submit --wait -- ./job.sh 3")
	testkit.Has(c, s.exits(c, 0, "resume").stderr, "resume --all")
	testkit.Has(c, s.ok(c, "list"), second+` +waiting +paused`)
	waiting := s.start(c, "lsf-dispatch wait --tag t")
	waiting.stderr.await(c, "It has been paused.")
	c.Check(s.read("ran"), check.Equals, "1\n3\n")

	s.ok(c, "resume --tag t")
	c.Check(waiting.result().status, check.Equals, 0)
	c.Check(s.read("ran"), check.Equals, "1\n3\n2\n")
}

func (s *Suite) TestARunTellsOfItsEndsAndIsAccountedFor(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "steps", `{"name": "align.1", "command": "true", "memory": "1G"}`+"\n"+`{"name": "=call.1", "command": "test -e mended"}`)
	const hook = `--on-done 'echo $LSF_DISPATCH_DONE_TRY >>began; until [ -e go ]; do sleep 0.1; done; cat >>mail; echo no relay >&2; test -e mended'`
	s.cleanups = append(s.cleanups, func() { s.write(c, "go", "") })
	s.ok(c, "submit --run r --file steps "+hook)
	testkit.Eventually(c, "the command has begun", func() bool { return s.read("began") != "" })
	s.killService(c)
	s.write(c, "go", "")
	s.serve(c)
	testkit.Eventually(c, "status shows its failure", func() bool { return strings.Contains(s.sh(c, "lsf-dispatch status").stdout, "| no relay") })
	testkit.Has(c, s.exits(c, 1, "wait --run r").stderr, `on-done command of run r did not succeed .* exit code 1`)
	testkit.Has(c, s.read("mail"), `^Run r did not succeed: 1 succeeded, 1 failed\.$`)

	s.write(c, "mended", "")
	s.ok(c, "submit --run r --file steps --wait")
	testkit.Eventually(c, "it has told of the second end", func() bool { return strings.Contains(s.read("mail"), "Run r succeeded: 2 tasks.") })
	c.Check(s.read("began"), check.Equals, "1\n1\n")

	testkit.Has(c, s.ok(c, "report --run r"), `^align +1 +1 `, `^align +1 GiB .* --time 5m$`)
	rows, err := csv.NewReader(strings.NewReader(s.ok(c, "report --run r --csv"))).ReadAll()
	c.Assert(err, check.IsNil)
	c.Check([]string{rows[0][0], rows[1][0], rows[2][0]}, check.DeepEquals, []string{"kind", "align", "'=call"})
	s.exits(c, 1, "report --run nosuch")
}

func (s *Suite) TestLimitsAndPausesHoldForPackedTasks(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "job.sh", countingJob)
	s.ok(c, "submit --pack --limit db=2 --tag packed --array 1-6 -- './job.sh $LSB_JOBINDEX'")
	s.ok(c, "submit --limit db -- ./job.sh 7")
	testkit.Eventually(c, "a packed task runs", func() bool { return s.read("counts") != "" })
	s.ok(c, "submit --pack --wait -- true")
	c.Check(s.tasks(c, "--reason named_limit"), check.HasLen, 5)

	s.ok(c, "pause --tag packed")
	s.write(c, "go", "")
	s.ok(c, "wait --batch 2")
	s.awaitCount(c, "--state queued,submitted,running", 0)
	c.Check(len(s.tasks(c, "--reason paused")) >= 4, check.Equals, true)

	s.ok(c, "resume --tag packed")
	s.ok(c, "wait --all")
	c.Check(slices.Sorted(strings.FieldsSeq(s.read("ran"))), check.DeepEquals, strings.Fields("1 2 3 4 5 6 7"))
	c.Check(slices.Max(strings.Fields(s.read("counts"))) <= "2", check.Equals, true)
}
