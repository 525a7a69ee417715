package standalone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
)

// guardedFS is the shared file system behind a guard, so that a hang stops only
// the work that needs it.
type guardedFS struct {
	files runner.FS
	guard *hang.Guard
}

func guarded[T any](g *hang.Guard, path string, call func() (T, error)) (T, error) {
	v, err := hang.Call(context.Background(), g, call)
	return v, naming(path, err)
}

// naming adds a path to the guard's error, as the file system does to its own.
func naming(path string, err error) error {
	if errors.Is(err, hang.ErrHung) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

func (g guardedFS) do(path string, call func() error) error {
	_, err := guarded(g.guard, path, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

func (g guardedFS) ReadFile(path string) ([]byte, error) {
	return guarded(g.guard, path, func() ([]byte, error) { return g.files.ReadFile(path) })
}

func (g guardedFS) WriteFile(path string, data []byte, sync bool) error {
	return g.do(path, func() error { return g.files.WriteFile(path, data, sync) })
}

func (g guardedFS) Create(path string, sync bool) error {
	return g.do(path, func() error { return g.files.Create(path, sync) })
}

func (g guardedFS) Append(path string, data []byte, sync bool) error {
	return g.do(path, func() error { return g.files.Append(path, data, sync) })
}

func (g guardedFS) ReadPart(path string, offset, most int64) ([]byte, error) {
	return guarded(g.guard, path, func() ([]byte, error) { return g.files.ReadPart(path, offset, most) })
}

func (g guardedFS) MakeDir(path string) error {
	return g.do(path, func() error { return g.files.MakeDir(path) })
}

func (g guardedFS) Lstat(path string) (fs.FileInfo, error) {
	return guarded(g.guard, path, func() (fs.FileInfo, error) { return g.files.Lstat(path) })
}

func (g guardedFS) ReadDir(path string) ([]fs.DirEntry, error) {
	return guarded(g.guard, path, func() ([]fs.DirEntry, error) { return g.files.ReadDir(path) })
}

func (g guardedFS) Remove(path string) error {
	_, err := hang.CallLong(context.Background(), g.guard, func() (struct{}, error) { return struct{}{}, g.files.Remove(path) })
	return naming(path, err)
}

// tendShared puts back what a purge has taken from the shared directory, and
// finds out whether jobs can use it.
func (s *Store) tendShared(context.Context) error {
	err := s.mendShared()
	if err == nil {
		err = s.renewSharedMark()
	}
	s.sharedErr.Store(&err)
	return err
}

// mendShared puts back what every job needs, so that none is sent to die for lack of it.
func (s *Store) mendShared() error {
	if s.opts.Mend == nil {
		return nil
	}
	_, err := hang.CallLong(context.Background(), s.guard, func() (struct{}, error) { return struct{}{}, s.opts.Mend() })
	return naming(s.opts.SharedDir, err)
}

// Problems returns the troubles of the store's own, which the dispatcher may
// meet late or never.
func (s *Store) Problems() (problems []dispatch.Explanation) {
	problem := func(sentence, quote, help string) {
		problems = append(problems, dispatch.Explanation{
			Reason: dispatch.ReasonUpstreamDown, Sentence: sentence, Quote: quote, Help: help, NeedsPerson: true,
		})
	}
	if err := s.sharedErr.Load(); s.guard.Hung() {
		problem("The shared directory "+s.opts.SharedDir+" does not answer, so no task starts and no result is read.", "",
			"Check its file system. The work goes on by itself once that is back.")
	} else if err != nil && *err != nil && !errors.Is(*err, hang.ErrHung) {
		problem("The shared directory cannot be used.", (*err).Error(), "Check its file system and your quota there.")
	}
	if err := s.recentDamage(); err != nil {
		problem("The queue's database cannot be used.", err.Error(), "")
	}
	return problems
}

// WithProblems puts the store's problems ahead of the dispatcher's, and in the
// place of those that have the same reason, being their cause.
func WithProblems(dispatchers, stores []dispatch.Explanation) []dispatch.Explanation {
	all := append([]dispatch.Explanation{}, stores...)
	for _, problem := range dispatchers {
		if len(stores) == 0 || problem.Reason != dispatch.ReasonUpstreamDown {
			all = append(all, problem)
		}
	}
	return all
}
