package lsf_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
	"gopkg.in/check.v1"
)

// newTerminal returns the end of a pseudo-terminal that a program would have.
func newTerminal(c *check.C) (terminal *os.File, closeBoth func()) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	c.Assert(err, check.IsNil)
	c.Assert(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0), check.IsNil)
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	c.Assert(err, check.IsNil)
	terminal, err = os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|syscall.O_NOCTTY, 0)
	c.Assert(err, check.IsNil)
	return terminal, func() { _, _ = terminal.Close(), master.Close() }
}

func (*Suite) TestBsubHasNoTerminalAndDiesWithUsWhetherOrNotWeHaveOne(c *check.C) {
	terminal, closeBoth := newTerminal(c)
	defer closeBoth()
	for _, haveOne := range []bool{true, false} {
		dir := commands(c, map[string]string{"bsub": "cat >/dev/null; (: </dev/tty) 2>/dev/null && : >had-terminal; " + wrapper})
		service := exec.Command(os.Args[0])
		service.Env = append(service.Environ(), "SUBMIT_AND_HANG="+dir)
		service.Stdin, service.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: haveOne}
		ended := watchPipe(c, dir, func() { c.Assert(service.Start(), check.IsNil) })
		c.Check(service.Process.Kill(), check.IsNil)
		c.Check(service.Wait(), check.ErrorMatches, "signal: killed")
		ended()
		_, err := os.Stat(filepath.Join(dir, "had-terminal"))
		c.Check(os.IsNotExist(err), check.Equals, true, check.Commentf("the service has a terminal: %v", haveOne))
	}
}
