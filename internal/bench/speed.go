package main

import (
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// startReady starts the dispatcher, and waits until it has shown that it works.
func (s *site) startReady(ctx context.Context, poll time.Duration) error {
	if err := s.start(poll, ""); err != nil {
		return err
	}
	if err := s.submitOne(ctx); err != nil {
		return err
	}
	return s.sleep(ctx, poll/20)
}

// delays makes n changes, spread evenly over a time so that they meet every
// phase of the polls. change returns the container that it concerns, and
// answers tells when LSF first heard of each. The result is sorted, in seconds.
func (s *site) delays(ctx context.Context, n int, over time.Duration, change func(i int) string, answers func() map[string]time.Time) ([]float64, error) {
	changed := map[string]time.Time{}
	for i := range n {
		at := time.Now()
		changed[change(i)] = at
		if err := s.sleep(ctx, over/time.Duration(n)); err != nil {
			return nil, err
		}
	}
	var delays []float64
	err := s.await(ctx, "the dispatcher to act", func() bool {
		delays = nil
		for uuid, at := range answers() {
			if since, ours := changed[uuid]; ours {
				delays = append(delays, at.Sub(since).Seconds())
			}
		}
		return len(delays) == n
	})
	slices.Sort(delays)
	return delays, err
}

func (s *site) submitted() map[string]time.Time {
	first := map[string]time.Time{}
	for _, c := range slices.Backward(s.calls.of("bsub")) {
		first[c.container()] = c.at
	}
	return first
}

func (s *site) killed() map[string]time.Time {
	first := map[string]time.Time{}
	for _, c := range slices.Backward(s.calls.of("bkill")) {
		for _, id := range c.jobs() {
			job, _ := s.lsf.Job(id)
			first[job.Name] = c.at
		}
	}
	return first
}

func (b *bench) idle(ctx context.Context) ([]figure, error) {
	s, err := b.newSite(layout{})
	if err != nil {
		return nil, err
	}
	defer s.close()
	poll, uuids := b.time(defaultPoll), make([]string, b.count(15))
	if err := s.startReady(ctx, poll); err != nil {
		return nil, err
	}
	add := func(i int) string { uuids[i] = s.arvados.Add(endless); return uuids[i] }
	toBsub, err := s.delays(ctx, len(uuids), poll, add, s.submitted)
	if err != nil {
		return nil, err
	}
	hold := func(i int) string { s.arvados.Hold(uuids[i]); return uuids[i] }
	toBkill, err := s.delays(ctx, len(uuids), poll, hold, s.killed)
	if err != nil {
		return nil, err
	}
	return []figure{
		atMost("queued to bsub, median", seconds, median(toBsub), 0.1),
		atMost("priority 0 to bkill, median", seconds, median(toBkill), 0.1),
	}, nil
}

func median(sorted []float64) float64 { return sorted[len(sorted)/2] }

func (b *bench) restart(ctx context.Context) ([]figure, error) {
	n := b.count(20_000)
	s, err := b.newSite(layout{slots: n + 1})
	if err != nil {
		return nil, err
	}
	defer s.close()
	if _, err := s.preload(n, 0); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := s.start(b.time(defaultPoll), ""); err != nil {
		return nil, err
	}
	if err := s.submitOne(ctx); err != nil {
		return nil, err
	}
	return []figure{
		atMost("time to the first bsub", seconds, s.calls.of("bsub")[0].at.Sub(began).Seconds(), 1),
		atMost("requests until then", plain, float64(s.arvados.Stats().Requests), 60),
	}, nil
}

func (b *bench) cancel(ctx context.Context) ([]figure, error) {
	n := b.count(2000)
	s, err := b.newSite(layout{slots: n + 1})
	if err != nil {
		return nil, err
	}
	defer s.close()
	uuids, err := s.preload(n, 0)
	if err != nil {
		return nil, err
	}
	if err := s.startReady(ctx, b.time(defaultPoll)); err != nil {
		return nil, err
	}
	s.arvados.ResetStats()
	began := time.Now()
	for _, uuid := range uuids {
		s.arvados.Hold(uuid)
	}
	if err := s.await(ctx, "all to be Cancelled", func() bool { return s.arvados.Count(arvadostest.Cancelled) >= n }); err != nil {
		return nil, err
	}
	took := time.Since(began).Seconds()
	if err := s.awaitPolls(ctx, 1); err != nil { // Whatever trails behind counts too.
		return nil, err
	}
	return []figure{
		atMost("bkill processes", plain, float64(s.calls.count("bkill")), 20),
		atMost("requests a container", plain, float64(s.arvados.Stats().Requests)/float64(n), 1.2),
		shown("time until all are Cancelled", seconds, took),
	}, nil
}
