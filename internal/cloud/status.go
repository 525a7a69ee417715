package cloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// State is a node's state, as people see it.
type State string

// The states.
const (
	StateLeader      State = "leader"
	StateBooting     State = "booting"
	StateReady       State = "ready"
	StateUnreachable State = "unreachable"
	StateDraining    State = "draining"
	StateEnding      State = "ending"
)

// Status is how things stood at the end of a pass.
type Status struct {
	At time.Time `json:"at"`
	// Listed is false while the cloud has never answered, so that Nodes means nothing.
	Listed bool `json:"listed"`
	// Problems is empty if the service is healthy.
	Problems []string     `json:"problems"`
	Nodes    []NodeStatus `json:"nodes"`
	// Unlisted counts the nodes launched, or perhaps launched, that do not show yet.
	Unlisted int `json:"unlisted"`
	// PricePerHour is what counts against the cap.
	PricePerHour float64 `json:"price_per_hour"`
	// Purchases is the launches that are called for and not yet made.
	Purchases []Purchase         `json:"purchases"`
	Demand    capacity.Demand    `json:"demand"`
	Outlooks  []capacity.Outlook `json:"outlooks"`
	// StoppedPools launch nothing.
	StoppedPools []string `json:"stopped_pools"`
	Counts       Counts   `json:"-"`
}

// NodeStatus is one node, or a leader.
type NodeStatus struct {
	Instance Instance `json:"instance"`
	Host     string   `json:"host"`
	State    State    `json:"state"`
	Reason   Reason   `json:"reason"`
	// Text is the reason as a sentence.
	Text string `json:"text"`
	// Next is what would be done to it now, if anything.
	Next Action `json:"next"`
	// Cost is its price times its age: an estimate, without disks or traffic.
	Cost float64 `json:"cost"`
}

// Counts is what has happened since the start.
type Counts struct {
	Launched    int
	Refused     map[RefusalClass]int
	Ended       map[Reason]int
	FailedCalls map[string]int
}

func newCounts() Counts {
	c := Counts{
		Refused:     map[RefusalClass]int{Shortage: 0, Quota: 0, Throttled: 0, Rejected: 0},
		Ended:       map[Reason]int{Idle: 0, Unused: 0, Asked: 0, Closed: 0, Unreachable: 0, NeverJoined: 0, Lost: 0},
		FailedCalls: map[string]int{},
	}
	for call := range callPurposes {
		c.FailedCalls[call] = 0
	}
	return c
}

// callPurposes completes "cannot ..." for each call.
var callPurposes = map[string]string{
	"list": "list the instances", "confirm": "ask after unlisted instances", "launch": "launch", "terminate": "terminate",
	"hosts": "list the cluster's hosts", "join": "join a node to the cluster", "close": "close hosts", "reopen": "reopen hosts",
	"remove": "remove a host", "demand": "get the dispatcher's demand", "report": "report to the dispatcher",
	"save": "save the ledger, and so cannot launch",
}

// failure is an unbroken run of failures of one call.
type failure struct {
	err          error
	times        int
	last, logged time.Time
}

const (
	// failuresToReport is how many failures in a row make a problem.
	failuresToReport = 3
	// logInterval keeps the log quiet in an outage.
	logInterval = 10 * time.Minute
)

func (s *Scaler) noteResult(call string, err error) {
	if err == nil {
		delete(s.failures, call)
		return
	}
	s.counts.FailedCalls[call]++
	f := cmp.Or(s.failures[call], &failure{})
	s.failures[call] = f
	f.err, f.last = err, time.Now()
	f.times++
	if f.last.Sub(f.logged) >= logInterval {
		f.logged = f.last
		s.log.WithError(err).Warn("cannot " + callPurposes[call])
	}
}

// Status returns at once, with how things stood after the last pass. The caller
// must not change it.
func (s *Scaler) Status() *Status { return s.status.Load() }

// Plan looks once and says what would be done, but does nothing. Every call that
// failed is among its problems.
func (s *Scaler) Plan(ctx context.Context) *Status {
	if err := s.take(ctx); err != nil {
		return &Status{Problems: []string{err.Error()}}
	}
	defer s.release()
	s.askDemand(ctx)
	_ = s.look(ctx)
	return s.describe(s.decide(), 1)
}

func (s *Scaler) publish(d decision) { s.status.Store(s.describe(d, failuresToReport)) }

