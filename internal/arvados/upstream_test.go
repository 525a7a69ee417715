package arvados

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const interval = 10 * time.Second

func testCluster() *config.Cluster {
	cluster := &config.Cluster{ID: "zzzzz", SystemRootToken: fake.RootToken}
	cluster.Services.Controller.ExternalURL = "https://api.example.org:8443/"
	cluster.Services.Websocket.ExternalURL = "wss://ws.example.org/websocket"
	cluster.Containers.CrunchRunCommand, cluster.Containers.RuntimeEngine = "crunch-run", "docker"
	return cluster
}

// site is an Upstream on a fake Arvados, with helpers that assert success.
type site struct {
	*Upstream
	arvados *fake.Server
	ctx     context.Context
	c       *check.C
}

// atSite runs body on a fake clock.
func atSite(c *check.C, o fake.Options, body func(site)) {
	testkit.InBubble(rootT, func(ctx context.Context) {
		body(site{arvados: fake.New(o), ctx: ctx, c: c}.restart())
	})
}

func (s site) restart() site {
	var err error
	s.Upstream, err = New(Options{Cluster: testCluster(), Transport: s.arvados})
	s.c.Assert(err, check.IsNil)
	s.c.Assert(s.Probe(s.ctx), check.IsNil)
	s.arvados.ResetStats()
	return s
}

func (s site) ok(err error) { s.c.Assert(err, check.IsNil) }

func (s site) get(id string) dispatch.Container {
	container, err := s.getOne(s.ctx, id)
	s.ok(err)
	return container
}

func (s site) truth(id string) fake.Container {
	container, _ := s.arvados.Container(id)
	return container
}

func (s site) changes(all bool) map[string]dispatch.Container {
	containers, err := s.Changes(s.ctx, all)
	s.ok(err)
	byID := map[string]dispatch.Container{}
	for _, container := range containers {
		byID[container.ID] = container
	}
	return byID
}

// failNext gives the next n requests a fault.
func (s site) failNext(n int, fault fake.Fault) {
	s.arvados.SetFaults(func(fake.Call) fake.Fault {
		if n--; n < 0 {
			return fake.Fault{}
		}
		return fault
	})
}

func (*Suite) TestOwns(c *check.C) {
	u, err := New(Options{Cluster: testCluster()})
	c.Assert(err, check.IsNil)
	c.Check(u.Owns("zzzzz-dz642-0123456789abcxz"), check.Equals, true)
	for _, id := range []string{
		"", "zzzzz-dz642-", "yyyyy-dz642-0123456789abcde", "zzzzz-xvhdp-0123456789abcde", "zzzzz-dz642-0123456789abcdeX",
		"zzzzz-dz642-0123456789ABCDE", "zzzzz-dz642-../../456789abc", "zzzzz-dz642-0123456789abcé",
	} {
		c.Check(u.Owns(id), check.Equals, false, check.Commentf("%q", id))
	}
}

func (*Suite) TestRefusesUnusableSettings(c *check.C) {
	cluster := testCluster()
	cluster.SystemRootToken = ""
	_, err := New(Options{Cluster: cluster})
	c.Check(err, check.ErrorMatches, ".*SystemRootToken is empty.*")
	cluster.Services.Controller.ExternalURL = "api.example.org"
	_, err = New(Options{Cluster: cluster})
	c.Check(err, check.ErrorMatches, ".*ExternalURL must be a URL.*")
}

func (*Suite) TestOnlyTheRootTokenMayRead(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		id := s.arvados.Add(fake.Request{State: fake.Running})
		for token, want := range map[string]string{
			fake.UserToken: ".*not the root token of cluster zzzzz.*",
			"wrongtoken":   ".*401 Unauthorized: Not logged in.*check that SystemRootToken.*",
		} {
			cluster := testCluster()
			cluster.SystemRootToken = config.Secret(token)
			u, err := New(Options{Cluster: cluster, Transport: s.arvados})
			s.ok(err)
			_, err = u.Get(s.ctx, []string{id})
			c.Check(err, check.ErrorMatches, want)
		}
	})
}

func (*Suite) TestQueuePagesThroughTiesAndShortPages(c *check.C) {
	for _, size := range []int{1, 3, 1000} {
		atSite(c, fake.Options{MaxItemsPerResponse: size}, func(s site) {
			s.arvados.AddMany(10, fake.Request{Priority: 900})
			s.arvados.AddMany(25, fake.Request{Parent: s.arvados.Add(fake.Request{})})
			s.arvados.AddMany(10, fake.Request{Priority: 1})
			want := s.arvados.Containers()
			slices.SortStableFunc(want[10:36], func(a, b fake.Container) int { return strings.Compare(a.UUID, b.UUID) })
			s.arvados.Add(fake.Request{Held: true})
			var last dispatch.Container
			for stretch := range slices.Chunk(want, 7) {
				page, err := s.Queue(s.ctx, last, 7)
				s.ok(err)
				c.Check(page.Total, check.Equals, 46)
				c.Assert(page.Containers, check.HasLen, len(stretch))
				for i, container := range page.Containers {
					c.Check(container, check.Equals, dispatch.Container{ID: stretch[i].UUID, State: dispatch.Queued, Priority: stretch[i].Priority})
					last = container
				}
				// Rows that leave the queue must not shift the next page.
				s.ok(s.arvados.LockAsOther(stretch[0].UUID))
			}
		})
	}
}

