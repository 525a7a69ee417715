package fakelsf_test

import (
	"context"
	"strings"
	"time"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"gopkg.in/check.v1"
)

const unsuitable = "There are no suitable hosts for the job"

func (*Suite) TestPendingReasons(c *check.C) {
	const reserving = "Job's requirements for resource reservation not satisfied (Resource: "
	hosts := []Host{{Name: "node1", CPUs: 4, MemoryMiB: 8192, ScratchMiB: 1000, GPUs: 1}}
	for _, tc := range []struct {
		opts          Options
		first, second string
		reason        string
	}{
		{first: "-n 2", second: "-n 2"},
		{first: "-n 4", reason: "Job slot limit reached"},
		{first: "-n 3", second: "-n 2", reason: "Not enough job slot(s)"},
		{first: "-R rusage[mem=6GB]", second: "-R rusage[mem=4GB]", reason: reserving + "mem)"},
		{first: "-R rusage[tmp=600]", second: "-R rusage[mem=1:tmp=600]", reason: reserving + "tmp)"},
		{first: "-gpu -", second: "-gpu num=1:mode=shared", reason: reserving + "ngpus_physical)"},
		{first: "-R rusage[mem=6GB]", second: "-R select[mem>=4GB]", reason: unsuitable},
		{first: "-R rusage[mem=6GB]", second: "-R select[maxmem>=4GB]"},
		{first: "-n 4", opts: Options{Quirks: Quirks{BusyLooksUnsuitable: true}}, reason: unsuitable},
		{first: "-n 2 -R rusage[mem=3GB]", second: "-R rusage[mem=3GB]"},
		{first: "-n 2 -R rusage[mem=3GB]", second: "-R rusage[mem=3GB]", opts: Options{PerSlotMemory: true}, reason: reserving + "mem)"},
		{first: "-n 2 -R rusage[mem=3GB/host]", second: "-R rusage[mem=3GB]", opts: Options{PerSlotMemory: true}},
		{first: "-R rusage[mem=6]", second: "-R rusage[mem=3]", opts: Options{Unit: "GB"}, reason: reserving + "mem)"},
		{first: "-n 2", second: "-n 2", opts: Options{Queues: []Queue{{Name: "q", Slots: 3}}}, reason: "The queue has reached its job slot limit"},
		{opts: Options{Queues: []Queue{{Name: "q", UserSlots: 1}}}, reason: "User has reached the per-user job slot limit of the queue"},
		{first: "-n 1", second: "-w done(1)", reason: "Job dependency condition not satisfied"},
		{first: "-n 4", second: "-R select[ncpus>4]", opts: volclava, reason: "Job slot limit reached"},
		{first: "-n 1", second: "-R select[ncpus>4]", opts: volclava, reason: "Job's resource requirements not satisfied"},
		{first: "-R rusage[mem=8000]", second: "-R rusage[mem=8000]", opts: volclava, reason: "Job requirements for reserving resource (mem) not satisfied"},
	} {
		tc.opts.Hosts = hosts
		withCluster(c, tc.opts, func(r *rig) {
			r.ok("bsub " + tc.first)
			r.ok("bsub " + tc.second)
			c.Check(r.job(2).PendReason, check.Equals, tc.reason, check.Commentf("%+v", tc))
			r.must(r.End(1, 0, ""))
			if !strings.Contains(tc.second, "ncpus>4") {
				r.expect("DONE RUN")
			}
		})
	}
}

func (*Suite) TestSelection(c *check.C) {
	hosts := []Host{{Name: "small-1", CPUs: 2, MemoryMiB: 2048}, {Name: "big", CPUs: 8, GPUs: 1, Resources: []string{"ssd"}}}
	for selection, want := range map[string]string{
		"hname!='small-1'":                      "big",
		`hname != "big" && type==any`:           "small-1",
		"hname!='small-1' && hname!=big":        "",
		"(ncpus>=2 && maxmem>=2049MB)":          "big",
		"maxmem==2G":                            "small-1",
		"ssd":                                   "big",
		"!defined(ssd)":                         "small-1",
		"ncpus>8 || ngpus>0 && maxtmp>1TB":      "",
		"ncpus>2 || ngpus>0 && maxtmp>1TB":      "big",
		"maxmem/ncpus - 1000*2 > 0 && -ncpus<0": "big",
		"type==SPARC":                           "",
	} {
		withCluster(c, Options{Hosts: hosts}, func(r *rig) {
			r.ok("bsub -R", "select["+selection+"] order[mem]")
			c.Check(r.job(1).Host, check.Equals, want, check.Commentf("%s", selection))
			c.Check(r.job(1).PendReason == unsuitable, check.Equals, want == "")
		})
	}
}

func (*Suite) TestTasksSpreadUnlessToldNotTo(c *check.C) {
	withCluster(c, Options{Hosts: numberedHosts(3, 4)}, func(r *rig) {
		r.ok("bsub -n 6 -R span[hosts=1]")
		r.ok("bsub -n 6")
		r.ok("bsub -n 2 -R span[ptile=1]")
		r.ok("bsub -m node2")
		c.Check(r.ok("bjobs -noheader -o exec_host 1 2 3 4"), check.Equals, "-\n4*node1:2*node2\nnode2:node3\nnode2\n")
	})
}

