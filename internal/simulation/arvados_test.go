package simulation

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

var arvadosConfig = sync.OnceValue(func() *config.Config {
	cfg, err := config.Parse("config.yml", []byte(`
Clusters:
  zzzzz:
    SystemRootToken: `+arvadostest.RootToken+`
    Services:
      Controller: {ExternalURL: "https://arvados.invalid"}
      Websocket: {ExternalURL: "wss://arvados.invalid/websocket"}
`))
	if err != nil {
		panic(err)
	}
	return cfg
})

type arvadosSite struct {
	*arvadostest.Server
	w *world
}

func onArvados(w *world) site {
	s := &arvadosSite{w: w}
	opts := arvadostest.Options{Seed: w.seed, NoHistory: true, OnEvent: s.onEvent}
	if w.replaces {
		opts.ContainerCountMax = 3
	}
	s.Server = arvadostest.New(opts)
	s.SetFaults(s.fault)
	return s
}

var actors = map[arvadostest.Actor]actor{
	arvadostest.Dispatcher: byDispatcher, arvadostest.CrunchRun: byJob, arvadostest.User: byUser, arvadostest.Other: byOther,
}

func (s *arvadosSite) onEvent(ev arvadostest.Event) {
	st := step{
		id: ev.UUID, by: actors[ev.Who], wanted: ev.Priority > 0, attempts: ev.LockCount,
		from: dispatch.State(strings.ToLower(string(ev.From))), to: dispatch.State(strings.ToLower(string(ev.State))),
		foreign: ev.LockedBy != "" && !strings.HasSuffix(ev.LockedBy, "-000000000000000"),
		why:     strings.TrimPrefix(ev.RuntimeStatus, "{}") + ev.Text,
	}
	if ev.Who == arvadostest.Arvados && ev.Kind == arvadostest.KindAdd {
		s.w.locked(func() { s.w.ids, s.w.plans[ev.UUID] = append(s.w.ids, ev.UUID), s.w.plans[ev.Text] })
	}
	if ev.Kind == arvadostest.KindDelete {
		st.to = dispatch.NotFound
	}
	if st.by == byDispatcher && strings.Contains(st.why, "An operator cancelled") {
		st.by = byUser
	}
	s.w.record(st)
}

func (s *arvadosSite) fault(call arvadostest.Call) arvadostest.Fault {
	key := fmt.Sprint(call.Kind, call.UUID)
	for _, name := range slices.Sorted(maps.Keys(call.Params)) {
		key += call.Params[name]
	}
	r, trouble := s.w.chance("api", key), s.w.apiTrouble(key)
	f := arvadostest.Fault{Delay: about(r, 4*time.Millisecond), ReplyDelay: about(r, 2*time.Millisecond)}
	switch trouble {
	case apiFails:
		f.Status = []int{500, 502, 503, 0}[r.IntN(4)]
		f.Drop = f.Status == 0
	case apiHangs:
		f.Hang = true
	case apiLosesReply:
		f.LoseReply = true
	case apiIsSlow:
		f.Delay = about(r, longestDelay/2)
	case apiAnswersLate:
		f.ReplyDelay = about(r, longestDelay/2)
	case apiShortPage:
		f.PageSize = 1 + r.IntN(3)
	}
	return f
}

func (s *arvadosSite) open(_ context.Context, log logrus.FieldLogger) (dispatch.Upstream, lsf.Settings, func()) {
	cfg := arvadosConfig()
	upstream, err := arvados.New(arvados.Options{Cluster: cfg.Cluster, PollInterval: poll, Logger: log, Transport: s.Server})
	if err != nil {
		panic(err)
	}
	return staggered{upstream, s.w}, lsf.Settings{
		Template: cfg.Cluster.Containers.LSF.BsubArgumentsList,
		Routes:   []lsf.Route{{Partition: "other", Arguments: []string{"-q", "other"}}},
	}, func() {}
}

// staggered keeps calls that begin together from racing for the client's few
// connections, which would leave their order to Go's scheduler.
type staggered struct {
	*arvados.Upstream
	w *world
}

func (u staggered) after(ctx context.Context, key ...string) *arvados.Upstream {
	sleep(ctx, about(u.w.chance(key...), 100*time.Microsecond))
	return u.Upstream
}

func (u staggered) Get(ctx context.Context, ids []string) ([]dispatch.Container, error) {
	return u.after(ctx, ids...).Get(ctx, ids)
}

func (u staggered) Load(ctx context.Context, cs []dispatch.Container) (map[string]dispatch.Spec, error) {
	return u.after(ctx, cs[0].ID).Load(ctx, cs)
}

func (u staggered) Lock(ctx context.Context, c dispatch.Container) (dispatch.Container, error) {
	return u.after(ctx, c.ID).Lock(ctx, c)
}

func (u staggered) Unlock(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	return u.after(ctx, c.ID).Unlock(ctx, c, why)
}

func (u staggered) Cancel(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	return u.after(ctx, c.ID).Cancel(ctx, c, why)
}

func (u staggered) Finish(ctx context.Context, c dispatch.Container, how dispatch.Outcome) (dispatch.Container, error) {
	return u.after(ctx, c.ID).Finish(ctx, c, how)
}

var failures = map[flaw]arvadostest.Failure{
	givesUp: arvadostest.FailNode, diesRunning: arvadostest.FailCrash, badImage: arvadostest.FailMount,
}

var nodeFailures = map[breakage]arvadostest.Failure{badNode: arvadostest.FailNode, noMounts: arvadostest.FailMount}

func (s *arvadosSite) add(p plan) string {
	q := arvadostest.Request{
		Priority: p.priority, Parent: p.parent, VCPUs: p.cpus, Supervisor: p.supervisor,
		User: p.user, Image: p.image, RAM: 1<<30 + int64(p.memory)<<20,
		Behavior: arvadostest.Behavior{
			Setup: p.setup, Work: p.work, Cleanup: p.cleanup, IgnoreSignals: p.ignoredSignals,
			Failure: failures[p.flaw], FailedAttempts: 1,
		},
	}
	if p.flaw == badImage {
		q.Image, q.Behavior.FailedAttempts = 99, 0
	}
	if p.flaw == tooBig {
		q.RAM = 1 << 40
	}
	if p.queue != "" {
		q.Partitions = []string{p.queue}
	}
	return s.Add(q)
}

func (s *arvadosSite) setPriority(id string, priority int) { s.SetPriority(id, priority) }

func (s *arvadosSite) job(ctx context.Context, p *fakelsf.Process) int { return s.jobOn(ctx, p, "") }

// jobOn is job on a node that makes crunch-run fail.
func (s *arvadosSite) jobOn(ctx context.Context, p *fakelsf.Process, node arvadostest.Failure) int {
	signals, done := make(chan os.Signal, 8), make(chan error, 1)
	go func() { done <- s.CrunchRunOn(ctx, node, p.Name, signals) }()
	for {
		select {
		case sig := <-p.Signals:
			if ends(sig) && sleep(ctx, about(s.w.chance("signal", p.Name), time.Millisecond)) && len(signals) < cap(signals) {
				signals <- sig
			}
		case err := <-done:
			if err != nil {
				return 1
			}
			return 0
		}
	}
}

func (s *arvadosSite) secrets(id string) []string {
	mac := hmac.New(sha256.New, []byte(arvadostest.RootToken))
	mac.Write([]byte(id))
	return []string{arvadostest.RootToken, hex.EncodeToString(mac.Sum(nil))}
}

func (s *arvadosSite) mostAttempts() int { return 10 }

func (s *arvadosSite) close() { s.SetFeed(arvadostest.Feed{Down: true}) }
