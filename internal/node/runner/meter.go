package runner

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/internal/proctree"
)

// Memory is sampled soon after a command's start, then ever less often.
const (
	firstSample   = 10 * time.Millisecond
	slowestSample = 250 * time.Millisecond
)

// Usage is what a task's processes have used, all together.
type Usage struct {
	// PeakMemory is the most bytes that they held in memory at one time. As in
	// the scheduler's figure, the runner counts, and a page that several
	// processes share counts for each.
	PeakMemory int64
	CPUTime    time.Duration
}

// Meter adds up the usage of commands that run one after another. The zero
// value is ready, and it is safe for concurrent use.
type Meter struct {
	// ownsProcess is set if every child of this process belongs to the task.
	ownsProcess bool

	mu    sync.Mutex
	usage Usage
}

// processMeter returns a meter for a process that runs nothing but the task. It
// makes this process the parent of the task's orphans, so that they count too.
func processMeter() *Meter {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Without it, orphans go unmeasured.
	return &Meter{ownsProcess: true}
}

// Usage returns the figures so far.
func (m *Meter) Usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

// Add counts what a command has used.
func (m *Meter) Add(u Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage = Usage{PeakMemory: max(m.usage.PeakMemory, u.PeakMemory), CPUTime: m.usage.CPUTime + u.CPUTime}
}

// Wait measures a started command until it ends, and returns how it did.
func (m *Meter) Wait(cmd *exec.Cmd) Result {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for interval := firstSample; ; interval = min(2*interval, slowestSample) {
		select {
		case <-time.After(interval):
			m.sample(cmd.Process.Pid)
		case err := <-ended:
			if cmd.ProcessState == nil {
				return failure(ExitSetup, "cannot wait for the command: %v", err)
			}
			if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
				m.addEnded(usage)
			}
			result := Result{ExitCode: cmd.ProcessState.ExitCode()}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				result.Signal = int(status.Signal())
				result.ExitCode = 128 + result.Signal
			}
			return result
		}
	}
}

func (m *Meter) sample(command int) {
	root := command
	if m.ownsProcess {
		root = os.Getpid()
	}
	m.Add(Usage{PeakMemory: proctree.Resident(root)})
	m.reapOrphans(command)
}

// reapOrphans counts and removes each child that has ended, but for the
// command, which os/exec waits for.
func (m *Meter) reapOrphans(command int) {
	if !m.ownsProcess || !hasChildren() {
		return
	}
	for _, child := range proctree.Children(os.Getpid()) {
		if child == command {
			continue
		}
		var usage syscall.Rusage
		if reaped, _ := syscall.Wait4(child, nil, syscall.WNOHANG, &usage); reaped == child {
			m.addEnded(&usage)
		}
	}
}

// addEnded counts a process and those that it waited for. The kernel knows the
// peak of the largest, however brief, which a sample may have missed.
func (m *Meter) addEnded(u *syscall.Rusage) {
	peak := u.Maxrss << 10
	// A child's figure begins at the runner's size, so only a greater one is its own.
	if runner := proctree.OwnResident(); m.ownsProcess && peak > runner {
		peak += runner
	}
	m.Add(Usage{PeakMemory: peak, CPUTime: time.Duration(u.Utime.Nano() + u.Stime.Nano())})
}
