package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const workerSlots = 8

// A workerSite is a queueSite with no limit of its own, which counts what LSF is asked.
type workerSite struct {
	*queueSite
	listings atomic.Int64
	// firstStart is when a job first began, in nanoseconds since 1970.
	firstStart atomic.Int64
}

func (b *bench) newWorkerSite(ctx context.Context, slots int, body fakelsf.Body) (_ *workerSite, err error) {
	s := &workerSite{}
	s.queueSite, err = b.openQueueSite(ctx, slots, "", fakelsf.Options{
		Body: func(ctx context.Context, p *fakelsf.Process) int {
			s.firstStart.CompareAndSwap(0, time.Now().UnixNano())
			return body(ctx, p)
		},
		Hook: func(cmd fakelsf.Command) fakelsf.Fault {
			if filepath.Base(cmd.Args[0]) == "bjobs" {
				s.listings.Add(1)
			}
			return fakelsf.Fault{}
		},
	})
	return s, err
}

// sweep submits a file of tasks and waits. It returns the seconds from the first job's start.
func (s *workerSite) sweep(file string, flags ...string) (float64, error) {
	_, err := s.timed(append([]string{"submit", "--file", file, "--wait"}, flags...)...)
	return time.Since(time.Unix(0, s.firstStart.Load())).Seconds(), err
}

// inodesLeft waits until the service has had time to tidy up, and counts what is in the shared directory.
func (s *workerSite) inodesLeft(ctx context.Context) (n float64, err error) {
	const settle = 6 * time.Second
	err = s.await(ctx, "the jobs to end", func() bool {
		return !slices.ContainsFunc(s.lsf.Jobs(), func(j fakelsf.Job) bool { return !j.Status.Finished() })
	})
	if err == nil {
		err = s.sleep(ctx, s.time(2*settle))
	}
	roots, _ := filepath.Glob(s.path("state/shared/*/tasks")) // The pattern is sound.
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(string, fs.DirEntry, error) error { n++; return nil }) // It returns no error of its own.
	}
	return n, err
}

func echoLine(i int) string { return fmt.Sprintf("echo %d\n", i) }

// workers measures packed tasks, and the inodes of unpacked ones.
func (b *bench) workers(ctx context.Context) (figures []figure, err error) {
	for _, part := range []func(context.Context) ([]figure, error){
		func(ctx context.Context) ([]figure, error) { return b.packedEchoes(ctx, b.count(2000), b.count(5)) },
		func(ctx context.Context) ([]figure, error) { return b.packedEchoes(ctx, b.count(100_000), 1) },
		b.packedChain, b.manyWorkers, b.unpackedInodes,
	} {
		more, err := part(ctx)
		if err != nil {
			return nil, err
		}
		figures = append(figures, more...)
	}
	return figures, nil
}

// An echoRun is one sweep of packed commands, beside xargs.
type echoRun struct {
	took, floor           float64
	jobs, listings, polls float64
	inodes                float64
}

func (r echoRun) ratio() float64 { return r.took / r.floor }

// packedEchoes sweeps n commands so many times, and judges the middle time and the worst counts.
func (b *bench) packedEchoes(ctx context.Context, n, times int) ([]figure, error) {
	runs, err := rankedRuns(times, func() (echoRun, error) { return b.packedEchoesOnce(ctx, n) })
	if err != nil {
		return nil, err
	}
	middle, of := runs[times/2], plain(float64(n))+" `echo`: "
	figures := []figure{timesAtMost(of+"time", seconds, middle.took, 2, middle.floor, "for `xargs`")}
	if times > 1 {
		figures = append(figures, bestAndWorst(multiple, runs[0].ratio(), runs[times-1].ratio()))
	}
	var jobs, listings, inodes float64
	for _, r := range runs {
		jobs, listings, inodes = max(jobs, r.jobs), max(listings, r.listings/r.polls), max(inodes, r.inodes)
	}
	return append(figures,
		atMost(of+"jobs a slot", plain, jobs/workerSlots, 4),
		atMost(of+"bjobs a poll", plain, listings, 1),
		atMost(of+"inodes for 20 tasks", plain, 20*inodes/float64(n), 1),
	), nil
}

func (b *bench) packedEchoesOnce(ctx context.Context, n int) (r echoRun, err error) {
	s, err := b.newWorkerSite(ctx, workerSlots, fakelsf.Exec)
	if err != nil {
		return r, err
	}
	defer s.close()
	file, err := s.writeLines("tasks", n, echoLine)
	if err != nil {
		return r, err
	}
	// xargs does half before and half after, so that a drift in the machine's speed hits both alike.
	firstHalf, err := s.xargs(ctx, n/2)
	if err != nil {
		return r, err
	}

	before, began := s.listings.Load(), time.Now()
	if r.took, err = s.sweep(file, "--pack"); err != nil {
		return r, err
	}
	// The window's ends need not fall between polls.
	r.listings, r.polls = float64(s.listings.Load()-before), float64(time.Since(began)/time.Second+1)
	secondHalf, err := s.xargs(ctx, n-n/2)
	if err != nil {
		return r, err
	}
	r.inodes, err = s.inodesLeft(ctx)
	r.floor, r.jobs = firstHalf+secondHalf, float64(len(s.lsf.Jobs()))
	return r, err
}

