package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// site is a stopped queue with a past, to which an accident is about to happen.
type site struct {
	c    *check.C
	root string
	Options
	// ids are of a task that has succeeded, and of one that was queued when
	// "early" was copied and has been taken since.
	ids []string
}

// newSite leaves copies of the state directory in "early", from the first
// session, and in "crashed", from the end of the second.
func newSite(c *check.C, withJob bool) *site {
	s := &site{c: c, root: c.MkDir()}
	s.Options = Options{StateDir: s.path("state"), SharedDir: s.path("scratch"), ID: "abc123", Launcher: ThroughRunner{Command: []string{"run"}}, Volatile: true}
	withStore(c, s.Options, func(f *fixture) {
		s.ids = f.addAll(task.Request{}, task.Request{})
		f.run(s.ids[0], runner.Result{})
	})
	s.copy("state", "early")
	withStore(c, s.Options, func(f *fixture) {
		s.copy("state", "midway")
		if withJob {
			f.take(s.ids[1])
		} else {
			f.run(s.ids[1], runner.Result{})
		}
		s.copy("state", "crashed")
	})
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.root, name) }
func (s *site) ok(err error)            { s.c.Assert(err, check.IsNil) }
func (s *site) copy(from, to string)    { s.ok(os.CopyFS(s.path(to), os.DirFS(s.path(from)))) }
func (s *site) move(from, to string)    { s.ok(os.Rename(s.path(from), s.path(to))) }
func (s *site) remove(name string)      { s.ok(os.RemoveAll(s.path(name))) }
func (s *site) link(to, name string)    { s.ok(os.Symlink(s.path(to), s.path(name))) }

// overwrite does as cp does, and keeps the target's inode.
func (s *site) overwrite(from, to string) {
	data, err := os.ReadFile(s.path(from))
	s.ok(err)
	s.ok(os.WriteFile(s.path(to), data, 0o600))
}

func (s *site) crash()   { putBack(s.c, s.path("crashed"), s.StateDir) }
func (s *site) restore() { s.restoreFrom("") }

func (s *site) restoreFrom(backup string) Restored {
	done, err := Restore(ctx, s.Options, backup, func() error { return nil })
	s.ok(err)
	return done
}

func (s *site) backUp(name string) {
	var backup bytes.Buffer
	s.ok(BackupStopped(s.StateDir, &backup))
	s.ok(os.WriteFile(s.path(name), backup.Bytes(), 0o600))
}

