package cloud

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// glancesPerPoll is how often in a poll interval the dispatcher is asked for its
// demand. That costs neither the cloud nor the cluster a call.
const glancesPerPoll = 5

// Options is what a Scaler works with. All are needed.
type Options struct {
	Settings   *Settings
	Cloud      Cloud
	Cluster    Cluster
	Dispatcher Dispatcher
	Store      Store
	Log        *logrus.Entry
}

// Scaler keeps a cluster's cloud nodes in step with its work. Only one may run
// for a cluster. Its methods are safe for concurrent use.
type Scaler struct {
	settings   *Settings
	offers     []Offer
	cloud      Cloud
	cluster    Cluster
	dispatcher Dispatcher
	store      Store
	log        *logrus.Entry

	status atomic.Pointer[Status]
	// turn is a lock on all below, whose waiters can give up.
	turn      chan struct{}
	nodes     []*node // Oldest first.
	leaders   []Instance
	launches  []*launch
	demand    capacity.Demand
	obstacles obstacles
	lookBegan time.Time // Of the last good look at the cluster.
	listed    bool      // The cloud has answered, at some time.
	looked    bool      // The last look was good.
	hurry     bool      // Something was done whose result the next look will show.
	saved     ledger
	failures  map[string]*failure
	counts    Counts
}

// New returns a Scaler that carries on from the ledger in the store.
func New(o Options) (*Scaler, error) {
	s := &Scaler{
		settings: o.Settings, offers: o.Settings.Offers(), cloud: o.Cloud, cluster: o.Cluster, dispatcher: o.Dispatcher, store: o.Store, log: o.Log,
		turn: make(chan struct{}, 1), obstacles: newObstacles(), failures: map[string]*failure{}, counts: newCounts(),
	}
	if err := s.loadLedger(); err != nil {
		return nil, err
	}
	s.status.Store(&Status{Problems: []string{"the first look at the cloud and the cluster has not ended"}})
	return s, nil
}

// Run blocks until ctx ends. It leaves the nodes as they are.
func (s *Scaler) Run(ctx context.Context) {
	ticker := time.NewTicker(s.settings.PollInterval / glancesPerPoll)
	defer ticker.Stop()
	var nextPoll time.Time
	for s.take(ctx) == nil {
		now := time.Now()
		changed := s.askDemand(ctx)
		if !now.Before(nextPoll) || s.hurry || changed && s.needsNodes() {
			// Half a glance early, so that a late tick does not cost a whole one.
			nextPoll = now.Add(s.settings.PollInterval - s.settings.PollInterval/glancesPerPoll/2)
			s.pass(ctx)
		}
		s.release()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (s *Scaler) take(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Scaler) release() { <-s.turn }

// pass looks, decides and acts, once. After a failed look it does nothing.
func (s *Scaler) pass(ctx context.Context) {
	s.hurry = false
	if s.look(ctx) != nil {
		s.publish(s.decide())
		return
	}
	_ = s.saveLedger() // A failure shows in the health, and stops only launches.
	if lost := s.lostUnderJobs(); len(lost) > 0 {
		s.report(ctx, s.decide(), lost)
	}
	d := s.decide()
	s.carryOut(ctx, d.steps)
	s.repeatLaunches(ctx, d.repeats)
	d = s.buy(ctx)
	_ = s.saveLedger()
	s.report(ctx, d, s.lostUnderJobs())
	s.publish(d)
}

func (s *Scaler) view() view {
	return view{offers: s.offers, now: time.Now(), lookBegan: s.lookBegan, nodes: s.nodes, launches: s.launches, demand: s.demand, obstacles: s.obstacles}
}

func (s *Scaler) decide() decision { return decide(s.view(), s.settings) }

// needsNodes reports whether, as things last stood, the demand calls for a
// launch or a reopening.
func (s *Scaler) needsNodes() bool {
	d := s.decide()
	return s.looked && (len(d.purchases)+len(d.repeats) > 0 || slices.ContainsFunc(d.steps, func(st step) bool { return st.action == reopen }))
}

// askDemand reports whether the demand has changed. Without an answer there is
// none, so that nothing is launched and idle nodes still go.
func (s *Scaler) askDemand(ctx context.Context) (changed bool) {
	var demand capacity.Demand
	err := s.call(ctx, "demand", func(ctx context.Context) (err error) {
		demand, err = s.dispatcher.Demand(ctx)
		return err
	})
	if err != nil {
		demand = capacity.Demand{NoSpot: s.obstacles.noSpot}
	} else if len(demand.Groups) == 0 {
		clear(s.obstacles.emptyNodes) // The work that would not land has gone.
	}
	s.obstacles.noSpot = demand.NoSpot
	changed = !slices.Equal(demand.Groups, s.demand.Groups)
	s.demand = demand
	return changed
}

// call makes one call under the deadline, and keeps count of how it went.
func (s *Scaler) call(ctx context.Context, name string, do func(context.Context) error) error {
	limit := s.settings.CallTimeout
	if name == "demand" || name == "report" {
		// A dispatcher that hangs must not hold up the draining.
		limit = min(limit, max(s.settings.PollInterval, 5*time.Second))
	}
	err := within(ctx, limit, do)
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.noteResult(name, err)
	}
	return err
}

func within(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, noAnswer(limit))
	defer cancel()
	return do(ctx)
}

// noAnswer is the error of a call that reached its deadline.
type noAnswer time.Duration

func (d noAnswer) Error() string { return "no answer in " + units.FormatDuration(time.Duration(d)) }
