package standalone_test

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var trappers = flag.Int("trappers", 10, "how many commands exit with 0 on a kill, with the service up and again with it down")

// trapper says that it is ready, and exits with 0 when it is signalled. Any
// later attempt succeeds at once.
const trapper = `trap "exit 0" INT TERM USR2; echo $LSB_JOBID >>ready; [ $LSF_DISPATCH_ATTEMPT != 1 ] || { sleep 600 & wait; }`

// readyJobs waits until n trappers have started, and returns their jobs.
func (s *Suite) readyJobs(c *check.C, n int) []string {
	testkit.Eventually(c, "the commands are ready", func() bool { return strings.Count(s.read("ready"), "\n") == n })
	return strings.Fields(s.read("ready"))
}

func (s *Suite) awaitIdleCluster(c *check.C) {
	testkit.Eventually(c, "all jobs have ended", func() bool {
		for _, job := range s.cluster.Jobs() {
			if !job.Status.Finished() {
				return false
			}
		}
		return true
	})
}

func causes(t task.Task) (all []queue.Cause) {
	for _, a := range t.Attempts {
		all = append(all, a.Cause)
	}
	return all
}

func (s *Suite) TestNoKilledCommandSucceedsThoughItExitsWithZero(c *check.C) {
	const wave = 25
	s.startSite(c, fakelsf.Options{Hosts: []fakelsf.Host{{Name: "node1", CPUs: wave}}, Quirks: fakelsf.Quirks{ChildrenFirst: true}})
	for _, down := range []bool{false, true} {
		for left := *trappers; left > 0; left -= wave {
			n := min(left, wave)
			s.write(c, "ready", "")
			s.write(c, "tasks", strings.Repeat(trapper+"\n", n))
			s.ok(c, "submit --retries 1 - <tasks")
			jobs := s.readyJobs(c, n)
			if down {
				s.killService(c)
			}
			c.Assert(s.sh(c, "bkill "+strings.Join(jobs, " ")).status, check.Equals, 0)
			s.awaitIdleCluster(c)
			if down {
				s.serve(c)
			}
			s.sh(c, "lsf-dispatch wait --all")
		}
	}
	verdicts, cleanExits := map[string]int{}, 0
	for _, t := range s.tasks(c, "--limit 0") {
		verdicts[fmt.Sprint(t.State, causes(t))]++
		if t.ExitCode != nil && *t.ExitCode == 0 {
			cleanExits++
		}
	}
	c.Check(verdicts, check.DeepEquals, map[string]int{"failed[killed_by_owner]": 2 * *trappers})
	c.Check(cleanExits, check.Not(check.Equals), 0)
	c.Logf("%d of %d commands are on record as having exited with 0", cleanExits, 2**trappers)
}

func (s *Suite) TestEachKillHasItsVerdictWithTheServiceUpOrDown(c *check.C) {
	for _, dialect := range []fakelsf.Dialect{fakelsf.IBM, fakelsf.Volclava} {
		for _, down := range []bool{false, true} {
			s.TearDownTest(c)
			s.SetUpTest(c)
			s.startSite(c, fakelsf.Options{Dialect: dialect, Queues: []fakelsf.Queue{{Name: "normal", MaxMemoryMiB: 150}, {Name: "shut", Inactive: true}}})
			s.killService(c)
			s.write(c, "settings.yml", s.read("settings.yml")+`LSF: {BsubArguments: [-J, "%U", -M, "%M"]}`)
			s.serve(c)

			requeued := s.ok(c, "submit -M 100M -- '"+trapper+"'")
			s.readyJobs(c, 1)
			killed := s.ok(c, "submit -M 100M --retries 1 -- '"+trapper+"'")
			s.readyJobs(c, 2)
			hog := s.ok(c, `submit -M 100M -- 'trap "exit 0" INT; echo >>ready; until [ -e gate ]; do sleep 0.1; done
				[ $LSF_DISPATCH_ATTEMPT != 1 ] || { dd if=/dev/zero bs=120M count=1 | sleep 600; }'`)
			jobs := s.readyJobs(c, 3)
			pending := s.ok(c, "submit -M 100M --queue shut -- true")
			testkit.Eventually(c, "the last job is known", func() bool {
				t := s.tasks(c, pending)[0]
				return t.Last().JobID != "" && t.Reason != "submitting"
			})
			if down {
				s.killService(c)
			}
			c.Assert(s.sh(c, "touch gate; brequeue "+jobs[0]+" && bkill "+jobs[1]+" && bkill -J "+pending).status, check.Equals, 0)
			if down {
				s.awaitIdleCluster(c)
				s.serve(c)
			}
			s.exits(c, 1, "wait --all")

			for id, want := range map[string]string{
				requeued: "succeeded[preempted ] 100", killed: "failed[killed_by_owner] 100",
				hog: "succeeded[memory_limit ] 150", pending: "failed[killed_by_owner] 100",
			} {
				t := s.tasks(c, id)[0]
				c.Check(fmt.Sprint(t.State, causes(t), t.Last().Memory>>20), check.Equals, want, check.Commentf("%s, down %v: %+v", dialect, down, t.Attempts))
			}
		}
	}
}

func (s *Suite) TestARetryGetsTheMostTimeThatItsQueueAllows(c *check.C) {
	s.startSite(c, fakelsf.Options{Queues: []fakelsf.Queue{{Name: "normal", MaxRunTime: 11 * time.Hour}}})
	id := s.ok(c, "submit --time 8h -- '"+trapper+"'")
	job, _ := strconv.Atoi(s.readyJobs(c, 1)[0])
	c.Assert(s.cluster.End(job, 140, "TERM_RUNLIMIT"), check.IsNil)
	s.ok(c, "wait "+id)
	t := s.tasks(c, id)[0]
	c.Check([]any{len(t.Attempts), t.Last().TimeLimit.Duration()}, check.DeepEquals, []any{2, 11 * time.Hour})
}

func (s *Suite) TestACommandGetsEachSignalOnce(c *check.C) {
	s.startSite(c, fakelsf.Options{Quirks: fakelsf.Quirks{ChildrenFirst: true}})
	id := s.ok(c, `submit -- 'trap "echo signalled" USR1; echo $LSB_JOBID >>ready; until [ -e gate ]; do sleep 0.005; done; true'`)
	s.sh(c, "bkill -s USR1 "+s.readyJobs(c, 1)[0])
	testkit.Eventually(c, "the signal has come", func() bool { return s.ok(c, "logs "+id) != "" })
	s.write(c, "gate", "")
	s.ok(c, "wait "+id)
	c.Check(s.ok(c, "logs "+id), check.Equals, "signalled")
}
