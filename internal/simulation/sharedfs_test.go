package simulation

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
)

// sharedFS is a real directory that lags, fills, hangs and is purged.
type sharedFS struct {
	mu sync.Mutex
	// lag is how long the service's host takes to see a file that a node has made.
	lag                  time.Duration
	visibleAt            map[string]time.Time
	fullUntil, hungUntil time.Time
	// troubles holds when it was full or hung, and purges when it was purged.
	troubles []span
	purges   []time.Time
}

func (f *sharedFS) fill(d time.Duration) { f.trouble(&f.fullUntil, d) }
func (f *sharedFS) hang(d time.Duration) { f.trouble(&f.hungUntil, d) }

func (f *sharedFS) trouble(until *time.Time, d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if end := time.Now().Add(d); end.After(*until) {
		*until, f.troubles = end, append(f.troubles, span{time.Now(), end})
	}
}

// purge removes all that is in a directory.
func (f *sharedFS) purge(dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.purges = append(f.purges, time.Now())
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
	}
}

func (f *sharedFS) purgedDuring(s span) bool {
	return slices.ContainsFunc(f.purges, func(t time.Time) bool { return !t.Before(s.from) && !t.After(s.to) })
}

// soundDuring reports whether all that was written in a span of time was kept.
func (f *sharedFS) soundDuring(s span) bool {
	overlaps := func(trouble span) bool { return trouble.from.Before(s.to) && trouble.to.After(s.from) }
	return !f.purgedDuring(s) && !slices.ContainsFunc(f.troubles, overlaps)
}

// mount is one process's view of a sharedFS.
type mount struct {
	*sharedFS
	// alive ends with the process, which can then do nothing more.
	alive  context.Context
	onNode bool
	disk   runner.Disk
}

// enter waits out a hang, and returns the error that the call is to have, if any.
func (m mount) enter(path string, writes bool) error {
	for m.alive.Err() == nil {
		m.mu.Lock()
		hung, full, hidden := time.Until(m.hungUntil), time.Now().Before(m.fullUntil), m.hides(path)
		if hung <= 0 && writes && !full && m.onNode {
			m.visibleAt[path] = time.Now().Add(m.lag)
		}
		m.mu.Unlock()
		switch {
		case hung > 0:
			sleep(m.alive, hung)
		case writes && full:
			return &fs.PathError{Op: "write", Path: path, Err: syscall.EDQUOT}
		case !writes && hidden:
			return fs.ErrNotExist
		default:
			return nil
		}
	}
	return fs.ErrNotExist
}

func (m mount) hides(path string) bool {
	return path != "" && !m.onNode && time.Now().Before(m.visibleAt[path])
}

func (m mount) ReadFile(path string) ([]byte, error) {
	if err := m.enter(path, false); err != nil {
		return nil, err
	}
	return m.disk.ReadFile(path)
}

func (m mount) Lstat(path string) (fs.FileInfo, error) {
	if err := m.enter(path, false); err != nil {
		return nil, err
	}
	return m.disk.Lstat(path)
}

func (m mount) ReadDir(path string) ([]fs.DirEntry, error) {
	if err := m.enter("", false); err != nil {
		return nil, err
	}
	entries, err := m.disk.ReadDir(path)
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return m.hides(filepath.Join(path, e.Name())) }), err
}

func (m mount) WriteFile(path string, data []byte, _ bool) error {
	if err := m.enter(path, true); err != nil {
		return err
	}
	return m.disk.WriteFile(path, data, false)
}

func (m mount) Create(path string, _ bool) error {
	_, absent := m.disk.Lstat(path)
	if err := m.enter(path, absent != nil); err != nil {
		return err
	}
	return m.disk.Create(path, false)
}

// Append leaves half of the data on a disk that is full.
func (m mount) Append(path string, data []byte, _ bool) error {
	err := m.enter("", true)
	if errors.Is(err, syscall.EDQUOT) {
		_ = m.disk.Append(path, data[:len(data)/2], false)
	}
	if err != nil {
		return err
	}
	return m.disk.Append(path, data, false)
}

func (m mount) ReadPart(path string, offset, most int64) ([]byte, error) {
	if err := m.enter("", false); err != nil {
		return nil, err
	}
	return m.disk.ReadPart(path, offset, most)
}

// MakeDir asks the server, so a file that this host does not see yet is in its way.
func (m mount) MakeDir(path string) error {
	_, absent := m.disk.Lstat(path)
	if err := m.enter("", absent != nil); err != nil {
		return err
	}
	return m.disk.MakeDir(path)
}

func (m mount) Remove(path string) error {
	if err := m.enter("", false); err != nil {
		return err
	}
	return m.disk.Remove(path)
}
