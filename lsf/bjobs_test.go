package lsf_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const running = `"JOBID":"1","STAT":"RUN","JOB_NAME":"c1"`

// jobWith lists one job that has these pairs of field and value.
func jobWith(c *check.C, pairs ...string) queue.Job {
	record := `"JOBID":"1","JOB_NAME":"c1"`
	for pair := range slices.Chunk(pairs, 2) {
		value, err := json.Marshal(pair[1])
		c.Assert(err, check.IsNil)
		record += fmt.Sprintf(",%q:%s", pair[0], value)
	}
	jobs, err := always(records(record)).backend(named).List(ctx)
	c.Assert(err, check.IsNil)
	c.Assert(jobs, check.HasLen, 1)
	return jobs[0]
}

func pending(c *check.C, reason string) queue.Job {
	return jobWith(c, "STAT", "PEND", "PEND_REASON", reason)
}

func (*Suite) TestPendingReasons(c *check.C) {
	for want, reasons := range map[queue.Wait][]string{
		queue.WaitTurn: {"New job is waiting for scheduling", "Requeued job is waiting for rescheduling",
			"System is not ready for scheduling after reconfiguration"},
		queue.WaitBusy: {"Job slot limit reached", "Not enough job slot(s)", "Just started a job recently",
			"Job's requirements for resource reservation not satisfied (Resource: mem)", "Job requirements for reserving resource (mem) not satisfied",
			"Affinity resource requirement cannot be met because there are not enough processor units to satisfy the job affinity request",
			"Job's resource requirements not satisfied: 8 hosts; Job slot limit reached: 1 host"},
		queue.WaitLimit: {"Resource (slot) limit defined on queue has been reached", "The specified job group has reached its job limit",
			"The user has reached his/her job slot limit", "User has reached the per-user job slot limit of the queue",
			"The queue has reached its job slot limit"},
		queue.WaitCondition: {"Job dependency condition not satisfied", "The job has a specified start time",
			"The queue is inactivated by its time windows"},
		queue.WaitHostsDown: {"Closed by LSF administrator", "Load information unavailable", "Unable to reach slave batch server",
			"Dispatch windows closed"},
		queue.WaitNoHost: {"There are no suitable hosts for the job", "Job's resource requirements not satisfied: 1 host",
			"Not enough processors to meet the job's spanning requirement", "Not enough hosts to meet the job's spanning requirement",
			"Not the same type as the submission host", "Not specified in job submission", "Not usable to the queue"},
		queue.WaitNever: {"Dependency condition invalid or never satisfied", "Job no longer satisfies queue PROCLIMIT configuration",
			"Job no longer satisfies queue TASKLIMIT configuration"},
		queue.WaitHeld: {"Job was suspended by the user while pending", "The job was suspended by LSF admin or root while pending",
			"The queue is inactivated by the administrator"},
		"": {"", "The moon is not yet full", "Job's resource requirements not satisfied: 8 hosts; The moon is not yet full: 1 host"},
	} {
		for _, reason := range reasons {
			job := pending(c, reason+";")
			c.Check(job.Wait, check.Equals, want, check.Commentf("%s", reason))
			c.Check(job.Text, check.Equals, reason+";")
		}
	}
	c.Check(jobWith(c, "STAT", "PEND", "QUEUE", "lost_and_found").Wait, check.Equals, queue.WaitHeld)
}

func (*Suite) TestExitReasons(c *check.C) {
	for want, keywords := range map[queue.Cause]string{
		queue.CauseMemoryLimit: "MEMLIMIT",
		queue.CauseRunLimit:    "RUNLIMIT",
		queue.CauseOtherLimit:  "CPULIMIT PROCESSLIMIT THREADLIMIT SWAP DEADLINE",
		queue.CauseOwner:       "OWNER FORCE_OWNER BUCKET_KILL",
		queue.CauseAdmin:       "ADMIN FORCE_ADMIN",
		queue.CausePreempted:   "PREEMPT RC REQUEUE_RC REQUEUE_OWNER REQUEUE_ADMIN",
		queue.CauseHostLost:    "ZOMBIE REMOVE_HUNG_JOB",
		queue.CauseSignal:      "EXTERNAL_SIGNAL",
		queue.CauseExitCode:    "UNKNOWN",
		queue.CauseOther:       "LOAD CHKPNT CWD_NOTEXIST NEVER_SEEN",
	} {
		for keyword := range strings.FieldsSeq(keywords) {
			reason := "TERM_" + keyword + ": job killed by owner or anyone."
			job := jobWith(c, "STAT", "EXIT", "EXIT_CODE", "1", "EXIT_REASON", reason)
			c.Check(job.Cause, check.Equals, want, check.Commentf("%s", keyword))
			c.Check(job.Text, check.Equals, reason)
		}
	}
	c.Check(jobWith(c, "STAT", "EXIT", "EXEC_HOST", "   -   ").Cause, check.Equals, queue.CauseOwner)
	c.Check(jobWith(c, "STAT", "EXIT", "EXEC_HOST", "node1").Cause, check.Equals, queue.CauseOther)
	c.Check(jobWith(c, "STAT", "EXIT", "EXEC_HOST", "", "EXIT_REASON", "").Cause, check.Equals, queue.CauseOther)
	for code, want := range map[string]queue.Cause{"128": queue.CauseExitCode, "137": queue.CauseSignal, "255": queue.CauseExitCode, "-": queue.CauseOther} {
		c.Check(jobWith(c, "STAT", "EXIT", "EXIT_CODE", code).Cause, check.Equals, want)
	}
}

