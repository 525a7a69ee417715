package usage

import (
	"strconv"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestKinds(c *check.C) {
	for name, want := range map[string]string{
		"align": "align", "align.S1": "align", "align.mouse": "align", "align_S1": "align", "align-07": "align", "align7": "align",
		"align/S1": "align", "align:S1": "align", "align S1": "align", "align[3]": "align", "nf-ALIGN_(1)": "nf-ALIGN",
		"mark_dups.S1": "mark_dups", "mark_dups_S1_L2": "mark_dups", "bowtie2.S1": "bowtie2", "bowtie2_S1": "bowtie2",
		"17": "17", ".hidden": ".hidden", "é_1": "é",
	} {
		c.Check(KindOf(task.Request{Name: name}, task.ByKind), check.Equals, want)
		c.Check(KindOf(task.Request{Name: name}, task.ByName), check.Equals, name)
	}
	for want, command := range map[string]task.Strings{
		"bwa": {"/opt/bin/bwa", "mem"}, "sort": {"bash", "-c", "LC_ALL=C sort x | uniq"}, "(no program)": {"sh", "-c", " "}, "\uFFFD": {"\xff"},
	} {
		c.Check(KindOf(task.Request{Command: command}, task.ByKind), check.Equals, want)
		c.Check(KindOf(task.Request{Name: "x", Command: command}, task.ByProgram), check.Equals, want)
	}
}

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// try is an attempt that asked for 4 GiB and two hours, pended for a minute, and
// kept one CPU busy.
func try(ran time.Duration, peak int64, cause queue.Cause) task.Attempt {
	return task.Attempt{
		Memory: 4 * gib, TimeLimit: 7200, CreatedAt: start.Add(time.Minute), StartedAt: start.Add(2 * time.Minute),
		EndedAt: start.Add(2*time.Minute + ran), PeakMemory: peak, CPUSeconds: ran.Seconds(), Cause: cause,
	}
}

func taskOf(name string, state task.State, attempts ...task.Attempt) *task.Task {
	for i := range attempts {
		attempts[i].Number = i + 1
	}
	return &task.Task{Request: task.Request{Name: name, CPUs: 4}, State: state, CreatedAt: start, Attempts: attempts}
}

func reportOf(tasks ...*task.Task) task.UsageReport {
	l := NewLedger(task.ByKind, start.Add(32*time.Minute))
	for _, t := range tasks {
		l.Add(t)
	}
	return l.Report()
}

func (*Suite) TestAKindIsSummedUp(c *check.C) {
	running := try(0, 0, "")
	running.EndedAt = time.Time{}
	r := reportOf(
		taskOf("align.1", task.Succeeded, try(time.Hour, gib, "")),
		taskOf("call.1", task.Waiting),
		taskOf("align.2", task.Succeeded, task.Attempt{Cause: queue.CauseHostLost}, try(30*time.Minute, 0, queue.CausePreempted), try(2*time.Hour, 2*gib, "")),
		taskOf("align.3", task.Failed, try(15*time.Minute, 3*gib, queue.CauseExitCode)),
		taskOf("align.4", task.Running, running),
		taskOf("align.4", task.Retired, try(5*time.Hour, 9*gib, "")),
	)
	c.Assert(r.Kinds, check.HasLen, 2)
	c.Check(r.Kinds[0], check.DeepEquals, task.Usage{
		Kind: "align", Tasks: 4, Counts: task.Counts{task.Succeeded: 2, task.Failed: 1, task.Running: 1}, Attempts: 5,
		Waited: &task.Spread{Median: 120, Max: 120}, Pending: &task.Spread{Median: 60, Max: 60},
		Ran: &task.Spread{Median: 3600, Max: 7200}, TimeAsked: &task.Spread{Median: 7200, Max: 7200},
		MemoryAsked: &task.Spread{Median: 4 * gib, Max: 4 * gib}, MemoryUsed: &task.Spread{Median: gib, Max: 2 * gib},
		CPUsAsked: &task.Spread{Median: 4, Max: 4}, CPUsUsed: &task.Spread{Median: 1, Max: 1},
		CoreHours:  task.CoreHours{Held: 37, Used: 5, Wasted: 32, Failed: 3, Replaced: 20, Idle: 9},
		NextMemory: 5 * gib / 2, NextTimeLimit: 3 * 3600,
	})
	c.Check(r.Kinds[1], check.DeepEquals, task.Usage{Kind: "call", Tasks: 1, Counts: task.Counts{task.Waiting: 1}})
	c.Check([]any{r.Total.Tasks, r.Total.CoreHours, r.Total.NextMemory}, check.DeepEquals, []any{5, r.Kinds[0].CoreHours, int64(0)})
}

func (*Suite) TestWhatToAskForNext(c *check.C) {
	onHosts := taskOf("a", task.Succeeded, try(time.Hour, gib, ""))
	onHosts.PerHost = 2
	doubled := taskOf("a", task.Succeeded, try(time.Second, 0, queue.CauseMemoryLimit), try(time.Second, 0, ""))
	doubled.Attempts[1].Memory *= 2
	for name, tc := range map[string]struct {
		task   *task.Task
		memory int64
		time   time.Duration
	}{
		"a small, short success":         {taskOf("a", task.Succeeded, try(time.Second, mib, "")), 128 * mib, 5 * time.Minute},
		"a large, long success":          {taskOf("a", task.Succeeded, try(5*time.Hour, 21*gib, "")), 26 * gib, 8 * time.Hour},
		"memory was not measured":        {taskOf("a", task.Succeeded, try(time.Hour, 0, "")), 0, 90 * time.Minute},
		"one host of two was measured":   {onHosts, 0, 90 * time.Minute},
		"a failure tells nothing":        {taskOf("a", task.Failed, try(time.Hour, gib, queue.CauseExitCode)), 0, 0},
		"killed for memory":              {taskOf("a", task.Failed, try(time.Hour, gib, queue.CauseMemoryLimit)), 8 * gib, 0},
		"killed for time":                {taskOf("a", task.Failed, try(2*time.Hour, gib, queue.CauseRunLimit)), 0, 4 * time.Hour},
		"killed, and the peak not found": {taskOf("a", task.Succeeded, try(time.Second, 0, queue.CauseMemoryLimit), try(time.Second, mib, "")), 5 * gib, 5 * time.Minute},
		"killed, and never measured":     {doubled, 8 * gib, 5 * time.Minute},
		"clocks that differ":             {taskOf("a", task.Succeeded, try(-time.Hour, 0, "")), 0, 0},
	} {
		u := reportOf(tc.task).Kinds[0]
		c.Check([]any{u.NextMemory, u.NextTimeLimit.Duration()}, check.DeepEquals, []any{tc.memory, tc.time}, check.Commentf("%s", name))
	}
}

func (*Suite) TestKindsAreBoundedAndNoTaskIsLeftOut(c *check.C) {
	l := NewLedger(task.ByName, start)
	for i := range MaxKinds + 5 {
		l.Add(taskOf(strconv.Itoa(i), task.Queued))
	}
	r := l.Report()
	c.Assert(r.Kinds, check.HasLen, MaxKinds+1)
	c.Check([]any{r.Kinds[MaxKinds].Kind, r.Kinds[MaxKinds].Tasks, r.Total.Tasks}, check.DeepEquals, []any{Others, 5, MaxKinds + 5})
}
