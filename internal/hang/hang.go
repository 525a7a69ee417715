// Package hang lets a program go on while a file system does not answer. A call
// to such a file system cannot be interrupted, so it is left behind.
package hang

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// alarm is how long a call may take before the file system counts as hung.
	alarm = 5 * time.Second
	// patience is how long a caller waits, so that a very slow one still gets
	// work done. stopPatience takes its place once the program is stopping.
	patience, stopPatience = 30 * time.Second, time.Second
	// trialPause is the time between the calls that are let through to a hung one.
	trialPause = 10 * time.Second
	// mostOverdue bounds the calls left behind, each of which holds a thread.
	mostOverdue = 200
)

// ErrHung is the error of a call that was not made, or was left behind. One that
// was left behind may still take effect.
var ErrHung = errors.New("the file system does not answer")

// Guard watches the calls to one file system. It is safe for concurrent use.
type Guard struct {
	stopping <-chan struct{}

	mu      sync.Mutex
	overdue int
	// nextTrial is zero unless the file system counts as hung.
	nextTrial time.Time
}

// NewGuard returns a Guard, whose callers stop waiting soon after stopping is closed.
func NewGuard(stopping <-chan struct{}) *Guard { return &Guard{stopping: stopping} }

// Hung reports whether a call is overdue, and none has returned since.
func (g *Guard) Hung() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.nextTrial.IsZero()
}

// Call returns what call does, or else [ErrHung] or the context's error. While
// the file system is hung it fails at once, but for a trial now and then.
func Call[T any](ctx context.Context, g *Guard, call func() (T, error)) (T, error) {
	return guard(ctx, g, true, call)
}

// CallLong is Call for work that can be slow on a sound file system, and so
// raises no alarm.
func CallLong[T any](ctx context.Context, g *Guard, call func() (T, error)) (T, error) {
	return guard(ctx, g, false, call)
}

func guard[T any](ctx context.Context, g *Guard, raisesAlarm bool, call func() (T, error)) (T, error) {
	var v, zero T
	var err error
	admitted, trial := g.admit()
	if !admitted {
		return zero, ErrHung
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		counted := make(chan struct{})
		timer := time.AfterFunc(alarm, func() {
			g.noteOverdue(raisesAlarm)
			close(counted)
		})
		v, err = call()
		if late := !timer.Stop(); late {
			<-counted
			g.noteAnswer(1)
		} else if trial {
			g.noteAnswer(0)
		}
	}()
	giveUp, stopping := time.NewTimer(patience), g.stopping
	defer giveUp.Stop()
	if trial {
		giveUp.Reset(stopPatience) // Nobody should wait long for what is likely to fail.
	}
	for {
		select {
		case <-done:
			return v, err
		case <-ctx.Done():
			return zero, ctx.Err()
		case <-giveUp.C:
			return zero, ErrHung
		case <-stopping:
			giveUp.Reset(stopPatience)
			stopping = nil
		}
	}
}

func (g *Guard) admit() (admitted, trial bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.overdue >= mostOverdue, time.Now().Before(g.nextTrial):
		return false, false
	case g.nextTrial.IsZero():
		return true, false
	}
	// The longer it hangs the rarer the trials, so that the threads last for a day.
	g.nextTrial = time.Now().Add(trialPause * time.Duration(1+g.overdue/2))
	return true, true
}

func (g *Guard) noteOverdue(raisesAlarm bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.overdue++
	if g.nextTrial.IsZero() && (raisesAlarm || g.overdue >= mostOverdue) {
		g.nextTrial = time.Now().Add(trialPause)
	}
}

// noteAnswer notes a sign of life, from that many overdue calls.
func (g *Guard) noteAnswer(overdue int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.overdue -= overdue
	g.nextTrial = time.Time{}
}
