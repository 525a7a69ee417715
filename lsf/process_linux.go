package lsf

import (
	"errors"
	"sync"
	"syscall"
)

// groupThatDiesWithUs gives a command a process group of its own, and no terminal.
// It takes a new session only to shed our terminal, since Linux may give each
// session a scheduling group, which slows a burst of bsubs.
func groupThatDiesWithUs() *syscall.SysProcAttr {
	newSession := mayHaveTerminal()
	return &syscall.SysProcAttr{Setsid: newSession, Setpgid: !newSession, Pdeathsig: syscall.SIGKILL}
}

var mayHaveTerminal = sync.OnceValue(func() bool {
	fd, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err == nil {
		_ = syscall.Close(fd)
	}
	return !errors.Is(err, syscall.ENXIO)
})
