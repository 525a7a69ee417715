// Package detached runs a shell command that outlives the process that started it.
// All there is to know of the command is in one directory, so another process can
// take over the waiting, and never needs to run it again to learn how it ended.
package detached

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The files in a command's directory. The lock is held by the shell that wraps the
// command and by nothing else, so while it is held that shell's id is still its own.
const (
	inputFile, outputFile, statusFile, lockFile = "input", "output", "status", "lock"

	// wrapper is run with the status file, the umask and the command's words.
	wrapper = `status=$1 mask=$2; shift 2; (umask "$mask"; exec "$@" 3>&-); echo $? >"$status"`
)

const (
	// maxOutput is the size at which the output so far is thrown away.
	maxOutput = 16 << 20
	// outputKept is how much of its end an Outcome has.
	outputKept = 2 << 10
	// lookInterval is the time between looks at a command.
	lookInterval = 50 * time.Millisecond
)

// Command is what to run.
type Command struct {
	// Text is for the shell.
	Text  string
	Dir   string
	Env   []string
	Umask int
	Input []byte
}

// Outcome is how a command ended. With neither an ExitCode nor TimedOut, it was
// lost: it never began, or was killed with the shell around it.
type Outcome struct {
	ExitCode *int
	TimedOut bool
	// Output is the end of both its streams.
	Output string
}

// Shell returns the path of bash or, if there is none, of sh.
func Shell() (string, error) {
	if path, err := exec.LookPath("bash"); err == nil {
		return path, nil
	}
	return exec.LookPath("/bin/sh")
}

// Start starts a command, whose files go into the empty directory home.
func Start(home string, c Command) error {
	shell, err := Shell()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(home, inputFile), c.Input, 0o600); err != nil {
		return err
	}
	var files [3]*os.File
	for i, name := range []string{inputFile, outputFile, lockFile} {
		if files[i], err = os.OpenFile(filepath.Join(home, name), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return err
		}
		defer func() { _ = files[i].Close() }()
	}
	input, output, lock := files[0], files[1], files[2]
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("cannot lock %s: %w", lock.Name(), err)
	}
	cmd := exec.Command("/bin/sh", "-c", wrapper, "sh", filepath.Join(home, statusFile), fmt.Sprintf("%03o", c.Umask), shell, "-c", c.Text)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = c.Dir, c.Env, &syscall.SysProcAttr{Setsid: true}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = input, output, output, []*os.File{lock}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // It only reaps the shell, which may outlive this process.
	// Without this line the command cannot be killed at its deadline, but it runs.
	_, _ = fmt.Fprintln(lock, cmd.Process.Pid, hostName())
	return nil
}

func hostName() string {
	name, _ := os.Hostname()
	return name
}

// Await waits for the command in home to end, and kills its process group at the
// deadline. It fails only if ctx ends, and then the command runs on.
func Await(ctx context.Context, home string, deadline time.Time) (o Outcome, err error) {
	for isAlive(home) && !o.TimedOut {
		if o.TimedOut = !time.Now().Before(deadline); o.TimedOut {
			kill(home)
		}
		if info, err := os.Stat(filepath.Join(home, outputFile)); err == nil && info.Size() > maxOutput {
			_ = os.Truncate(filepath.Join(home, outputFile), 0) // It is tried again at the next look.
		}
		select {
		case <-ctx.Done():
			return Outcome{}, ctx.Err()
		case <-time.After(lookInterval):
		}
	}
	status, _ := os.ReadFile(filepath.Join(home, statusFile)) // There is none if it was lost.
	if code, err := strconv.Atoi(strings.TrimSpace(string(status))); err == nil {
		o.ExitCode, o.TimedOut = &code, false
	}
	o.Output = endOf(filepath.Join(home, outputFile))
	return o, nil
}

// isAlive takes any doubt for life, so that a command is never thought lost while it runs.
func isAlive(home string) bool {
	lock, err := os.OpenFile(filepath.Join(home, lockFile), os.O_RDWR, 0)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer func() { _ = lock.Close() }()
	// A shared lock, since a child that another goroutine is starting may inherit it for a moment.
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// kill ends the command's process group, if that is on this host.
func kill(home string) {
	text, _ := os.ReadFile(filepath.Join(home, lockFile))
	var pid int
	var host string
	if _, err := fmt.Sscan(string(text), &pid, &host); err == nil && pid > 1 && host == hostName() {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // It may just have ended.
	}
}

// endOf returns the last bytes of a file as text, or "" if it cannot be read.
func endOf(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	_, _ = f.Seek(-outputKept, io.SeekEnd) // A shorter file is read from its start.
	end, _ := io.ReadAll(io.LimitReader(f, outputKept))
	return strings.ToValidUTF8(strings.TrimSpace(string(end)), "\uFFFD")
}