// The rows of the table in docs/queue-care.md. Each refusal's way out is tried.
func (*Suite) TestAccidentsAreSurvivedOrRefusedWithAWayOut(c *check.C) {
	const older = "queue.db is older than the queue was, .* run `restore` .*"
	fromBackup := func(s *site) { s.restoreFrom(s.path("early/queue.db")) }
	for name, tc := range map[string]struct {
		withJob  bool
		accident func(*site)
		refusal  string
		wayOut   func(*site)
	}{
		"kill -9":                               {true, (*site).crash, "", nil},
		"state directory moved":                 {true, func(s *site) { s.move("state", "new"); s.StateDir = s.path("new") }, "", nil},
		"state directory known by another path": {true, func(s *site) { s.link("state", "new"); s.StateDir = s.path("new") }, "", nil},
		"state directory copied": {
			false, func(s *site) { s.copy("state", "new"); s.StateDir = s.path("new") },
			"it is a copy of the queue in .*/state, .*", func(s *site) { s.move("state", "old") },
		},
		"state directory put back whole": {true, func(s *site) { putBack(c, s.path("early"), s.StateDir) }, older, (*site).restore},
		"old database":                   {true, func(s *site) { s.overwrite("early/queue.db", "state/queue.db") }, older, (*site).restore},
		"old database of the same session": {
			true, func(s *site) { s.overwrite("midway/queue.db", "state/queue.db") }, older, (*site).restore,
		},
		"old database under a newer log": {
			true, func(s *site) { s.crash(); s.overwrite("early/queue.db", "state/queue.db") }, older, (*site).restore,
		},
		"log removed after a crash": {
			true, func(s *site) { s.crash(); s.remove("state/queue.db-wal"); s.remove("scratch/abc123/queue.mark") }, older, (*site).restore,
		},
		"backup copied into place": {
			false, func(s *site) { s.backUp("backup"); s.overwrite("backup", "state/queue.db") }, "queue.db is a backup, .*", (*site).restore,
		},
		"database removed": {false, func(s *site) { s.remove("state/queue.db") }, "queue.db is missing or empty, .*", fromBackup},
		"database emptied": {
			false, func(s *site) { s.crash(); s.ok(os.Truncate(s.path("state/queue.db"), 0)) }, "queue.db is missing or empty, .*", fromBackup,
		},
		"database cut short": {
			false, func(s *site) { s.ok(os.Truncate(s.path("state/queue.db"), 8192)) }, "queue.db is damaged, .*`restore FILE`.*", fromBackup,
		},
		"another queue's database": {
			false, func(s *site) {
				for range 3 {
					withStore(c, Options{StateDir: s.path("other")}, func(*fixture) {})
				}
				s.move("state/queue.db", "ours")
				s.move("other/queue.db", "state/queue.db")
			}, ".* queue abc123 was here; .*|its tasks' files .*", func(s *site) { s.move("ours", "state/queue.db") },
		},
		"marks removed": {true, func(s *site) { s.remove("state/queue.mark"); s.remove("scratch/abc123/queue.mark") }, "", nil},
		"-config forgotten": {
			true, func(s *site) { s.SharedDir = "" },
			"its tasks' files are in .*/scratch, .*; use the -config that .*", func(s *site) { s.SharedDir = s.path("scratch") },
		},
		"shared directory copied": {
			false, func(s *site) { s.copy("scratch", "new"); s.SharedDir = s.path("new") },
			"its tasks' files are in .*/scratch, .*", func(s *site) { s.remove("scratch") },
		},
		"shared directory moved": {false, func(s *site) { s.move("scratch", "new"); s.SharedDir = s.path("new") }, "", nil},
		"shared directory moved under a job": {
			true, func(s *site) { s.move("scratch", "new"); s.SharedDir = s.path("new") },
			"it has jobs that write to .*/scratch/abc123, .*", func(s *site) { s.link("new", "scratch") },
		},
		"shared directory purged":         {false, func(s *site) { s.remove("scratch") }, "", nil},
		"shared directory purged in part": {true, func(s *site) { s.remove("scratch/abc123/spool"); s.remove("scratch/abc123/tasks") }, "", nil},
		"shared directory not mounted": {
			true, func(s *site) { s.move("scratch", "away") }, "it has jobs, and their files are not in .*", func(s *site) { s.move("away", "scratch") },
		},
		"shared directory purged under a job": {true, func(s *site) { s.remove("scratch") }, "it has jobs, .*", (*site).restore},
	} {
		c.Log(name)
		s := newSite(c, tc.withJob)
		if tc.accident(s); tc.refusal != "" {
			for range 2 { // A refusal changes nothing, and so does not wear off.
				store, err := Open(s.Options)
				c.Assert(err, check.ErrorMatches, "cannot open the queue in [^:]*: ("+tc.refusal+")")
				c.Check(store, check.IsNil)
			}
			tc.wayOut(s)
		}
		withStore(c, s.Options, func(f *fixture) {
			f.is(f.task(s.ids[0]).State, len(f.task(s.ids[1]).Attempts))(task.Succeeded, 1)
			id := f.add(task.Request{})
			f.run(id, runner.Result{})
			f.is(slices.Contains(s.ids, id), f.task(id).State)(false, task.Succeeded)
		})
	}
}

