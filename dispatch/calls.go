package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// A clock tells moments.
type clock struct{ epoch time.Time }

// newClock starts a day in, so that the zero moment is long ago.
func newClock() clock { return clock{time.Now().Add(-24 * time.Hour)} }

func (c clock) now() moment { return moment(time.Since(c.epoch)) }

func (c clock) momentOf(t time.Time) moment { return moment(t.Sub(c.epoch)) }

func (c clock) time(m moment) time.Time {
	if m == 0 {
		return time.Time{}
	}
	return c.epoch.Add(time.Duration(m))
}

// A caller makes the calls to both sides. It gives each a deadline, measures it,
// and keeps the log short while calls fail.
type caller struct {
	ctx     context.Context
	clock   clock
	timeout time.Duration
	// warnEvery is the least time between two warnings about one kind of call.
	warnEvery time.Duration
	logger    logrus.FieldLogger
	metrics   *metrics

	mu      sync.Mutex
	records map[string]callRecord // By the name of the call.
}

// warnPolls is caller.warnEvery in poll intervals.
const warnPolls = 360

// A callRecord is how one kind of call has gone.
type callRecord struct {
	warnedAt         moment
	failures, inARow int
	err              error  // The latest.
	firstAt, lastAt  moment // Of the failures in a row.
}

var errTimeout = errors.New("no answer")

// command calls the back end.
func (c *caller) command(name string, f func(context.Context) error) error {
	return c.call(c.metrics.commands, name, f)
}

// request calls the upstream.
func (c *caller) request(name string, f func(context.Context) error) error {
	return c.call(c.metrics.requests, name, f)
}

func (c *caller) call(m callMetrics, name string, f func(context.Context) error) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(c.ctx, c.timeout)
	defer stop()
	began := time.Now()
	err := f(ctx)
	m.duration.WithLabelValues(name).Observe(time.Since(began).Seconds())
	if c.ctx.Err() != nil || errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err != nil {
		m.failures.WithLabelValues(name).Inc()
		if ctx.Err() != nil {
			err = fmt.Errorf("%w within %v: %w", errTimeout, c.timeout, err)
		}
	}
	c.tally(name, err)
	return err
}

func (c *caller) tally(name string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	record, now := c.records[name], c.clock.now()
	defer func() { c.records[name] = record }()
	if err == nil {
		record.inARow = 0
		return
	}
	if record.inARow == 0 {
		record.firstAt = now
	}
	record.failures++
	record.inARow++
	record.err, record.lastAt = err, now
	level := logrus.DebugLevel
	if record.warnedAt == 0 || now.since(record.warnedAt) >= c.warnEvery {
		level, record.warnedAt = logrus.WarnLevel, now
	}
	c.logger.WithError(err).WithFields(logrus.Fields{"call": name, "failures": record.failures}).Log(level, "call failed")
}

func (c *caller) record(name string) callRecord {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records[name]
}

// A lone container backs off, and would take thirty polls to fail as often as
// mostFailures. So a few failures count too, if they span some time.
const fewFailures, fewFailuresPolls = 3, 3

// keepsFailing reports whether every such call fails. That is over once none is
// being retried.
func (c callRecord) keepsFailing(now moment, r *rules) bool {
	if now.since(c.lastAt) > 2*r.backoff(c.inARow, longestBackoff) {
		return false
	}
	return c.inARow >= mostFailures || c.inARow >= fewFailures && c.lastAt.since(c.firstAt) >= r.polls(fewFailuresPolls)
}
