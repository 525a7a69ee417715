package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/proctree"
	"golang.org/x/sys/unix"
)

// sweepGrace is how long a process that was left behind has after SIGTERM.
const sweepGrace = 3 * time.Second

// run runs command beside a cluster. This process adopts every orphan, so none
// escapes the sweep. The cluster has a process of its own, so that it cleans up
// even if this one is killed.
func run(flags, command []string) (exit int, err error) {
	runtime.LockOSThread() // Pdeathsig fires when the thread that started a child ends.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return exitNoCluster, fmt.Errorf("cannot adopt orphans: %w", err)
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup, the command must ignore it too.
		signal.Notify(signals, syscall.SIGHUP)
	}
	s := &supervisor{exits: make(chan os.Signal, 1), children: map[int]*child{}}
	signal.Notify(s.exits, syscall.SIGCHLD)

	cluster, bin, err := s.startCluster(flags)
	if err != nil {
		return exitNoCluster, err
	}
	defer func() {
		s.sweep(cluster)
		cluster.signal(syscall.SIGTERM)
		s.wait(cluster, nil)
		s.sweep(cluster)
		err = errors.Join(err, os.RemoveAll(filepath.Dir(bin)))
	}()

	if err := os.Setenv("LSF_ENVDIR", filepath.Dir(bin)); err != nil {
		return exitCannotRun, err
	}
	if err := os.Setenv("PATH", strings.TrimSuffix(bin+":"+os.Getenv("PATH"), ":")); err != nil {
		return exitCannotRun, err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
	main, err := s.start(cmd, false)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound, fmt.Errorf("%s: command not found", command[0])
	} else if err != nil {
		return exitCannotRun, err
	}
	s.wait(main, signals)
	if main.status.Signaled() {
		return 128 + int(main.status.Signal()), nil
	}
	return main.status.ExitStatus(), nil
}

// supervisor reaps all the children of this process, started or adopted.
type supervisor struct {
	exits    chan os.Signal
	children map[int]*child // Those not yet reaped that it has met.
}

type child struct {
	pid    int
	ended  bool
	status syscall.WaitStatus
}

// signal cannot hit a stranger, as an id is not reused until it is reaped.
func (c *child) signal(sig syscall.Signal) {
	if !c.ended {
		_ = syscall.Kill(c.pid, sig)
	}
}

func (s *supervisor) start(cmd *exec.Cmd, ownGroup bool) (*child, error) {
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup, Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{pid: cmd.Process.Pid}
	s.children[c.pid] = c
	return c, nil
}

// startCluster keeps it out of the terminal's group, so that it outlasts ^C.
func (s *supervisor) startCluster(flags []string) (cluster *child, bin string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	cmd := exec.Command(self, append([]string{"serve"}, flags...)...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, "", err
	}
	if cluster, err = s.start(cmd, true); err != nil {
		return nil, "", err
	}
	if bin, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		s.wait(cluster, nil)
		return nil, "", errors.New("the cluster did not start")
	}
	return cluster, strings.TrimSuffix(bin, "\n"), nil
}

func (s *supervisor) reap() {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if c := s.children[pid]; c != nil {
			c.ended, c.status = true, status
			delete(s.children, pid)
		}
	}
}

// wait returns when c has ended, and passes signals to it until then.
func (s *supervisor) wait(c *child, signals <-chan os.Signal) {
	for s.reap(); !c.ended; s.reap() {
		select {
		case <-s.exits:
		case sig := <-signals:
			if !typed(sig) {
				c.signal(sig.(syscall.Signal))
			}
		}
	}
}

// typed reports whether sig seems to come from the terminal, which has then
// sent it to the command as well.
func typed(sig os.Signal) bool {
	foreground, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return (sig == syscall.SIGINT || sig == syscall.SIGQUIT) && err == nil && foreground == syscall.Getpgrp()
}

// sweep ends every child but one, and then the children that they leave. It
// gives up on a process that outlasts SIGKILL.
func (s *supervisor) sweep(spared *child) {
	began := time.Now()
	for left := true; left && time.Since(began) < 3*sweepGrace; s.reap() {
		left = false
		for _, pid := range proctree.Children(os.Getpid()) {
			c := s.children[pid]
			switch {
			case c == spared:
				continue
			case c == nil:
				c = &child{pid: pid}
				s.children[pid] = c
				c.signal(syscall.SIGTERM)
			case time.Since(began) > sweepGrace:
				c.signal(syscall.SIGKILL)
			}
			left = true
		}
		if left {
			select {
			case <-s.exits:
			case <-time.After(50 * time.Millisecond):
			}
		}
	}
}
