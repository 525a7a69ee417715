package standalone_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// scaler plays cloud-nodes to the service, with that program's own client.
type scaler struct {
	c *check.C
	cloud.RemoteDispatcher
}

// serveScaler starts the service again, with a port and more settings.
func (s *Suite) serveScaler(c *check.C, settings string) scaler {
	s.killService(c)
	s.write(c, "settings.yml", s.read("settings.yml")+settings)
	s.serve(c, "--listen 127.0.0.1:0")
	url, err := os.ReadFile(filepath.Join(s.home, ".local/state/lsf-dispatch/url"))
	c.Assert(err, check.IsNil)
	return scaler{c, cloud.NewRemoteDispatcher(cloud.DispatcherAddress{URL: strings.TrimSpace(string(url)), Token: "scaler"})}
}

const scalerToken = "Management: {Token: scaler}\n"

func (s scaler) report(supply capacity.Supply) {
	testkit.Eventually(s.c, "the report is taken", func() bool { return s.Report(context.Background(), supply) == nil })
}

func (s scaler) awaitDemand(want capacity.Demand) {
	var last string
	testkit.Eventually(s.c, fmt.Sprint("the demand is ", want), func() bool {
		demand, err := s.Demand(context.Background())
		if got := fmt.Sprint(demand); got != last {
			s.c.Log(got, err)
			last = got
		}
		return err == nil && last == fmt.Sprint(want)
	})
}

var (
	smallHosts = []fakelsf.Host{{Name: "head", CPUs: 1}, {Name: "old", CPUs: 1, Resources: []string{"spot"}}}
	fourCPUs   = capacity.Size{CPUs: 4}
	bigNodes   = []capacity.Kind{{Size: capacity.Size{CPUs: 4, Memory: 1 << 34}}}
)

func (s *Suite) TestDemandIsWhatMoreHostsWouldStart(c *check.C) {
	s.startSite(c, fakelsf.Options{Hosts: smallHosts})
	scaler := s.serveScaler(c, scalerToken+"Limits: {PendingJobs: 3}\n")
	scaler.report(capacity.Supply{Kinds: bigNodes})
	need := capacity.Need{Size: fourCPUs, Queue: "normal"}
	cheap := capacity.Need{Size: fourCPUs, Queue: "normal", Preemptible: true}

	first := s.ok(c, "submit --cpus 4 -- true")
	s.ok(c, "submit --cpus 4 --after "+first+" -- true")
	s.ok(c, "submit --cpus 4 --bsub-arg=-H -- true")
	s.ok(c, "submit --cpus 4 --preemptible -- true")
	scaler.awaitDemand(capacity.Demand{NoSpot: true, Groups: []capacity.Group{{Need: need, Count: 1}, {Need: cheap, Count: 1}}})

	// These wait behind our own limit, and only the first 500 of them are read.
	s.write(c, "many", strings.Repeat("true\n", 2000))
	s.ok(c, "submit --cpus 4 --file many")
	scaler.awaitDemand(capacity.Demand{NoSpot: true, Groups: []capacity.Group{{Need: need, Count: 2001}, {Need: cheap, Count: 1}}})

	s.ok(c, "cancel --all")
	s.write(c, "settings.yml", s.read("settings.yml")+"LSF: {SpotResource: spot}\n")
	c.Assert(s.service.cmd.Process.Signal(syscall.SIGHUP), check.IsNil)
	scaler.awaitDemand(capacity.Demand{})
}

func (s *Suite) TestWorkWaitsForANodeThatCanBeAdded(c *check.C) {
	s.startSite(c, fakelsf.Options{Hosts: smallHosts})
	scaler := s.serveScaler(c, scalerToken+"LSF: {SpotResource: spot}\n")
	const words = "No cloud node can be added now: the cloud is short of everything."
	scaler.report(capacity.Supply{Kinds: bigNodes, Outlooks: []capacity.Outlook{{Need: capacity.Need{Size: fourCPUs, Queue: "normal"}, Text: words}}})
	steady := s.ok(c, "submit --cpus 4 -- true")
	testkit.Eventually(c, "its owner is told", func() bool { return strings.Contains(s.ok(c, "explain "+steady), words) })

	// What can be added outlasts a restart, though the scaler says no more.
	s.serveScaler(c, "")
	s.exits(c, 1, "wait "+s.ok(c, "submit --cpus 5 -- true"))
	c.Check(s.tasks(c, steady)[0].State, check.Equals, task.Submitted)

	c.Assert(s.cluster.AddHost(fakelsf.Host{Name: "cheap", CPUs: 4, Resources: []string{"spot"}}), check.IsNil)
	s.ok(c, "wait "+s.ok(c, "submit --cpus 4 --preemptible -- true"))
	c.Check(s.tasks(c, steady)[0].State, check.Equals, task.Submitted)
	c.Assert(s.cluster.AddHost(fakelsf.Host{Name: "dear", CPUs: 4}), check.IsNil)
	s.ok(c, "wait "+steady)
}

func (s *Suite) TestOnlyAPreemptibleTaskRunsAgainWhenItsNodeIsLost(c *check.C) {
	s.startSite(c, fakelsf.Options{Admins: []string{"admin"}, Hosts: []fakelsf.Host{{Name: "node", CPUs: 2}}})
	scaler := s.serveScaler(c, scalerToken)
	scaler.report(capacity.Supply{Kinds: bigNodes})
	const once = ` -- 'test $LSF_DISPATCH_ATTEMPT != 1 || sleep 600'`
	cheap, steady := s.ok(c, "submit --preemptible"+once), s.ok(c, "submit"+once)
	s.awaitState(c, cheap, task.Running)
	s.awaitState(c, steady, task.Running)

	c.Assert(s.cluster.SetHost("node", fakelsf.HostDown), check.IsNil)
	scaler.report(capacity.Supply{Kinds: bigNodes, Lost: []string{"node"}})
	s.cluster.Run(context.Background(), fakelsf.Command{User: "admin", Args: strings.Fields("bkill -r -u all -m node 0")})
	c.Assert(s.cluster.AddHost(fakelsf.Host{Name: "other", CPUs: 2}), check.IsNil)
	s.ok(c, "wait --timeout 1m "+cheap)
	testkit.Has(c, s.ok(c, "explain "+cheap), "preempted")
	s.exits(c, 1, "wait "+steady)
	testkit.Has(c, s.ok(c, "explain "+steady), "lost with its host")
}
