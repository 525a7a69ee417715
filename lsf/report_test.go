package lsf_test

import (
	"fmt"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func (*Suite) TestQueueLimits(c *check.C) {
	for _, tc := range []struct {
		text    string
		memory  int64
		runTime time.Duration
	}{
		{"", 0, 0},
		{"QUEUE: short\n  -- RUNLIMIT\n 9 min\n\nSCHEDULING PARAMETERS\n", 0, 0},
		// As volclava 2.2 prints it.
		{"\n RUNLIMIT                \n 3.0 min                 \n\n MEMLIMIT\n 512000 K\n\nSCHEDULING", 500 << 20, 3 * time.Minute},
		{" CPULIMIT     RUNLIMIT\n 20.0 min of node1  720.0 min of node1\n\n FILELIMIT  MEMLIMIT  SWAPLIMIT\n 20 M  1.5 G  9 G\n", 3 << 29, 12 * time.Hour},
		{"DEFAULT LIMITS:\n RUNLIMIT\n 60.0 min\n\n MEMLIMIT\n 1 G\n\nMAXIMUM LIMITS:\n RUNLIMIT\n 120.0 min\n", 0, 2 * time.Hour},
		{"DEFAULT LIMITS:\n RUNLIMIT\n 60.0 min\n", 0, 0},
	} {
		memory, runTime := lsf.ParseQueueLimits(tc.text)
		c.Check([]any{memory, runTime}, check.DeepEquals, []any{tc.memory, tc.runTime}, check.Commentf("%q", tc.text))
	}
}

func (*Suite) TestQueueLimitsOfAListAreThoseOfItsFirst(c *check.C) {
	site := always(reply{stdout: " RUNLIMIT\n 3.0 min\n"})
	_, runTime, err := site.backend(named).QueueLimits(ctx, "short long")
	c.Check(err, check.IsNil)
	c.Check(runTime, check.Equals, 3*time.Minute)
	c.Check(site.calls, check.DeepEquals, []string{"bqueues -l short"})
}

func (*Suite) TestReadReport(c *check.C) {
	report := func(id int, ending string) string {
		return fmt.Sprintf("Sender: LSF System <lsfadmin@node1>\nSubject: Job %d: <x> in cluster <one> Exited\n\n"+
			"Job was executed on host(s) <4*node1>, in queue <long>, as user <ada>.\n\n%s\n\nResource usage summary:\n\n"+
			"    Max Memory :                                 20 MB\n", id, ending)
	}
	const killed = "TERM_OWNER: job killed by owner"
	for text, want := range map[string]queue.Job{
		report(7, "Successfully completed."):                                    {ExitKnown: true},
		report(7, "Exited with exit code 3."):                                   {Cause: queue.CauseExitCode, ExitCode: 3, ExitKnown: true},
		report(7, "Exited"):                                                     {Cause: queue.CauseOther},
		report(7, killed+".\nExited with signal termination: 9."):               {Cause: queue.CauseOwner, Text: killed},
		report(7, killed+".\nSuccessfully completed."):                          {Cause: queue.CauseOwner, Text: killed, ExitKnown: true},
		report(7, "Exited") + report(8, "Successfully completed."):              {Cause: queue.CauseOther},
		report(7, "Exited with exit code 130.") + report(7, killed+".\nExited"): {Cause: queue.CauseOwner, Text: killed},
	} {
		want.ID, want.Phase, want.Host, want.Queue, want.PeakMemory = "7", queue.Ended, "node1", "long", 20<<20
		got, ok := (&lsf.Backend{}).ReadReport([]byte(text), "7")
		c.Check([]any{got, ok}, check.DeepEquals, []any{want, true}, check.Commentf("%s", text))
	}
	for _, text := range []string{"", "Successfully completed.\n", report(77, "Exited"), report(7, "Exited with exit c")} {
		_, ok := (&lsf.Backend{}).ReadReport([]byte(text), "7")
		c.Check(ok, check.Equals, false, check.Commentf("%s", text))
	}
}
