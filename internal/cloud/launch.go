package cloud

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
)

// maxLaunchCalls bounds a pass's calls to launch, and a poll interval bounds
// their time, so that draining and losses get their turn.
const maxLaunchCalls = 20

// buy makes the launches that are called for. It decides again after each, so
// that a shortage leads to the next market at once. It returns the last decision.
func (s *Scaler) buy(ctx context.Context) decision {
	d, began := s.decide(), time.Now()
	for calls := 0; len(d.purchases) > 0 && ctx.Err() == nil; calls++ {
		if calls == maxLaunchCalls || time.Since(began) >= s.settings.PollInterval {
			s.hurry = true
			break
		}
		_, _ = s.purchase(ctx, d.purchases[0]) // A failure becomes an obstacle.
		d = s.decide()
	}
	if len(s.demand.Groups) == 0 && s.failures["launch"] != nil && time.Since(s.failures["launch"].last) > s.settings.polls(2*backOffPolls) {
		delete(s.failures, "launch") // Nothing is being launched any more.
	}
	return d
}

// purchase makes one new launch, and returns how many nodes it started.
func (s *Scaler) purchase(ctx context.Context, p Purchase) (int, error) {
	l := &launch{Marks: Marks{Pool: p.Pool, Token: uuid.NewString(), Price: p.Price}, Market: p.Market, Count: p.Count, Outcome: outcomeUnknown}
	s.launches = append(s.launches, l)
	err := s.tryLaunch(ctx, l)
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case refused:
		s.launches = s.launches[:len(s.launches)-1]
		s.obstacles.refused(p, refusal, time.Now(), s.settings)
		return 0, err
	case err != nil:
		s.obstacles.everywhere = backOff{time.Now().Add(s.settings.PollInterval), "the cloud does not answer"}
		return 0, fmt.Errorf("the nodes may yet start: %w", err)
	case l.Count < p.Count:
		s.obstacles.refused(p, &Refusal{Class: Shortage}, time.Now(), s.settings)
	}
	return l.Count, nil
}

// repeatLaunches asks again for some whose outcome is unknown. The token keeps
// the cloud from starting any twice.
func (s *Scaler) repeatLaunches(ctx context.Context, launches []*launch) {
	for _, l := range launches {
		switch err := s.tryLaunch(ctx, l); ClassOf(err) {
		case Shortage, Quota: // Had the first call worked, the cloud would not have looked for room.
			l.Outcome = outcomeDoubtful
		default:
			if err != nil {
				return // The next would fare no better.
			}
		}
	}
}

// tryLaunch calls the cloud, once the ledger says that it may have been called.
func (s *Scaler) tryLaunch(ctx context.Context, l *launch) error {
	var started int
	err := within(ctx, s.settings.CallTimeout, func(ctx context.Context) error {
		l.Tried = time.Now()
		l.Tries++
		request, err := s.settings.NewRequest(ctx, l.Marks, l.Market, l.Count)
		if err == nil {
			err = s.saveLedger()
		}
		if err != nil {
			return NothingDone(err)
		}
		started, err = s.cloud.Launch(ctx, request)
		return request.HideSecret(err)
	})
	log := s.log.WithFields(logrus.Fields{"Pool": l.Marks.Pool, "Market": l.Market.String(), "Asked": l.Count})
	switch class := ClassOf(err); {
	case err == nil:
		l.Outcome, l.Count = outcomeStarted, started
		s.counts.Launched += started
		s.noteResult("launch", nil)
		log.WithField("Started", started).Info("launched")
	case class == Shortage || class == Throttled: // These are a cloud's ordinary weather.
		s.counts.Refused[class]++
		log.WithError(err).Info("launch refused")
	default:
		if class != "" {
			s.counts.Refused[class]++
		}
		s.noteResult("launch", fmt.Errorf("%v: %w", l.Market, err))
	}
	return err
}

// Addition is an operator's request for nodes.
type Addition struct {
	Count int `json:"count"`
	// Type is the pool's cheapest, if it is empty.
	Type string `json:"type,omitempty"`
	Spot bool   `json:"spot,omitempty"`
}

// Add launches nodes in a pool, and returns how many it started. It keeps to the
// caps, but ignores a stop, so it is how a mended pool is tried. The nodes go, as
// any do, when they are idle.
func (s *Scaler) Add(ctx context.Context, pool string, asked Addition) (started int, err error) {
	if s.settings.Pools[pool] == nil {
		return 0, fmt.Errorf("there is no pool %.40q; the pools are %q", pool, s.settings.PoolNames())
	}
	count, wantsSpot := asked.Count, asked.Spot || !s.settings.Pools[pool].buys(onDemand)
	offers := slices.DeleteFunc(slices.Clone(s.offers), func(o Offer) bool {
		return o.Pool != pool || o.Kind.Spot != wantsSpot || asked.Type != "" && o.Type != asked.Type
	})
	switch {
	case wantsSpot && !s.settings.Pools[pool].buys(spot):
		return 0, fmt.Errorf("pool %s does not have %s among its Markets", pool, spot)
	case len(offers) == 0:
		return 0, fmt.Errorf("pool %s has no type %.40q", pool, asked.Type)
	case count < 1:
		return 0, errors.New("the count must be 1 or more")
	}
	if err := s.take(ctx); err != nil {
		return 0, err
	}
	defer s.release()
	if err := s.look(ctx); err != nil {
		return 0, err
	}
	s.hurry = true
	for started < count {
		v := s.view()
		v.obstacles.failedBoots, v.obstacles.emptyNodes = nil, nil
		b := newBuyer(v, s.settings)
		if !slices.ContainsFunc(offers, func(o Offer) bool { return b.buy(o, count-started, 0) > 0 }) {
			return started, errors.Join(errors.New(b.obstacle(offers[0])), err)
		}
		var n int
		n, err = s.purchase(ctx, b.purchases[0])
		started += n
		if err != nil && ClassOf(err) == "" {
			return started, err
		}
	}
	return started, nil
}
