// Package standalone is the built-in queue: tasks in one SQLite file, served to
// the dispatcher as an upstream. Whatever a call acknowledges is on disk. One
// process holds a store at a time. Package runner does the work on the compute
// nodes, and package api serves the store over HTTP.
package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Options configures a Store. It needs StateDir and Launcher.
type Options struct {
	// StateDir holds the database and the socket.
	StateDir string
	// SharedDir holds tasks' files, and must be seen by compute nodes. It
	// defaults to "shared" in StateDir.
	SharedDir string
	// Launcher is how tasks are started.
	Launcher Launcher
	// SettleTime is how long a failed job's records are awaited: a minute by default.
	SettleTime time.Duration
	// Retention is how long finished tasks are kept. Zero is for ever.
	Retention time.Duration
	// MaxMemory and MaxRunTime, if set, cap what a retry asks for by itself.
	MaxMemory  int64
	MaxRunTime time.Duration
	// Pack has a task run in a worker unless it says otherwise.
	Pack bool
	// OnDoneTimeout is the deadline of an on-done command: five minutes by default.
	OnDoneTimeout time.Duration
	// Hosts are the declared sizes of hosts, if any.
	Hosts []dispatch.Size
	// Admit, if set, may refuse a task at submit, or fill in its defaults.
	Admit func(*task.Request) error
	// Mend, if set, puts back what jobs need in SharedDir, if a purge has taken it.
	// It is called often, and from several goroutines.
	Mend func() error
	// Render, if set, gives a dry run its commands.
	Render Renderer

	Logger logrus.FieldLogger

	// The rest is for simulations. ID is the id for a new store, in place of a
	// random one: six of the characters that ids have. ScanInterval is the time
	// between looks at the spool, and the pace of workers. Volatile leaves out syncing to disk. FS stands
	// in for the shared file system. StepSize is how many tasks a big call
	// changes in one transaction.
	ID           string
	ScanInterval time.Duration
	Volatile     bool
	FS           runner.FS
	StepSize     int
}

// Store is an open queue. It is safe for concurrent use.
type Store struct {
	opts   Options
	log    logrus.FieldLogger
	lock   *flock.Flock
	ids    namer
	shared runner.Dir
	// guard watches the shared file system, until stopping is called. sharedErr
	// is what the latest look at it found.
	guard     *hang.Guard
	stopping  context.CancelFunc
	sharedErr atomic.Pointer[error]

	crew crew

	// mark is how far the queue has come. formerShared is the shared directory's
	// mark as the last service left it.
	mark         atomic.Pointer[mark]
	formerShared mark
	damage       atomic.Pointer[damage]

	// former is the record that the last holder left. renewed is when ours was
	// last renewed, and ousted is set, and mustStop closed, once the queue is not ours.
	former   address.Holder
	renewed  atomic.Int64
	ousted   atomic.Pointer[error]
	mustStop chan struct{}
	// regaining is held by whoever renews our record after a lapse.
	regaining sync.Mutex

	// turns counts the turns at the database.
	turns atomic.Int64
	// turn holds a value while someone uses what follows it. A caller can give
	// up waiting for it, as it could not for a mutex.
	turn     chan struct{}
	db       *database
	markFile *os.File
	closed   bool
	// suspect is set if db must be opened anew, and reopened is when it last was.
	suspect  bool
	reopened time.Time
	// dirty holds what Changes has yet to return.
	dirty map[string]dispatch.Container

	// bigTurn holds a value while a big call has a caller. leftovers gets one when
	// there may be work that no caller sees to. caughtUp is closed once what the
	// last service left of that is done.
	bigTurn, leftovers, caughtUp chan struct{}

	// mu guards all below, and is never held for long.
	mu sync.Mutex
	// lastCall is the id of the latest call, and attended holds those that have a caller.
	lastCall int64
	attended map[int64]bool
	// waiters holds those who wait for tasks, by their selections.
	waiters map[string]waiter
	// pending holds the writes that wait for the next commit.
	pending []*write
	// changed is closed, and replaced, by each commit that changes a task.
	changed chan struct{}
	// awaited holds since when a task's result or log has been missing.
	awaited map[string]time.Time
}

// Open takes the state directory, creating it if need be, and opens its store.
func Open(o Options) (*Store, error) {
	s, err := newStore(o)
	if err != nil {
		return nil, err
	}
	if err = s.hold(); err == nil {
		err = s.load(false)
	}
	if err != nil {
		_ = s.Close()
		if _, advised := errors.AsType[*advice.Error](err); isDamage(err) && !advised {
			err = damaged(err)
		}
		return nil, fmt.Errorf("cannot open the queue in %s: %w", s.opts.StateDir, err)
	}
	return s, nil
}