func (*Suite) TestARestoreRepeatsNoIDAndNoWork(c *check.C) {
	s := &site{c: c, root: c.MkDir()}
	s.Options = Options{StateDir: s.path("state"), Launcher: ThroughRunner{Command: []string{"run"}}, Volatile: true}
	var ids, lost []string
	var running *runner.Attempt
	withStore(c, s.Options, func(f *fixture) {
		ids = f.addAll(after("ran"), after("next", "ran"), after("runs"), after("untouched"))
		var backup bytes.Buffer
		f.ok(f.Backup(ctx, &backup))
		f.ok(os.WriteFile(s.path("backup"), backup.Bytes(), 0o600))
		f.run(ids[0], runner.Result{})
		f.take(ids[2])
		f.claim(ids[2])
		running = f.claimed[ids[2]]
		lost = f.addAll(task.Request{}, task.Request{})
		f.take(lost[0])
	})
	for range 2 { // From the same backup.
		done := s.restoreFrom(s.path("backup"))
		c.Check([]int{done.Adopted, done.Doubtful, done.Lost}, check.DeepEquals, []int{1, 1, 1})
		_, err := os.Stat(filepath.Join(done.SetAside, "queue.db"))
		c.Check(err, check.IsNil)
		withStore(c, s.Options, func(f *fixture) {
			f.is(f.states(ids[0], ids[1], ids[3]), held(f.task(ids[2]).State))([]task.State{task.Failed, task.Skipped, task.Queued}, true)
			receipt, err := f.Submit(ctx, batchOf(task.Request{}))
			f.is(slices.Contains(lost, receipt.IDs[0]), receipt.Batch > 2, err)(false, true, nil)
			f.is(f.Upstream().Owns(lost[0]), f.Upstream().Owns(receipt.IDs[0]))(false, true)
			lost = append(lost, receipt.IDs[0])
		})
	}
	withStore(c, s.Options, func(f *fixture) {
		f.ok(running.Finish(runner.Result{}))
		f.ok(f.collectAll(ctx))
		f.retry(ids[0])
		f.run(ids[0], runner.Result{})
		f.is(f.states(ids[0], ids[2]), f.task(ids[0]).Last().Number)([]task.State{task.Succeeded, task.Succeeded}, 2)
	})
}

// No mark shows it, since the marks are put back too.
func (*Suite) TestBothDirectoriesPutBackGiveOutNoIDTwice(c *check.C) {
	o, early, lost := Options{StateDir: c.MkDir()}, "", ""
	withStore(c, o, func(f *fixture) {
		early = f.crash()
		lost = f.add(task.Request{})
	})
	putBack(c, early, o.StateDir)
	withStore(c, o, func(f *fixture) { f.is(f.add(task.Request{}) == lost, f.Upstream().Owns(lost))(false, false) })
}

func (*Suite) TestABadBackupReplacesNothing(c *check.C) {
	s := newSite(c, false)
	s.backUp("backup")
	whole, err := os.ReadFile(s.path("backup"))
	s.ok(err)
	holed := slices.Clone(whole)
	clear(holed[len(holed)/2:])
	for want, data := range map[string][]byte{
		"it is empty": nil, ".* is not a queue's database.*": []byte("notes"), ".* is damaged, .*": whole[:len(whole)/2], "(?s).*(damaged:|malformed).*": holed,
	} {
		s.ok(os.WriteFile(s.path("bad"), data, 0o600))
		_, err := Restore(ctx, s.Options, s.path("bad"), func() error { return nil })
		c.Check(err, check.ErrorMatches, ".*cannot use .*/bad: "+want)
	}
	withStore(c, s.Options, func(f *fixture) {
		f.is(f.listed(task.Filter{}))(s.ids)
		_, err := Restore(ctx, s.Options, s.path("backup"), func() error { return nil })
		f.is(errors.Is(err, ErrHeld), errors.Is(BackupStopped(s.StateDir, io.Discard), ErrHeld))(true, true)
	})
}

func (*Suite) TestARestoreThatIsCutShortIsNotServed(c *check.C) {
	s := newSite(c, false)
	_, err := Restore(ctx, s.Options, s.path("early/queue.db"), func() error { return errors.New("the disk is full") })
	c.Check(err, check.ErrorMatches, ".*the disk is full")
	_, err = Open(s.Options)
	c.Check(err, check.ErrorMatches, ".*run `restore`.*")
}