// xargs returns the seconds that it takes for n commands.
func (s *workerSite) xargs(ctx context.Context, n int) (float64, error) {
	file, err := s.writeLines("xargs", n, echoLine)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := exec.CommandContext(ctx, "xargs", "-a", file, "-d", "\n", fmt.Sprint("-P", workerSlots), "-n1", "bash", "-c").Run(); err != nil {
		return 0, fmt.Errorf("xargs: %w", err)
	}
	return time.Since(began).Seconds(), nil
}

func (b *bench) packedChain(ctx context.Context) ([]figure, error) {
	s, err := b.newWorkerSite(ctx, workerSlots, fakelsf.Exec)
	if err != nil {
		return nil, err
	}
	defer s.close()
	n := b.count(1000)
	file, err := s.writeLines("chain", n, func(i int) string {
		after := ""
		if i > 0 {
			after = fmt.Sprintf(`,"after":"step%d"`, i-1)
		}
		return fmt.Sprintf(`{"name":"step%d","command":"echo %[1]d"%s}`+"\n", i, after)
	})
	if err != nil {
		return nil, err
	}
	took, err := s.sweep(file, "--pack")
	return []figure{atMost("a chain of "+plain(float64(n))+": a step", seconds, took/float64(n), .05)}, err
}

func (b *bench) unpackedInodes(ctx context.Context) ([]figure, error) {
	s, err := b.newWorkerSite(ctx, workerSlots, fakelsf.Exec)
	if err != nil {
		return nil, err
	}
	defer s.close()
	n := b.count(200)
	file, err := s.writeLines("tasks", n, echoLine)
	if err == nil {
		_, err = s.sweep(file)
	}
	if err != nil {
		return nil, err
	}
	inodes, err := s.inodesLeft(ctx)
	return []figure{atMost("unpacked: inodes a task", plain, inodes/float64(n), 2)}, err
}

// countingDisk counts a worker's calls to the shared directory.
type countingDisk struct {
	runner.Disk
	calls *atomic.Int64
}

func (d countingDisk) ReadPart(path string, offset, most int64) ([]byte, error) {
	d.calls.Add(1)
	return d.Disk.ReadPart(path, offset, most)
}

func (d countingDisk) Append(path string, data []byte, sync bool) error {
	d.calls.Add(1)
	return d.Disk.Append(path, data, sync)
}

// manyWorkers runs the real workers' code inside this process, around commands that only take time.
func (b *bench) manyWorkers(ctx context.Context) ([]figure, error) {
	workers, n, taskTime := b.count(1000), b.count(1_000_000), b.time(2*time.Second)
	var jobs sync.WaitGroup
	var calls, busy atomic.Int64
	s, err := b.newWorkerSite(ctx, workers, func(ctx context.Context, p *fakelsf.Process) int {
		jobs.Add(1)
		defer jobs.Done()
		words, signals := strings.Fields(p.Script), make(chan os.Signal, 1)
		defer context.AfterFunc(ctx, func() { signals <- os.Interrupt })()
		return runner.Run(strings.Trim(words[len(words)-1], "'"), runner.Options{
			Host: p.Host, JobID: fmt.Sprint(p.ID), Volatile: true, FS: countingDisk{calls: &calls},
			Plain: func(runner.Execution) runner.Result {
				busy.Add(1)
				defer busy.Add(-1)
				time.Sleep(taskTime)
				return runner.Result{}
			},
		}, signals, &runner.Meter{})
	})
	if err != nil {
		return nil, err
	}
	defer jobs.Wait()
	defer s.close()
	file, err := s.writeLines("tasks", n, echoLine)
	if err == nil {
		_, err = s.timed("submit", "--pack", "--file", file)
	}
	running := func() (n int) {
		all, _ := s.queue.Workers(ctx) // A failure shows as a wait in vain.
		return len(slices.DeleteFunc(all, func(w task.Worker) bool { return w.State != task.Running }))
	}
	if err == nil {
		err = s.await(ctx, "all workers to run", func() bool { time.Sleep(b.time(time.Second)); return running() >= workers })
	}
	if err == nil {
		err = s.sleep(ctx, b.time(20*time.Second))
	}
	if err != nil {
		return nil, err
	}
	used, err := s.dispatcher.usage()
	if err == nil {
		_, err = s.timed("pause")
	}
	if err == nil {
		err = s.await(ctx, "all workers to be idle", func() bool { return busy.Load() == 0 })
	}
	if err != nil {
		return nil, err
	}
	const window = 2 * time.Second // An idle worker stays for five.
	before, idle := calls.Load(), running()
	err = s.sleep(ctx, b.time(window))
	return []figure{
		atMost(plain(float64(n))+" queued, "+plain(float64(workers))+" workers: resident at most", bytes, used.peak, 150e6),
		atMost("an idle worker: file calls a second", plain, float64(calls.Load()-before)/float64(max(idle, 1))/b.time(window).Seconds(), 5),
	}, err
}
