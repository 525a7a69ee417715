package dispatch

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/lsf-dispatch/lsf-dispatch/internal/timerslack"
)

// A loop is one Run. It does the I/O and keeps the lists, and leaves all policy
// to decide, presence, blame and admit.
//
// Two goroutines refresh its views, workers carry out actions, and all of them
// report back through update. The goroutine of run then makes a pass over the
// entries that they touched.
type loop struct {
	*Dispatcher
	clock
	ctx     context.Context
	wg      sync.WaitGroup
	calls   *caller
	kick    chan struct{} // Asks for a pass.
	alarm   *time.Timer   // Asks for one at alarmAt.
	alarmAt moment

	sizesWanted chan struct{} // Asks for the hosts' sizes to be read again.

	rules          rules
	keepsEndedJobs bool // The back end is a Releaser.
	reportsStarts  bool // The upstream is a Starter.

	table
	totals   totals
	jobs     jobView
	upstream upstreamView
	hosts    hostSizes
	deadlock deadlock
	rival    rivalry
	demand   demandCache
	pools    pools
	admission
	promotion

	blame         *blame
	hostsToFollow bool     // blame may have changed its mind about hosts since followHosts.
	avoided       []string // As last logged.
	dangerAt      moment   // Its latestDanger, as last acted on.

	startedAt, tickedAt moment
	problems            []Explanation // As last logged.
	isLogged            func(logrus.Level) bool
}

// newLoop must be called under d.mu.
func newLoop(ctx context.Context, d *Dispatcher) *loop {
	l := &loop{
		Dispatcher: d, clock: newClock(), ctx: ctx, kick: make(chan struct{}, 1), alarm: time.NewTimer(d.opts.PollInterval),
		rules: rulesOf(d.opts), table: table{entries: map[string]*entry{}}, totals: newTotals(),
		jobs: newJobView(&d.opts), upstream: upstreamView{wake: make(chan struct{}, 1)},
		admission: admission{unjudged: map[origin]moment{}}, sizesWanted: make(chan struct{}, 1),
	}
	l.calls = &caller{
		ctx: ctx, clock: l.clock, timeout: d.opts.CommandTimeout, warnEvery: l.rules.polls(warnPolls),
		logger: d.opts.Logger, metrics: d.metrics, records: map[string]callRecord{},
	}
	l.isLogged = d.opts.Logger.WithFields(nil).Logger.IsLevelEnabled
	l.blame = newBlame(&l.rules, d.words)
	_, l.keepsEndedJobs = d.opts.Backend.(Releaser)
	_, l.reportsStarts = d.opts.Upstream.(Starter)
	l.startedAt, l.tickedAt = l.now(), l.now()
	l.pools.notesLeft, l.promotionsLeft = notesPerPoll, promotionsPerPoll
	return l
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
		l.alarm.Reset(at.since(now))
	}
}

// tick does what is due once a poll interval, whatever the views are doing.
func (l *loop) tick() {
	now := l.now()
	l.tickedAt, l.relabel, l.reroute = now, true, true
	l.pools.failures, l.pools.notesLeft, l.promotionsLeft = 0, notesPerPoll, promotionsPerPoll
	l.touchDue(now)
	l.pools.queueDueNotes(now)

	// While we cannot see, or a submission is under way, work may yet come to a gate.
	_, down := l.viewTrouble()
	if !down && l.jobs.doubts == 0 && l.submitting == 0 {
		l.blame.openIdleGates(now)
	}
	l.blame.deaths.expireHosts(now, &l.rules)
	l.blame.deaths.avoidSuspects(l.hosts.count, now, &l.rules)
	l.hostsToFollow = true
	l.followHosts()
	maps.DeleteFunc(l.unjudged, func(_ origin, until moment) bool { return until <= now })
	if !down && l.rival.over(now, &l.rules) {
		l.rival = rivalry{}
	}

	l.expireOutlooks()
	l.seekDeadlock()
	l.tidy(now, &l.rules)
	l.logProblems()
	if !l.ready() {
		l.explainNotReady()
	}
}

// gather is how long a woken poll waits for the wakes that come with it. Every
// submission and kill that a wake leads to is that much later.
const gather = 100 * time.Microsecond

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
			select {
			case <-l.ctx.Done():
			case <-timerslack.After(gather):
			}
			unsignal(wake)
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

// unsignal takes back a signal that nobody has received.
func unsignal(c <-chan struct{}) {
	select {
	case <-c:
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

// log starts a line about a container.
func (l *loop) log(e *entry, why Explanation) *logrus.Entry {
	return l.opts.Logger.WithFields(logrus.Fields{"container": e.ID, "reason": why.Reason, "why": why.String()})
}