func (*Suite) TestABackupIsOfOneMomentAndHoldsUpNothing(c *check.C) {
	var backup bytes.Buffer
	var ids []string
	o := Options{StateDir: c.MkDir(), Launcher: InPod{}}
	withStore(c, o, func(f *fixture) {
		large := task.Request{Command: task.Strings{strings.Repeat("x", 1<<20)}}
		ids = f.addAll(slices.Repeat([]task.Request{large}, 40)...)
		f.meanwhile(func() { c.Check(f.Backup(ctx, &backup), check.IsNil) }, func() bool { return len(f.db.backups) > 0 }, func() {
			f.cancel(ids[0], ids[39])
		})
		files, _ := filepath.Glob(filepath.Join(o.StateDir, copyPattern))
		c.Check(files, check.HasLen, 0)
	})
	path := filepath.Join(c.MkDir(), "backup")
	c.Assert(os.WriteFile(path, backup.Bytes(), 0o600), check.IsNil)
	c.Check([]bool{IsBackup(path), IsBackup(filepath.Join(o.StateDir, "queue.db"))}, check.DeepEquals, []bool{true, false})
	done, err := Restore(ctx, o, path, func() error { return nil })
	c.Check([]any{done.Counts, err}, check.DeepEquals, []any{task.Counts{task.Queued: 38, task.Cancelled: 2}, nil})
}

// untilOusted runs body with a store, whose Run must then end with that error.
func untilOusted(c *check.C, want string, body func(*fixture)) {
	o := Options{StateDir: filepath.Join(c.MkDir(), "state"), SharedDir: c.MkDir(), Launcher: InPod{}, Volatile: true}
	testkit.InBubble(rootT, func(ctx context.Context) {
		s, err := Open(o)
		c.Assert(err, check.IsNil)
		defer s.closeFiles()
		defer func() { c.Check(s.Close(), check.IsNil) }()
		body(&fixture{Store: s, c: c, options: o})
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		c.Check(s.Run(ctx), check.ErrorMatches, "cannot go on with the queue in [^:]*: "+want)
	})
}

func (*Suite) TestAServiceStopsIfItsDatabaseIsTakenFromUnderIt(c *check.C) {
	for _, accident := range []func(dir, db string) error{
		func(dir, _ string) error { return os.RemoveAll(dir) },
		func(dir, _ string) error { return os.Rename(dir, dir+".moved") },
		func(_, db string) error { return os.Truncate(db, 0) },
		func(_, db string) error { return copyFile("testdata/format1/queue.db", db) },
	} {
		untilOusted(c, "queue.db has been moved, removed or written over; .*", func(f *fixture) {
			f.ok(accident(f.options.StateDir, filepath.Join(f.options.StateDir, "queue.db")))
			c.Check(second(f.Submit(ctx, batchOf(task.Request{}))), check.NotNil)
		})
	}
}

func (*Suite) TestACopyOnAnotherHostIsRefusedOrOusts(c *check.C) {
	theirs := func(f *fixture, alive time.Time) {
		m := *f.mark.Load()
		m.Host, m.StateDir, m.Alive = "login9", "/local/state", alive
		data, _ := json.Marshal(m)
		f.ok(os.WriteFile(filepath.Join(f.shared.Path, markFile), data, 0o600))
	}
	untilOusted(c, ".*the one of /local/state on login9 has taken its shared directory", func(f *fixture) { theirs(f, now()) })
	withStore(c, Options{}, func(f *fixture) {
		f.stop()
		theirs(f, now())
		c.Check(second(Open(f.options)), check.ErrorMatches, ".*the one of /local/state on login9 uses its shared directory; .*")
		time.Sleep(3 * heartbeat)
		f.open()
		time.Sleep(time.Minute)
	})
}

func (*Suite) TestOfTwoHostsThatStartTogetherOneWaits(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		f.stop()
		gate := filepath.Join(f.options.StateDir, "starting.login9")
		f.ok(errors.Join(os.Mkdir(gate, 0o700), os.Chtimes(gate, now(), now())))
		c.Check(second(Open(f.options)), check.ErrorMatches, ".*one is starting on login9; .*")
		time.Sleep(3 * heartbeat) // It has died there.
		f.open()
	})
}

