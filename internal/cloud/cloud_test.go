package cloud

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const gib = int64(1) << 30

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

func (*Suite) TestDecideNode(c *check.C) {
	const long = time.Hour
	var (
		open, busy         = Host{Name: "h", Ready: true}, Host{Name: "h", Ready: true, Jobs: 1}
		closed, closedBusy = Host{Name: "h", Ready: true, Closed: true}, Host{Name: "h", Ready: true, Closed: true, Jobs: 1}
		dead, deadBusy     = Host{Name: "h"}, Host{Name: "h", Jobs: 1}
		alive              = Instance{Phase: Alive, Address: "10.0.0.1"}
		gone, stopped      = Instance{Phase: Gone}, Instance{Phase: Stopped}
		wanted, minimum    = circumstances{wanted: true}, circumstances{minimum: true}
		shared, plain      = circumstances{nameShared: true}, circumstances{}
	)
	for name, row := range map[string]struct {
		node   node
		given  circumstances
		action Action
		reason Reason
	}{
		"new":                        {node{Instance: alive}, plain, join, Booting},
		"join has yet to show":       {node{Instance: alive, joinedAt: ago(20)}, plain, wait, Booting},
		"join failed":                {node{Instance: alive, joinedAt: ago(20), joinFailed: true}, plain, join, Booting},
		"no address":                 {node{Instance: Instance{Phase: Alive}, unreadyFor: 14 * time.Minute}, plain, wait, Booting},
		"never joined":               {node{Instance: alive, unreadyFor: long}, plain, terminate, NeverJoined},
		"late join may yet show":     {node{Instance: alive, unreadyFor: long, joinedAt: ago(20)}, plain, wait, Booting},
		"tag not seen":               {node{Instance: alive, unreadyFor: long, unlisted: true}, plain, wait, NeverJoined},
		"known but never ready":      {node{Instance: alive, host: dead, unreadyFor: long}, plain, closeHost, NeverJoined},
		"unreachable with jobs":      {node{Instance: alive, host: deadBusy, joined: true, unreadyFor: long}, plain, wait, Unreachable},
		"busy":                       {node{Instance: alive, host: busy}, plain, wait, Busy},
		"idle a while":               {node{Instance: alive, host: open, idleFor: 119 * time.Second}, plain, wait, Idle},
		"idle long enough":           {node{Instance: alive, host: open, idleFor: 2 * time.Minute}, plain, closeHost, Idle},
		"idle but wanted":            {node{Instance: alive, host: open, idleFor: long}, wanted, wait, Wanted},
		"wanted and never used":      {node{Instance: alive, host: open, unusedFor: long}, wanted, closeHost, Unused},
		"kept for the minimum":       {node{Instance: alive, host: open, idleFor: long}, minimum, wait, Minimum},
		"closed by another, busy":    {node{Instance: alive, host: closedBusy}, wanted, wait, Closed},
		"closed by another, empty":   {node{Instance: alive, host: closed}, wanted, closeHost, Closed},
		"closed by its forerunner":   {node{Instance: alive, host: closed, sawBooting: true}, plain, reopen, Booting},
		"close not confirmed":        {node{Instance: alive, host: closed, leaving: Idle}, plain, closeHost, Idle},
		"look older than the close":  {node{Instance: alive, host: closed, leaving: Idle, closedAt: now}, plain, wait, Idle},
		"close had no effect":        {node{Instance: alive, host: open, leaving: Idle, closedAt: ago(5)}, plain, closeHost, Idle},
		"closed and still empty":     {node{Instance: alive, host: closed, leaving: Idle, closedAt: ago(5)}, plain, terminate, Idle},
		"a job slipped in":           {node{Instance: alive, host: closedBusy, leaving: Idle, closedAt: ago(5)}, plain, reopen, Busy},
		"wanted again":               {node{Instance: alive, host: closed, leaving: Idle, closedAt: ago(5)}, wanted, reopen, Wanted},
		"perhaps terminated":         {node{Instance: alive, host: closed, leaving: Idle, closedAt: ago(5), terminateAt: ago(3)}, wanted, terminate, Idle},
		"drained, with a job":        {node{Instance: alive, host: closedBusy, leaving: Asked, closedAt: ago(5)}, wanted, wait, Asked},
		"stopped":                    {node{Instance: stopped, host: busy}, plain, terminate, Lost},
		"just lost, not reported":    {node{Instance: gone, host: busy, lastListed: ago(10)}, plain, wait, Lost},
		"just lost, reported":        {node{Instance: gone, host: busy, lastListed: ago(10), lossReported: true}, plain, remove, Lost},
		"dispatcher is away for now": {node{Instance: gone, host: deadBusy, goneFor: long}, plain, remove, Lost},
		"long lost, host answers":    {node{Instance: gone, host: busy, lossReported: true}, plain, wait, Lost},
		"long lost, name reused":     {node{Instance: gone, host: deadBusy, lossReported: true}, shared, forget, Lost},
		"gone, and its host too":     {node{Instance: gone, leaving: Idle}, plain, forget, Idle},
	} {
		row.node.inCluster = row.node.host.Name != ""
		row.given.now, row.given.lookBegan = now, ago(1)
		action, reason := decideNode(&row.node, row.given, DefaultSettings())
		c.Check(fmt.Sprint(action, "/", reason), check.Equals, fmt.Sprint(row.action, "/", row.reason), check.Commentf("%s", name))
	}
}

