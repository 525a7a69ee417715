package main

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// A level is what a dispatcher holds on to with no work.
type level struct{ resident, goroutines float64 }

func (b *bench) churn(ctx context.Context) ([]figure, error) {
	s, err := b.newSite(layout{slots: 1000, instant: true})
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.start(b.time(time.Second), ""); err != nil {
		return nil, err
	}
	early, err := s.earlyLevel(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.submitWave(ctx, b.count(5000)); err != nil {
		return nil, err
	}
	if err := s.adoptWave(ctx, b.count(80_000)); err != nil {
		return nil, err
	}
	ended := time.Now()
	last, err := s.lowest(ctx, b.time(150*time.Second), level{noise * early.resident, noise * early.goroutines})
	if err != nil {
		return nil, err
	}
	used, err := s.dispatcher.usage()
	return []figure{
		shown("resident at most", bytes, used.peak),
		timesAtMost("resident afterwards", bytes, last.resident, noise, early.resident, "after the first waves"),
		timesAtMost("goroutines afterwards", plain, last.goroutines, noise, early.goroutines, "after the first waves"),
		shown("time until then", seconds, time.Since(ended).Seconds()),
	}, err
}

// earlyLevel returns the middle one of the resident sizes after three waves, since
// one alone varies by a tenth with where the collections fall. Each wave fills the
// history of ended containers that is kept on purpose. Goroutines are counted
// once the connections that only the waves needed have closed.
func (s *site) earlyLevel(ctx context.Context) (level, error) {
	var resident []float64
	for range 3 {
		if err := s.submitWave(ctx, s.count(5000)); err != nil {
			return level{}, err
		}
		low, err := s.lowest(ctx, s.time(3*time.Second), level{})
		if err != nil {
			return level{}, err
		}
		resident = append(resident, low.resident)
	}
	slices.Sort(resident)
	idle, err := s.lowest(ctx, s.time(20*time.Second), level{})
	return level{median(resident), idle.goroutines}, err
}

// submitWave queues n containers that end as soon as they start.
func (s *site) submitWave(ctx context.Context, n int) error {
	total := s.arvados.Count(arvadostest.Complete) + n
	s.arvados.AddMany(n, arvadostest.Request{})
	return s.await(ctx, "all to be Complete", func() bool { return s.arvados.Count(arvadostest.Complete) >= total })
}

// adoptWave makes n containers appear with their jobs, run side by side for a
// few polls, and end together.
func (s *site) adoptWave(ctx context.Context, n int) error {
	uuids := s.arvados.AddMany(n, arvadostest.Request{State: arvadostest.Running})
	jobs, err := s.addJobs(uuids, running)
	if err != nil {
		return err
	}
	if err := s.awaitPolls(ctx, s.count(5)); err != nil {
		return err
	}
	for i, uuid := range uuids {
		if err := cmp.Or(s.arvados.SetState(uuid, arvadostest.Complete), s.lsf.End(jobs[i], 0, "")); err != nil {
			return err
		}
	}
	return nil
}

// lowest returns the lowest level within a time, or the first that is enough.
func (s *site) lowest(ctx context.Context, within time.Duration, enough level) (level, error) {
	low := level{math.Inf(1), math.Inf(1)}
	for end := time.Now().Add(within); ; {
		if err := s.sleep(ctx, s.dispatcher.poll*11/10); err != nil {
			return low, err
		}
		goroutines, err := s.dispatcher.goroutines(ctx)
		if err != nil {
			return low, err
		}
		now, err := s.dispatcher.usage()
		low = level{min(low.resident, now.resident), min(low.goroutines, float64(goroutines))}
		if err != nil || time.Now().After(end) || low.resident <= enough.resident && low.goroutines <= enough.goroutines {
			return low, err
		}
	}
}
