package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ErrClaimed means that the attempt has been started or called off already.
var ErrClaimed = errors.New("the attempt has been started or called off already")

// Attempt is an attempt that this runner has claimed.
type Attempt struct {
	Order  Order
	dir    Dir
	record Record
	sync   bool
	// output is open from the start on, unless outputErr says why not.
	output    *streams
	outputErr error
	// inherited is kept by inheritedEnv.
	inherited []string
}

// Claim takes the attempt whose order is at path, and records its start.
func Claim(path string, o Options) (*Attempt, error) {
	a, err := take(path, o)
	if err == nil {
		err = a.announce()
	}
	return a, err
}

// take claims the attempt, and tells nobody yet.
func take(path string, o Options) (*Attempt, error) {
	number, err := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), "."+orderFile))
	ref := Ref{Task: filepath.Base(filepath.Dir(path)), Attempt: number}
	if err != nil || len(ref.Task) < 2 {
		return nil, fmt.Errorf("%s is not the order of a task", path)
	}
	a := &Attempt{dir: dirOf(path, cmp.Or[FS](o.FS, Disk{})), sync: !o.Volatile, record: Record{
		Ref:       ref,
		Host:      cmp.Or(o.Host, thisHost()),
		JobID:     cmp.Or(o.JobID, os.Getenv("LSB_JOBID")),
		Queue:     os.Getenv("LSB_QUEUE"),
		StartedAt: time.Now().UTC(),
	}}
	claim := a.dir.File(ref, claimFile)
	if a.Order, err = readJSON[Order](a.dir.FS, path); err != nil {
		if _, statErr := a.dir.FS.Lstat(claim); statErr == nil {
			return nil, a.cameLate()
		}
		return nil, fmt.Errorf("cannot read the task's order: %w; compute nodes must see the shared directory at the same path", err)
	}
	if a.Order.Ref != ref || len(a.Order.Command) == 0 && a.Order.Shift == nil {
		return nil, fmt.Errorf("%s is not the order of a task", path)
	}
	switch err := a.dir.FS.Create(claim, a.sync); {
	case errors.Is(err, fs.ErrExist):
		return nil, a.cameLate()
	case err != nil:
		return nil, fmt.Errorf("cannot claim the attempt: %w", err)
	}
	// The service removes the claim of an attempt that is over, some time after its order.
	if _, err := a.dir.FS.ReadPart(path, 0, 1); err != nil {
		a.giveBack()
		return nil, fmt.Errorf("cannot read the task's order again: %w", err)
	}
	return a, nil
}

// cameLate records that this job found the attempt taken, and returns
// ErrClaimed. If it was this very job that took it, the service learns so that
// the scheduler has started the job again.
func (a *Attempt) cameLate() error {
	if info, err := a.dir.FS.Lstat(a.dir.File(a.record.Ref, claimFile)); err == nil && info.IsDir() {
		return ErrClaimed // It was called off.
	}
	a.record.CameLate = true
	if err := a.spool(lateFile, a.record, a.sync); isSiteFault(err) {
		return fmt.Errorf("cannot record that the job has started again: %w", err)
	}
	return ErrClaimed
}

// announce records the start, or else gives the claim back.
func (a *Attempt) announce() error {
	if err := a.spool(startFile, a.record, false); err != nil { // The claim is the lasting proof of a start.
		a.giveBack()
		return fmt.Errorf("cannot record the attempt's start: %w", err)
	}
	return nil
}

// giveBack lets another job try, which is safe while nothing has run.
func (a *Attempt) giveBack() { _ = a.dir.FS.Remove(a.dir.File(a.record.Ref, claimFile)) }

// Finish records the attempt's result.
func (a *Attempt) Finish(r Result) error {
	r.Version = ResultVersion
	a.record.Result, a.record.EndedAt = &r, cmp.Or(a.record.EndedAt, time.Now().UTC())
	if err := a.spool(endFile, a.record, a.sync); err != nil {
		return fmt.Errorf("cannot record the attempt's result, exit code %d: %w", r.ExitCode, err)
	}
	return nil
}

func (a *Attempt) spool(kind string, record Record, sync bool) error {
	write := func() error {
		return writeJSON(a.dir.FS, filepath.Join(a.dir.spool(), record.record(kind)), record, sync)
	}
	err := write()
	if errors.Is(err, fs.ErrNotExist) {
		// A purge may have taken the spool. If the directory of all queues is
		// gone too, this host has lost its mount or the owner has removed it.
		if _, statErr := a.dir.FS.Lstat(filepath.Dir(a.dir.Path)); statErr == nil && a.dir.Create() == nil {
			return write()
		}
	}
	return err
}

// thisHost prefers the scheduler's name for the host.
func thisHost() string {
	if hosts := strings.Fields(os.Getenv("LSB_MCPU_HOSTS") + " " + os.Getenv("LSB_HOSTS")); len(hosts) > 0 {
		return hosts[0]
	}
	host, _ := os.Hostname() // A record without a host is still of use.
	return host
}
