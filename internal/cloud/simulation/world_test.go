package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

const (
	gib = int64(1) << 30
	// deadHostLooksReady is how long volclava takes to notice a dead host.
	deadHostLooksReady = 123 * time.Second
	shutdownTime       = 5 * time.Second
	// A half-started host looks ready for the first half of this time, and
	// unreachable for the second. Only then does it take jobs.
	halfStartTime = 24 * time.Second
)

// machine is an instance as it truly is.
type machine struct {
	cloud.Instance
	ours      bool
	size      capacity.Size
	decided   time.Time // When the scaler chose to launch it.
	listedAt  time.Time
	namedAt   time.Time // When the list shows its name and address.
	joinsAt   time.Time // Zero if it never does, or has.
	startedAt time.Time // When it ceases to be half-started.
	endsAt    time.Time // When it turns into endsAs, if ever.
	endsAs    cloud.Phase
	endedAt   time.Time
	joined    bool
	listed    bool // The scaler has been shown it with its name.
}

// host is the cluster's record of a name. It outlives its machine.
type host struct {
	name    string
	machine *machine
	closed  bool
	jobs    []*job
}

func (h *host) works() bool { return h.machine.Phase == cloud.Alive }

func (h *host) takesJobs() bool {
	return h.works() && !h.closed && !time.Now().Before(h.machine.startedAt)
}

func (h *host) looksReady() bool {
	m := h.machine
	if left := time.Until(m.startedAt); h.works() {
		return left <= 0 || left > halfStartTime/2
	}
	return m.Phase == cloud.Stopping || time.Since(m.endedAt) < deadHostLooksReady
}

type job struct {
	need     capacity.Need
	runTime  time.Duration
	stranger bool // Another user's, of which the dispatcher knows nothing.
	arrives  time.Time
	started  time.Time
	// shown is when the dispatcher last counted it as waiting.
	shown time.Time
}

// weather is how a world misbehaves. The zero value is a calm.
type weather struct {
	// The chances, for each call.
	fail, loseReply, crash, shortage, throttle, strangersJob float64
	// The chances, for each instance.
	neverJoins, interrupted, powersOff, addressStolen, halfStarts float64
	listLag, addressLag, demandLag, downtime                      time.Duration
	// flickers drops young instances from some lists after they have shown.
	flickers bool
}

// world is the cloud, the cluster and the work. It has no goroutine: each call
// first brings it up to the present.
type world struct {
	mu       sync.Mutex
	seed     uint64
	rand     *rand.Rand
	settings *cloud.Settings
	weather  weather
	bootTime time.Duration
	// launchTime is how much longer than other calls a launch takes.
	launchTime time.Duration
	noSpot     bool // The dispatcher cannot tell spot hosts from others.
	// passive hosts stay in the cluster when removed, as IBM's LSF leaves them.
	passive bool
	// refuse, if set, may refuse a launch. unschedulable keeps our jobs off all hosts.
	refuse        func(cloud.Request) error
	unschedulable bool
	// spoil, if set, chooses each call's fault in place of the weather.
	spoil func(call string) fault

	machines []*machine
	tokens   map[string]int // How many instances each token started, by zone.
	hosts    []*host
	waiting  []*job
	jobs     []*job // All that the dispatcher has ever had.
	finished int
	added    int // Nodes that an operator asked for.
	supply   capacity.Supply
	ledger   []byte
	saves    []save
	calls    map[string]int
	history  []event
}

type save struct {
	at   time.Time
	data []byte
}

func newWorld(seed uint64, settings *cloud.Settings) *world {
	w := &world{
		seed: seed, rand: rand.New(rand.NewPCG(seed, 1)), settings: settings, bootTime: time.Minute,
		tokens: map[string]int{}, calls: map[string]int{},
	}
	// Another cluster's node, a host on the premises, and our own leader.
	for _, pool := range []string{"main", "", cloud.LeaderPool} {
		m := w.create(cloud.Marks{Pool: pool}, cloud.Market{Type: "small"})
		m.ours = pool == cloud.LeaderPool
		w.hosts = append(w.hosts, &host{name: m.Name, machine: m})
	}
	return w
}

func (w *world) chance(p float64) bool { return p > 0 && w.rand.Float64() < p }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d) + 1))
}

// create gives a machine the lowest free address, so names are reused at once.
func (w *world) create(marks cloud.Marks, market cloud.Market) *machine {
	taken := map[string]bool{}
	for _, m := range w.machines {
		taken[m.Name] = taken[m.Name] || m.Phase != cloud.Gone
	}
	n := 1
	for taken[fmt.Sprint("ip-", n)] {
		n++
	}
	m := &machine{Instance: cloud.Instance{
		ID: fmt.Sprintf("i-%04d", len(w.machines)), Name: fmt.Sprint("ip-", n), Address: fmt.Sprint("10.0.0.", n),
		Market: market, Marks: marks, Launched: time.Now(), Phase: cloud.Alive,
	}}
	w.machines = append(w.machines, m)
	return m
}

