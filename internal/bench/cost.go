package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// noise is how far two figures may differ and still count as alike.
const noise = 1.1

// A cost is what a dispatcher uses while nothing changes.
type cost struct {
	jobs int
	// These are averages over polls.
	requests, replyBytes, cpu float64
	// listings is how many bjobs it runs in a poll interval.
	listings float64
	// peak is the most memory that it has had resident since its start.
	peak float64
	// decoding is the floor under cpu.
	decoding float64
}

func (c cost) cpuPerJob() float64 { return c.cpu / float64(c.jobs) }

// watch lets some polls pass, and then measures some more.
func (s *site) watch(ctx context.Context, skip, polls int) (cost, error) {
	if err := s.awaitPolls(ctx, s.count(skip)); err != nil {
		return cost{}, err
	}
	before, err := s.dispatcher.usage()
	if err != nil {
		return cost{}, err
	}
	s.arvados.ResetStats()
	first, byID := s.calls.count(listing)-1, s.calls.count("bjobs")
	if err := s.awaitPolls(ctx, s.count(polls)); err != nil {
		return cost{}, err
	}
	after, err := s.dispatcher.usage()
	stats, listings := s.arvados.Stats(), s.calls.of(listing)[first:]
	n := float64(len(listings) - 1)
	intervals := float64(listings[len(listings)-1].at.Sub(listings[0].at)) / float64(s.dispatcher.poll)
	return cost{
		requests: float64(stats.Requests) / n, replyBytes: float64(stats.ReplyBytes) / n, cpu: (after.cpu - before.cpu) / n,
		listings: (n + float64(s.calls.count("bjobs")-byID)) / intervals, peak: after.peak,
	}, err
}

// decoding returns the CPU seconds that encoding/json takes to read the output
// of the dispatcher's last listing, at best.
func (s *site) decoding(ctx context.Context) (float64, error) {
	listings := s.calls.of(listing)
	output := []byte(s.lsf.Run(ctx, listings[len(listings)-1].Command).Stdout)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var times []float64
	for range 3 {
		var decoded struct {
			Records []struct {
				JobID, Stat, Queue string
				Name               string `json:"JOB_NAME"`
				Host               string `json:"EXEC_HOST"`
				Reason             string `json:"PEND_REASON"`
			}
		}
		var before, after unix.Timespec
		err := cmp.Or(
			unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before),
			json.Unmarshal(output, &decoded),
			unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after))
		if err != nil {
			return 0, fmt.Errorf("cannot decode the listing: %w", err)
		}
		times = append(times, time.Duration(after.Nano()-before.Nano()).Seconds())
	}
	return slices.Min(times), nil
}

// scanPolls is the period of lsf-dispatch's full scan.
const scanPolls = 60

func (b *bench) steady(ctx context.Context) ([]figure, error) {
	n := b.count(20_000)
	s, err := b.newSite(layout{slots: n + 1})
	if err != nil {
		return nil, err
	}
	defer s.close()
	if _, err := s.preload(n, 0); err != nil {
		return nil, err
	}
	if err := s.startReady(ctx, b.time(500*time.Millisecond)); err != nil {
		return nil, err
	}
	c, err := s.watch(ctx, 4, scanPolls)
	if err != nil {
		return nil, err
	}
	s.stop()
	c.decoding, err = s.decoding(ctx)
	return []figure{
		atMost("bjobs a poll interval", plain, c.listings, 1),
		atMost("requests a poll", plain, c.requests, 5),
		atMost("replies a poll", bytes, c.replyBytes, 0.1e6),
		timesAtMost("CPU a poll", seconds, c.cpu, 2, c.decoding, "decoding that bjobs output"),
		atMost("resident at most", bytes, c.peak, 60e6),
	}, err
}

func (b *bench) size(ctx context.Context) (figures []figure, err error) {
	for _, jobs := range []int{2000, 20_000, 200_000, 500_000} {
		c, slowest, err := b.sized(ctx, b.count(jobs))
		if err != nil {
			return nil, err
		}
		if b.curve = append(b.curve, c); jobs >= 200_000 {
			at := humanize.Comma(int64(jobs)) + ": "
			figures = append(figures,
				shown(at+"CPU a poll", seconds, c.cpu).against(seconds, c.decoding, "decoding that bjobs output"),
				atMost(at+"resident a job, at most", bytes, c.peak/float64(c.jobs), 1500),
				atMost(at+"queued to bsub, slowest", seconds, slowest, 1))
		}
	}
	windows, err := b.sizedSideBySide(ctx, b.count(200_000), b.count(500_000))
	if err != nil {
		return nil, err
	}
	small, large := windows[len(windows)/2].small, windows[len(windows)/2].large
	// A peak depends on where a collection falls in a poll, so both runs of a size count.
	meanPeak := func(alone, beside cost) float64 { return (alone.peak + beside.peak) / 2 / float64(alone.jobs) }
	return append(figures,
		timesAtMost("500,000: CPU a job and poll", seconds, large.cpuPerJob(), noise, small.cpuPerJob(), "with 200,000, side by side"),
		bestAndWorst(multiple, windows[0].ratio(), windows[len(windows)-1].ratio()),
		timesAtMost("500,000: resident a job", bytes, meanPeak(b.curve[3], large), noise, meanPeak(b.curve[2], small), "with 200,000, two runs each"),
	), nil
}

