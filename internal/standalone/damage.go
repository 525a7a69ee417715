package standalone

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// This file is about what can happen to the database while it is open.

const (
	// reopenPause is the least time between two tries to open the database anew.
	reopenPause = time.Second
	// damageMemory is how long a failure that opening anew did not cure counts as a problem.
	damageMemory = time.Minute
)

// damage is a failure of the database that shows no fault of the caller's.
type damage struct {
	err error
	at  time.Time
}

// isDamage reports whether SQLite cannot use its file. On NFS that is so of a
// sound file, too, from the loss of its lock until it is opened again.
func isDamage(err error) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	const primaryCode = 0xff
	return ok && slices.Contains([]int{sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}, failure.Code()&primaryCode)
}

func damaged(err error) error {
	return advice.Errorf("%s is damaged, or its file system is failing: %w", databaseFile, err).
		Fix("if this lasts, check the disk and your quota; %s", restoreHint)
}

// noteFailure has the next turn open the database anew, if err calls for that.
// It is for the caller whose turn it is.
func (s *Store) noteFailure(err error) error {
	if !isDamage(err) {
		return err
	}
	s.suspect = true
	if time.Since(s.reopened) < damageMemory {
		s.damage.Store(&damage{damaged(err), time.Now()})
	}
	return damaged(err)
}

func (s *Store) recentDamage() error {
	if d := s.damage.Load(); d != nil && time.Since(d.at) < damageMemory {
		return d.err
	}
	return nil
}

// checkDatabase sees to it that the open file is usable, and is still the state
// directory's. It is for the caller whose turn it is.
func (s *Store) checkDatabase() error {
	if s.db != nil {
		err := s.db.checkIdentity()
		if errors.Is(err, errReplaced) {
			return s.oust(advice.Errorf("%w", err).Fix("start the service again, which checks what is there now"))
		}
		s.suspect = s.suspect || err != nil
	}
	if !s.suspect || s.db != nil && time.Since(s.reopened) < reopenPause {
		return nil
	}
	if time.Since(s.reopened) >= reopenPause {
		s.reopened = time.Now()
		if err := s.reopen(); err != nil {
			s.damage.Store(&damage{err, time.Now()})
		}
	}
	if s.suspect {
		return s.recentDamage()
	}
	return nil
}

var errReplaced = errors.New(databaseFile + " has been moved, removed or written over")

// checkIdentity returns errReplaced, or else any error in reading the file.
func (db *database) checkIdentity() error {
	info, err := os.Stat(db.file.Name())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, db.info) {
		return errReplaced
	} else if err != nil {
		return err
	}
	h, err := readHeader(db.file)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	} else if err != nil || h.format == 0 || h.session < db.session {
		return errReplaced
	} else if h.session > db.session+1 { // One more is ours, if the disk was full at the start.
		return errReplaced
	}
	return nil
}

// reopen takes the state directory's lock anew and opens the database anew,
// unless another service has had either meanwhile.
func (s *Store) reopen() error {
	if err := s.regain(); err != nil {
		return err
	}
	_ = s.lock.Unlock() // If it is lost, this fails.
	lock, err := takeLock(s.opts.StateDir, lockPatience/5)
	if errors.Is(err, ErrHeld) {
		return s.oust(err)
	} else if err != nil {
		return err
	}
	s.lock = lock
	s.closeFiles()
	if err := checkFile(s.opts.StateDir, *s.mark.Load()); err != nil {
		return err
	}
	db, err := openDatabase(filepath.Join(s.opts.StateDir, databaseFile), s.opts.Volatile)
	if err != nil {
		return err
	}
	var found mark
	if err := (&tx{database: db}).position(&found); err != nil {
		return errors.Join(damaged(err), db.close())
	}
	if s.db = db; found.Revision != s.mark.Load().Revision {
		return s.oust(advice.Errorf("%s has changed while it could not be read", databaseFile).Fix("start the service again"))
	}
	s.suspect = false
	s.log.Warnf("opened %s anew after it failed, as it does when NFS loses a lock", databaseFile)
	return nil
}

// closeFiles closes what has failed, and so has no use for their errors.
func (s *Store) closeFiles() {
	if s.db != nil {
		_ = s.db.close()
	}
	if s.markFile != nil {
		_ = s.markFile.Close()
	}
	s.db, s.markFile = nil, nil
}
