// Package usage sums up what tasks asked for and what they used, and says what
// to ask for next. It does no I/O and reads no clock.
package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const (
	// MaxKinds bounds a report. The tasks of any further kinds go by Others.
	MaxKinds = 10_000
	Others   = "(others)"
)

// Ledger gathers tasks for one report.
type Ledger struct {
	by     string
	now    time.Time
	kinds  []*account
	byKind map[string]*account
}

// NewLedger returns a Ledger that tells kinds apart as [KindOf] does, and counts
// attempts that are under way up to now.
func NewLedger(by string, now time.Time) *Ledger {
	return &Ledger{by: by, now: now, byKind: map[string]*account{}}
}

// account gathers the tasks of one kind.
type account struct {
	task.Usage
	waited, pending []float64
	// successes and failures hold one attempt for each task.
	successes, failures []measure
	memory, time        need
}

// measure is what one attempt asked for and used. Zero is unknown.
type measure struct{ ran, timeAsked, memoryAsked, memoryUsed, cpusAsked, cpusUsed float64 }

// Add takes in one task.
func (l *Ledger) Add(t *task.Task) {
	a := l.account(KindOf(t.Request, l.by))
	if t.State == task.Retired { // It says nothing of what its successor needs.
		for _, attempt := range t.Attempts {
			a.CoreHours.Replaced += held(t, ran(attempt))
		}
		return
	}
	a.Counts[t.State]++
	var last *task.Attempt
	hasStarted := false
	for i := range t.Attempts {
		attempt := &t.Attempts[i]
		if attempt.StartedAt.IsZero() {
			continue
		}
		a.Attempts++
		a.pending = append(a.pending, seconds(attempt.CreatedAt, attempt.StartedAt))
		if !hasStarted {
			a.waited = append(a.waited, seconds(t.CreatedAt, attempt.StartedAt))
		}
		hasStarted = true
		if t.State == task.Running && i == len(t.Attempts)-1 {
			a.CoreHours.Used += held(t, seconds(attempt.StartedAt, cmp.Or(attempt.EndedAt, l.now)))
		} else {
			a.addEnded(t, *attempt)
			last = attempt
		}
	}
	if last != nil && succeeded(t, *last) {
		a.successes = append(a.successes, measureOf(t, *last))
	} else if last != nil {
		a.failures = append(a.failures, measureOf(t, *last))
	}
}

func (l *Ledger) account(kind string) *account {
	if l.byKind[kind] == nil && len(l.kinds) >= MaxKinds {
		kind = Others
	}
	if l.byKind[kind] == nil {
		l.byKind[kind] = &account{Usage: task.Usage{Kind: kind, Counts: task.Counts{}}}
		l.kinds = append(l.kinds, l.byKind[kind])
	}
	return l.byKind[kind]
}

// addEnded accounts for an attempt that started and is over.
func (a *account) addEnded(t *task.Task, attempt task.Attempt) {
	m := measureOf(t, attempt)
	hours := held(t, m.ran)
	if succeeded(t, attempt) {
		used := hours * min(cmp.Or(m.cpusUsed, m.cpusAsked)/m.cpusAsked, 1)
		a.CoreHours.Used += used
		a.CoreHours.Idle += hours - used
		if m.memoryUsed == 0 && slices.ContainsFunc(t.Attempts, wasKilledForMemory) {
			m.memoryUsed = m.memoryAsked / memoryMargin // All that is known is that this much was enough.
		}
		a.memory.enough, a.time.enough = max(a.memory.enough, m.memoryUsed), max(a.time.enough, m.ran)
		return
	}
	a.CoreHours.Failed += hours
	switch attempt.Cause {
	case queue.CauseMemoryLimit:
		a.memory.killedAt(cmp.Or(m.memoryAsked, m.memoryUsed), t.State == task.Succeeded)
	case queue.CauseRunLimit:
		a.time.killedAt(cmp.Or(m.timeAsked, m.ran), t.State == task.Succeeded)
	}
}

func wasKilledForMemory(a task.Attempt) bool { return a.Cause == queue.CauseMemoryLimit }

// succeeded is for an attempt that is over. One whose history a restore has lost
// has neither a cause nor an exit code.
func succeeded(t *task.Task, a task.Attempt) bool {
	return a.Cause == "" && (t.State == task.Succeeded && a.Number == len(t.Attempts) || a.ExitCode != nil && *a.ExitCode == 0)
}

