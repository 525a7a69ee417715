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
	if slack := inherited.Load(); slack > 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		setForThread(time.Duration(slack))
		defer setForThread(relaxed)
	}
	return cmd.Start()
}

func setForThread(slack time.Duration) {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // It has worked in Relax.
}
