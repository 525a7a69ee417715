package standalone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Restored is what [Restore] has done.
type Restored struct {
	Counts task.Counts
	// Adopted counts the tasks with an attempt under way that the database did not
	// know of. Doubtful counts those that it has failed, since they have run and
	// their results are lost. Lost counts the tasks of which only files are left.
	Adopted, Doubtful, Lost int
	// SetAside is the directory that has the files that were replaced, if any were.
	SetAside string
}

// Restore makes a queue that no service holds fit to be served from a database
// that is not the latest: the file backup, or if that is "" the one in place. It
// calls decided before it changes what a service would act on.
func Restore(ctx context.Context, o Options, backup string, decided func() error) (done Restored, err error) {
	s, err := newStore(o)
	if err != nil {
		return done, err
	}
	defer func() {
		if err = errors.Join(err, s.Close()); err != nil {
			err = fmt.Errorf("cannot restore the queue in %s: %w", s.opts.StateDir, err)
		}
	}()
	if err := s.hold(); err != nil {
		return done, err
	}
	if done.SetAside, err = s.install(backup); err != nil {
		return done, err
	}
	if err := s.load(true); err != nil {
		return done, err
	}
	// Until the end, a service must refuse the database as it does a backup.
	session := s.db.session
	if err := s.db.setSession(backupSession); err != nil {
		return done, err
	}
	if err := decided(); err != nil {
		return done, err
	}
	if err := s.completeLeftovers(ctx); err != nil {
		return done, err
	}
	if err := s.catchUpWithFiles(ctx, &done); err != nil {
		return done, err
	}
	if err := s.completeLeftovers(ctx); err != nil {
		return done, err
	}
	if err := s.db.setSession(session); err != nil {
		return done, err
	}
	done.Counts, err = read(ctx, s, func(t *tx) (task.Counts, error) { return t.tally(query{scope: scopeAll, states: task.States()}) })
	return done, err
}