func twoPools() *Settings {
	s := DefaultSettings()
	s.Pools = map[string]*Pool{
		"main": {MaxNodes: 10, Zones: []string{"a"}, Markets: []string{spot, onDemand}, Types: map[string]InstanceType{
			"small": {CPUs: 2, Memory: 8 * gib, Price: 0.1, SpotPrice: 0.04},
			"large": {CPUs: 8, Memory: 32 * gib, Price: 0.36, SpotPrice: 0.17},
			"fat":   {CPUs: 2, Memory: 64 * gib, Scratch: 100 * gib, Price: 0.5, SpotPrice: 0.2},
		}},
		"gpu": {MaxNodes: 2, Zones: []string{"a"}, Queues: []string{"gpu"}, Types: map[string]InstanceType{"g": {CPUs: 16, Memory: 16 * gib, GPUs: 2, Price: 1}}},
	}
	return s
}

func (*Suite) TestDecidePurchases(c *check.C) {
	type groups = []capacity.Group
	group := func(count, cpus int, memory int64, edit ...func(*capacity.Need)) capacity.Group {
		g := capacity.Group{Count: count, Need: capacity.Need{Size: capacity.Size{CPUs: cpus, Memory: memory * gib}}}
		for _, e := range edit {
			e(&g.Need)
		}
		return g
	}
	cheap := func(n *capacity.Need) { n.Preemptible = true }
	gpuQueue := func(n *capacity.Need) { n.Queue = "gpu" }
	oneGPU := func(n *capacity.Need) { n.Size.GPUs = 1 }
	const coming = "A cloud node is on its way."
	for name, row := range map[string]struct {
		demand        groups
		limits        Limits
		want, outlook string
	}{
		"one small job":           {groups{group(1, 1, 1)}, Limits{}, "1 small in a;", coming},
		"a job that asks nothing": {groups{group(2, 0, 0)}, Limits{}, "1 small in a;", coming},
		"bulk is cheaper":         {groups{group(9, 1, 1)}, Limits{}, "1 large in a;1 small in a;", coming},
		"memory decides":          {groups{group(2, 1, 30)}, Limits{}, "1 fat in a;", coming},
		"preemptible":             {groups{group(2, 1, 1, cheap)}, Limits{}, "1 small (spot) in a;", coming},
		"spare room is used":      {groups{group(1, 1, 1, cheap), group(1, 1, 1)}, Limits{}, "1 small in a;", coming},
		"GPUs":                    {groups{group(3, 1, 1, gpuQueue, oneGPU)}, Limits{}, "2 g in a;", coming},
		"only a GPU node is wide": {groups{group(1, 16, 1, gpuQueue)}, Limits{}, "1 g in a;", coming},
		"no pool has the queue":   {groups{group(1, 1, 1, oneGPU)}, Limits{}, "", ""},
		"too big":                 {groups{group(1, 1, 999)}, Limits{}, "", ""},
		"pool's cap":              {groups{group(99, 8, 1, gpuQueue)}, Limits{}, "10 large in a;", `Cloud nodes .* some .*, but pool main is at its cap of 10 nodes \(MaxNodes\).`},
		"cap on nodes":            {groups{group(99, 8, 1)}, Limits{Nodes: 1}, "1 large in a;", `.* cap of 1 node \(Limits.Nodes\).`},
		"cap on price, exactly":   {groups{group(99, 8, 1)}, Limits{PricePerHour: 1.08}, "3 large in a;", `.* cap of 1.08 an hour .*`},
		"cap allows none":         {groups{group(1, 8, 1)}, Limits{PricePerHour: 0.3}, "", `No cloud node can be added now: another node would pass .*`},
	} {
		s := twoPools()
		s.Limits = row.limits
		d := decide(view{offers: s.Offers(), now: now, demand: capacity.Demand{Groups: row.demand}}, s)
		var got, outlook string
		for _, p := range d.purchases {
			got += fmt.Sprintf("%d %v;", p.Count, p.Market)
		}
		for _, o := range d.outlooks {
			outlook = o.Text
		}
		c.Check(got, check.Equals, row.want, check.Commentf("%s", name))
		c.Check(outlook, check.Matches, row.outlook, check.Commentf("%s", name))
	}
}