// startOrder frees the only slot until nothing pends.
func (r *rig) startOrder() (ids []int) {
	for range r.Jobs() {
		r.as("root").ok("bkill " + r.as("root").ok("bjobs -u all -r -noheader -o jobid"))
	}
	for _, e := range r.History() {
		if e.Kind == JobStarted {
			ids = append(ids, e.Job.ID)
		}
	}
	return ids
}

func (*Suite) TestOrderOfStarts(c *check.C) {
	opts := Options{Hosts: oneHost(1), MaxUserPriority: 100, Queues: []Queue{{Name: "normal"}, {Name: "urgent", Priority: 9}}}
	for _, tc := range []struct {
		user, command string
		want          []int
	}{
		{"ada", "bjobs", []int{1, 2, 3, 4}},
		{"ada", "btop 4", []int{1, 2, 4, 3}},
		{"root", "btop 4", []int{1, 4, 2, 3}},
		{"root", "btop 4 2", []int{1, 2, 4, 3}},
		{"root", "bbot 2", []int{1, 3, 4, 2}},
		{"ada", "bmod -sp 51 4", []int{1, 4, 2, 3}},
		{"ada", "bsub -sp 90", []int{1, 5, 2, 3, 4}},
		{"ada", "bsub -q urgent -sp 1", []int{1, 5, 2, 3, 4}},
	} {
		withCluster(c, opts, func(r *rig) {
			r.add(Job{}, Job{User: "bob"}, Job{MemoryMiB: 1}, Job{})
			r.as(tc.user).ok(tc.command)
			c.Check(r.startOrder(), check.DeepEquals, tc.want, check.Commentf("%s", tc.command))
		})
	}
}

func (*Suite) TestQueuesAndHostsOutOfService(c *check.C) {
	withCluster(c, Options{Hosts: oneHost(4), Admins: []string{"ops"}}, func(r *rig) {
		ops := r.as("ops")
		c.Check(r.run("badmin qclose normal").Stderr, check.Equals, "User permission denied\n")
		ops.ok("badmin qclose normal")
		c.Check(r.run("bsub").Stderr, check.Equals, "normal: Queue has been closed. Job not submitted.\n")
		r.must(r.SetQueue("normal", QueueInactive))
		r.ok("bsub -n 2")
		c.Check(r.job(1).PendReason, check.Equals, "The queue is inactivated by the administrator")
		c.Check(strings.Fields(r.ok("bqueues -noheader")), check.DeepEquals, strings.Fields("normal 30 Open:Inact - - - - 2 2 0 0"))
		ops.ok("badmin hclose node1")
		ops.ok("badmin qact normal")
		c.Check(r.job(1).PendReason, check.Equals, unsuitable)
		ops.ok("badmin hopen node1")
		r.expect("RUN")
	})
}

func (*Suite) TestForcedReasonHoldsAJob(c *check.C) {
	withCluster(c, Options{ScheduleDelay: time.Second}, func(r *rig) {
		r.ok("bsub")
		r.must(r.SetPendReason(1, "Moon is full;"))
		r.sleep(time.Hour)
		c.Check(r.ok("bjobs -noheader -o pend_reason"), check.Equals, "Moon is full;\n")
		r.must(r.SetPendReason(1, ""))
		r.sleep(time.Second)
		r.expect("RUN")
		c.Check(r.SetPendReason(1, "x"), check.ErrorMatches, "job 1 is RUN, not pending")
	})
}

func (*Suite) TestDependenciesAndWaiting(c *check.C) {
	body := func(_ context.Context, p *Process) int {
		time.Sleep(time.Minute)
		return len(p.Script) - 1
	}
	withCluster(c, Options{Body: body}, func(r *rig) {
		r.ok("bsub -J step-a x")
		r.ok("bsub -J step-b xxx")
		r.ok("bsub -w", "step-a && exit(2)", "x")
		r.ok("bsub -w", "done('step*')", "x")
		r.ok("bsub -w", "started(3)", "x")
		r.expect("RUN RUN PEND PEND PEND")
		c.Check(r.run("bsub -K -w ended(1) xxxx"), check.Equals, Result{
			"Job <6> is submitted to default queue <normal>.\n", "<<Waiting for dispatch ...>>\n<<Job is finished>>\n", 3,
		})
		r.expect("DONE EXIT DONE PEND DONE EXIT")
		c.Check(r.job(4).PendReason, check.Equals, "Dependency condition invalid or never satisfied")
	})
}

func (*Suite) TestForgettingAndReuseOfIDs(c *check.C) {
	withCluster(c, Options{MaxJobID: 2}, func(r *rig) {
		r.ok("bsub -J old")
		r.ok("bsub")
		r.must(r.End(1, 0, ""))
		r.sleep(time.Hour - time.Second)
		c.Check(r.run("bsub").Stderr, check.Equals, "No job Id can be used now. Job not submitted.\n")
		r.sleep(time.Second)
		c.Check(r.run("bjobs 1").Stderr, check.Equals, "Job <1> is not found\n")
		c.Check(r.ok("bhist -l 1"), check.Matches, `(?s).*<old>.*Done successfully.*`)
		r.as("bob").ok("bsub")
		c.Check(r.run("bkill 1").Stderr, check.Equals, "Job <1>: User permission denied\n")
		c.Check(r.job(1).Serial, check.Equals, 3)
		r.expect("DONE RUN RUN")
	})
	withCluster(c, Options{NoHistory: true}, func(r *rig) {
		r.ok("bsub")
		r.must(r.Forget(1))
		c.Check(r.Jobs(), check.HasLen, 0)
		c.Check(r.History(), check.HasLen, 0)
	})
}
