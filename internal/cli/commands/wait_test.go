package commands

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

type WaitSuite struct{}

var _ = check.Suite(&WaitSuite{})

func (*WaitSuite) TestLostFailures(c *check.C) {
	before := task.Counts{task.Failed: 1, task.Succeeded: 2, task.Running: 1}
	for name, tc := range map[string]struct {
		after task.Counts
		want  int
	}{
		"the last succeeds":      {task.Counts{task.Failed: 1, task.Succeeded: 3}, 0},
		"the failure is retried": {task.Counts{task.Succeeded: 3, task.Queued: 1}, 0},
		"successes are removed":  {task.Counts{task.Failed: 1, task.Running: 1}, 0},
		"the failure is removed": {task.Counts{task.Succeeded: 3}, 1},
		"all are removed":        {task.Counts{}, 2},
	} {
		c.Check(lostFailures(before, tc.after), check.Equals, tc.want, check.Commentf("%s", name))
	}
}
