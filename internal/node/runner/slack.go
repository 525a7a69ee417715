package runner

import (
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A thread's timer slack is how late Linux may wake it. While a worker is in a
// system call, Go's runtime has a thread wake every 20 µs to check on it. With
// commands of a millisecond that is a fifth of the worker's CPU time, and
// nothing in a worker needs a timer as exact as that.
const workerSlack = time.Millisecond

// inheritedSlack is the slack, in nanoseconds, that commands must get. It is zero
// unless relaxTimers has changed this process's.
var inheritedSlack atomic.Int64

// relaxTimers gives all threads of this process the slack of a worker, if it can.
func relaxTimers() {
	was, err := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	if err != nil {
		return
	}
	if _, _, errno := syscall.AllThreadsSyscall(syscall.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(workerSlack), 0); errno == 0 {
		inheritedSlack.Store(int64(was))
	}
}

// startWithInheritedSlack starts a command as if relaxTimers had not been called.
// A process takes its slack from the thread that starts it.
func startWithInheritedSlack(cmd *exec.Cmd) error {
	if slack := inheritedSlack.Load(); slack > 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		setThreadSlack(time.Duration(slack))
		defer setThreadSlack(workerSlack)
	}
	return cmd.Start()
}

func setThreadSlack(slack time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // It has worked in relaxTimers.
}
