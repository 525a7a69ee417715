// Package runner runs one attempt of a task on a compute node, or as a worker
// many in turn. It owns the files by which it and the service talk: an order, a
// claim, records in a spool, and a worker's inbox and journal. An attempt's
// command starts at most once, however many jobs try. The runner reports what it
// saw, and leaves the verdict to the service.
package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// exitUnrecorded is the job's exit code if the command ran and its result could
// not be written. Unlike [ExitSetup], it does not say that nothing has run.
const exitUnrecorded = 123

const (
	// startPatience is how long a job waits for room on a full disk before its
	// command has run. It is short, since another job can try later.
	startPatience = 30 * time.Second
	// resultPatience is how long a result waits for room.
	resultPatience = 10 * time.Minute
	// purgePatience is how long a result waits for the service to make the
	// shared directory again.
	purgePatience = 5 * time.Second
	// retryPause is the time between two tries of either.
	retryPause = time.Second
)

// Executor runs an attempt's work to its end.
type Executor func(Execution) Result

// Options adapts the runner. The zero value suits a real job.
type Options struct {
	// Executor runs the orders that have a Document or an Image.
	Executor Executor
	// Host and JobID default to what the job's environment says.
	Host, JobID string

	// The rest is for simulations. Volatile leaves out syncing to disk. FS
	// stands in for the shared file system, Plain for [Exec], and Complaints
	// for the job's standard error.
	Volatile   bool
	FS         FS
	Plain      Executor
	Complaints io.Writer
}

// Main is the whole runner, in a process of its own: it returns the exit code
// for the job. The path is the last word of the job's command.
func Main(path string, o Options) int {
	signals := make(chan os.Signal, 2*len(caught))
	signal.Notify(signals, caught...)
	defer signal.Stop(signals)
	return Run(path, o, signals, processMeter())
}

// Run is [Main] for a caller that supplies the job's signals and a meter.
func Run(path string, o Options, signals <-chan os.Signal, meter *Meter) int {
	complaints := cmp.Or[io.Writer](o.Complaints, os.Stderr)
	a, err := begin(path, o)
	for began := time.Now(); isSiteFault(err) && time.Since(began) < startPatience && pause(signals); {
		a, err = begin(path, o)
	}
	if errors.Is(err, ErrClaimed) {
		fmt.Fprintf(complaints, "%s: nothing to do: %v\n", path, err)
		return 0
	} else if err != nil {
		fmt.Fprintln(complaints, err)
		return ExitSetup
	}
	if a.Order.Shift != nil {
		code, err := a.work(o, signals, meter)
		if err != nil {
			fmt.Fprintln(complaints, err)
		}
		return code
	}
	result := a.execute(o, signals, meter)
	if err := a.deliver(result); err != nil {
		fmt.Fprintln(complaints, err)
		return exitUnrecorded
	}
	if stop := a.record.Stop; stop != nil && result.ExitCode == 0 {
		return 128 + stop.Signal // A scheduler may give no reason for a job that exits with 0.
	}
	return result.ExitCode
}

// siteFaults are the errors that say nothing against a task, and may pass.
var siteFaults = []error{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.ESTALE, syscall.EROFS, syscall.EAGAIN, syscall.ENFILE,
}

func isSiteFault(err error) bool {
	return slices.ContainsFunc(siteFaults, func(fault error) bool { return errors.Is(err, fault) })
}

// pause waits before another try, and reports false if the job is to end.
func pause(signals <-chan os.Signal) bool {
	select {
	case s := <-signals:
		return !meansStop(s)
	case <-time.After(retryPause):
		return true
	}
}

// begin claims the attempt, opens its output and records its start. After an
// error it has left no claim, so the attempt has cost the task nothing.
func begin(path string, o Options) (*Attempt, error) {
	a, err := take(path, o)
	if err != nil {
		return nil, err
	}
	// Any other trouble with the output is the task's own, and will be its result.
	if a.output, a.outputErr = a.openStreams(); isSiteFault(a.outputErr) {
		a.giveBack()
		return nil, fmt.Errorf("cannot keep the task's output: %w", a.outputErr)
	}
	if err = a.announce(); err != nil && a.output != nil {
		_ = a.output.close() // It is empty.
	}
	return a, err
}

// execute runs the order with its output kept, and notes what came to the job.
func (a *Attempt) execute(o Options, signals <-chan os.Signal, meter *Meter) Result {
	if a.outputErr != nil {
		return withLostOutput(Result{}, a.outputErr)
	}
	started := a.record
	l := listen(signals, meter, func(stop Stop) {
		// SIGKILL may follow, and leave no time for a result. If this fails too,
		// there is still the scheduler's word.
		started.Stop = &stop
		_ = a.spool(stopFile, started, a.sync)
	})
	return a.perform(o, l, meter, func(Result) { l.finish(meter.lingerStep()) })
}

// perform is all that a task gets, in a job of its own or in a worker. linger
// is called at the command's end, and must finish the listener.
func (a *Attempt) perform(o Options, l *listener, meter *Meter, linger func(Result)) Result {
	e := Execution{
		Order: a.Order, Home: a.dir.Task(a.Order.Task), Images: filepath.Join(a.dir.Path, "images"),
		Stdout: a.output.stdout, Stderr: a.output.stderr, Signals: l.passed, Meter: meter,
	}
	e.Dir = cmp.Or(e.Dir, task.Text(e.Home))
	var result Result
	w := &world{}
	if o.Plain != nil { // No process starts, and a pipe would stop a simulation's clock.
		result = o.run(e)
	} else if err := w.furnish(a, &e); err != nil {
		result = failure(ExitSetup, "%v", err).blamed(err)
	} else {
		result = o.run(e)
	}
	a.record.EndedAt = time.Now().UTC()
	linger(result)
	meter.reapOrphans(0)

	usage := meter.Usage()
	result.PeakMemory, result.CPUTime = max(result.PeakMemory, usage.PeakMemory), usage.CPUTime
	result.Interrupted, a.record.Stop = l.interrupted, l.stop
	if result.Error != "" {
		fmt.Fprintf(e.Stderr, "%s: %s\n", a.record.Host, result.Error)
	}
	return withLostOutput(result, cmp.Or(w.close(), a.output.close()))
}

// run gives the work to the executor that suits it.
func (o Options) run(e Execution) Result {
	plain := e.Document == nil && e.Image == ""
	switch {
	case plain && o.Plain != nil:
		return o.Plain(e)
	case plain:
		return Exec(e)
	case o.Executor != nil:
		return o.Executor(e)
	}
	return failure(ExitSetup, "this runner cannot run a task in an image")
}

// withLostOutput makes a result a failure if err says that output was lost.
func withLostOutput(r Result, err error) Result {
	if err != nil && r.Error == "" {
		r.Setup = r.ExitCode == 0
		r.ExitCode, r.Error = cmp.Or(r.ExitCode, ExitSetup), "cannot keep the task's output: "+err.Error()
	}
	return r
}

// deliver records the result, and tries again for as long as that may help.
func (a *Attempt) deliver(result Result) error {
	for began := time.Now(); ; time.Sleep(retryPause) {
		err, patience := a.Finish(result), resultPatience
		if errors.Is(err, fs.ErrNotExist) {
			patience = purgePatience
		}
		if err == nil || time.Since(began) >= patience {
			return err
		}
	}
}
