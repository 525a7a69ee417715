package lsf

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A guard is a process that kills a command's process group if we die first. The
// kernel's signal on the death of a parent reaches neither through sudo nor the
// children of a site's wrapper script.
type guard struct {
	cmd   *exec.Cmd
	input *os.File
}

// guardScript reads lines, each of which names a process group or none. When its
// input ends, as it does when we die, it kills the group on the last line.
const guardScript = `while read -r line; do group=$line; done
[ -n "$group" ] && kill -s TERM -- "-$group" && { sleep 1; kill -s KILL -- "-$group"; }`

// guardIdleTime is how long a guard waits for another command. A new one for
// each would make a burst of bsubs a tenth slower.
const guardIdleTime = 250 * time.Millisecond

// idleGuards offers the guards that wait for another command.
type idleGuards chan *guard

// take returns an idle guard, or else a new one.
func (idle idleGuards) take() (*guard, error) {
	select {
	case g := <-idle:
		if !g.wasKilled() {
			return g, nil
		}
		g.dismiss()
	default:
	}
	return startGuard()
}

func startGuard() (*guard, error) {
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stdin.Close() }()
	cmd := exec.Command("/bin/sh", "-c", guardScript)
	cmd.Env, cmd.Stdin, cmd.SysProcAttr = []string{}, stdin, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		_ = input.Close()
		return nil, err
	}
	return &guard{cmd, input}, nil
}

// giveBack offers a guard to the next command, and dismisses it if none comes.
func (idle idleGuards) giveBack(g *guard) {
	g.watchNothing()
	go func() {
		select {
		case idle <- g:
		case <-time.After(guardIdleTime):
			g.dismiss()
		}
	}()
}

func (g *guard) watch(group int) {
	_, _ = fmt.Fprintln(g.input, group) // A guard that has been killed is no reason to fail the command.
}

func (g *guard) watchNothing() {
	_, _ = fmt.Fprintln(g.input) // If it has been killed, take finds that out.
}

// wasKilled reports whether nobody reads the input any more. A write would tell
// that too, but would wake the guard just as a bsub is to start.
func (g *guard) wasKilled() bool {
	input := []unix.PollFd{{Fd: int32(g.input.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(input, 0)
	return err != nil || input[0].Revents != unix.POLLOUT
}

func (g *guard) dismiss() {
	_ = g.input.Close()
	_ = g.cmd.Wait()
}
