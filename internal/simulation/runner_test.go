package simulation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
)

// habits are how a task's command behaves, beyond its plan.
type habits struct {
	traps bool // It exits with 0 when a signal ends it.
	hog   bool // It needs hogMemory.
}

const hogMemory = 3 << 29

// A run is what one start of a command truly did.
type run struct {
	span
	attempt, serial int
	job             *builtInJob
	// ownEnd is set if nothing cut it short, and code is then its exit code.
	ownEnd bool
	code   int
	// signalled is set if a signal came to the job before its runner left.
	signalled bool
	// delivered is set if its runner left, after it had written the result.
	delivered bool
}

// job is the real runner, around a command that only takes time.
func (s *builtInSite) job(ctx context.Context, p *fakelsf.Process) int {
	j := &builtInJob{site: s, process: p, plan: s.w.plan(p.Name), toCommand: make(chan syscall.Signal, 8), toRunner: make(chan os.Signal, 8)}
	j.alive, j.die = context.WithCancel(context.Background())
	known, forget := context.WithCancel(ctx)
	j.disown = func() { j.disowned.Store(true); forget() }
	end := func() {
		if !j.disowned.Load() {
			j.die()
		}
	}
	defer end()
	defer forget()
	context.AfterFunc(known, func() { j.noteDisturbance(); end() })
	context.AfterFunc(j.alive, j.noteDisturbance)
	go j.deliverSignals()
	j.toIgnore = j.plan.ignoredSignals
	if exit := j.spend(j.plan.setup); exit != 0 || p.Script == "" {
		return max(exit, 1)
	}
	for len(j.toRunner) > 0 { // They came before there was a runner.
		<-j.toRunner
	}
	words := strings.Fields(p.Script)
	exited := make(chan int, 1)
	go func() {
		if j.isWorker() {
			defer s.enlist(j)()
		}
		exited <- runner.Run(strings.Trim(words[len(words)-1], "'"), runner.Options{
			Host: p.Host, JobID: fmt.Sprint(p.ID), Volatile: true, Complaints: io.Discard,
			FS: mount{sharedFS: s.shared, alive: j.alive, onNode: true}, Plain: j.command,
		}, j.toRunner, &runner.Meter{})
	}()
	select {
	case <-j.alive.Done():
		return 137
	case <-known.Done():
		return 137
	case exit := <-exited:
		if j.isWorker() {
			return exit
		}
		ran := false
		j.update(func(r *run) { ran, r.delivered = true, exit == r.code })
		if !ran {
			return exit
		}
		return max(exit, j.spend(j.plan.cleanup))
	}
}

// builtInJob is one start of a job.
type builtInJob struct {
	site      *builtInSite
	process   *fakelsf.Process
	plan      plan
	alive     context.Context
	die       func()
	toCommand chan syscall.Signal
	toRunner  chan os.Signal
	// fromWorker has the signals by which a worker kills a command.
	fromWorker <-chan os.Signal
	toIgnore   int
	run        *run // Nil until the command starts. The site's lock guards it.
	// disown has the scheduler take the job for dead, while its processes go on.
	disown   func()
	disowned atomic.Bool
	// disturbedAt is when the job first had a signal, or ended. The site's lock guards it.
	disturbedAt time.Time
}

func (j *builtInJob) isWorker() bool { return runner.IsWorker(j.process.Name) }

func (j *builtInJob) noteDisturbance() {
	j.site.mu.Lock()
	defer j.site.mu.Unlock()
	j.disturbedAt = cmp.Or(j.disturbedAt, time.Now())
}

func (j *builtInJob) disturbedBy(t time.Time) bool {
	return !j.disturbedAt.IsZero() && !j.disturbedAt.After(t)
}

// enlist lets mishaps find a worker, until the result is called.
func (s *builtInSite) enlist(j *builtInJob) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := fmt.Sprint(j.process.Name, j.process.Serial, j.process.Starts)
	s.workerJobs[name] = j
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.workerJobs, name)
		if j.disowned.Load() {
			j.die()
		}
	}
}

func (j *builtInJob) update(change func(*run)) {
	j.site.mu.Lock()
	defer j.site.mu.Unlock()
	if j.run != nil {
		change(j.run)
	}
}

// deliverSignals gives each signal to the command first, as LSF may.
func (j *builtInJob) deliverSignals() {
	for {
		select {
		case <-j.alive.Done():
			return
		case sig := <-j.process.Signals:
			r := j.site.w.chance("signal", j.process.Name)
			if !sleep(j.alive, about(r, time.Millisecond)) || !ends(sig) {
				continue
			}
			gap := about(r, pick(r, time.Millisecond, 100*time.Millisecond))
			j.noteDisturbance()
			j.update(func(r *run) {
				if r.signalled = r.signalled || !r.delivered; j.isWorker() { // What docs/workers.md assumes.
					gap = min(gap, time.Since(r.from)/11)
				}
			})
			if j.isWorker() && gap < time.Millisecond { // One signal to the whole process group.
				offer[os.Signal](j.toRunner, sig)
				offer(j.toCommand, sig)
				continue
			}
			offer(j.toCommand, sig)
			if sleep(j.alive, gap) {
				offer[os.Signal](j.toRunner, sig)
			}
		}
	}
}

func offer[T any](to chan<- T, v T) {
	select {
	case to <- v:
	default:
	}
}

// spend passes time, and returns the exit code if a signal cuts that short.
func (j *builtInJob) spend(d time.Duration) (exit int) {
	for done := time.After(d); ; {
		select {
		case <-done:
			return 0
		case <-j.alive.Done():
			return 137
		case sig := <-j.fromWorker:
			if number, _ := sig.(syscall.Signal); number == syscall.SIGKILL || number == syscall.SIGTERM && j.toIgnore == 0 {
				return 128 + int(number)
			}
		case sig := <-j.toCommand:
			if j.toIgnore--; j.toIgnore < 0 {
				return 128 + int(sig)
			}
		}
	}
}

func (j *builtInJob) command(e runner.Execution) (result runner.Result) {
	s, p := j.site, j.process
	if j.isWorker() {
		j.plan, j.fromWorker = s.w.plan(e.Task), e.Signals
		for j.toIgnore = j.plan.ignoredSignals; len(j.toCommand) > 0; { // They came before this command.
			<-j.toCommand
		}
	}
	s.mu.Lock()
	j.run = &run{span: span{time.Now(), time.Now().Add(forever)}, attempt: e.Attempt, job: j, serial: p.Serial}
	s.runs[e.Task] = append(s.runs[e.Task], j.run)
	first, habits := len(s.runs[e.Task]) == 1, s.habits[e.Task]
	s.mu.Unlock()

	work := j.plan.work
	if habits.hog {
		e.Meter.Add(runner.Usage{PeakMemory: hogMemory})
		p.UseMemory(hogMemory >> 20)
		if p.MemoryLimitMiB<<20 < hogMemory {
			work = forever
		}
	}
	result.ExitCode = j.spend(work)
	ownEnd := result.ExitCode == 0 && j.plan.flaw != diesRunning
	switch {
	case j.plan.flaw == diesRunning:
		j.die()
	case ownEnd && j.plan.flaw == givesUp && first:
		result.ExitCode = 3
	case !ownEnd && habits.traps:
		result.ExitCode = 0
	case !ownEnd:
		result.Signal = result.ExitCode - 128
	}
	j.update(func(r *run) { r.to, r.ownEnd, r.code = time.Now(), ownEnd, result.ExitCode })
	return result
}
