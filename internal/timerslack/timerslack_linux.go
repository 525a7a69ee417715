package timerslack

import (
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const relaxed = time.Millisecond

// inherited is the slack, in nanoseconds, that commands must get. It is zero
// unless Relax has changed this process's.
var inherited atomic.Int64

// Relax lets every timer of this process be a millisecond late, if it can.
func Relax() {
	was, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil || time.Duration(was) >= relaxed {
		return
	}
	if _, _, errno := syscall.AllThreadsSyscall(syscall.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(relaxed), 0); errno == 0 {
		inherited.Store(int64(was))
	}
}

// Start starts a command as if [Relax] had not been called. A process takes its
// slack from the thread that starts it.
func Start(cmd *exec.Cmd) error {
	if inherited.Load() > 0 {
		undo := tightenThread()
		defer undo()
	}
	return cmd.Start()
}

// After is [time.After] as if [Relax] had not been called. It takes up a thread
// meanwhile, so it is for the short wait that a millisecond would dwarf.
func After(d time.Duration) <-chan time.Time {
	if inherited.Load() == 0 {
		return time.After(d)
	}
	over := make(chan time.Time, 1)
	go func() {
		undo := tightenThread()
		defer undo()
		for end := time.Now().Add(d); time.Now().Before(end); {
			left := unix.NsecToTimespec(int64(time.Until(end)))
			_ = unix.Nanosleep(&left, nil) // A signal may cut it short.
		}
		over <- time.Now()
	}()
	return over
}

// tightenThread keeps this goroutine on its thread, and gives that the inherited slack.
func tightenThread() (undo func()) {
	runtime.LockOSThread()
	setForThread(time.Duration(inherited.Load()))
	return func() {
		setForThread(relaxed)
		runtime.UnlockOSThread()
	}
}

func setForThread(slack time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // It has worked in Relax.
}
