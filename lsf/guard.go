package lsf

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"
)

// A guard is a process that kills a command's process group if we die first. The
// kernel's signal on the death of a parent reaches neither through sudo nor the
// children of a site's wrapper script.
type guard struct {
	cmd   *exec.Cmd
	input io.WriteCloser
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
		if g.watchNothing() == nil {
			return g, nil
		}
		g.dismiss() // It has been killed.
	default:
	}
	g := &guard{cmd: exec.Command("/bin/sh", "-c", guardScript)}
	g.cmd.Env, g.cmd.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	var err error
	if g.input, err = g.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return g, g.cmd.Start()
}

// giveBack offers a guard to the next command, and dismisses it if none comes.
func (idle idleGuards) giveBack(g *guard) {
	_ = g.watchNothing() // If it has been killed, take finds that out.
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

func (g *guard) watchNothing() error {
	_, err := fmt.Fprintln(g.input)
	return err
}

func (g *guard) dismiss() {
	_ = g.input.Close()
	_ = g.cmd.Wait()
}
