package runner

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// caught holds the signals that the runner outlives. It passes none on: the
// scheduler signals every process of a job, so the command has had its own.
var caught = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGXCPU,
}

// meansStop reports whether a signal asks a job to end. SIGUSR1 does not:
// people send it to ask a program how far it is.
func meansStop(s os.Signal) bool { return s != syscall.SIGUSR1 }

// A scheduler signals a job's processes one by one, so a command can catch its
// signal and exit before the runner has had its own. The runner therefore
// lingers. It does so in steps, so that one stall cannot use up the whole time.
const (
	lingerStep  = 50 * time.Millisecond
	lingerSteps = 4
	// leastLingerStep is the shortest that a timer can keep.
	leastLingerStep = time.Millisecond
	// maxOverload bounds how many times longer it lingers on a busy host.
	maxOverload = 15
)

// lingerStep returns the length of a step on this host, at present.
func (m *Meter) lingerStep() time.Duration {
	if !m.ownsProcess { // A simulation must not depend on this host's load.
		return lingerStep
	}
	return lingerStep * time.Duration(overload())
}

// overload returns how many processes want each of this host's processors, and
// at least one. The scheduler's daemon waits its turn among them between two signals.
func overload() int {
	var info unix.Sysinfo_t
	cpus, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*") // All, not only the job's.
	if unix.Sysinfo(&info) != nil || len(cpus) == 0 {
		return 1
	}
	load := int(info.Loads[0] >> unix.SI_LOAD_SHIFT)
	return min(max(load/len(cpus), 1), maxOverload)
}

// Stop tells of the first signal that asked the job to end.
type Stop struct {
	Signal int       `json:"signal"`
	At     time.Time `json:"at"`
	// PeakMemory is the task's peak until then.
	PeakMemory int64 `json:"peak_memory,omitempty"`
}

// listener notes the signals that come to a job while its command runs.
type listener struct {
	// passed carries them on to an executor, which begins no further step.
	passed  chan os.Signal
	stopped chan struct{}
	done    chan struct{}
	wg      sync.WaitGroup

	// These may be read once finish has returned.
	interrupted bool
	stop        *Stop
}

// listen calls onStop at the first signal that asks the job to end.
func listen(signals <-chan os.Signal, meter *Meter, onStop func(Stop)) *listener {
	l := &listener{passed: make(chan os.Signal, len(caught)), stopped: make(chan struct{}), done: make(chan struct{})}
	note := func(s os.Signal) {
		l.interrupted = true
		l.pass(s)
		if l.stop == nil && meansStop(s) {
			number, _ := s.(syscall.Signal)
			l.stop = &Stop{Signal: int(number), At: time.Now().UTC(), PeakMemory: meter.Usage().PeakMemory}
			close(l.stopped)
			onStop(*l.stop)
		}
	}
	l.wg.Go(func() {
		for {
			select {
			case s := <-signals:
				note(s)
			case <-l.done:
				for len(signals) > 0 {
					note(<-signals)
				}
				return
			}
		}
	})
	return l
}

// pass tells the executor of a signal.
func (l *listener) pass(s os.Signal) {
	select {
	case l.passed <- s:
	default:
	}
}

// finish waits for a signal that may be on its way, and then stops listening.
func (l *listener) finish(step time.Duration) {
	for i := 0; i < lingerSteps && step >= leastLingerStep; i++ {
		select {
		case <-l.stopped:
		case <-time.After(step):
		}
	}
	close(l.done)
	l.wg.Wait()
}