// newStore touches no file.
func newStore(o Options) (_ *Store, err error) {
	if o.StateDir == "" || o.Launcher == nil {
		return nil, errors.New("cannot open the queue: it needs a state directory and a launcher")
	}
	if o.StateDir, err = filepath.Abs(o.StateDir); err != nil {
		return nil, err
	}
	if o.SharedDir, err = filepath.Abs(cmp.Or(o.SharedDir, filepath.Join(o.StateDir, sharedDir))); err != nil {
		return nil, err
	}
	o.SettleTime = cmp.Or(o.SettleTime, time.Minute)
	o.StepSize = cmp.Or(o.StepSize, defaultStepSize)
	o.ScanInterval = cmp.Or(o.ScanInterval, 250*time.Millisecond)
	if o.Logger == nil {
		quiet := logrus.New()
		quiet.SetLevel(logrus.PanicLevel)
		o.Logger = quiet
	}
	running, stopping := context.WithCancel(context.Background())
	s := &Store{
		guard: hang.NewGuard(running.Done()), stopping: stopping, mustStop: make(chan struct{}), waiters: map[string]waiter{},
		opts: o, log: o.Logger, turn: make(chan struct{}, 1), changed: make(chan struct{}),
		bigTurn: make(chan struct{}, 1), leftovers: make(chan struct{}, 1), caughtUp: make(chan struct{}), attended: map[int64]bool{},
		dirty: map[string]dispatch.Container{}, awaited: map[string]time.Time{}, crew: crew{wake: make(chan struct{}, 1), untidy: map[int64]*worker{}},
	}
	return s, nil
}

// Close lets go of the store. It loses nothing and touches no job.
func (s *Store) Close() (err error) {
	s.stopping()
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.closed || s.lock == nil {
		return nil
	}
	s.closed = true
	if s.markFile != nil {
		_ = s.markFile.Close() // A mark that lags only tells of fewer accidents.
	}
	if s.CheckHold() != nil || s.mark.Load() != nil && s.db != nil && errors.Is(s.db.checkIdentity(), errReplaced) {
		return s.lock.Unlock()
	}
	if s.mark.Load() != nil {
		_ = s.writeSharedMark(time.Time{}) // Without it, another host waits a little.
	}
	if s.db != nil {
		err, s.db = s.db.close(), nil
	}
	return errors.Join(err, address.Withdraw(s.opts.StateDir), s.lock.Unlock())
}

// Launcher returns how the store's tasks are started.
func (s *Store) Launcher() Launcher { return s.opts.Launcher }

// StateDir returns the store's private directory.
func (s *Store) StateDir() string { return s.opts.StateDir }

// Listen opens the store's private Unix socket.
func (s *Store) Listen() (net.Listener, error) { return address.Listen(s.opts.StateDir) }

// Run records runners' starts and results as they come, and removes old tasks,
// until ctx ends. Trouble is logged and tried again, unless the queue is no
// longer this service's.
func (s *Store) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer s.stopping()
	wg.Go(func() { s.every(ctx, 4*s.opts.ScanInterval, "use the shared directory", s.tendShared) })
	wg.Go(func() { s.opts.Launcher.watch(ctx, s) })
	wg.Go(func() { s.tendCalls(ctx) })
	wg.Go(func() { s.tendOnDone(ctx) })
	wg.Go(func() { s.every(ctx, 4*s.opts.ScanInterval, "take pending jobs back", s.completeWithdrawals) })
	wg.Go(func() { s.every(ctx, time.Minute, "remove the files of removed tasks", s.sweep) })
	if s.opts.Retention > 0 {
		wg.Go(func() { s.tendOld(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.mustStop:
		case <-time.After(heartbeat):
		}
		// After a standstill the look must be a closer one.
		if err := cmp.Or(s.CheckHold(), s.renew()); err != nil {
			return err
		}
	}
}

// every does work now and then at each interval. It logs a lasting failure once.
func (s *Store) every(ctx context.Context, interval time.Duration, what string, work func(context.Context) error) {
	for failing := false; ; {
		err := work(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.log.WithError(err).Error("cannot " + what)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// nextChange returns a channel that is closed when some task has changed.
func (s *Store) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}
