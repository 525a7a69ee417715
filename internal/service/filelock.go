package service

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

const stateDirFix = "set StateDir, or --state-dir, to a directory that the service can write to"

// A ClusterLock lets one dispatcher of a cluster act at a time.
type ClusterLock interface {
	// Hold waits for the lock and calls work, with a context that ends if the
	// lock is lost. It then waits for the lock again, until ctx ends.
	Hold(ctx context.Context, work func(context.Context) error) error
	// Try reports whether the lock is free.
	Try(ctx context.Context) (free bool, err error)
}

// A FileLock is the cluster lock where there is no database. The kernel frees it
// when its holder dies.
type FileLock struct {
	Path string
	// period is the time between two tries, and between two checks that the
	// file has not been deleted, which would let another lock a new one.
	period time.Duration
	log    logrus.FieldLogger
}

func (l FileLock) Try(context.Context) (bool, error) {
	lock, err := l.take()
	if lock == nil {
		return false, err
	}
	return true, lock.Close()
}

// take returns nil if another holds the lock.
func (l FileLock) take() (*flock.Flock, error) {
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(l.Path, flock.SetFlag(os.O_CREATE|os.O_RDWR))
	taken := false
	err := os.MkdirAll(filepath.Dir(l.Path), 0o700)
	if err == nil {
		taken, err = lock.TryLock()
	}
	if err != nil {
		return nil, advice.Errorf("cannot lock %s: %w", l.Path, err).Fix("%s", stateDirFix)
	}
	if !taken {
		return nil, nil
	}
	return lock, nil
}

func (l FileLock) Hold(ctx context.Context, work func(context.Context) error) error {
	ticker := time.NewTicker(l.period)
	defer ticker.Stop()
	for waiting := false; ; {
		lock, err := l.take()
		switch {
		case err != nil:
			return err
		case lock != nil:
			l.log.WithField("File", l.Path).Info("took the cluster lock")
			if err := l.hold(ctx, lock, ticker.C, work); !errors.Is(err, errLockDeleted) {
				return err
			}
			l.log.WithField("File", l.Path).Warn(errLockDeleted)
			waiting = false
		case !waiting:
			l.log.WithField("File", l.Path).Info("standing by: another dispatcher holds the cluster lock")
			waiting = true
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

var errLockDeleted = errors.New("the lock file was deleted; dispatching stops until the lock is back")

func (l FileLock) hold(ctx context.Context, lock *flock.Flock, ticks <-chan time.Time, work func(context.Context) error) error {
	defer func() { _ = lock.Close() }()
	held, err := lock.Stat()
	if err != nil {
		return errLockDeleted
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	for {
		select {
		case err := <-done:
			return err
		case <-ticks:
		}
		if now, err := os.Stat(l.Path); errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(held, now) {
			cancel()
			return errors.Join(errLockDeleted, <-done)
		}
	}
}
