package standalone

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// load opens the database of a state directory that is held, unless an accident
// makes it unsafe to serve.
func (s *Store) load(restoring bool) (err error) {
	f := surroundings{restoring: restoring, host: address.Self().Host, now: now()}
	if f.state, err = readStateMark(s.opts.StateDir); err != nil {
		return err
	}
	if err := checkFile(s.opts.StateDir, f.state); err != nil && !restoring {
		return err
	}
	if s.db, err = openDatabase(filepath.Join(s.opts.StateDir, databaseFile), s.opts.Volatile); err != nil {
		return err
	}
	if err := s.db.migrate(); err != nil {
		return err
	}
	if s.ids, err = loadNamer(s.db, s.opts.ID); err != nil {
		return err
	}
	s.shared = runner.Dir{
		Path: filepath.Join(s.opts.SharedDir, s.ids.store),
		FS:   guardedFS{cmp.Or[runner.FS](s.opts.FS, runner.Disk{}), s.guard},
	}
	t := &tx{database: s.db}
	if err := s.survey(t, &f); err != nil {
		return err
	}
	if err := f.judge(); err != nil {
		return err
	}
	if err := s.shared.Create(); err != nil {
		return err
	}
	if err := s.beginSession(t, f); err != nil {
		return err
	}
	if s.ids.gaps, err = queryRows(s.db, func(g *gap) []any { return []any{&g.first, &g.last} }, `SELECT first, last FROM gaps`); err != nil {
		return err
	}
	if err := s.crew.load(&tx{database: s.db, ids: s.ids}); err != nil {
		return err
	}
	return s.loadCalls(t)
}

// checkFile refuses a database by what shows without opening it.
func checkFile(stateDir string, m mark) error {
	f, err := os.Open(filepath.Join(stateDir, databaseFile))
	if errors.Is(err, fs.ErrNotExist) {
		return judgeFile(nil, header{}, m)
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	h, err := readHeader(f)
	if err != nil {
		return err
	}
	return judgeFile(info, h, m)
}

// survey fills in what the database and the shared file system show.
func (s *Store) survey(t *tx, f *surroundings) (err error) {
	f.database.Session, f.database.Inode, f.sharedDir = s.db.session, s.db.inode(), s.shared.Path
	if f.held, err = t.total(task.Submitted, task.Running); err != nil {
		return err
	}
	if err := cmp.Or(t.position(&f.database), t.scanRow(`SELECT shared_dir FROM store`, nil, &f.formerDir)); err != nil {
		return err
	}
	if f.shared, err = s.readSharedMark(); err != nil {
		return err
	}
	present, err := s.statShared(f.sharedDir)
	if err != nil {
		return err
	}
	f.sharedExists = present != nil
	if f.formerDir == f.sharedDir {
		f.formerDir = ""
	}
	if f.formerDir != "" {
		// A file system that is gone for good may answer with any error.
		former, _ := s.statShared(f.formerDir)
		tasks, _ := s.statShared(filepath.Join(f.formerDir, "tasks"))
		f.formerExists, f.formerHasTasks = former != nil, tasks != nil
		if f.sharedExists && f.formerExists && os.SameFile(former, present) {
			f.formerDir, f.formerExists = "", false
		}
	}
	if s.holdsCopy(f.shared.StateDir) {
		f.original = f.shared.StateDir
	}
	return nil
}

// statShared follows links, and returns nil for a directory that is not there.
func (s *Store) statShared(dir string) (fs.FileInfo, error) {
	info, err := s.shared.FS.Lstat(dir)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		info, err = s.shared.FS.Lstat(dir + "/.")
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// holdsCopy reports whether another state directory has this same queue.
func (s *Store) holdsCopy(dir string) bool {
	if dir == "" || dir == s.opts.StateDir {
		return false
	}
	copied, _ := guarded(s.guard, dir, func() (bool, error) {
		m, _ := readStateMark(dir)
		_, err := os.Stat(filepath.Join(dir, databaseFile))
		// Our own directory by another path has the record that we have just left.
		holder, _ := address.Lookup(dir)
		ours, _ := address.Lookup(s.opts.StateDir)
		return m.Store == s.ids.store && err == nil && holder != ours, nil
	})
	return copied
}

// beginSession marks the queue as this service's.
func (s *Store) beginSession(t *tx, f surroundings) error {
	if f.mayHaveLostIDs() {
		if err := t.skipLostIDs(f.state, f.shared); err != nil {
			return err
		}
	}
	if err := t.exec(`UPDATE store SET shared_dir = ?1 WHERE shared_dir != ?1`, s.shared.Path); err != nil {
		return err
	}
	err := s.db.setSession(max(s.db.session, f.state.Session, f.shared.Session)%math.MaxInt32 + 1)
	if err != nil && f.restoring {
		return err
	} else if err != nil { // A full disk must not keep users from their results.
		s.log.WithError(err).Warn("cannot record this start in the database")
	}
	m := mark{Session: s.db.session, Inode: s.db.inode()}
	if err := t.position(&m); err != nil {
		return err
	}
	s.setMark(m)
	s.formerShared = f.shared
	_ = s.writeSharedMark(now()) // Run tries again, and reports a failure.
	return nil
}

// gap is a stretch of sequence numbers that this queue will never use.
type gap struct{ first, last int64 }

// skipLostIDs moves the queue past all that the marks tell of. They may lag, or
// be lost too, so ids move far further, and by chance: the same copy may be put
// back twice.
func (t *tx) skipLostIDs(marks ...mark) error {
	const leap = 1 << 24
	var now mark
	if err := t.position(&now); err != nil {
		return err
	}
	next := now
	for _, m := range marks {
		if m.Store == now.Store {
			next.Revision, next.NextSeq, next.LastBatch = max(next.Revision, m.Revision), max(next.NextSeq, m.NextSeq), max(next.LastBatch, m.LastBatch)
		}
	}
	next.NextSeq += leap + rand.Int64N(4*leap)
	err := t.exec(`BEGIN`)
	for _, statement := range []struct {
		text string
		args []any
	}{
		{`INSERT INTO gaps (first, last) VALUES (?, ?)`, []any{now.NextSeq, next.NextSeq - 1}},
		{`UPDATE store SET next_seq = ?, revision = ?`, []any{next.NextSeq, next.Revision + 1}},
		{`DELETE FROM sqlite_sequence WHERE name = 'batches'`, nil},
		{`INSERT INTO sqlite_sequence (name, seq) VALUES ('batches', ?)`, []any{next.LastBatch}},
		{`COMMIT`, nil},
	} {
		if err == nil {
			err = t.exec(statement.text, statement.args...)
		}
	}
	return err
}
