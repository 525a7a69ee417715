// Package runner runs one attempt of a task on a compute node, and owns the
// files by which it and the service talk: an order, a claim, and records in a
// spool. An attempt's command starts at most once, however many jobs try.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// ErrClaimed means that the attempt has been started or called off already.
var ErrClaimed = errors.New("the attempt has been started or called off already")

// resultPatience is how long a result waits for room on a full disk.
const resultPatience = 10 * time.Minute

// Executor runs an attempt's work to its end, passing on the signals that come.
type Executor func(Execution) Result

// Options adapts the runner. The zero value suits a real job.
type Options struct {
	// Executor runs the orders that have a Document or an Image.
	Executor Executor
	// Host and JobID default to what the job's environment says.
	Host, JobID string
	// Volatile leaves out syncing to disk, for simulations.
	Volatile bool
	// FS is the shared file system, if not the real one.
	FS FS
}

// Attempt is an attempt that this runner has claimed.
type Attempt struct {
	Order  Order
	dir    Dir
	record Record
	sync   bool
}

// Main is the whole runner: it returns the exit code for the job. The path is
// the last word of the job's command.
func Main(path string, o Options) int {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU)
	defer signal.Stop(signals)

	a, err := Claim(path, o)
	if errors.Is(err, ErrClaimed) {
		fmt.Fprintf(os.Stderr, "%s: nothing to do: %v\n", path, err)
		return 0
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return ExitSetup
	}
	result := a.execute(o.Executor, signals)
	_, err = backoff.Retry(context.Background(), func() (struct{}, error) {
		err := a.Finish(result)
		if errors.Is(err, fs.ErrNotExist) {
			err = backoff.Permanent(err) // The whole queue has been removed.
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(resultPatience))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return cmp.Or(result.ExitCode, ExitSetup)
	}
	return result.ExitCode
}

// Claim takes the attempt whose order is at path, and records its start.
func Claim(path string, o Options) (*Attempt, error) {
	files := cmp.Or[FS](o.FS, Disk{})
	claim := strings.TrimSuffix(path, orderFile) + claimFile
	order, err := readJSON[Order](files, path)
	if err != nil {
		if _, statErr := files.Lstat(claim); statErr == nil && claim != path {
			return nil, ErrClaimed
		}
		return nil, fmt.Errorf("cannot read the task's order: %w; compute nodes must see the shared directory at the same path", err)
	}
	if len(order.Task) < 2 || len(order.Command) == 0 {
		return nil, fmt.Errorf("%s is not the order of a task", path)
	}
	err = files.Create(claim, !o.Volatile)
	if errors.Is(err, fs.ErrExist) {
		return nil, ErrClaimed
	} else if err != nil {
		return nil, fmt.Errorf("cannot claim the attempt: %w", err)
	}
	a := &Attempt{Order: order, dir: dirOf(path, files), sync: !o.Volatile, record: Record{
		Ref:       order.Ref,
		Host:      cmp.Or(o.Host, thisHost()),
		JobID:     cmp.Or(o.JobID, os.Getenv("LSB_JOBID")),
		StartedAt: time.Now().UTC(),
	}}
	if err := a.spool(startFile, false); err != nil { // The claim is the lasting proof of a start.
		_ = files.Remove(claim) // Nothing has run, so another try is safe.
		return nil, fmt.Errorf("cannot record the attempt's start: %w", err)
	}
	return a, nil
}

// Finish records the attempt's result.
func (a *Attempt) Finish(r Result) error {
	a.record.Result, a.record.EndedAt = &r, cmp.Or(a.record.EndedAt, time.Now().UTC())
	if err := a.spool(endFile, a.sync); err != nil {
		return fmt.Errorf("cannot record the attempt's result, exit code %d: %w", r.ExitCode, err)
	}
	return nil
}

func (a *Attempt) spool(kind string, sync bool) error {
	return writeJSON(a.dir.FS, filepath.Join(a.dir.spool(), a.Order.record(kind)), a.record, sync)
}

// execute runs the order with its output kept, and notes whether a signal came.
func (a *Attempt) execute(custom Executor, signals <-chan os.Signal) (result Result) {
	e := Execution{Order: a.Order, Home: a.dir.Task(a.Order.Task), Images: filepath.Join(a.dir.Path, "images")}
	e.Dir = cmp.Or(e.Dir, task.Text(e.Home))
	e.Environ = environ(e.Order, os.Environ())
	for stream, file := range map[string]**os.File{task.Stdout: &e.Stdout, task.Stderr: &e.Stderr} {
		f, err := os.OpenFile(a.dir.File(e.Ref, stream), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return failure(ExitSetup, "cannot keep the task's output: %v", err)
		}
		defer func() { // NFS tells of a full disk only now.
			if err := f.Close(); err != nil && result.Error == "" {
				result.Setup = result.ExitCode == 0
				result.ExitCode, result.Error = cmp.Or(result.ExitCode, ExitSetup), "cannot keep the task's output: "+err.Error()
			}
		}()
		*file = f
	}

	switch {
	case e.Document == nil && e.Image == "":
		result = watched(Exec, e, signals)
	case custom != nil:
		result = watched(custom, e, signals)
	default:
		result = failure(ExitSetup, "this runner cannot run a task in an image")
	}
	if result.Error != "" {
		fmt.Fprintf(e.Stderr, "%s: %s\n", a.record.Host, result.Error)
	}
	return result
}

func watched(run Executor, e Execution, signals <-chan os.Signal) Result {
	passed, done := make(chan os.Signal, cap(signals)), make(chan struct{})
	interrupted := false
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-done:
				return
			case s := <-signals:
				interrupted = true
				select {
				case passed <- s:
				default:
				}
			}
		}
	})
	e.Signals = passed
	result := run(e)
	close(done)
	wg.Wait()
	result.Interrupted = interrupted || len(signals) > 0
	return result
}

// thisHost prefers the scheduler's name for the host.
func thisHost() string {
	if hosts := strings.Fields(os.Getenv("LSB_MCPU_HOSTS") + " " + os.Getenv("LSB_HOSTS")); len(hosts) > 0 {
		return hosts[0]
	}
	host, _ := os.Hostname() // A record without a host is still of use.
	return host
}