func (*Suite) TestOnlyDoneAndExitEndAJob(c *check.C) {
	for want, states := range map[queue.Phase]string{
		queue.Pending: "PEND PSUSP WAIT PROV", queue.Running: "RUN PDONE POST_ERR done", queue.Suspended: "USUSP SSUSP",
		queue.Unreachable: "UNKWN ZOMBI", queue.Ended: "DONE EXIT",
	} {
		for state := range strings.FieldsSeq(states) {
			c.Check(jobWith(c, "STAT", state).Phase, check.Equals, want, check.Commentf("%s", state))
		}
	}
}

func (*Suite) TestValues(c *check.C) {
	for hosts, want := range map[string]string{"a": "a", "a:a:b": "a", "2*a-1:3*b": "a-1", "-": "", "   -   ": "", "": ""} {
		c.Check(jobWith(c, "STAT", "RUN", "EXEC_HOST", hosts).Host, check.Equals, want)
	}
	for memory, want := range map[string]int64{"1.5 Gbytes": 1536 * mib, "12 Mbytes": 12 * mib, "3M": 3 * mib, "7": 0, "-": 0, "9999999 Pbytes": 0} {
		c.Check(jobWith(c, "STAT", "DONE", "MAX_MEM", memory).PeakMemory, check.Equals, want)
	}
}

func (*Suite) TestFormsOfListing(c *check.C) {
	one := records(running).stdout
	for _, tc := range []struct {
		reply reply
		want  string
	}{
		{reply{stdout: `{"JOBS":0,"RECORDS":null}`}, "ok: "},
		{reply{stdout: `{"RECORDS":[{"JOBID":1,"X":null,"STAT":"RUN","JOB_NAME":"a\/\u0062"}],"JOBS":"1"}`}, "ok: 1 a/b running"},
		{reply{stdout: "\ufeffWelcome {all} [1]\r\n" + one + "Goodbye }\n", stderr: "Sessions time out; try later\n"}, "ok: 1 c1 running"},
		{reply{stdout: one, stderr: "Cannot connect to LSF. Please wait ...\n"}, "ok: 1 c1 running"},
		{reply{stdout: one, stderr: "Job <2> is not found\n", exit: 255}, "ok: 1 c1 running"},
		{reply{stderr: "Site notice\nNo unfinished job found\n"}, "ok: "},
		{records(running+`,"USER":"svc"`, `"JOBID":"2","STAT":"RUN","JOB_NAME":"c1","USER":"eve"`), "ok: 1 c1 running"},

		{reply{stdout: one, stderr: "Failed in an LSF library call: Communication time out\n"}, "failed: .*time out"},
		{reply{stdout: one, stderr: "Something odd\n", exit: 255}, "failed: .*Something odd"},
		{reply{stderr: "Something odd\nNo unfinished job found\n", exit: 255}, "failed: .*Something odd.*"},
		{reply{stdout: "LSF is down. Please wait ...\n" + `{"RECORDS":[]}`, exit: 255}, "failed: .*LSF is down.*"},
		{reply{stdout: "Site notice\n"}, "failed: bjobs: it printed no list of jobs, after saying: Site notice"},
		{reply{stdout: `{"JOBS":2,"RECORDS":[{` + running + `}]}`}, "failed: bjobs: it announced 2 jobs and listed 1"},
		{reply{stdout: `{"RECORDS":[]}` + one}, "failed: bjobs: it printed more than one list"},
		{reply{stdout: `{"RECORDS":{}}`}, "failed: .*not valid JSON.*"},
		{records(`"JOBID":"1","STAT":"RUN"`), "failed: .*lacks JOBID, STAT or JOB_NAME"},
		{records(`"JOBID":"1","ERROR":"Internal error"`), "failed: .*job 1: Internal error"},
		{records(running + `,"X":{"STAT":"DONE"}`), "failed: .*not valid JSON.*"},
		{records(running + `,"X":"` + strings.Repeat("x", 2*mib) + `"`), "failed: .*more than 1 MiB.*"},
		{reply{stdout: strings.Repeat("banner\n", mib) + one}, "failed: .*more than 1 MiB.*"},
	} {
		c.Check(listed(c, always(tc.reply)), check.Matches, tc.want)
	}
	for n := range len(one) - 1 {
		c.Check(listed(c, always(reply{stdout: one[:n]})), check.Matches, "failed: .*", check.Commentf("cut to %q", one[:n]))
	}
}

