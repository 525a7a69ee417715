package standalone

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

const (
	lockFile     = "queue.lock"
	databaseFile = "queue.db"
	// lockPatience lets a service that has just been killed finish dying.
	lockPatience = time.Second
	// heartbeat is how often the holder's record is renewed.
	heartbeat = 10 * time.Second
)

// ErrHeld is wrapped by the error of Open if another service holds the store.
var ErrHeld = errors.New("another service holds it")

// hold makes dir private and takes it for this process.
func hold(dir string, log logrus.FieldLogger) (*flock.Flock, error) {
	if err := makePrivate(dir); err != nil {
		return nil, err
	}
	lock, err := takeLock(dir, lockPatience)
	if err != nil {
		return nil, err
	}
	if err := address.Announce(dir); err != nil { // A full disk must not keep users from their results.
		log.WithError(err).Warn("cannot record which host holds the state directory")
	}
	return lock, nil
}

func takeLock(dir string, patience time.Duration) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, patience/20)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("cannot lock it: %w; choose a state directory on a file system with locks", err)
	}
	holder, known := address.Lookup(dir)
	switch {
	case !locked && known:
		return nil, fmt.Errorf("%w: process %d on %s", ErrHeld, holder.PID, holder.Host)
	case !locked:
		return nil, ErrHeld
	case known && holder.Host != address.Self().Host && time.Since(holder.Seen).Abs() < 3*heartbeat:
		// Some shared file systems are mounted with locks that hold on one host only.
		_ = lock.Unlock()
		return nil, fmt.Errorf("%w: process %d on %s; if that has just died, try again in %v",
			ErrHeld, holder.PID, holder.Host, 3*heartbeat)
	}
	return lock, nil
}

// makePrivate sees to it that dir exists and that only its owner can enter it,
// which is all that guards the socket and the stored environments.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err := checkOwner(info); err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func checkOwner(dir fs.FileInfo) error {
	stat, ok := dir.Sys().(*syscall.Stat_t)
	if ok && int(stat.Uid) != os.Geteuid() || dir.Mode()&fs.ModeSticky != 0 {
		return errors.New("the directory belongs to another user, or to all; choose one of your own")
	}
	return nil
}

// Token returns the secret in the state directory's file NAME.token, which it
// makes up the first time.
func (s *Store) Token(name string) (string, error) {
	path := filepath.Join(s.opts.StateDir, name+".token")
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("cannot read the %s token: %w", name, err)
	}
	if token := strings.TrimSpace(string(data)); token != "" {
		return token, nil
	}
	token := rand.Text()
	if err := os.WriteFile(path+".new", []byte(token+"\n"), 0o600); err != nil {
		return "", fmt.Errorf("cannot store the %s token: %w", name, err)
	}
	return token, os.Rename(path+".new", path)
}
