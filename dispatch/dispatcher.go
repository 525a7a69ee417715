package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Dispatcher runs an upstream's containers on a back end. Its methods may be
// called at any time, and only Run and Cancel call either side.
type Dispatcher struct {
	words   phrasebook
	metrics *metrics

	mu     sync.Mutex // Guards what follows, and all of the loop. No call is made under it.
	opts   Options    // Only Limits changes.
	paused bool
	supply supply
	loop   *loop // Nil on standby.
}

// New returns a dispatcher on standby, with its metrics registered.
func New(opts Options) *Dispatcher {
	d := &Dispatcher{opts: opts.withDefaults()}
	d.words = newPhrasebook(d.opts.Scheduler)
	d.metrics = newMetrics(d)
	return d
}

// Run dispatches until ctx ends, and then returns nil, having touched no job
// and left nothing running. Call it only while no other dispatcher of this
// upstream runs. Each call starts afresh, adopting the jobs that it finds.
func (d *Dispatcher) Run(ctx context.Context) error {
	d.mu.Lock()
	if d.loop != nil {
		d.mu.Unlock()
		return errors.New("cannot run a dispatcher twice at once")
	}
	l := newLoop(ctx, d)
	d.loop = l
	d.mu.Unlock()

	defer d.active(func(*loop) { d.loop = nil })
	l.run()
	return nil
}

// active calls f under the lock, unless on standby.
func (d *Dispatcher) active(f func(*loop)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.loop != nil {
		f(d.loop)
	}
	return d.loop != nil
}

// SetPaused stops or resumes locking and submitting. A paused dispatcher still
// kills and settles. To resume also says that any trouble is mended: closed gates
// are probed at once, and a rival dispatcher is taken to have gone.
func (d *Dispatcher) SetPaused(paused bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused = paused
	if l := d.loop; l != nil {
		l.relabel = true
		if !paused {
			l.blame.probeNow(l.now())
			l.rival = rivalry{}
		}
		signal(l.kick)
	}
}

// SetLimits replaces the limits. No job is killed for being over a new one,
// other than PendingTime.
func (d *Dispatcher) SetLimits(limits Limits) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opts.Limits = limits
	if l := d.loop; l != nil {
		l.rules.Limits, l.nextSubmit = limits, 0
		l.relabel, l.reroute = true, true
		l.touchHeld()
		signal(l.kick)
	}
}

// Responsive reports whether the dispatcher's own loop still turns, whatever
// the state of either side. If that loop is stuck, it may never return.
func (d *Dispatcher) Responsive() bool {
	turning := true
	d.active(func(l *loop) { turning = l.now().since(l.tickedAt) < max(3*d.opts.PollInterval, 30*time.Second) })
	return turning
}

// Cancel ends a container for an operator. Its job is then killed until gone.
// Cancelling one that has already ended is no error.
func (d *Dispatcher) Cancel(ctx context.Context, id string) error {
	var l *loop
	if !d.active(func(current *loop) { l = current }) {
		return ErrStandby
	}
	ctx, stop := context.WithTimeout(ctx, d.opts.CommandTimeout)
	defer stop()
	defer context.AfterFunc(l.ctx, stop)() // Losing the cluster lock stops all action.
	if err := l.cancel(ctx, id); err != nil {
		return fmt.Errorf("cannot cancel %s: %w", id, err)
	}
	return nil
}
