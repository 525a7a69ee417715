package lsf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
)

// waitDelay bounds the wait for a killed process to end, and for an ended
// one's children to let go of its output.
const waitDelay = 2 * time.Second

// survivor is the error of a command that runs on. It is closed when that ends.
type survivor <-chan struct{}

func (survivor) Error() string { return "it could not be killed" }

// processRunner returns a Runner of real processes, found on the PATH in env.
func processRunner(env []string) Runner {
	path := jobenv.Get(env, "PATH")
	return func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
		program, err := lookPath(path, argv[0])
		if err != nil {
			return 0, err
		}
		cmd := exec.CommandContext(ctx, program, argv[1:]...)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, stdin, stdout, stderr
		// In a session of its own, sudo has no terminal on which to ask for a password.
		cmd.SysProcAttr = sessionThatDiesWithUs()
		// SIGTERM comes first because sudo passes it on, to a process that we may not signal.
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
		cmd.WaitDelay = waitDelay

		done := make(chan struct{})
		go func() {
			defer close(done)
			err = runProcess(ctx, cmd, slices.Contains(argv, "bsub"))
		}()
		select {
		case <-done:
		case <-ctx.Done():
			select {
			case <-done:
			case <-time.After(2 * waitDelay): // Some versions of sudo take no signal from their caller.
				return 0, fmt.Errorf("%w, and %w", context.Cause(ctx), survivor(done))
			}
		}
		switch {
		case errors.Is(err, errNotStarted):
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		case cmd.ProcessState != nil && cmd.ProcessState.Exited():
			return cmd.ProcessState.ExitCode(), nil
		}
		return 0, err
	}
}

func lookPath(path, name string) (string, error) {
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

// guardScript reads a process group, and kills it if its input then ends
// without another line, as it does when we die.
const guardScript = `read -r group && ! read -r _ && kill -s TERM -- "-$group" && { sleep 1; kill -s KILL -- "-$group"; }`

// runProcess runs cmd so that it does not outlive us. The kernel's signal on
// the death of a parent reaches neither through sudo nor the children of a
// site's wrapper script. Where a survivor could queue a job behind our
// successor's back, a guard process sees to those.
func runProcess(ctx context.Context, cmd *exec.Cmd, guarded bool) error {
	// The "parent" whose death sends the signal is the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	tell := io.Discard
	if guarded {
		guard := exec.Command("/bin/sh", "-c", guardScript)
		guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
		pipe, err := guard.StdinPipe()
		if err == nil {
			err = guard.Start()
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errNotStarted, err)
		}
		defer func() {
			_ = pipe.Close()
			_ = guard.Wait()
		}()
		tell = pipe
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: %w", errNotStarted, err)
	}
	// A guard that has been killed is no reason to fail the command.
	_, _ = fmt.Fprintln(tell, cmd.Process.Pid)
	err := cmd.Wait()
	if ctx.Err() != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Fails if SIGTERM left nothing.
	}
	_, _ = fmt.Fprintln(tell)
	return err
}