func (*Suite) TestQueueIsCountedNowAndThen(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		total := func() int {
			page, err := s.Queue(s.ctx, dispatch.Container{}, 10)
			s.ok(err)
			return page.Total
		}
		s.arvados.AddMany(50, fake.Request{})
		c.Check(total(), check.Equals, 50)
		s.arvados.AddMany(50, fake.Request{})
		c.Check([]int{total(), total(), s.arvados.Stats().Requests}, check.DeepEquals, []int{50, 50, 4})
		time.Sleep(countPolls * interval)
		c.Check(total(), check.Equals, 100)
	})
}

func (*Suite) TestGetAnswersForEveryID(c *check.C) {
	atSite(c, fake.Options{MaxItemsPerResponse: 300}, func(s site) {
		ids := s.arvados.AddMany(1200, fake.Request{})
		s.ok(s.arvados.LockAsOther(ids[0]))
		s.ok(s.arvados.Delete(ids[1]))
		ids[2], ids[3] = "yyyyy-dz642-000000000000404", ids[4]
		got, err := s.Get(s.ctx, ids)
		s.ok(err)
		c.Assert(got, check.HasLen, 1200)
		c.Check(got[0], check.Equals, dispatch.Container{ID: ids[0], State: dispatch.Locked, Priority: s.truth(ids[0]).Priority, Attempt: 1, Foreign: true})
		c.Check([]dispatch.State{got[1].State, got[2].State}, check.DeepEquals, []dispatch.State{dispatch.NotFound, dispatch.NotFound})
		for _, container := range got[3:] {
			c.Assert(container.State, check.Equals, dispatch.Queued)
		}
		c.Check(s.arvados.Stats().Requests, check.Equals, 5)
	})
}

func (*Suite) TestLoad(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		s.cluster.TLS.Insecure = true
		id := s.arvados.Add(fake.Request{
			VCPUs: 4, RAM: 8 << 30, KeepCacheRAM: 1 << 30, Tmp: 10 << 30, GPUs: 2, MaxRunTime: time.Hour, Supervisor: true, Partitions: []string{"fast"},
		})
		specs, err := s.Load(s.ctx, []dispatch.Container{{ID: id}, {ID: "zzzzz-dz642-000000000000404"}})
		s.ok(err)
		c.Check(specs, check.DeepEquals, map[string]dispatch.Spec{id: {
			Size:    dispatch.Size{CPUs: 4, Memory: 9 << 30, Scratch: 10<<30 + 3*keepBlock, GPUs: 2},
			RunTime: time.Hour, Supervisor: true, Partitions: []string{"fast"},
			User: "zzzzz-tpzed-000000000000000", Image: "5289303298011ba2079154d2df38f170+216", ChecksLock: true,
			Command: []string{"crunch-run", "--runtime-engine=docker", id},
			Env:     []string{"ARVADOS_API_HOST=api.example.org:8443", "ARVADOS_API_TOKEN=" + fake.RootToken, specs[id].Env[2], "ARVADOS_API_HOST_INSECURE=1"},
		}})
	})
}

func (*Suite) TestABadRecordSpoilsOnlyItself(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		s.api.maxReply = mebibyte
		want := map[string]string{s.arvados.Add(fake.Request{}): ""}
		for _, tc := range [][3]string{
			{"runtime_constraints", `{"ram":"lots"}`, ".*runtime_constraints.ram cannot be a string"},
			{"runtime_constraints", `{"ram":1e30}`, ".*ram cannot be a number 1e30"},
			{"runtime_constraints", `{"vcpus":-1}`, ".*vcpus must be from 0 to 1048576"},
			{"runtime_constraints", `{"ram":9223372036854775807}`, ".*ram must be from 0 to .*"},
			{"mounts", `[]`, ".*mounts cannot be a.* array"},
			{"mounts", `{"a":{"kind":"tmp","capacity":9e0},"b":{}}`, ".*capacity cannot be .*"},
			{"mounts", `{"a":{"kind":"tmp","capacity":9223372036854775807},"b":{"kind":"tmp","capacity":9}}`, ".*tmp mounts must be .*"},
			{"mounts", `{"a":{"content":"` + strings.Repeat("x", mebibyte) + `"}}`, ".*larger than 1 MiB"},
			{"mounts", `null`, ""},
			{"container_image", `"fa3c1a9cb6783f85f2ecda037e07b8c3+99999999999999999999999"`, ".*size of the image must be .*"},
		} {
			want[s.arvados.Add(fake.Request{Record: map[string]json.RawMessage{tc[0]: json.RawMessage(tc[1])}})] = tc[2]
		}
		page, err := s.Queue(s.ctx, dispatch.Container{}, 100)
		s.ok(err)
		specs, err := s.Load(s.ctx, page.Containers)
		s.ok(err)
		c.Check(specs, check.HasLen, len(want))
		for id, spec := range specs {
			c.Check(spec.Unrunnable, check.Matches, want[id])
		}
	})
}