// startSized starts a site with so many jobs, of which a tenth run.
func (b *bench) startSized(ctx context.Context, jobs int) (*site, error) {
	s, err := b.newSite(layout{slots: jobs / 10})
	if err != nil {
		return nil, err
	}
	if _, err = s.preload(jobs/10, jobs-jobs/10); err == nil {
		err = s.startReady(ctx, max(time.Duration(jobs)*8*time.Microsecond, b.time(300*time.Millisecond)))
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// A window is what two sites cost over the same time.
type window struct{ small, large cost }

func (w window) ratio() float64 { return w.large.cpuPerJob() / w.small.cpuPerJob() }

// sizedSideBySide measures two sites together, so that whatever slows the machine
// slows both. The larger has two and a half times the jobs and interval.
func (b *bench) sizedSideBySide(ctx context.Context, fewer, more int) ([]window, error) {
	largeSite, err := b.startSized(ctx, more)
	if err != nil {
		return nil, err
	}
	defer largeSite.close()
	smallSite, err := b.startSized(ctx, fewer)
	if err != nil {
		return nil, err
	}
	defer smallSite.close()
	return rankedRuns(5, func() (w window, err error) {
		var both errgroup.Group
		both.Go(func() (err error) { w.small, err = smallSite.watch(ctx, 2, 15); return err })
		both.Go(func() (err error) { w.large, err = largeSite.watch(ctx, 1, 6); return err })
		err = both.Wait()
		w.small.jobs, w.large.jobs = fewer, more
		return w, err
	})
}

// sized measures a site with so many jobs. It also returns the longest that a
// new container waits for its bsub there.
func (b *bench) sized(ctx context.Context, jobs int) (c cost, slowest float64, err error) {
	s, err := b.startSized(ctx, jobs)
	if err != nil {
		return c, 0, err
	}
	defer s.close()
	if c, err = s.watch(ctx, 1, 8); err != nil {
		return c, 0, err
	}
	runtime.GC() // Or the fakes' own collection could add half a second to a wait.
	// The worst moment is a small part of a poll, so each container meets another
	// part. They come too slowly to be taken for a storm of events.
	over := time.Duration(b.count(17)) * s.dispatcher.poll
	delays, err := s.delays(ctx, b.count(61), over, func(int) string { return s.arvados.Add(endless) }, s.submitted)
	if err != nil {
		return c, 0, err
	}
	last, err := s.dispatcher.usage()
	if err != nil {
		return c, 0, err
	}
	s.stop()
	c.jobs, c.peak = jobs, last.peak
	c.decoding, err = s.decoding(ctx)
	return c, slices.Max(delays), err
}

// allowedJobs is the limit behind which containers wait.
const allowedJobs = 10

func (b *bench) backlog(ctx context.Context) (figures []figure, err error) {
	short, err := b.backlogSite(b.count(1000))
	if err != nil {
		return nil, err
	}
	defer short.close()
	long, err := b.backlogSite(b.count(1_000_000))
	if err != nil {
		return nil, err
	}
	defer long.close()
	runtime.GC() // Or the fakes would be at it while the dispatchers are measured.

	for _, limit := range []string{"Jobs", "PendingJobs"} {
		// The two run side by side, so that whatever slows the machine slows both.
		var few, many cost
		var both errgroup.Group
		both.Go(func() (err error) { few, err = short.watchBehind(ctx, limit); return err })
		both.Go(func() (err error) { many, err = long.watchBehind(ctx, limit); return err })
		if err := both.Wait(); err != nil {
			return nil, err
		}
		alike := func(what string, u unit, few, many float64) figure {
			return timesAtMost("`"+limit+"`: "+what, u, many, noise, few, "with 1,000")
		}
		figures = append(figures,
			alike("requests a poll", plain, few.requests, many.requests),
			alike("replies a poll", bytes, few.replyBytes, many.replyBytes),
			alike("CPU a poll", seconds, few.cpu, many.cpu),
			alike("resident at most", bytes, few.peak, many.peak))
	}
	return figures, nil
}

// backlogSite returns a site where as many jobs pend as are allowed, and more containers wait.
func (b *bench) backlogSite(waiting int) (*site, error) {
	s, err := b.newSite(layout{})
	if err != nil {
		return nil, err
	}
	if _, err := s.preload(0, allowedJobs); err != nil {
		s.close()
		return nil, err
	}
	s.arvados.AddMany(waiting, arvadostest.Request{Age: time.Hour})
	return s, nil
}

// watchBehind measures a dispatcher that the limit of this name holds back.
func (s *site) watchBehind(ctx context.Context, limit string) (cost, error) {
	if err := s.start(100*time.Millisecond, fmt.Sprintf("Limits: {%s: %d}\n", limit, allowedJobs)); err != nil {
		return cost{}, err
	}
	c, err := s.watch(ctx, 10, 180)
	if s.stop(); err == nil && s.calls.count("bsub") > 0 {
		err = fmt.Errorf("the dispatcher submitted more than Limits.%s allows", limit)
	}
	return c, err
}
