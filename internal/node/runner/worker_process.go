package runner

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/internal/proctree"
	"github.com/lsf-dispatch/lsf-dispatch/internal/timerslack"
)

// leftoverPatience bounds the wait for killed processes, which a file system that hangs can keep alive.
const leftoverPatience = 10 * time.Second

// workerProcess is what a worker does as a process of its own, to which all
// orphans of its tasks fall. In a simulation it is nil, and does nothing.
type workerProcess struct {
	// echo gets the signal that the process sends to itself.
	echo chan os.Signal
}

func newWorkerProcess() *workerProcess {
	timerslack.Relax()
	p := &workerProcess{echo: make(chan os.Signal, 1)}
	signal.Notify(p.echo, syscall.SIGWINCH)
	return p
}

func (p *workerProcess) close() { signal.Stop(p.echo) }

// awaitSignals returns once the signals that have come to this process so far
// have reached their channel. They are handed on in the order of their numbers,
// and SIGWINCH has a higher one than any that ends a job.
func (p *workerProcess) awaitSignals() {
	if p == nil {
		return
	}
	for len(p.echo) > 0 {
		<-p.echo
	}
	if syscall.Kill(os.Getpid(), syscall.SIGWINCH) == nil {
		select {
		case <-p.echo:
		case <-time.After(time.Second): // Whoever started the job may have blocked it.
		}
	}
}

// signalTask signals every process of the present task.
func (p *workerProcess) signalTask(s syscall.Signal) {
	if p == nil {
		return
	}
	for _, pid := range proctree.Tree(os.Getpid())[1:] {
		_ = syscall.Kill(pid, s) // It may have ended by itself.
	}
}

// killLeftovers ends what a task has left running, so that it does not count against the next.
func (p *workerProcess) killLeftovers() {
	for began := time.Now(); p != nil && hasChildren() && time.Since(began) < leftoverPatience; {
		p.signalTask(syscall.SIGKILL)
		time.Sleep(time.Millisecond)
		for reaped := 1; reaped > 0; {
			reaped, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		}
	}
}

// hasChildren costs one system call, where a look into /proc costs dozens.
func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != unix.ECHILD
}
