package service

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

const (
	// RunTask is the hidden command that a job runs.
	RunTask = "run-task"
	// runnerLife is how long a copy is kept after it was replaced. A job that
	// still runs it dies if it goes.
	runnerLife = 90 * 24 * time.Hour
)

// runnerCommand returns what a job runs: a copy of this program in the shared
// directory. So compute nodes need nothing installed, and an upgrade does not
// pull the program from under a job.
func (s *service) runnerCommand(ctx context.Context, shared string) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program's path, which jobs must run: %w", err)
	}
	path, err := publishUnlessHung(ctx, self, filepath.Join(shared, fmt.Sprintf("runners-%d", os.Geteuid())))
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, hang.ErrHung):
		return nil, advice.Errorf("cannot use %s: %w", shared, err).Fix("start the service once it does")
	case err != nil:
		// Logged later: if the store cannot open either, that is the error to show.
		s.warnings = append(s.warnings, fmt.Errorf("cannot copy this program for compute nodes (%w), so they must have it at %s", err, self))
		path = self
	default:
		s.mend = (&runnerCopy{path: path, log: s.log}).mend
	}
	return append([]string{path, RunTask}, executorFlags(s.started.Standalone)...), nil
}

// runnerCopy is the copy of this program that jobs run.
type runnerCopy struct {
	path string
	log  logrus.FieldLogger
	// copying is held while the copy is made again.
	copying sync.Mutex
}

// mend makes the copy again if it has gone, as by a purge. It reads the running
// program, whose own file may have been upgraded since.
func (r *runnerCopy) mend() error {
	if unix.Access(r.path, unix.X_OK) == nil {
		return nil
	}
	r.copying.Lock()
	defer r.copying.Unlock()
	if unix.Access(r.path, unix.X_OK) == nil {
		return nil
	}
	source, err := os.Open("/proc/self/exe")
	if err == nil {
		defer func() { _ = source.Close() }()
		err = private.MakeDir(filepath.Dir(r.path))
	}
	if err == nil {
		err = private.WriteFile(r.path, source, 0o700, true)
	}
	if err != nil {
		return fmt.Errorf("cannot put back %s, which jobs run: %w", r.path, err)
	}
	r.log.Warnf("put back %s, which jobs run and which had gone", r.path)
	return nil
}

// publishUnlessHung gives up on a directory that does not answer. The copying
// itself may take as long as it needs, unless ctx ends.
func publishUnlessHung(ctx context.Context, program, dir string) (string, error) {
	_, err := hang.Call(ctx, hang.NewGuard(nil), func() (fs.FileInfo, error) { return os.Stat(dir) })
	if errors.Is(err, hang.ErrHung) {
		return "", err
	}
	var path string
	done := make(chan error, 1)
	go func() {
		var err error
		path, err = publish(program, dir)
		done <- err
	}()
	select {
	case err := <-done:
		return path, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// publish copies a program into dir under a name that follows from its content.
func publish(program, dir string) (string, error) {
	if err := private.MakeDir(dir); err != nil {
		return "", err
	}
	source, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	hash := sha256.New()
	size, err := io.Copy(hash, source)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, fmt.Sprintf("%s-%.6x", filepath.Base(program), hash.Sum(nil)))
	if info, err := os.Stat(path); err != nil || info.Size() != size {
		if err := private.WriteFile(path, io.NewSectionReader(source, 0, size), 0o700, true); err != nil {
			return "", err
		}
	}
	if err := unix.Access(path, unix.X_OK); err != nil {
		return "", fmt.Errorf("programs cannot run from %s: %w", dir, err)
	}
	if os.Chtimes(path, time.Time{}, time.Now()) == nil {
		removeReplaced(dir)
	}
	return path, nil
}

// removeReplaced does its best to remove each copy whose successor was taken
// into use more than runnerLife ago.
func removeReplaced(dir string) {
	entries, _ := os.ReadDir(dir)
	var copies []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for i := 1; i < len(copies) && time.Since(copies[i].ModTime()) > runnerLife; i++ {
		_ = os.Remove(filepath.Join(dir, copies[i-1].Name()))
	}
}