// boot starts one of our nodes, and draws its fate.
func (w *world) boot(r cloud.Request) {
	m, now := w.create(r.Marks, r.Market), time.Now()
	t := w.settings.Pools[r.Marks.Pool].Types[r.Market.Type]
	m.ours, m.size = true, capacity.Size{CPUs: t.CPUs, Memory: t.Memory, GPUs: t.GPUs}
	m.decided = w.firstSaved(r.Marks.Token)
	m.listedAt, m.namedAt = now.Add(w.upTo(w.weather.listLag)), now.Add(w.upTo(w.weather.addressLag))
	if !w.chance(w.weather.neverJoins) {
		m.joinsAt = now.Add(w.bootTime)
	}
	if w.chance(w.weather.halfStarts) {
		m.startedAt = m.joinsAt.Add(halfStartTime)
	}
	switch {
	case r.Market.Spot && w.chance(w.weather.interrupted):
		m.endsAt, m.endsAs = now.Add(w.upTo(6*time.Minute)), cloud.Gone
	case w.chance(w.weather.powersOff):
		m.endsAt, m.endsAs = now.Add(w.upTo(6*time.Minute)), cloud.Stopped
	}
}

func (w *world) submit(count int, need capacity.Need, runTime, after time.Duration) {
	for range count {
		j := &job{need: need, runTime: runTime, arrives: time.Now().Add(after)}
		w.waiting, w.jobs = append(w.waiting, j), append(w.jobs, j)
	}
}

func (w *world) host(name string) *host {
	if i := slices.IndexFunc(w.hosts, func(h *host) bool { return h.name == name }); i >= 0 {
		return w.hosts[i]
	}
	return nil
}

// advance does all that has fallen due.
func (w *world) advance() {
	now := time.Now()
	due := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	for _, m := range w.machines {
		if due(m.endsAt) {
			w.end(m)
		}
		if due(m.joinsAt) && m.Phase == cloud.Alive {
			w.join(m)
		}
	}
	for _, h := range w.hosts {
		if !h.works() {
			continue
		}
		h.jobs = slices.DeleteFunc(h.jobs, func(j *job) bool {
			done := due(j.started.Add(j.runTime))
			if done && !j.stranger {
				w.finished++
			}
			return done
		})
		if h.takesJobs() && !w.unschedulable && len(w.waiting) > 0 {
			w.fill(h, now)
		}
	}
}

func (w *world) end(m *machine) {
	m.Reclaimed = m.Market.Spot && m.Phase == cloud.Alive && m.endsAs == cloud.Gone
	m.Phase, m.endedAt, m.endsAt = m.endsAs, m.endsAt, time.Time{}
	if m.Phase == cloud.Gone && w.chance(w.weather.addressStolen) {
		w.create(cloud.Marks{}, cloud.Market{}).joinsAt = time.Now().Add(w.bootTime + time.Second)
	}
}

// join takes over the host of the same name, whose old jobs are then found dead.
func (w *world) join(m *machine) {
	m.joinsAt, m.joined = time.Time{}, true
	h := w.host(m.Name)
	if h == nil {
		h = &host{name: m.Name}
		w.hosts = append(w.hosts, h)
	}
	w.requeue(h)
	h.machine = m
	if !m.ours {
		h.jobs = []*job{{stranger: true, started: time.Now(), runTime: 5 * time.Minute}}
	}
}

func (w *world) requeue(h *host) {
	for _, j := range h.jobs {
		if !j.stranger {
			w.submit(1, j.need, j.runTime, 0)
			w.record(event{kind: requeued, machine: h.machine})
		}
	}
	h.jobs = nil
}

// fill is the scheduler. It does its own sums, so as to share no mistake.
func (w *world) fill(h *host, now time.Time) {
	free := h.machine.size
	take := func(s capacity.Size) {
		free.CPUs, free.Memory, free.GPUs = free.CPUs-s.CPUs, free.Memory-s.Memory, free.GPUs-s.GPUs
	}
	for _, j := range h.jobs {
		take(j.need.Size)
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(j *job) bool {
		s := j.need.Size
		if s.CPUs > free.CPUs || s.Memory > free.Memory || s.GPUs > free.GPUs || j.arrives.After(now) || h.machine.Market.Spot && !j.need.Preemptible {
			return false
		}
		take(s)
		j.started, h.jobs = now, append(h.jobs, j)
		return true
	})
}

// landStrangersJob starts another user's job on every empty host that is open.
func (w *world) landStrangersJob() {
	for _, h := range w.hosts {
		if h.takesJobs() && len(h.jobs) == 0 {
			h.jobs = []*job{{stranger: true, started: time.Now(), runTime: time.Minute}}
		}
	}
}

// nodes returns our nodes that are not gone.
func (w *world) nodes() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !m.isNode() || m.Phase == cloud.Gone })
}

func (m *machine) isNode() bool { return m.ours && m.Marks.Pool != cloud.LeaderPool }
