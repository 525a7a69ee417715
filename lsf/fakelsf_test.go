package lsf_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/backendtest"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func onCluster(cluster *fakelsf.Cluster) *lsf.Backend {
	return mustNew(lsf.Options{
		Settings: lsf.Settings{MemoryPerSlot: lsf.PerSlotAuto},
		SudoUser: "crunch", Env: []string{"LSB_NTRIES=1"}, Runner: cluster.Runner("root"),
	})
}

var _ = check.Suite(&backendtest.Suite{Setup: func(c *check.C) backendtest.Subject {
	cluster := fakelsf.New(fakelsf.Options{Body: func(_ context.Context, p *fakelsf.Process) int {
		if code, exits := backendtest.Outcome(p.Script); exits {
			return code
		}
		select {
		case signal := <-p.Signals:
			return 128 + int(signal)
		case <-p.Closed:
			return 1
		}
	}})
	return backendtest.Subject{
		Open: func() dispatch.Backend { return onCluster(cluster) },
		Spec: dispatch.Spec{Size: dispatch.Size{CPUs: 2, Memory: gib}, RunTime: time.Hour},
		Stranger: func(container string) (string, func() bool) {
			id, err := cluster.Add(fakelsf.Job{Name: container, User: "eve", Status: fakelsf.Running})
			c.Assert(err, check.IsNil)
			return strconv.Itoa(id), func() bool {
				job, _ := cluster.Job(id)
				return job.Alive
			}
		},
		Outage: func() func() {
			c.Check(cluster.SetDaemon(fakelsf.DaemonDown), check.IsNil)
			return func() { c.Check(cluster.SetDaemon(fakelsf.DaemonUp), check.IsNil) }
		},
		Close: cluster.Close,
	}
}})

// underEachFault runs try on a new cluster for every fault of a command that
// is not a plain lie, which only time can show up.
func underEachFault(command string, try func(context.Context, *fakelsf.Cluster, func(), check.CommentInterface)) {
	quirky := fakelsf.Quirks{TextWhenEmpty: true, NotFoundFails: true, WaitLinesOnStdout: true}
	for _, quirks := range []fakelsf.Quirks{{}, quirky} {
		for _, kind := range fakelsf.FaultKinds(command) {
			if slices.Contains([]fakelsf.FaultKind{fakelsf.Lie, fakelsf.Stale, fakelsf.Omit}, kind) {
				continue
			}
			inBubble(func(ctx context.Context) {
				cluster := fakelsf.New(fakelsf.Options{Quirks: quirks})
				defer cluster.Close()
				ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
				defer cancel()
				inject := func() { cluster.Inject(command, 1, fakelsf.Fault{Kind: kind}) }
				try(ctx, cluster, inject, check.Commentf("fault %s, quirks %+v", kind, quirks))
			})
		}
	}
}

func (*Suite) TestOnlyAnUnknownOutcomeCanHideAJob(c *check.C) {
	underEachFault("bsub", func(ctx context.Context, cluster *fakelsf.Cluster, inject func(), comment check.CommentInterface) {
		inject()
		id, err := onCluster(cluster).Submit(ctx, submission(dispatch.Spec{}))
		time.Sleep(10 * time.Minute)
		switch jobs := cluster.Jobs(); {
		case err == nil:
			c.Assert(jobs, check.HasLen, 1, comment)
			c.Check(id, check.Equals, strconv.Itoa(jobs[0].ID), comment)
		case refusal(c, err).Class == dispatch.OutcomeUnknown:
			c.Check(len(jobs) <= 1, check.Equals, true, comment)
		default:
			c.Check(jobs, check.HasLen, 0, comment)
		}
	})
}

func (*Suite) TestAnswerIsWholeOrAnError(c *check.C) {
	underEachFault("bjobs", func(ctx context.Context, cluster *fakelsf.Cluster, inject func(), comment check.CommentInterface) {
		for _, name := range []string{"c1", "c2"} {
			_, err := cluster.Add(fakelsf.Job{Name: name, User: "crunch"})
			c.Assert(err, check.IsNil)
		}
		const want = "failed: .*|ok: 1 c1 running, 2 c2 running(, 999999 echo .*)?"
		inject()
		c.Check(summary(onCluster(cluster).List(ctx)), check.Matches, want, comment)
		inject()
		c.Check(summary(onCluster(cluster).Inspect(ctx, withIDs("1", "2", "3"))), check.Matches, want, comment)
	})
}

func (*Suite) TestKillThatSucceedsHasKilled(c *check.C) {
	underEachFault("bkill", func(ctx context.Context, cluster *fakelsf.Cluster, inject func(), comment check.CommentInterface) {
		for range 4 {
			_, err := cluster.Add(fakelsf.Job{User: "crunch"})
			c.Assert(err, check.IsNil)
		}
		inject()
		results := onCluster(cluster).Kill(ctx, withIDs("1", "2", "3"), false)
		jobs := cluster.Jobs()
		for i, err := range results {
			c.Check(err == nil && jobs[i].Alive, check.Equals, false, comment)
		}
		c.Check(jobs[3].Alive, check.Equals, true, comment)
	})
}

func (*Suite) TestDefaultTemplateFillsAHostThatCountsPerSlot(c *check.C) {
	cluster := fakelsf.New(fakelsf.Options{PerSlotMemory: true, Hosts: []fakelsf.Host{
		{Name: "sick-1", CPUs: 8, MemoryMiB: 16 << 10, GPUs: 2}, {Name: "well-1", CPUs: 4, MemoryMiB: 16 << 10, ScratchMiB: 1 << 10, GPUs: 2},
	}})
	defer cluster.Close()
	b := onCluster(cluster)
	s := submission(dispatch.Spec{Size: dispatch.Size{CPUs: 4, Memory: 16 * gib, Scratch: gib, GPUs: 2}})
	s.Avoid = []string{"sick-1"}
	for range 3 {
		_, err := b.Submit(ctx, s)
		c.Assert(err, check.IsNil)
	}
	c.Check(b.Promote(ctx, queue.Job{ID: "3"}), check.IsNil)
	c.Check(b.Kill(ctx, withIDs("1"), false), check.DeepEquals, []error{nil})
	var got []string
	for _, job := range cluster.Jobs() {
		got = append(got, fmt.Sprint(job.Status, " ", job.Host))
	}
	c.Check(got, check.DeepEquals, []string{"EXIT well-1", "PEND ", "RUN well-1"})

	hosts, err := b.Hosts(ctx)
	c.Assert(err, check.IsNil)
	c.Check(hosts[1], check.Equals, s.Spec.Size)
}

func (*Suite) TestJobsAreKilledWhereRootHasNoPower(c *check.C) {
	cluster := fakelsf.New(fakelsf.Options{Quirks: fakelsf.Quirks{RefuseRoot: true}})
	defer cluster.Close()
	for _, user := range []string{"crunch", "eve"} {
		_, err := cluster.Add(fakelsf.Job{User: user, Status: fakelsf.Running})
		c.Assert(err, check.IsNil)
	}
	results := onCluster(cluster).Kill(ctx, withIDs("1", "2"), false)
	c.Check(results[0], check.IsNil)
	c.Check(results[1], check.ErrorMatches, ".*permission denied.*")
	c.Check(cluster.Jobs()[0].ExitReason, check.Equals, "TERM_OWNER")
	c.Check(cluster.Jobs()[1].Status, check.Equals, fakelsf.Running)
}
