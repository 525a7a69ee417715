package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// killGrace is how long a command has between the worker's SIGTERM and its SIGKILL.
const killGrace = 10 * time.Second

// lingerAfter returns how long a worker waits for a late signal after a command
// that ran for so long, up to what a runner waits. Waiting that long after every
// command would make each last a fifth of a second.
func lingerAfter(ran time.Duration) time.Duration { return max(ran/10, min(ran/2, lingerStep)) }

// runPresent runs the present task, or gives it back. It returns an error if the
// worker can run no more.
func (w *worker) runPresent() error {
	turn := w.present.Turn
	a := &Attempt{Order: *w.present.Order, dir: w.job.dir, record: w.job.record, sync: w.job.sync, inherited: w.job.inheritedEnv()}
	a.Order.Captured, a.Order.Env = w.job.Order.Captured, slices.Concat(w.job.Order.Env, a.Order.Env)
	var err error
	if a.output, err = a.openStreams(); err != nil {
		return fmt.Errorf("cannot keep the output of tasks: %w", err)
	}
	start := a.output.mark(time.Now().UTC())
	if err = w.record(resultPatience, Entry{Turn: turn, Ref: a.Order.Ref, Start: &start}); err == nil {
		err = w.readInbox() // Only now, as Dir.Dismiss requires.
	}
	if err != nil || w.toldToStop() || w.present.Recall > 0 {
		w.note(Entry{Turn: turn, Ref: a.Order.Ref, Returned: true})
		return cmp.Or(err, a.output.close())
	}

	result, killedFor := w.supervise(a)
	end := a.output.closedAt
	end.At, w.stop = a.record.EndedAt, a.record.Stop
	result.Version, result.Interrupted = ResultVersion, result.Interrupted || killedFor != ""
	w.note(Entry{Turn: turn, Ref: a.Order.Ref, End: &end, Result: &result, Stop: w.stop, KilledFor: killedFor})
	if result.SiteFault { // It would fail one task after another.
		return errors.New(result.Error)
	}
	return nil
}

// supervise performs an attempt. Meanwhile it reads the inbox, and kills the
// command if that is recalled or passes its time limit.
func (w *worker) supervise(a *Attempt) (result Result, killedFor queue.Cause) {
	meter, turn := &Meter{ownsProcess: w.process != nil}, w.present.Turn
	l := listen(w.signals, meter, func(stop Stop) {
		_ = w.record(0, Entry{Turn: turn, Stop: &stop}) // SIGKILL may follow, and leave no time for a result.
	})
	ended, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		result = w.perform(a, l, meter, ended)
	}()

	look := time.NewTicker(w.shift.Pace.Times(slowestLookPaces))
	defer look.Stop()
	var timeUp <-chan struct{}
	var graceOver <-chan time.Time
	if w.present.TimeLimit > 0 {
		timeUp = afterRunning(w.present.TimeLimit, w.shift.Pace.Times(slowestLookPaces), ended)
	}
	for {
		var cause queue.Cause
		select {
		case <-ended:
			<-done
			return result, killedFor
		case <-look.C:
			// Trouble with either file is met again once the command has ended.
			if _ = w.readInbox(); w.present.Recall == RecallOrKill {
				cause = queue.CauseUnwanted
			}
			_ = w.flush()
		case <-timeUp:
			cause = queue.CauseRunLimit
		case <-graceOver:
			l.pass(syscall.SIGKILL)
			w.process.signalTask(syscall.SIGKILL)
		}
		if cause != "" && killedFor == "" && !isClosed(ended) {
			killedFor, graceOver = cause, time.After(killGrace)
			l.pass(syscall.SIGTERM)
			w.process.signalTask(syscall.SIGTERM)
		}
	}
}

// afterRunning is like [time.After], but leaves out the time for which the job
// is suspended, as LSF's run limit does. A suspension shows as a step that took
// too long, and counts for two steps at most. It gives up once ended is closed.
func afterRunning(limit, step time.Duration, ended <-chan struct{}) <-chan struct{} {
	timeUp := make(chan struct{}, 1)
	go func() {
		for left := limit; left > 0; {
			began := time.Now()
			select {
			case <-ended:
				return
			case <-time.After(min(left, step)):
			}
			left -= min(time.Since(began), 2*step)
		}
		timeUp <- struct{}{}
	}()
	return timeUp
}

// perform closes ended as soon as the command has ended, and returns once
// nothing of the task is left.
func (w *worker) perform(a *Attempt, l *listener, meter *Meter, ended chan<- struct{}) Result {
	if o := a.Order; o.Dir == "" || o.Document != nil || o.Image != "" { // Only these use a directory of their own.
		home := a.dir.Task(o.Task)
		_ = a.dir.FS.MakeDir(home)             // Its use tells best what is wrong.
		defer func() { _ = os.Remove(home) }() // Unless the task has left files there.
	}
	defer w.process.killLeftovers()
	began := time.Now()
	return a.perform(w.options, l, meter, func(result Result) {
		close(ended)
		step := lingerAfter(time.Since(began)) / lingerSteps
		if step >= lingerStep || result.ExitCode > 128 {
			step = meter.lingerStep()
		}
		w.process.awaitSignals()
		l.finish(step)
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
