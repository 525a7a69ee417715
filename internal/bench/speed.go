package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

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

const mostBsubs = 8

func (b *bench) burst(ctx context.Context) ([]figure, error) {
	n := b.count(2000)
	s, err := b.newSite(layout{slots: 2 * n})
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.startReady(ctx, b.time(defaultPoll)); err != nil {
		return nil, err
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
		return nil, err
	}
	bsubs, atOnce, requests := s.calls.of("bsub")[earlier:], s.calls.mostAtOnce(), s.arvados.Stats().Requests
	took := bsubs[n-1].at.Sub(began).Seconds()
	s.stop()
	floor, err := s.replay(ctx, bsubs)
	if err != nil {
		return nil, err
	}
	return []figure{
		timesAtMost("time to the last bsub", seconds, took, 1.25, floor, "the same bsubs, eight at a time"),
		atMost("bsubs at once", plain, float64(atOnce), mostBsubs),
		atMost("requests a container", plain, float64(requests)/float64(n), 1.2),
		atMost("pairs out of priority order", percent, s.disorder(bsubs), 0.005),
	}, nil
}

// replay runs bsubs again with no dispatcher, and returns the seconds to the last.
func (s *site) replay(ctx context.Context, bsubs []call) (float64, error) {
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(mostBsubs)
	for _, c := range bsubs {
		group.Go(func() error {
			cmd := exec.CommandContext(ctx, filepath.Join(s.commands.Bin(), "sudo"), slices.Concat([]string{"-E", "-u", c.User}, c.Args)...)
			cmd.Env, cmd.Stdin = c.Env, strings.NewReader(c.Stdin)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("cannot run a bsub again: %w: %s", err, out)
			}
			return nil
		})
	}
	err := group.Wait()
	all := s.calls.of("bsub")
	return all[len(all)-1].at.Sub(began).Seconds(), err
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