// loseLock has all I/O on the database's open descriptors fail, as NFS does once
// it has lost their lock. The file itself stays sound.
func (f *fixture) loseLock() {
	synctest.Wait() // A store that is amid a turn would fail in it, and rightly report that.
	useless, err := unix.Open(f.options.StateDir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	f.ok(err)
	defer func() { _ = unix.Close(useless) }()
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range descriptors {
		if target, _ := os.Readlink(path); target == filepath.Join(f.options.StateDir, "queue.db") {
			fd, _ := strconv.Atoi(filepath.Base(path))
			f.ok(unix.Dup3(useless, fd, unix.O_CLOEXEC))
		}
	}
}

func (*Suite) TestALostLockIsTakenAgain(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		var ids []string
		for range 3 {
			ids = append(ids, f.add(task.Request{}))
			f.sql(`PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory`)
			ids = append(ids, f.add(task.Request{}))
			f.loseLock()
			f.is(f.listed(task.Filter{}), len(f.Problems()))(ids, 0)
			time.Sleep(reopenPause)
		}
		c.Check(errors.Is(second(Open(f.options)), ErrHeld), check.Equals, true)
	})
}

func (*Suite) TestALostLockIsNotTakenAgainAfterAnotherService(c *check.C) {
	untilOusted(c, "another service holds it, or has done so meanwhile", func(f *fixture) {
		f.loseLock()
		m := *f.mark.Load()
		m.Session++
		data, _ := json.Marshal(m)
		f.ok(os.WriteFile(filepath.Join(f.options.StateDir, markFile), data, 0o600))
		c.Check(errors.Is(second(f.List(ctx, task.Filter{})), ErrHeld), check.Equals, true)
	})
}

func (*Suite) TestLastingDamageIsAProblemWithAWayOut(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		f.add(task.Request{})
		page, err := read(ctx, f.Store, func(t *tx) (int64, error) {
			return queryOne[int64](t.database, `SELECT rootpage FROM sqlite_schema WHERE name = 'tasks'`)
		})
		f.ok(err)
		f.sql(`PRAGMA wal_checkpoint(TRUNCATE); PRAGMA shrink_memory`)
		f.ok(second(f.db.file.WriteAt(make([]byte, 4096), (page-1)*4096)))
		for range 2 {
			c.Check(second(f.List(ctx, task.Filter{})), check.ErrorMatches, "queue.db is damaged, .*`restore FILE`.*")
		}
		c.Check(f.Problems(), check.HasLen, 1)
	})
}

func (*Suite) TestARestoreKeepsALimitAndDoubtsWhatHasEndedSince(c *check.C) {
	s := &site{c: c, root: c.MkDir()}
	s.Options = Options{StateDir: s.path("state"), Launcher: ThroughRunner{Command: []string{"run"}}, Volatile: true}
	var ids []string
	withStore(c, s.Options, func(f *fixture) {
		ids = f.addLimited(1, make([]task.Request, 4)...)
		f.take(ids[0])
	})
	s.backUp("backup")
	withStore(c, s.Options, func(f *fixture) {
		f.claim(ids[0])
		f.ok(f.claimed[ids[0]].Finish(runner.Result{}))
		f.ok(f.collectAll(ctx))
		f.take(ids[1])
	})
	done := s.restoreFrom(s.path("backup"))
	c.Check([]int{done.Doubtful, done.Adopted}, check.DeepEquals, []int{1, 1})
	withStore(c, s.Options, func(f *fixture) {
		f.is(f.states(ids[:2]...))([]task.State{task.Failed, task.Submitted})
		f.claim(ids[1])
		f.ok(f.claimed[ids[1]].Finish(runner.Result{}))
		f.ok(f.collectAll(ctx))
		f.expectStates(ids, "failed succeeded queued waiting")
	})
}
