package cloud

import (
	"cmp"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"text/template"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

// Settings is the settings file. A field is named as its key is, and an int64 is
// a size in bytes. docs/cloud.md explains each.
type Settings struct {
	// Name tags all that belongs to this cluster.
	Name string
	// Exactly one cloud and one cluster are set.
	EC2        *EC2
	GCE        *GCE
	LSF        *LSF
	Kubernetes *Kubernetes

	Dispatcher DispatcherAddress
	Pools      map[string]*Pool
	Limits     Limits
	Leader     *Leader
	// JoinDetails prints what a new node needs in order to join.
	JoinDetails []string

	PollInterval, IdleTime, BootTime, CallTimeout time.Duration

	StateDir   string
	Management Management
	Log        config.Log

	where func(key string) string
}

// EC2 says how to reach Amazon's cloud.
type EC2 struct {
	Region, Profile, Endpoint string
	InstanceCredentials       bool
}

// GCE says how to reach Google's cloud.
type GCE struct {
	Project, Network, Subnetwork, CredentialsFile, Endpoint string
	InstanceCredentials                                     bool
}

// LSF says how instances become LSF's hosts. HostName, and each word of Join and
// Leave, is a template.
type LSF struct {
	HostName    string
	Join, Leave []string
}

// Kubernetes says how to reach the API server.
type Kubernetes struct {
	Kubeconfig string
}

// DispatcherAddress is the dispatcher's management port.
type DispatcherAddress struct {
	URL   string
	Token config.Secret
}

// Management is our own port, for health, metrics and the API.
type Management struct {
	Listen string
	Token  config.Secret
}

// Limits caps all pools together. Zero is no cap.
type Limits struct {
	Nodes        int
	PricePerHour float64
}

// Pool is a set of nodes that are set up alike.
type Pool struct {
	Types map[string]InstanceType
	Zones []string
	// Markets holds "on-demand", "spot" or both.
	Markets            []string
	Queues             []string
	MinNodes, MaxNodes int
	Machine            Machine
}

// The values of Pool.Markets.
const onDemand, spot = "on-demand", "spot"

// InstanceType is what a type offers to jobs, and what it costs an hour.
type InstanceType struct {
	CPUs             int
	Memory, Scratch  int64
	GPUs             int
	Price, SpotPrice float64
}

// Machine is how an instance is set up.
type Machine struct {
	Image            string
	Disk             int64
	SecurityGroups   []string
	Identity, SSHKey string
	PublicAddress    bool
	Tags             map[string]string
	// UserData is the path of a template.
	UserData string

	template *template.Template
}

// Leader is the instance that `launch` starts.
type Leader struct {
	Type, Zone string
	Price      float64
	SSHFrom    []string
	Machine    Machine
}

// DefaultSettings returns the values of the keys that a file leaves out.
func DefaultSettings() *Settings {
	return &Settings{
		PollInterval: 10 * time.Second,
		IdleTime:     2 * time.Minute,
		BootTime:     10 * time.Minute,
		CallTimeout:  2 * time.Minute,
		StateDir:     "/var/lib/cloud-nodes",
		Log:          config.Log{Level: "info", Format: "text"},
		where:        func(key string) string { return key },
	}
}

// LoadSettings reads and checks a file, and the templates that it names. An
// error gives the key, its line and the fix.
func LoadSettings(path string) (*Settings, error) {
	s := DefaultSettings()
	var err error
	if s.where, err = config.LoadInto(path, s); err != nil {
		return nil, err
	}
	if err := s.validate(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	s.resolvePaths(dir)
	for key, machine := range s.machines() {
		if err := machine.loadTemplate(); err != nil {
			return nil, s.Errorf(key+".UserData", "%w", err).Fix("name a start-up script; the manual lists what it may use")
		}
	}
	return s, nil
}

// Errorf begins an error about a key with its file and line.
func (s *Settings) Errorf(key, format string, args ...any) advice.Cause {
	return advice.Errorf("%s: "+format, append([]any{s.where(key)}, args...)...)
}

// resolvePaths makes ~/ the user's home, and starts a relative path at dir.
func (s *Settings) resolvePaths(dir string) {
	paths := []*string{&s.StateDir}
	if s.GCE != nil {
		paths = append(paths, &s.GCE.CredentialsFile)
	}
	if s.Kubernetes != nil {
		paths = append(paths, &s.Kubernetes.Kubeconfig)
	}
	for _, machine := range s.machines() {
		paths = append(paths, &machine.UserData)
	}
	home, _ := os.UserHomeDir()
	for _, path := range paths {
		switch {
		case *path == "" || filepath.IsAbs(*path):
		case home != "" && len(*path) > 1 && (*path)[:2] == "~/":
			*path = filepath.Join(home, (*path)[2:])
		default:
			*path = filepath.Join(dir, *path)
		}
	}
}

// machines yields each Machine with its key, in a fixed order.
func (s *Settings) machines() iter.Seq2[string, *Machine] {
	return func(yield func(string, *Machine) bool) {
		for _, name := range s.PoolNames() {
			if !yield("Pools."+name+".Machine", &s.Pools[name].Machine) {
				return
			}
		}
		if s.Leader != nil {
			yield("Leader.Machine", &s.Leader.Machine)
		}
	}
}

// PoolNames returns the pools' names, sorted.
func (s *Settings) PoolNames() []string { return slices.Sorted(maps.Keys(s.Pools)) }

// Offer is one type of one pool, on demand or spot, in any of the pool's zones.
type Offer struct {
	Pool, Type string
	Kind       capacity.Kind
	Price      Price
}

// In returns the offer's market in a zone.
func (o Offer) In(zone string) Market { return Market{Type: o.Type, Zone: zone, Spot: o.Kind.Spot} }

// Offers returns all that the pools may buy, cheapest first.
func (s *Settings) Offers() []Offer {
	var offers []Offer
	for _, name := range s.PoolNames() {
		pool := s.Pools[name]
		for _, typeName := range slices.Sorted(maps.Keys(pool.Types)) {
			t := pool.Types[typeName]
			kind, _ := s.kindOf(name, Market{Type: typeName})
			if pool.buys(onDemand) {
				offers = append(offers, Offer{name, typeName, kind, PriceOf(t.Price)})
			}
			if pool.buys(spot) {
				kind.Spot = true
				offers = append(offers, Offer{name, typeName, kind, PriceOf(t.SpotPrice)})
			}
		}
	}
	slices.SortStableFunc(offers, func(a, b Offer) int { return cmp.Compare(a.Price, b.Price) })
	return offers
}

func (p *Pool) buys(market string) bool {
	return slices.Contains(p.Markets, market) || len(p.Markets) == 0 && market == onDemand
}

// mayKeep reports whether an offer will do for MinNodes.
func (p *Pool) mayKeep(o Offer) bool { return !o.Kind.Spot || !p.buys(onDemand) }

// kindOf says what a node offers, unless its pool or type has left the settings.
func (s *Settings) kindOf(pool string, market Market) (capacity.Kind, bool) {
	p := s.Pools[pool]
	if p == nil {
		return capacity.Kind{}, false
	}
	t, known := p.Types[market.Type]
	size := capacity.Size{CPUs: t.CPUs, Memory: t.Memory, Scratch: t.Scratch, GPUs: t.GPUs}
	return capacity.Kind{Size: size, Queues: p.Queues, Spot: market.Spot}, known
}

// polls returns n poll intervals.
func (s *Settings) polls(n int) time.Duration { return time.Duration(n) * s.PollInterval }
