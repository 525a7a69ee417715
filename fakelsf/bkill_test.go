package fakelsf_test

import (
	"context"
	"syscall"
	"time"

	"gopkg.in/check.v1"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

func (*Suite) TestKillSequence(c *check.C) {
	withCluster(c, Options{Body: untilKilled}, func(r *rig) {
		r.ok("bsub")
		r.ok("bkill 1")
		r.sleep(5 * time.Second)
		r.as("root").ok("bkill 1")
		r.sleep(14 * time.Second)
		r.expect("RUN")
		r.sleep(time.Minute)
		r.expect("EXIT")
		c.Check(r.signals(1), check.Equals, "0s:2 5s:2 10s:15 15s:15 20s:9")
		c.Check(r.job(1).ExitReason, check.Equals, "TERM_OWNER")
		c.Check(r.job(1).ExitCode, check.Equals, 137)
	})
}

func (*Suite) TestWhatBkillHits(c *check.C) {
	for _, tc := range []struct{ user, command, want, reason string }{
		{"ada", "bkill 1 x", "RUN RUN PSUSP", ""},
		{"ada", "bkill", "RUN RUN PSUSP", ""},
		{"ada", "bkill 1 2", "EXIT RUN PSUSP", "TERM_OWNER"},
		{"ada", "bkill -J twin", "RUN RUN EXIT", ""},
		{"ada", "bkill -J twin 0", "EXIT RUN EXIT", "TERM_OWNER"},
		{"ada", "bkill -b 1", "EXIT RUN PSUSP", "TERM_BUCKET_KILL"},
		{"ada", "bkill -s TERM 1 3", "EXIT RUN EXIT", ""},
		{"ada", "bkill -s 9 1", "EXIT RUN PSUSP", "TERM_OWNER"},
		{"ada", "bkill -s NONE 1", "RUN RUN PSUSP", ""},
		{"ada", "bstop 0", "USUSP RUN PSUSP", ""},
		{"ada", "bresume 3", "RUN RUN RUN", ""},
		{"root", "bkill -u all 0", "EXIT EXIT EXIT", "TERM_ADMIN"},
		{"root", "bkill -r 1", "EXIT RUN PSUSP", "TERM_FORCE_ADMIN"},
	} {
		withCluster(c, Options{}, func(r *rig) {
			c.Log(tc.command)
			r.add(Job{Name: "twin"}, Job{Name: "twin", User: "bob"}, Job{Name: "twin", Status: Held})
			r.as(tc.user).run(tc.command)
			r.expect(tc.want)
			c.Check(r.job(1).ExitReason, check.Equals, tc.reason)
		})
	}
}

func (*Suite) TestAJobCanOutliveEveryKill(c *check.C) {
	body := func(_ context.Context, p *Process) int {
		<-p.Closed
		return 0
	}
	withCluster(c, Options{Body: body, Hosts: oneHost(1)}, func(r *rig) {
		r.ok("bsub")
		r.ok("bsub")
		r.ok("bkill 1")
		r.sleep(time.Minute)
		r.expect("RUN PEND")
		r.ok("bkill -r 1")
		r.expect("EXIT RUN")
		c.Check(r.job(1).Alive, check.Equals, true)
	})
}

func (*Suite) TestUnreachableHost(c *check.C) {
	body := func(_ context.Context, p *Process) int {
		select {
		case <-time.After(time.Duration(p.ID) * time.Hour):
			return 0
		case <-p.Signals:
		case <-p.Closed:
		}
		return 130
	}
	for dialect, killed := range map[Dialect]string{IBM: "ZOMBI", Volclava: "EXIT"} {
		withCluster(c, Options{Body: body, Hosts: oneHost(3), Dialect: dialect}, func(r *rig) {
			r.add(Job{Script: "ends"}, Job{Script: "is killed"}, Job{Script: "runs on"})
			r.must(r.SetHost("node1", HostUnreachable))
			r.run("bkill 2")
			r.sleep(61 * time.Minute)
			c.Check(r.Jobs()[1].Alive, check.Equals, true)
			r.expect("UNKWN " + killed + " UNKWN")
			r.must(r.SetHost("node1", HostOK))
			r.expect("DONE EXIT RUN")
			c.Check(r.Jobs()[1].Alive, check.Equals, false)
		})
	}
}

func (*Suite) TestHostDown(c *check.C) {
	withCluster(c, Options{Body: untilKilled, Hosts: numberedHosts(2, 2)}, func(r *rig) {
		r.ok("bsub -m node1 -rn")
		r.ok("bsub -m node1 -r")
		r.must(r.SetHost("node1", HostDown))
		r.expect("UNKWN PEND")
		c.Check(r.job(1).Alive, check.Equals, false)
		r.must(r.SetHost("node1", HostOK))
		r.expect("EXIT RUN")
		c.Check(r.job(2).Starts, check.Equals, 2)
	})
}

func (*Suite) TestSuspendRequeueAndEnd(c *check.C) {
	withCluster(c, Options{Body: untilKilled, ScheduleDelay: time.Second}, func(r *rig) {
		r.ok("bsub")
		r.sleep(time.Second)
		r.must(r.Suspend(1))
		r.expect("SSUSP")
		r.must(r.Resume(1))
		r.must(r.Requeue(1))
		r.sleep(20 * time.Second)
		r.expect("PEND")
		c.Check(r.job(1).PendReason, check.Equals, "Requeued job is waiting for rescheduling")
		r.sleep(time.Second)
		r.must(r.End(1, 0, "TERM_PREEMPT"))
		c.Check(r.ok("bjobs -noheader -o exit_reason 1"), check.Equals, "TERM_PREEMPT: job killed after preemption\n")
		c.Check(r.signals(1), check.Equals, "1s:19 1s:18 1s:2 11s:15 21s:9 22s:9")
		c.Check(r.End(1, 0, ""), check.ErrorMatches, "job 1 is EXIT, not unfinished")
		c.Check(r.End(2, 0, ""), check.ErrorMatches, "there is no job 2")
	})
}

func (*Suite) TestARequeueSignalsAndStartsAgainWhateverTheExitCode(c *check.C) {
	exitsCleanly := func(ctx context.Context, p *Process) int {
		for ctx.Err() == nil {
			select {
			case sig := <-p.Signals:
				if sig == syscall.SIGTERM {
					return 0
				}
			case <-ctx.Done():
			}
		}
		return 137
	}
	withCluster(c, Options{Body: exitsCleanly}, func(r *rig) {
		r.ok("bsub -rn")
		c.Check(r.ok("brequeue 1"), check.Equals, "Job <1> is being requeued\n")
		r.sleep(5 * time.Second)
		c.Check([]any{r.job(1).Status, r.job(1).Starts}, check.DeepEquals, []any{Running, 1})
		r.sleep(time.Minute)
		c.Check([]any{r.job(1).Status, r.job(1).Starts, r.signals(1)}, check.DeepEquals, []any{Running, 2, "0s:2 10s:15"})

		r.ok("brequeue 1")
		r.ok("bkill 1")
		r.sleep(time.Minute)
		c.Check([]any{r.job(1).Status, r.job(1).Starts}, check.DeepEquals, []any{Exited, 2})
	})
}

func (*Suite) TestLimits(c *check.C) {
	body := func(ctx context.Context, p *Process) int {
		p.UseMemory(1500)
		return untilKilled(ctx, p)
	}
	for _, tc := range []struct {
		args, reason, signals string
		opts                  Options
	}{
		{args: "-M 1500MB"},
		{args: "-M 1GB -n 2", opts: Options{PerSlotMemory: true}},
		{args: "-M 1100MB", opts: Options{Unit: "GB"}},
		{args: "-M 1GB -n 2", reason: "TERM_MEMLIMIT", signals: "0s:2 10s:15 20s:9"},
		{args: "-M 1GB", opts: Options{Quirks: Quirks{SoftMemoryLimit: true}}},
		{args: "-M 1024!", opts: Options{Quirks: Quirks{SoftMemoryLimit: true}}, reason: "TERM_MEMLIMIT", signals: "0s:9"},
		{args: "-M 1024!", reason: "TERM_MEMLIMIT", signals: "0s:9"},
		{args: "-W 1", reason: "TERM_RUNLIMIT", signals: "60s:12 660s:2 670s:15 680s:9"},
	} {
		tc.opts.Body = body
		withCluster(c, tc.opts, func(r *rig) {
			r.ok("bsub " + tc.args)
			r.sleep(30 * time.Minute)
			j := r.job(1)
			c.Check([]any{j.ExitReason, r.signals(1), j.PeakMemoryMiB}, check.DeepEquals, []any{tc.reason, tc.signals, int64(1500)})
		})
	}
}