func (s *Scaler) describe(d decision, failuresToShow int) *Status {
	v := s.view()
	status := &Status{
		At: v.now, Listed: s.listed, PricePerHour: newBuyer(v, s.settings).price.Amount(),
		Problems: []string{}, Nodes: []NodeStatus{}, StoppedPools: []string{}, Purchases: []Purchase{},
		Demand:   capacity.Demand{Groups: append([]capacity.Group{}, s.demand.Groups...), NoSpot: s.demand.NoSpot},
		Outlooks: []capacity.Outlook{},
		Counts:   Counts{s.counts.Launched, maps.Clone(s.counts.Refused), maps.Clone(s.counts.Ended), maps.Clone(s.counts.FailedCalls)},
	}
	if s.looked {
		status.Purchases, status.Outlooks = append(status.Purchases, d.purchases...), append(status.Outlooks, d.outlooks...)
	}
	for _, call := range slices.Sorted(maps.Keys(s.failures)) {
		if f := s.failures[call]; f.times >= failuresToShow || ClassOf(f.err) == Rejected {
			status.Problems = append(status.Problems, fmt.Sprintf("cannot %s: %v", callPurposes[call], f.err))
		}
	}
	for _, pool := range s.settings.PoolNames() {
		if why := s.obstacles.stop(pool); why != "" {
			status.StoppedPools = append(status.StoppedPools, pool)
			status.Problems = append(status.Problems, fmt.Sprintf("%s; mend the cause, then try `cloud-nodes add %s`", why, pool))
		}
	}
	if err := s.settings.CheckSpot(s.demand); err != nil {
		status.Problems = append(status.Problems, err.Error())
	}
	for _, l := range s.launches {
		status.Unlisted += l.unlisted()
	}
	cost := func(i Instance) float64 { return i.Marks.Price.Amount() * max(v.now.Sub(i.Launched).Hours(), 0) }
	for _, leader := range s.leaders {
		status.Nodes = append(status.Nodes, NodeStatus{Instance: leader, Host: leader.Name, State: StateLeader, Text: "It leads the cluster.", Cost: cost(leader)})
	}
	for _, st := range d.steps {
		n := st.node
		shown := NodeStatus{Instance: n.Instance, Host: n.host.Name, State: n.state(), Reason: st.reason, Text: s.explain(st), Next: st.action, Cost: cost(n.Instance)}
		if n.Phase == Alive && n.host.Jobs > 0 && n.unreadyFor >= s.settings.BootTime {
			status.Problems = append(status.Problems, fmt.Sprintf(
				"node %s is kept for the jobs on %s, which the cluster cannot reach; end them if they are dead", n.ID, n.host.Name))
		}
		if !s.looked {
			shown.Next, shown.Text = wait, "Nothing is done until both the cloud and the cluster answer."
		}
		status.Nodes = append(status.Nodes, shown)
	}
	return status
}

func (n *node) state() State {
	switch {
	case n.Phase != Alive || n.terminated:
		return StateEnding
	case n.leaving != "" || n.host.Closed:
		return StateDraining
	case n.host.Ready:
		return StateReady
	case n.joined:
		return StateUnreachable
	}
	return StateBooting
}

func (s *Scaler) explain(st step) string {
	n, span := st.node, units.FormatDuration
	switch st.reason {
	case Booting:
		return fmt.Sprintf("It has %s left to join.", span(s.settings.BootTime-n.unreadyFor))
	case Busy:
		return "It has jobs."
	case Wanted:
		return "Waiting work fits it."
	case Minimum:
		return "Its pool keeps it for MinNodes."
	case Idle:
		return fmt.Sprintf("It has had no job for %s, and goes after %s.", span(n.idleFor), span(s.settings.IdleTime))
	case Unused:
		return "The scheduler gave it no job, though work that fits it waited."
	case Asked:
		return "An operator drained it. It goes when its jobs have ended."
	case Closed:
		return "Its host is closed. It goes when its jobs have ended."
	case Unreachable:
		return fmt.Sprintf("The cluster cannot reach it. It goes after %s, unless it has jobs.", span(s.settings.BootTime))
	case NeverJoined:
		return fmt.Sprintf("It did not join in %s.", span(s.settings.BootTime))
	}
	if n.Reclaimed {
		return "The cloud took it back."
	}
	return "It was stopped or terminated from outside."
}
