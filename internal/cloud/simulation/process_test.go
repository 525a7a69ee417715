package simulation

import (
	"context"
	"errors"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

type fault int

const (
	noFault fault = iota
	failBefore
	loseReply
	crashBefore
	crashAfter
)

const callTime = 20 * time.Millisecond

var errFault = errors.New("connection reset")

// process is one life of the scaler: its cloud, cluster, dispatcher and store.
type process struct {
	w     *world
	ctx   context.Context
	crash context.CancelFunc
}

// call is any call that the scaler makes by itself, in turn. It takes time, and
// a stranger's job may land just before it has its effect.
func (p *process) call(name string, effect func() error) error {
	if name != "demand" && name != "save" {
		time.Sleep(callTime)
	}
	w := p.w
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance()
	if (name == "close" || name == "terminate") && w.chance(w.weather.strangersJob) {
		w.landStrangersJob()
	}
	return p.suffer(name, w.rand, effect)
}

// callAmongOthers is a call that runs beside others. Its fault has a source of
// its own, so that the order of goroutines does not change a seed's story.
func (p *process) callAmongOthers(name, id string, effect func() error) error {
	w := p.w
	w.mu.Lock()
	defer w.mu.Unlock()
	hash := fnv.New64()
	_, _ = io.WriteString(hash, id)
	return p.suffer(name, rand.New(rand.NewPCG(w.seed^hash.Sum64(), uint64(time.Now().UnixNano()))), effect)
}

func (p *process) suffer(name string, source *rand.Rand, effect func() error) error {
	if p.ctx.Err() != nil {
		return p.ctx.Err()
	}
	p.w.calls[name]++
	f := p.w.drawFault(name, source)
	var err error
	if f != failBefore && f != crashBefore {
		err = effect()
	}
	if f == crashBefore || f == crashAfter {
		p.crash()
	}
	if f != noFault {
		return errFault
	}
	return err
}

func (w *world) drawFault(name string, source *rand.Rand) fault {
	if w.spoil != nil {
		return w.spoil(name)
	}
	crash := w.weather.crash
	switch name {
	case "join", "remove":
		crash = 0 // It would cut the others short in no fixed order.
	case "launch", "terminate", "close", "open":
		crash *= 40 // These are rare, and matter most.
	}
	switch x := source.Float64(); {
	case x < crash/2:
		return crashBefore
	case x < crash:
		return crashAfter
	case x < crash+w.weather.fail:
		return failBefore
	case x < crash+w.weather.fail+w.weather.loseReply:
		return loseReply
	}
	return noFault
}

// shown returns a machine as EC2 lists it.
func (w *world) shown(m *machine) cloud.Instance {
	instance := m.Instance
	if m.Phase == cloud.Gone || time.Now().Before(m.namedAt) {
		instance.Name, instance.Address = "", ""
	}
	return instance
}

func (p *process) List(context.Context) (list []cloud.Instance, err error) {
	w := p.w
	err = p.call("list", func() error {
		for _, m := range w.machines {
			flickers := w.weather.flickers && time.Since(m.Launched) < cloud.ListingLag && w.chance(0.2)
			// Of the gone, EC2 lists some for a while, and GCE none.
			forgotten := m.Phase == cloud.Gone && (w.seed%2 == 0 || time.Since(m.endedAt) > time.Minute)
			if m.ours && !time.Now().Before(m.listedAt) && !flickers && !forgotten {
				list = append(list, w.shown(m))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return list, nil
}

func (w *world) machine(id string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.ID == id })]
}

func (p *process) Confirm(_ context.Context, unlisted []cloud.Instance) (gone []cloud.Instance, err error) {
	err = p.call("confirm", func() error {
		for _, instance := range unlisted {
			if m := p.w.machine(instance.ID); m.Phase == cloud.Gone {
				gone = append(gone, p.w.shown(m))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return gone, nil
}

func (p *process) Launch(_ context.Context, r cloud.Request) (started int, err error) {
	w := p.w
	w.mu.Lock()
	slowness := w.launchTime
	w.mu.Unlock()
	time.Sleep(slowness)
	err = p.call("launch", func() error {
		token := r.Marks.Token + r.Market.Zone // As on EC2, it holds for one zone.
		switch {
		case w.chance(w.weather.throttle):
			return &cloud.Refusal{Class: cloud.Throttled, Text: "RequestLimitExceeded"}
		case w.tokens[token] > 0:
			started = w.tokens[token]
			return nil
		case w.chance(w.weather.shortage):
			return &cloud.Refusal{Class: cloud.Shortage, Text: "InsufficientInstanceCapacity"}
		case w.refuse != nil && w.refuse(r) != nil:
			return w.refuse(r)
		}
		started = r.Count
		if w.chance(w.weather.shortage) {
			started = 1 + w.rand.IntN(r.Count)
		}
		w.tokens[token] = started
		for range started {
			w.boot(r)
		}
		w.recordLaunch()
		return nil
	})
	return started, err
}

func (p *process) Terminate(_ context.Context, instances []cloud.Instance) error {
	w := p.w
	return p.call("terminate", func() error {
		for _, instance := range instances {
			m := w.machine(instance.ID)
			e := event{kind: terminated, machine: m}
			if h := w.host(m.Name); h != nil && h.machine == m && h.works() {
				e.jobs = len(h.jobs)
			}
			w.record(e)
			if m.Phase == cloud.Alive || m.Phase == cloud.Stopped {
				m.Phase, m.endsAt, m.endsAs = cloud.Stopping, time.Now().Add(shutdownTime), cloud.Gone
			}
		}
		return nil
	})
}

// Hosts goes by name alone, as LSF does.
func (p *process) Hosts(_ context.Context, instances []cloud.Instance) (map[string]cloud.Host, error) {
	found := map[string]cloud.Host{}
	return found, p.call("hosts", func() error {
		for _, instance := range instances {
			m := p.w.machine(instance.ID)
			m.listed = m.listed || instance.Name != ""
			if h := p.w.host(instance.Name); h != nil {
				ready := h.looksReady()
				found[instance.ID] = cloud.Host{Name: h.name, Ready: ready, Closed: h.closed && ready, Jobs: len(h.jobs)}
			}
		}
		return nil
	})
}

func (p *process) Join(_ context.Context, instance cloud.Instance) error {
	return p.callAmongOthers("join", instance.ID, func() error { return nil })
}

func (p *process) Close(_ context.Context, names []string) error {
	return p.call("close", func() error { return p.w.setClosed(names, true) })
}

func (p *process) Open(_ context.Context, names []string) error {
	return p.call("open", func() error { return p.w.setClosed(names, false) })
}

func (w *world) setClosed(names []string, closed bool) (err error) {
	for _, name := range names {
		if h := w.host(name); h == nil {
			err = errors.New("bad host name")
		} else {
			h.closed = closed
			w.record(event{kind: map[bool]eventKind{true: closedHost, false: openedHost}[closed], machine: h.machine})
		}
	}
	return err
}

func (p *process) Remove(_ context.Context, instance cloud.Instance, name string) error {
	w := p.w
	return p.callAmongOthers("remove", instance.ID, func() error {
		h := w.host(name)
		if h == nil {
			return nil
		}
		e := event{kind: removedHost, machine: h.machine, working: h.works(), jobs: len(h.jobs)}
		e.reported = slices.Contains(w.supply.Lost, name)
		w.record(e)
		w.requeue(h)
		h.closed = true
		if !w.passive {
			w.hosts = slices.DeleteFunc(w.hosts, func(other *host) bool { return other == h })
		}
		return nil
	})
}

// Demand goes on counting a job for a while after it has started.
func (p *process) Demand(context.Context) (demand capacity.Demand, err error) {
	err = p.call("demand", func() error {
		now := time.Now()
		demand.NoSpot = p.w.noSpot
		for _, j := range p.w.jobs {
			if j.arrives.After(now) || !j.started.IsZero() && (j.shown.IsZero() || now.Sub(j.started) >= p.w.weather.demandLag) {
				continue
			}
			j.shown = now
			i := slices.IndexFunc(demand.Groups, func(g capacity.Group) bool { return g.Need == j.need })
			if i < 0 {
				i, demand.Groups = len(demand.Groups), append(demand.Groups, capacity.Group{Need: j.need})
			}
			demand.Groups[i].Count++
		}
		return nil
	})
	return demand, err
}

func (p *process) Report(_ context.Context, supply capacity.Supply) error {
	return p.call("report", func() error {
		p.w.supply = supply
		return nil
	})
}

func (p *process) Load() ([]byte, error) { return p.w.ledger, nil }

func (p *process) Save(data []byte) error {
	return p.call("save", func() error {
		p.w.ledger, p.w.saves = data, append(p.w.saves, save{time.Now(), data})
		return nil
	})
}

// site is a world with a scaler that is started again whenever it crashes.
type site struct {
	*world
	// plant, if set, puts a bug between the scaler and the world.
	plant  func(*process, *cloud.Options)
	scaler *cloud.Scaler
	life   *process
}

var silence = func() *logrus.Entry {
	logger := logrus.New()
	logger.SetLevel(logrus.PanicLevel)
	return logrus.NewEntry(logger)
}()

// during runs the scaler while the script does.
func (s *site) during(ctx context.Context, script func()) {
	ctx, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	defer func() { stop(); <-done }()
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			s.live(ctx)
			s.mu.Lock()
			downtime := time.Second + s.upTo(s.weather.downtime)
			s.mu.Unlock()
			time.Sleep(downtime)
		}
	}()
	time.Sleep(time.Microsecond) // So the script never wakes at the same instant as the scaler.
	script()
}

func (s *site) live(ctx context.Context) {
	p := &process{w: s.world}
	p.ctx, p.crash = context.WithCancel(ctx)
	defer p.crash()
	options := cloud.Options{Settings: s.settings, Cloud: p, Cluster: p, Dispatcher: p, Store: p, Log: silence}
	if s.plant != nil {
		s.plant(p, &options)
	}
	scaler, err := cloud.New(options)
	if err != nil {
		panic(err)
	}
	s.with(func() { s.scaler, s.life = scaler, p })
	scaler.Run(p.ctx)
}

// with lets a script read or change the world.
func (s *site) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance()
	do()
}

// sleep lets time pass. It then takes the lock once, so that the script sees
// what the scaler wrote meanwhile.
func (s *site) sleep(d time.Duration) {
	time.Sleep(d)
	s.with(func() {})
}

// await reports whether a condition came to hold in time.
func (s *site) await(limit, every time.Duration, holds func() bool) (held bool) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(every) {
		if s.with(func() { held = holds() }); held {
			break
		}
	}
	return held
}
