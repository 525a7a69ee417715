package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/lsf-dispatch/lsf-dispatch/internal/shrink"
)

// A loop is one Run. Two goroutines refresh its views, workers carry out
// actions, and all of them report back through update. The goroutine of run
// then makes a pass over the entries that they touched.
type loop struct {
	*Dispatcher
	ctx     context.Context
	wg      sync.WaitGroup
	epoch   time.Time
	kick    chan struct{} // Asks for a pass.
	alarm   *time.Timer   // Asks for one at alarmAt.
	alarmAt moment

	entries  map[string]*entry
	dirty    []*entry     // To be decided in the next pass.
	restless []*entry     // To be decided again as time goes by.
	retired  []retirement // Oldest first.
	totals   totals

	jobs     jobView
	upstream upstreamView
	hosts    hostSizes
	deadlock deadlock
	avoid    avoidance
	pools    pools
	admission
	promotion

	mostEntries         int
	startedAt, tickedAt moment
	problems            []Explanation         // As last logged.
	complaints          map[string]*complaint // By the name of the call.
}

func newLoop(ctx context.Context, d *Dispatcher) *loop {
	l := &loop{
		Dispatcher: d, ctx: ctx, epoch: time.Now().Add(-24 * time.Hour), kick: make(chan struct{}, 1), alarm: time.NewTimer(d.opts.PollInterval),
		entries: map[string]*entry{}, complaints: map[string]*complaint{},
		totals: totals{counts: map[stateReason]*int{}},
		jobs:   newJobView(&d.opts), upstream: upstreamView{wake: make(chan struct{}, 1)},
		avoid: newAvoidance(), admission: newAdmission(),
	}
	l.startedAt, l.tickedAt = l.now(), l.now()
	l.pools.notesLeft, l.promotionsLeft = notesPerPoll, promotionsPerPoll
	return l
}

func (l *loop) now() moment { return time.Since(l.epoch) }

func (l *loop) time(m moment) time.Time {
	if m == 0 {
		return time.Time{}
	}
	return l.epoch.Add(m)
}

func (l *loop) run() {
	defer l.wg.Wait()
	l.poll(l.opts.Backend, make(chan struct{}, 1), l.refreshJobs)
	l.poll(l.opts.Upstream, l.upstream.wake, l.refreshUpstream)
	if sizer, ok := l.opts.Backend.(Sizer); ok {
		l.wg.Go(func() { l.watchHosts(sizer) })
	} else {
		l.update(func() { l.hosts.unsupported = true })
	}
	ticker := time.NewTicker(l.opts.PollInterval)
	defer ticker.Stop()
	for {
		ticked := false
		select {
		case <-l.ctx.Done():
		case <-ticker.C:
			ticked = true
		case <-l.kick:
		case <-l.alarm.C:
		}
		if l.ctx.Err() != nil {
			return
		}
		l.mu.Lock()
		if ticked {
			l.tick()
		}
		l.pass()
		l.mu.Unlock()
	}
}

// passAt asks for a pass no later than a given moment.
func (l *loop) passAt(at moment) {
	if now := l.now(); l.alarmAt <= now || at < l.alarmAt {
		l.alarmAt = at
		l.alarm.Reset(at - now)
	}
}

// tick does what is due once a poll interval, whatever the views are doing.
func (l *loop) tick() {
	l.tickedAt = l.now()
	l.relabel = true
	l.pools.failures, l.pools.notesLeft, l.promotionsLeft = 0, notesPerPoll, promotionsPerPoll
	l.touchRestless()
	l.queueDueNotes()
	l.expireGates()
	l.expireAvoidance()
	l.seekDeadlock()
	l.evict()
	l.entries = shrink.Map(l.entries, &l.mostEntries)
	l.logProblems()
	if !l.ready() {
		l.explainNotReady()
	}
}

const gather = time.Millisecond

// poll calls refresh once a poll interval, and sooner when woken, by side if it
// is a Watcher. A storm of wakes comes to a few refreshes a second.
func (l *loop) poll(side any, wake chan struct{}, refresh func()) {
	if watcher, ok := side.(Watcher); ok {
		l.wg.Go(func() { watcher.Watch(l.ctx, func() { signal(wake) }) })
	}
	period := l.opts.PollInterval
	pace := rate.NewLimiter(rate.Every(min(period/2, 250*time.Millisecond)), 20)
	l.wg.Go(func() {
		for pace.Wait(l.ctx) == nil {
			began := time.Now()
			refresh()
			// A side that is slower than the interval still gets a rest.
			l.sleep(max(period-time.Since(began), period/4), wake)
			// Wakes come in clusters, and the next refresh serves them all.
			l.sleep(gather, nil)
			select {
			case <-wake:
			default:
			}
		}
	})
}

// sleep waits for d or a wake, and reports whether the loop goes on.
func (l *loop) sleep(d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-l.ctx.Done():
	case <-time.After(d):
	case <-wake:
	}
	return l.ctx.Err() == nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// update changes the loop's state and asks for a pass. Results that come once
// the loop is stopping mean nothing, and are dropped.
func (l *loop) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		change()
		signal(l.kick)
	}
}

// backoff is the pause after n failures in a row: one poll interval, up to six.
func (l *loop) backoff(n int) time.Duration {
	return min(time.Duration(1)<<min(max(n-1, 0), 3), 6) * l.opts.PollInterval
}

// command calls the back end, under a deadline.
func (l *loop) command(name string, f func(context.Context) error) error {
	return l.call(l.metrics.commands, name, f)
}

// request calls the upstream, under a deadline.
func (l *loop) request(name string, f func(context.Context) error) error {
	return l.call(l.metrics.requests, name, f)
}

var errTimeout = errors.New("no answer")

func (l *loop) call(m callMetrics, name string, f func(context.Context) error) error {
	if err := l.ctx.Err(); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(l.ctx, l.opts.CommandTimeout)
	defer stop()
	began := time.Now()
	err := f(ctx)
	m.duration.WithLabelValues(name).Observe(time.Since(began).Seconds())
	if l.ctx.Err() != nil || errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err != nil {
		m.failures.WithLabelValues(name).Inc()
		if ctx.Err() != nil {
			err = fmt.Errorf("%w within %v: %w", errTimeout, l.opts.CommandTimeout, err)
		}
	}
	l.tally(name, err)
	return err
}

// complaintEvery is the least number of poll intervals between two warnings
// about one kind of call, so that a long outage leaves a short log.
const complaintEvery = 360

// A complaint is the record of one kind of call.
type complaint struct {
	at               moment // Of the last warning.
	failures, inARow int
	err              error  // The latest.
	since, errAt     moment // Of the first and the latest in the row.
}

// tally records how a call went.
func (l *loop) tally(name string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.complaints[name]
	if c == nil {
		c = &complaint{}
		l.complaints[name] = c
	}
	if err == nil {
		c.inARow = 0
		return
	}
	if c.inARow == 0 {
		c.since = l.now()
	}
	c.failures, c.inARow, c.err, c.errAt = c.failures+1, c.inARow+1, err, l.now()
	level := logrus.DebugLevel
	if c.at == 0 || l.now()-c.at >= complaintEvery*l.opts.PollInterval {
		level, c.at = logrus.WarnLevel, l.now()
	}
	l.opts.Logger.WithError(err).WithFields(logrus.Fields{"call": name, "failures": c.failures}).Log(level, "call failed")
}

// log starts a line about a container.
func (l *loop) log(e *entry, why Explanation) *logrus.Entry {
	return l.opts.Logger.WithFields(logrus.Fields{"container": e.ID, "reason": why.Reason, "why": why.String()})
}
