package main

import (
	"context"
	"time"
)

const mostBsubs = 8

// A burstRun is one burst, and then the same bsubs with no dispatcher.
type burstRun struct {
	took, floor                float64 // Seconds to the last bsub.
	atOnce, requests, disorder float64
}

func (r burstRun) ratio() float64 { return r.took / r.floor }

// burst judges the middle time of nine runs, and the worst of their counts.
func (b *bench) burst(ctx context.Context) ([]figure, error) {
	runs, err := rankedRuns(9, func() (burstRun, error) { return b.burstOnce(ctx) })
	if err != nil {
		return nil, err
	}
	middle := runs[len(runs)/2]
	var atOnce, requests, disorder float64
	for _, r := range runs {
		atOnce, requests, disorder = max(atOnce, r.atOnce), max(requests, r.requests), max(disorder, r.disorder)
	}
	return []figure{
		timesAtMost("time to the last bsub", seconds, middle.took, 1.1, middle.floor, "the same bsubs, eight at a time"),
		bestAndWorst(multiple, runs[0].ratio(), runs[len(runs)-1].ratio()),
		atMost("bsubs at once", plain, atOnce, mostBsubs),
		atMost("requests a container", plain, requests, 1.2),
		atMost("pairs out of priority order", percent, disorder, 0.005),
	}, nil
}

func (b *bench) burstOnce(ctx context.Context) (burstRun, error) {
	n := b.count(2000)
	s, err := b.newSite(layout{slots: 2 * n})
	if err != nil {
		return burstRun{}, err
	}
	defer s.close()
	if err := s.startReady(ctx, b.time(defaultPoll)); err != nil {
		return burstRun{}, err
	}
	s.arvados.ResetStats()
	earlier := s.calls.count("bsub")
	var began time.Time
	s.atOnce(func() {
		for i := range n {
			request := endless
			request.Priority = 1 + i*619%1000 // Nothing like the order of arrival.
			s.arvados.Add(request)
		}
		began = time.Now()
	})
	if err := s.await(ctx, "all bsubs", func() bool { return s.calls.count("bsub") >= earlier+n }); err != nil {
		return burstRun{}, err
	}
	bsubs, atOnce, requests := s.calls.of("bsub")[earlier:], s.calls.mostAtOnce(), s.arvados.Stats().Requests
	took := bsubs[n-1].at.Sub(began).Seconds()
	s.stop()
	floor, err := s.replay(ctx, bsubs)
	return burstRun{took: took, floor: floor, atOnce: float64(atOnce), requests: float64(requests) / float64(n), disorder: s.disorder(bsubs)}, err
}

// disorder returns the share of pairs in which the less urgent came first.
func (s *site) disorder(bsubs []call) float64 {
	var priorities []int64
	wrong, pairs := 0, 0
	for _, c := range bsubs {
		container, _ := s.arvados.Container(c.container())
		for _, earlier := range priorities {
			if pairs++; earlier < container.Priority {
				wrong++
			}
		}
		priorities = append(priorities, container.Priority)
	}
	return float64(wrong) / float64(pairs)
}