func (*Suite) TestInspectBatchesAndVerifies(c *check.C) {
	site := always(records(running, `"JOBID":"2","STAT":"RUN","JOB_NAME":"other"`, `"JOBID":"3","STAT":"RUN","JOB_NAME":"c3","USER":"eve"`,
		`"JOBID":"1100","STAT":"DONE","JOB_NAME":"c1100"`, `"JOBID":"5000","STAT":"RUN","JOB_NAME":"c5000"`))
	ids := []string{"0", "", "-a", "1"}
	for id := range 1100 {
		ids = append(ids, strconv.Itoa(id+1))
	}
	c.Check(summary(site.backend(named).Inspect(ctx, withIDs(ids...))), check.Equals, "ok: 1 c1 running, 1100 c1100 ended 0")
	c.Assert(site.calls, check.HasLen, 3)
	c.Check(site.calls[0], check.Matches, `bjobs -u svc -o jobid stat job_name exec_host user .* -json 1 2 3 [0-9 ]* 500`)
}

// picky fails for any format that holds one of its fields.
func picky(fail func(field string) reply, fields *[]string) *scripted {
	return &scripted{answer: func(argv []string) reply {
		for field := range strings.FieldsSeq(argv[4]) {
			if slices.Contains(*fields, field) {
				return fail(field)
			}
		}
		return records(running)
	}}
}

func (*Suite) TestRejectedFieldIsDroppedAtAnyTime(c *check.C) {
	for _, wording := range []string{"<%s> in the format string is not a valid field name.", "bjobs: Invalid field name: %s", `Unknown field "%s" for this user`} {
		var lacking []string
		site := picky(func(field string) reply { return refused(fmt.Sprintf(wording, field)) }, &lacking)
		logger, log := test.NewNullLogger()
		b := mustNew(lsf.Options{Settings: named, User: "svc", Runner: site.run, Logger: logger})
		for i := range 3 {
			c.Check(summary(b.List(ctx)), check.Equals, "ok: 1 c1 running")
			lacking = []string{"queue", "exit_code"}
			if i > 0 {
				c.Check(summary(b.Inspect(ctx, withIDs("1"))), check.Equals, "ok: 1 c1 running")
			}
		}
		c.Assert(site.calls, check.HasLen, 7)
		c.Check(site.calls[5], check.Equals, "bjobs -u svc -o jobid stat job_name exec_host pend_reason -json")
		c.Check(site.calls[6], check.Equals, "bjobs -u svc -o jobid stat job_name exec_host user pend_reason exit_reason max_mem -json 1")
		c.Check(log.AllEntries(), check.HasLen, 2)

		lacking = []string{"job_name"}
		c.Check(summary(b.List(ctx)), check.Matches, "failed: .*job_name.*")
		c.Check(site.calls, check.HasLen, 8)
	}
}

func (*Suite) TestGuessedFieldIsTriedAgain(c *check.C) {
	for _, failure := range []reply{{exit: 139}, refused("Illegal output field")} {
		inBubble(func(ctx context.Context) {
			lacking := []string{"stat"}
			site := picky(func(string) reply { return failure }, &lacking)
			b := site.backend(named)
			calls := func(want string) int {
				site.calls = nil
				c.Check(summary(b.List(ctx)), check.Matches, want)
				return len(site.calls)
			}
			c.Check(calls("failed: .*"), check.Equals, 4)
			lacking = []string{"queue"}
			c.Check(calls("ok: .*"), check.Equals, 3)
			c.Check(calls("ok: .*"), check.Equals, 1)
			lacking = nil
			time.Sleep(2 * time.Hour)
			c.Check(calls("ok: .*"), check.Equals, 1)
			c.Check(site.calls[0], check.Matches, ".*pend_reason.*")
		})
	}
}

func (*Suite) TestAListingsArrayKeepsItsSizeAsAFewJobsCome(c *check.C) {
	for _, jobs := range []int{0, 1, 127, 128, 20_000, 262_144, 999_999} {
		spare := lsf.CapacityFor(jobs) - jobs
		c.Check(spare > jobs/128 && spare <= jobs/32+2, check.Equals, true, check.Commentf("%d spare for %d", spare, jobs))
	}
	c.Check(lsf.CapacityFor(200_500), check.Equals, lsf.CapacityFor(200_000))
}
