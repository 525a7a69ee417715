package standalone

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

const (
	lockFile     = "queue.lock"
	databaseFile = "queue.db"
	walSuffix    = "-wal"
	walFile      = databaseFile + walSuffix
	sharedDir    = "shared"
	// lockPatience lets a service that has just been killed finish dying.
	lockPatience = time.Second
	// heartbeat is how often the holder's record is renewed.
	heartbeat = 10 * time.Second
)

// ErrHeld is wrapped by the error of Open if another service holds the store.
var ErrHeld = errors.New("another service holds it")

// hold makes the state directory private and takes it for this process.
func (s *Store) hold() (err error) {
	if err := makePrivate(s.opts.StateDir); err != nil {
		return err
	}
	if s.lock, err = takeLock(s.opts.StateDir, lockPatience); err != nil {
		return err
	}
	other, err := address.Exclusively(s.opts.StateDir, func() error {
		s.former, _ = address.Lookup(s.opts.StateDir)
		if err := checkHolder(s.opts.StateDir); err != nil {
			return err
		}
		return s.renew()
	})
	if other != "" {
		err = advice.Errorf("%w: one is starting on %s", ErrHeld, other).Fix("if that has just died, try again in %v", silenceBeforeTakeover)
	}
	if err != nil {
		_ = s.oust(err) // So that Close leaves the other's record alone.
		return err
	}
	removeCopies(s.opts.StateDir)
	if s.former.Host != "" && s.former.Host != address.Self().Host {
		if err := fence(s.opts.StateDir); err != nil { // A full disk must not keep users from their results.
			s.log.WithError(err).Warnf("cannot copy the database out of the reach of process %d on %s; make sure that has ended", s.former.PID, s.former.Host)
		}
	}
	return nil
}

func takeLock(dir string, patience time.Duration) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, patience/20)
	if err != nil && ctx.Err() == nil {
		return nil, advice.Errorf("cannot lock it: %w", err).Fix("choose a state directory on a file system with locks")
	}
	if locked {
		return lock, nil
	}
	if holder, known := address.Lookup(dir); known {
		return nil, fmt.Errorf("%w: process %d on %s", ErrHeld, holder.PID, holder.Host)
	}
	return nil, ErrHeld
}

// checkHolder refuses a directory that a service on another host holds. Some
// shared file systems are mounted with locks that hold on one host only.
func checkHolder(dir string) error {
	holder, known := address.Lookup(dir)
	if known && holder.Host != address.Self().Host && time.Since(holder.Seen).Abs() < silenceBeforeTakeover {
		return advice.Errorf("%w: process %d on %s", ErrHeld, holder.PID, holder.Host).Fix("if that has just died, try again in %v", silenceBeforeTakeover)
	}
	return nil
}

// makePrivate sees to it that dir exists and that only its owner can enter it,
// which is all that guards the socket and the stored environments.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if open, err := checkDir(dir); err != nil || !open {
		return err
	}
	return os.Chmod(dir, 0o700)
}

// checkDir refuses a directory that cannot be a state directory, and reports
// whether it has yet to be closed to others.
func checkDir(dir string) (open bool, err error) {
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return false, err
	case !private.Owns(info) || info.Mode()&fs.ModeSticky != 0:
		return false, advice.Errorf("the directory belongs to another user, or to all").Fix("choose one of your own")
	case info.Mode().Perm() == 0o700:
		return false, nil
	}
	entries, err := os.ReadDir(dir)
	ours := func(e fs.DirEntry) bool { return e.Name() == lockFile || e.Name() == databaseFile }
	other := func(e fs.DirEntry) bool { return e.Name() != sharedDir && e.Name() != "lost+found" }
	if !slices.ContainsFunc(entries, ours) && slices.ContainsFunc(entries, other) {
		// Such as a project's, from which a chmod would lock out the colleagues.
		return false, advice.Errorf("it must be private, and it holds files that others may need").Fix("choose a new directory, or chmod 700 this one")
	}
	return true, err
}

// oust has the service stop. Its database is abandoned: even closing it would
// write to it.
func (s *Store) oust(cause error) error {
	if s.ousted.CompareAndSwap(nil, new(fmt.Errorf("cannot go on with the queue in %s: %w", s.opts.StateDir, cause))) {
		close(s.mustStop)
	}
	return *s.ousted.Load()
}

// renew marks our hold on the state directory as fresh, unless a service on
// another host has taken over.
func (s *Store) renew() error {
	began, self := time.Now(), address.Self()
	holder, known := address.Lookup(s.opts.StateDir)
	if known && holder.Host != self.Host && holder != s.former {
		return s.oust(fmt.Errorf("%w: process %d on %s", ErrHeld, holder.PID, holder.Host))
	}
	if err := s.ousted.Load(); err != nil {
		return *err
	}
	record := address.Announce
	if holder.Host == self.Host && holder.PID == self.PID {
		record = address.Touch // Should we stand still just here, this leaves a successor's record as it is.
	}
	if err := record(s.opts.StateDir); err != nil { // A full disk must not keep users from their results.
		s.log.WithError(err).Debug("cannot record which host holds the state directory")
		return nil // The heartbeat stays overdue, since a standby would take it to be.
	}
	s.renewed.Store(began.UnixNano())
	return nil
}

// CheckHold fails once another service has taken the state directory over. Whoever
// keeps files there calls it before a write. It looks only if a heartbeat is overdue.
func (s *Store) CheckHold() error {
	if err := s.ousted.Load(); err != nil {
		return *err
	}
	if time.Since(time.Unix(0, s.renewed.Load())) < 2*heartbeat {
		return nil
	}
	return s.regain()
}

// regain is renew after a lapse, in which another service may have come and
// gone, or be coming at this moment.
func (s *Store) regain() error {
	s.regaining.Lock()
	defer s.regaining.Unlock()
	other, err := address.Exclusively(s.opts.StateDir, func() error {
		if found, _ := readStateMark(s.opts.StateDir); s.mark.Load() != nil && found.Session > s.mark.Load().Session {
			return s.oust(fmt.Errorf("%w, or has done so meanwhile", ErrHeld))
		}
		return s.renew()
	})
	if other != "" {
		return s.oust(fmt.Errorf("%w: one is starting on %s", ErrHeld, other))
	}
	return err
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
	if err := private.WriteFile(path, strings.NewReader(token+"\n"), 0o600, true); err != nil {
		return "", fmt.Errorf("cannot store the %s token: %w", name, err)
	}
	return token, nil
}
