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
	"github.com/lsf-dispatch/lsf-dispatch/internal/timerslack"
)

// waitDelay bounds the wait for a killed process to end, and for an ended
// one's children to let go of its output.
const waitDelay = 2 * time.Second

// survivor is the error of a command that runs on. It is closed when that ends.
type survivor <-chan struct{}

func (survivor) Error() string { return "it could not be killed" }

// processRunner returns a Runner of real processes, found on the PATH in env.
func processRunner(env []string) Runner {
	path, guards := jobenv.Get(env, "PATH"), make(idleGuards)
	return func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
		program, err := lookPath(path, argv[0])
		if err != nil {
			return 0, err
		}
		cmd := exec.CommandContext(ctx, program, argv[1:]...)
		cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, stdin, stdout, stderr
		// Without a terminal, sudo cannot ask for a password.
		cmd.SysProcAttr = groupThatDiesWithUs()
		// SIGTERM comes first because sudo passes it on, to a process that we may not signal.
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
		cmd.WaitDelay = waitDelay

		done := make(chan struct{})
		go func() {
			defer close(done)
			err = runProcess(ctx, cmd, guards, slices.Contains(argv, "bsub"))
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

// runProcess runs cmd so that it does not outlive us. A bsub that survived could
// queue a job behind our successor's back, so it also gets a guard.
func runProcess(ctx context.Context, cmd *exec.Cmd, guards idleGuards, isBsub bool) error {
	// The "parent" whose death sends the signal is the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	watch := func(int) {}
	if isBsub {
		g, err := guards.take()
		if err != nil {
			return fmt.Errorf("%w: %w", errNotStarted, err)
		}
		defer guards.giveBack(g)
		watch = g.watch
	}
	if err := timerslack.Start(cmd); err != nil {
		return fmt.Errorf("%w: %w", errNotStarted, err)
	}
	watch(cmd.Process.Pid)
	err := cmd.Wait()
	if ctx.Err() != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Fails if SIGTERM left nothing.
	}
	return err
}
