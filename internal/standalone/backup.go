package standalone

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"modernc.org/sqlite"
)

const (
	// backupPages is how much of the database is copied in one turn.
	backupPages = 1000
	// copyPattern names the state directory's copies of the database, which last
	// only while they are being made.
	copyPattern = ".copy-*"
)

// Backup writes the database as it is at one moment, while all other work goes
// on. What it writes holds the tasks' environments.
func (s *Store) Backup(ctx context.Context, w io.Writer) error {
	return backUp(s.opts.StateDir, w, func(work func(*database) error) error {
		_, err := read(context.WithoutCancel(ctx), s, func(t *tx) (struct{}, error) { return struct{}{}, work(t.database) })
		return cmp.Or(err, ctx.Err())
	})
}

// BackupStopped is Backup for a queue that no service holds. It leaves the
// queue in its format. If a service does hold it, the error wraps [ErrHeld].
func BackupStopped(stateDir string, w io.Writer) error {
	path := filepath.Join(stateDir, databaseFile)
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return fmt.Errorf("there is no queue in %s", stateDir)
	}
	lock, err := takeLock(stateDir, lockPatience/5)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	m, err := readStateMark(stateDir)
	if err = cmp.Or(err, checkHolder(stateDir), checkFile(stateDir, m)); err != nil {
		return err
	}
	db, err := openDatabase(path, false)
	if err != nil {
		return err
	}
	return errors.Join(backUp(stateDir, w, func(work func(*database) error) error { return work(db) }), db.close())
}

// IsBackup reports whether path is a file that Backup has written.
func IsBackup(path string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may be a pipe.
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	h, _ := readHeader(f)
	return h.session == backupSession
}

// backUp copies a database in turns, by way of a file in dir.
func backUp(dir string, w io.Writer, inTurn func(func(*database) error) error) error {
	file, err := os.CreateTemp(dir, copyPattern)
	if err != nil {
		return fmt.Errorf("cannot make a backup: %w", err)
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	var backup *sqlite.Backup
	defer func() { _ = inTurn(func(db *database) error { return db.endBackup(backup) }) }() // Unless it has ended.
	for more := true; more; {
		err := inTurn(func(db *database) (err error) {
			if backup == nil {
				backup, err = db.beginBackup(file.Name())
			} else if !db.backups[backup] {
				err = errors.New("the database was closed meanwhile")
			}
			if err == nil {
				more, err = backup.Step(backupPages)
			}
			if err == nil && !more {
				err = db.endBackup(backup)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot make a backup, which needs room for a second %s in %s: %w", databaseFile, dir, err)
		}
	}
	session := backupSession
	if _, err := file.WriteAt(binary.BigEndian.AppendUint32(nil, uint32(session)), sessionOffset); err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}

// beginBackup starts SQLite's own kind of copy, which it keeps up to date with
// what is committed between the steps.
func (db *database) beginBackup(path string) (backup *sqlite.Backup, err error) {
	to := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=journal_mode(OFF)&_pragma=synchronous(OFF)"}
	err = db.conn.Raw(func(conn any) (err error) {
		backup, err = conn.(interface {
			NewBackup(string) (*sqlite.Backup, error)
		}).NewBackup(to.String())
		return err
	})
	if err == nil {
		db.backups[backup] = true
	}
	return backup, err
}

func (db *database) endBackup(backup *sqlite.Backup) error {
	if !db.backups[backup] {
		return nil
	}
	delete(db.backups, backup)
	return backup.Finish()
}

// removeCopies removes what a killed backup or restore has left.
func removeCopies(stateDir string) {
	entries, _ := os.ReadDir(stateDir)
	for _, entry := range entries {
		if isCopy, _ := filepath.Match(copyPattern, entry.Name()); isCopy {
			_ = os.Remove(filepath.Join(stateDir, entry.Name()))
		}
	}
}