// install checks a copy of the database that is to be used, and only then puts
// it in place. It returns where it has moved the files that were there.
func (s *Store) install(backup string) (setAside string, err error) {
	path := filepath.Join(s.opts.StateDir, databaseFile)
	source, withLog := backup, true
	if backup == "" {
		// If only the database was put back, the log beside it is of a later one.
		m, _ := readStateMark(s.opts.StateDir)
		source, withLog = path, checkFile(s.opts.StateDir, m) == nil
	}
	defer removeCopies(s.opts.StateDir)
	checked := filepath.Join(s.opts.StateDir, strings.ReplaceAll(copyPattern, "*", "restored"))
	if err := copyFile(source, checked); err != nil {
		return "", err
	}
	if withLog {
		if err := copyFile(source+walSuffix, checked+walSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	if err := verify(checked); err != nil {
		return "", fmt.Errorf("cannot use %s: %s", source, strings.ReplaceAll(err.Error(), checked, "it"))
	}
	for _, name := range []string{walFile, databaseFile} {
		from := filepath.Join(s.opts.StateDir, name)
		if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if setAside == "" {
			if setAside, err = os.MkdirTemp(s.opts.StateDir, "replaced-"+now().Format("20060102-")); err != nil {
				return "", err
			}
		}
		if err := os.Rename(from, filepath.Join(setAside, name)); err != nil {
			return "", err
		}
	}
	return setAside, os.Rename(checked, path)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return cmp.Or(err, target.Sync(), target.Close())
}

// verify reads all of a database, and leaves it marked as a backup, with no log.
func verify(path string) error {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return errors.New("it is empty")
	}
	db, err := openDatabase(path, false)
	if err != nil {
		return err
	}
	verdict, err := queryOne[string](db, `PRAGMA quick_check(1)`)
	if err == nil && verdict != "ok" {
		err = fmt.Errorf("it is damaged: %s", verdict)
	}
	if _, notOurs := queryOne[int64](db, `SELECT next_seq FROM store`); err == nil && notOurs != nil {
		err = errors.New("it is not a queue's database")
	}
	if err == nil {
		err = db.setSession(backupSession)
	}
	return errors.Join(err, db.close())
}

// catchUpWithFiles tells the database of the attempts that have left files in
// the shared directory, so that none is made again and no number is used twice.
func (s *Store) catchUpWithFiles(ctx context.Context, done *Restored) error {
	if err := s.catchUpWithWorkers(ctx, done); err != nil {
		return err
	}
	root := filepath.Join(s.shared.Path, "tasks")
	groups, err := s.shared.FS.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, group := range groups {
		var tasks []fs.DirEntry
		if err == nil && group.IsDir() && group.Name() != runner.WorkersGroup {
			tasks, err = s.shared.FS.ReadDir(filepath.Join(root, group.Name()))
		}
		for _, dir := range tasks {
			if id, zipped := strings.CutSuffix(dir.Name(), zipSuffix); err == nil && (dir.IsDir() || zipped) {
				err = s.catchUpWith(ctx, id, done)
			}
		}
	}
	return err
}

func (s *Store) catchUpWith(ctx context.Context, id string, done *Restored) error {
	r, err := s.Upstream().peek(ctx, id)
	if err != nil || r != nil && (r.state == task.Succeeded || r.state == task.Retired) {
		return err
	} else if r == nil {
		done.Lost++
		return nil
	}
	files, err := s.taskFiles(id)
	if err != nil {
		return err
	}
	latest := runner.Ref{Task: id, Attempt: latestAttempt(files)}
	known := latest.Attempt <= len(r.Attempts)
	if known && (latest.Attempt < len(r.Attempts) || !held(r.state)) {
		return nil
	}
	// An attempt keeps its order until the service has stored its end.
	over, err := s.shared.Purged(latest)
	if err != nil {
		return err
	}
	if known { // It was under way at the backup.
		if !over {
			return nil
		}
		// If its order was merely purged, its records still tell.
		if err := s.opts.Launcher.look(ctx, s, []runner.Ref{latest}); err != nil {
			return err
		}
		if r, err = s.Upstream().peek(ctx, id); err != nil || !held(r.state) || r.Result != nil {
			return err
		}
	}
	if over {
		done.Doubtful++
	} else {
		done.Adopted++
	}
	var started time.Time
	for _, f := range files {
		if over && f.Name() == filepath.Base(s.shared.File(latest, "claim")) && f.Mode().IsRegular() {
			started = f.ModTime().UTC()
		}
	}
	return commitOnly(ctx, s, func(t *tx) error {
		r, err := t.find(id)
		if err != nil {
			return err
		}
		r.skipToAttempt(latest.Attempt, over)
		r.attempt().StartedAt, r.attempt().EndedAt = started, started // Commands show no output of one that never started.
		return t.save(r)
	})
}

// latestAttempt returns the highest number among the files of a task's attempts.
func latestAttempt(files []fs.FileInfo) (latest int) {
	for _, file := range files {
		number, kind, _ := strings.Cut(file.Name(), ".")
		if n, err := strconv.Atoi(number); err == nil && (kind == "order" || kind == "claim") {
			latest = max(latest, n)
		}
	}
	return latest
}

// skipToAttempt adds the attempts that the database has lost. The last is either
// over, with an unknown result, or the dispatcher's to follow.
func (r *record) skipToAttempt(number int, over bool) {
	const lost = "What became of it was lost when the queue was restored."
	asked := r.asked()
	r.reopen()
	r.progress = progress{Attempts: r.Attempts, Memory: r.Memory, TimeLimit: r.TimeLimit, packing: r.packing, limited: r.limited, pausing: r.pausing, superseded: r.superseded}
	for len(r.Attempts) < number {
		if len(r.Attempts) > 0 && r.attempt().Sentence == "" {
			r.attempt().Sentence = lost
		}
		r.Attempts = append(r.Attempts, task.Attempt{Number: len(r.Attempts) + 1, Memory: asked.Memory, TimeLimit: asked.TimeLimit, CreatedAt: now()})
	}
	r.state = task.Submitted
	if over {
		r.attempt().Sentence = lost
		r.end(task.Failed, dispatch.Explanation{
			Reason: dispatch.ReasonJobEnded, NeedsPerson: true,
			Sentence: "It was tried after the backup that the queue was restored from, and its result is lost.",
			Help:     "It may have succeeded: look at its output, and retry it if it must run again.",
		})
	}
}
