// Package arvadostest is a fake Arvados 3.2 for tests: the container life
// cycle, list queries with their quirks, the request limiter and the event
// feed. It follows recordings of a real server and shares no code with the
// dispatcher's client.
//
// A [Server] is an [http.Handler]. It is also an [http.RoundTripper] that needs
// no socket, even for the websocket, so it works in a synctest bubble.
package arvadostest

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// Tokens that a Server accepts.
const (
	// RootToken is the default for [Options.Token].
	RootToken = "fakeRootToken0123456789abcdefghijklmnopqrstuvwxyz"
	// OtherToken belongs to a second administrator.
	OtherToken = "fakeOtherAdmin0123456789abcdefghijklmnopqrstuvwxy"
	// UserToken belongs to a user who owns nothing, and so sees nothing.
	UserToken = "fakePlainUser0123456789abcdefghijklmnopqrstuvwxyz"
)

// Options configures a Server. A zero field has Arvados's default.
type Options struct {
	// Cluster is the cluster id: "zzzzz" by default.
	Cluster string
	// Token is the SystemRootToken.
	Token string
	// Seed decides uuids, commit lags and which events are lost.
	Seed uint64
	// Latency is how long each request occupies the server.
	Latency time.Duration
	// ContainerCountMax is how many containers a request may use up. Above
	// one, a cancelled container that is still wanted is replaced by a new one.
	// Unlike Arvados's default of three, zero means no replacements.
	ContainerCountMax int
	// NoHistory saves the memory of [Server.History].
	NoHistory bool
	// OnEvent is told each step of the history as it happens, even with
	// NoHistory. It must not call the Server.
	OnEvent func(Event)

	MaxDispatchAttempts   int
	MaxItemsPerResponse   int
	MaxIndexDatabaseRead  int
	MaxConcurrentRequests int
	MaxQueuedRequests     int
}

// Server is one fake cluster. Its methods may be called concurrently.
type Server struct {
	opts    Options
	running chan struct{} // The limiter's slots.

	hookMu sync.Mutex
	hook   func(Call) Fault

	mu          sync.Mutex
	rand        *rand.Rand
	rows        map[string]*row
	order       []*row // As created.
	indexes     []*index
	inState     map[State]int
	lastStamp   int64
	commitLag   time.Duration
	history     []Event
	stats       Stats
	waiting     int // Requests in the limiter's queue.
	feed        Feed
	subscribers []*subscriber
	lastLogID   int
	restart     databaseRestart
}

// New returns a cluster with no containers.
func New(o Options) *Server {
	o.Cluster = cmp.Or(o.Cluster, "zzzzz")
	o.Token = cmp.Or(o.Token, RootToken)
	o.MaxDispatchAttempts = cmp.Or(o.MaxDispatchAttempts, 10)
	o.MaxItemsPerResponse = cmp.Or(o.MaxItemsPerResponse, 1000)
	o.MaxIndexDatabaseRead = cmp.Or(o.MaxIndexDatabaseRead, 128<<20)
	o.MaxConcurrentRequests = cmp.Or(o.MaxConcurrentRequests, 16)
	o.MaxQueuedRequests = cmp.Or(o.MaxQueuedRequests, 128)
	s := &Server{
		opts:    o,
		running: make(chan struct{}, o.MaxConcurrentRequests),
		rand:    rand.New(rand.NewPCG(o.Seed, 0)),
		rows:    map[string]*row{},
		inState: map[State]int{},
		stats:   Stats{ByKind: map[Kind]int{}},
	}
	s.indexes = newIndexes(s.RootUUID())
	return s
}

// RootUUID is what locked_by_uuid holds for the root token.
func (s *Server) RootUUID() string { return s.opts.Cluster + "-gj3su-000000000000000" }

// OtherUUID is what locked_by_uuid holds for [OtherToken].
func (s *Server) OtherUUID() string { return s.opts.Cluster + "-gj3su-pcho6c6vmhd1c4n" }

func (s *Server) systemUser() string { return s.opts.Cluster + "-tpzed-000000000000000" }

// State is a container's state, as Arvados spells it.
type State string

// The states of a container.
const (
	Queued    State = "Queued"
	Locked    State = "Locked"
	Running   State = "Running"
	Complete  State = "Complete"
	Cancelled State = "Cancelled"
)

// Container is the truth about one container.
type Container struct {
	UUID      string
	State     State
	Priority  int64
	LockCount int
	// LockedBy is the uuid of the token that holds it, if any.
	LockedBy string
	// RuntimeStatus is a JSON object, with its keys in order.
	RuntimeStatus string
	// ExitCode is nil until the workload has exited.
	ExitCode *int
}

// Actor is who did something.
type Actor string

// A request with the root token is the Dispatcher's unless crunch-run sent it.
const (
	Dispatcher Actor = "dispatcher"
	CrunchRun  Actor = "crunch-run"
	User       Actor = "user"
	Other      Actor = "other"   // The holder of OtherToken.
	Arvados    Actor = "arvados" // The server itself, replacing a container.
)

// Kind is a kind of request or of step in the history.
type Kind string

// Kinds of request. The writes among them also show in the history.
const (
	KindToken  Kind = "token"
	KindList   Kind = "list"
	KindGet    Kind = "get"
	KindLock   Kind = "lock"
	KindUnlock Kind = "unlock"
	KindUpdate Kind = "update"
	KindLog    Kind = "log"
	KindOther  Kind = "other"
)

// Kinds that show only in the history.
const (
	KindAdd      Kind = "add"
	KindPriority Kind = "priority"
	KindDelete   Kind = "delete"
)

// Event is one accepted write.
type Event struct {
	Time time.Time
	Who  Actor
	Kind Kind
	// From is the state before, and Container is as the write left it.
	From State
	Container
	// Text is that of a log, or the uuid that a replacement stands in for.
	Text string
}

// Container returns one container, and whether it exists.
func (s *Server) Container(uuid string) (Container, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.rows[uuid]; r != nil {
		return r.Container, true
	}
	return Container{}, false
}

// Containers returns all containers, oldest first.
func (s *Server) Containers() []Container {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]Container, len(s.order))
	for i, r := range s.order {
		all[i] = r.Container
	}
	return all
}

// Count returns how many containers are in a state.
func (s *Server) Count(state State) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inState[state]
}

// History returns every accepted write, oldest first.
func (s *Server) History() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.history)
}

func (s *Server) record(e Event) {
	e.Time = time.Now()
	if !s.opts.NoHistory {
		s.history = append(s.history, e)
	}
	if s.opts.OnEvent != nil {
		s.opts.OnEvent(e)
	}
}
