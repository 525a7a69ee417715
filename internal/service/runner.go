package service

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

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
func (s *service) runnerCommand(shared string) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program's path, which jobs must run: %w", err)
	}
	path, err := publish(self, filepath.Join(shared, fmt.Sprintf("runners-%d", os.Geteuid())))
	if err != nil {
		// Logged later: if the store cannot open either, that is the error to show.
		s.warnings = append(s.warnings, fmt.Errorf("cannot copy this program for compute nodes (%w), so they must have it at %s", err, self))
		path = self
	}
	return append([]string{path, RunTask}, executorFlags(s.started.Standalone)...), nil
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