func measureOf(t *task.Task, a task.Attempt) measure {
	m := measure{ran: ran(a), timeAsked: float64(a.TimeLimit), memoryAsked: float64(a.Memory), cpusAsked: float64(max(t.CPUs, 1))}
	if share := t.HostShare().CPUs; share > 0 && share < t.CPUs {
		return m // Only its first host was measured.
	}
	m.memoryUsed = float64(a.PeakMemory)
	if m.ran > 0 {
		m.cpusUsed = a.CPUSeconds / m.ran
	}
	return m
}

// ran returns an attempt's seconds, or zero if its start or end is unknown.
func ran(a task.Attempt) float64 {
	if a.StartedAt.IsZero() {
		return 0
	}
	return seconds(a.StartedAt, a.EndedAt)
}

// seconds is never negative, though two hosts' clocks may differ.
func seconds(from, to time.Time) float64 { return max(to.Sub(from).Seconds(), 0) }

// held returns the core-hours of a task that runs for so many seconds.
func held(t *task.Task, seconds float64) float64 {
	return float64(max(t.CPUs, 1)) * seconds / time.Hour.Seconds()
}

// Report sums up all that was added.
func (l *Ledger) Report() task.UsageReport {
	report := task.UsageReport{Kinds: []task.Usage{}}
	total := account{Usage: task.Usage{Counts: task.Counts{}}}
	for _, a := range l.kinds {
		report.Kinds = append(report.Kinds, a.sumUp())
		total.absorb(a)
	}
	report.Total = total.sumUp()
	return report
}

// absorb adds another kind to a total, which has no needs of its own.
func (a *account) absorb(other *account) {
	for state, n := range other.Counts {
		a.Counts[state] += n
	}
	a.Attempts += other.Attempts
	a.waited, a.pending = append(a.waited, other.waited...), append(a.pending, other.pending...)
	a.successes = append(a.successes, other.typical()...)
	a.CoreHours.Used += other.CoreHours.Used
	a.CoreHours.Failed += other.CoreHours.Failed
	a.CoreHours.Replaced += other.CoreHours.Replaced
	a.CoreHours.Idle += other.CoreHours.Idle
}

// typical returns the attempts that show what the kind is like. Failures mostly
// end early, so they count only if there is nothing else.
func (a *account) typical() []measure {
	if len(a.successes) > 0 {
		return a.successes
	}
	return a.failures
}

func (a *account) sumUp() task.Usage {
	u, measures := a.Usage, a.typical()
	values := make([]float64, 0, len(measures))
	of := func(field func(measure) float64) *task.Spread {
		values = values[:0]
		for _, m := range measures {
			if v := field(m); v > 0 {
				values = append(values, v)
			}
		}
		return spread(values)
	}
	u.Tasks, u.Waited, u.Pending = u.Counts.Sum(), spread(a.waited), spread(a.pending)
	u.Ran = of(func(m measure) float64 { return m.ran })
	u.TimeAsked = of(func(m measure) float64 { return m.timeAsked })
	u.MemoryAsked = of(func(m measure) float64 { return m.memoryAsked })
	u.MemoryUsed = of(func(m measure) float64 { return m.memoryUsed })
	u.CPUsAsked = of(func(m measure) float64 { return m.cpusAsked })
	u.CPUsUsed = of(func(m measure) float64 { return m.cpusUsed })
	u.NextMemory, u.NextTimeLimit = a.memory.nextMemory(), a.time.nextTime()

	h := &u.CoreHours
	h.Wasted = h.Failed + h.Replaced + h.Idle
	h.Held = h.Used + h.Wasted
	for _, hours := range []*float64{&h.Held, &h.Used, &h.Wasted, &h.Failed, &h.Replaced, &h.Idle} {
		*hours = round(*hours)
	}
	return u
}

// spread sorts values. Of two middle ones it takes the lower, so that a median is
// a value that some task had.
func spread(values []float64) *task.Spread {
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	return &task.Spread{Median: round(values[(len(values)-1)/2]), Max: round(values[len(values)-1])}
}

// round keeps six decimals, which spares readers the noise of arithmetic.
func round(v float64) float64 {
	if v == math.Trunc(v) { // A count of bytes can be too large to scale exactly.
		return v
	}
	return math.Round(v*1e6) / 1e6
}
