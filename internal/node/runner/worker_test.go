package runner

import (
	"os"
	"os/exec"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// inWorker has a worker, in a process of its own, run one script. It returns the
// journal's entry for the script's end, and its output.
func (s *Suite) inWorker(c *check.C, script string, limit time.Duration) (Entry, string) {
	worker := Ref{Task: WorkerPrefix + "1", Attempt: 1}
	c.Assert(s.dir.Post(Order{Ref: worker, Shift: &Shift{Pace: Pace(10 * time.Millisecond)}}), check.IsNil)
	order := &Order{Ref: ref, Command: sh(script), Dir: task.Text(s.work)}
	c.Assert(s.dir.Send(worker.Task, []Message{{Turn: 1, Order: order, TimeLimit: limit}}), check.IsNil)
	job := s.job()
	job.Env = append(job.Env, "RUN_ORDER="+s.dir.OrderPath(worker))
	c.Assert(job.Run(), check.IsNil)

	entries, _, err := s.dir.Journal(worker.Task, 0, true)
	c.Assert(err, check.IsNil)
	c.Assert(entries, check.HasLen, 4) // The worker began, the task started and ended, and the worker left.
	output, err := os.ReadFile(s.dir.File(worker, task.Stdout))
	c.Assert(err, check.IsNil)
	return entries[2], string(output)
}

func (s *Suite) TestAPackedCommandHasTheTimerSlackOfTheJob(c *check.C) {
	// Without root, only a process's first thread may read this file.
	own, err := exec.Command("cat", "/proc/self/timerslack_ns").Output()
	c.Assert(err, check.IsNil)
	_, output := s.inWorker(c, "cat /proc/self/timerslack_ns", 0)
	c.Check(output, check.Equals, string(own))
}

func (s *Suite) TestAPackedCommandIsKilledAtItsTimeLimit(c *check.C) {
	end, _ := s.inWorker(c, "sleep 60", 50*time.Millisecond)
	c.Check(end.KilledFor, check.Equals, queue.CauseRunLimit)
}

func (s *Suite) TestTimeSpentSuspendedDoesNotCountTowardTheLimit(c *check.C) {
	end, output := s.inWorker(c, "sleep .1; kill -STOP $PPID; sleep 2; kill -CONT $PPID; sleep .1; echo done", 2*time.Second)
	c.Check(end.KilledFor, check.Equals, queue.Cause(""))
	c.Check(output, check.Equals, "done\n")
}