// bigSite is a cloud, cluster, dispatcher and store that cost next to nothing.
type bigSite struct {
	Cloud
	Cluster
	instances  []Instance
	hosts      map[string]Host
	demand     capacity.Demand
	cloudCalls int
}

func (b *bigSite) List(context.Context) ([]Instance, error) {
	b.cloudCalls++
	return append([]Instance(nil), b.instances...), nil
}

func (b *bigSite) Launch(_ context.Context, r Request) (int, error) {
	b.cloudCalls++
	return r.Count, nil
}

func (b *bigSite) Hosts(context.Context, []Instance) (map[string]Host, error) { return b.hosts, nil }
func (b *bigSite) Demand(context.Context) (capacity.Demand, error)            { return b.demand, nil }
func (*bigSite) Report(context.Context, capacity.Supply) error                { return nil }
func (*bigSite) Load() ([]byte, error)                                        { return nil, nil }
func (*bigSite) Save([]byte) error                                            { return nil }

// BenchmarkPass is a first pass with 1,000,000 jobs waiting and room for 1,000
// nodes, all or none of which exist.
func BenchmarkPass(b *testing.B) {
	for _, size := range []struct{ nodes, groups int }{{1000, 10}, {1000, 1000}, {0, 10}, {0, 1000}} {
		b.Run(fmt.Sprintf("nodes=%d/sizes=%d", size.nodes, size.groups), func(b *testing.B) {
			settings, site, source := twoPools(), &bigSite{hosts: map[string]Host{}}, rand.New(rand.NewPCG(1, 1))
			settings.Pools["main"].MaxNodes = 1000
			for i := range size.nodes {
				id := fmt.Sprint("i-", i)
				site.instances = append(site.instances, Instance{ID: id, Phase: Alive, Marks: Marks{Pool: "main"}, Market: Market{Type: "large"}})
				site.hosts[id] = Host{Name: id, Ready: true, Jobs: i % 2}
			}
			for i := range size.groups {
				need := capacity.Need{Size: capacity.Size{CPUs: 1 + source.IntN(8), Memory: source.Int64N(32 * gib)}, Preemptible: i%2 == 0}
				site.demand.Groups = append(site.demand.Groups, capacity.Group{Need: need, Count: 1_000_000 / size.groups})
			}
			logger := logrus.New()
			logger.SetOutput(io.Discard)
			for b.Loop() {
				s, err := New(Options{settings, site, site, site, site, logrus.NewEntry(logger)})
				if err != nil {
					b.Fatal(err)
				}
				s.askDemand(b.Context())
				s.pass(b.Context())
			}
			b.ReportMetric(float64(site.cloudCalls)/float64(b.N), "cloud-calls/op")
		})
	}
}
