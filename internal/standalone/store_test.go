package standalone

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func (*Suite) TestASecondServiceIsRefused(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		_, err := Open(f.options)
		c.Check(errors.Is(err, ErrHeld), check.Equals, true)
		c.Check(err, check.ErrorMatches, fmt.Sprintf(".*: process %d on %s", os.Getpid(), address.Self().Host))
		_, known := address.Lookup(f.options.StateDir)
		c.Check(known, check.Equals, true)
	})
}

func (*Suite) TestAServiceOnAHostWhoseLocksWeCannotSeeIsRespected(c *check.C) {
	o := Options{StateDir: c.MkDir(), Launcher: InPod{}}
	record := filepath.Join(o.StateDir, "service.json")
	c.Assert(os.WriteFile(record, []byte(`{"host":"login9","pid":5}`), 0o600), check.IsNil)
	_, err := Open(o)
	c.Check(err, check.ErrorMatches, ".*process 5 on login9; .*")
	c.Assert(os.Chtimes(record, time.Time{}, time.Now().Add(-time.Minute)), check.IsNil)
	s, err := Open(o)
	c.Assert(err, check.IsNil)
	c.Check(s.Close(), check.IsNil)
}

func (*Suite) TestEverythingIsPrivate(c *check.C) {
	dir := filepath.Join(c.MkDir(), "odd ?#%name")
	c.Assert(os.Mkdir(dir, 0o755), check.IsNil)
	withStore(c, Options{StateDir: dir}, func(f *fixture) {
		f.take(f.add(task.Request{}))
		token, err := f.Token("queue")
		f.ok(err)
		again, _ := f.Token("queue")
		other, _ := f.Token("management")
		f.is(len(token) > 20, again, other != token)(true, token, true)
		f.ok(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			f.is(path, info.Mode().Perm()&0o077, strings.HasSuffix(path, "-shm"))(path, fs.FileMode(0), false)
			return err
		}))
	})
}

func (*Suite) TestAnUnreadableFileIsRefusedUntouched(c *check.C) {
	dir := c.MkDir()
	path := filepath.Join(dir, "queue.db")
	withStore(c, Options{StateDir: dir}, func(f *fixture) { f.sql(`PRAGMA user_version = 99`) })
	newer, err := os.ReadFile(path)
	c.Assert(err, check.IsNil)
	for want, before := range map[string][]byte{".*it has format 99, .*": newer, ".*is not a queue's database.*": []byte("notes")} {
		c.Assert(os.WriteFile(path, before, 0o600), check.IsNil)
		_, err = Open(Options{StateDir: dir, Launcher: InPod{}})
		c.Check(err, check.ErrorMatches, want)
		after, _ := os.ReadFile(path)
		c.Check(slices.Equal(after, before), check.Equals, true)
	}
}

func (*Suite) TestAMigrationAppliesWholeOrNotAtAll(c *check.C) {
	present := slices.Clip(migrations)
	defer func() { migrations = present }()
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.stop()
		migrations = append(present, `CREATE TABLE extra (x); nonsense`)
		_, err := Open(f.options)
		c.Check(err, check.ErrorMatches, ".*cannot bring it to format .*")
		migrations = append(present, `CREATE TABLE extra (x)`)
		f.open()
		f.is(f.rows("extra"), f.task(id).State)(0, task.Queued)
	})
}

// A copy of the files of an open store is what kill -9 leaves.
func (*Suite) TestWhatIsAcknowledgedSurvivesACrash(c *check.C) {
	o, crashed := Options{StateDir: c.MkDir()}, ""
	var ids []string
	withStore(c, o, func(f *fixture) {
		ids = f.addAll(task.Request{}, task.Request{})
		f.take(ids[0])
		crashed = f.crash()
	})
	putBack(c, crashed, o.StateDir)
	withStore(c, o, func(f *fixture) { f.is(f.states(ids...))([]task.State{task.Submitted, task.Queued}) })
}

func (*Suite) TestAFullDiskLosesNothing(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.take(id)
		f.claim(id)
		f.sql(`PRAGMA max_page_count = 1`)
		_, err := f.Submit(ctx, batchOf(make([]task.Request, 1000)...))
		c.Check(err, check.ErrorMatches, "cannot write to the queue in .* disk is full.*")
		f.ok(f.claimed[id].Finish(runner.Result{Document: []byte(`"` + strings.Repeat("x", 100_000) + `"`)}))
		c.Check(f.collectAll(ctx), check.ErrorMatches, ".*disk is full.*")
		f.is(f.listed(task.Filter{}))([]string{id})

		f.sql(`PRAGMA max_page_count = 100000`)
		time.Sleep(time.Second)
		f.add(task.Request{})
		counts, err := f.Count(ctx, task.Selection{})
		f.is(counts, err)(task.Counts{task.Succeeded: 1, task.Queued: 1}, nil)
	})
}

func (*Suite) TestAClosedStoreRefusesCalls(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		f.stop()
		_, submitErr := f.Submit(ctx, batchOf(task.Request{}))
		_, listErr := f.List(ctx, task.Filter{})
		f.is(submitErr, listErr)(errClosed, errClosed)
	})
}

func (*Suite) TestADirectoryThatOthersUseIsNotClosedToThem(c *check.C) {
	project := c.MkDir()
	c.Assert(os.WriteFile(filepath.Join(project, "reads.fq"), nil, 0o644), check.IsNil)
	c.Assert(os.Chmod(project, 0o775), check.IsNil)
	_, err := Open(Options{StateDir: project, Launcher: InPod{}})
	c.Check(err, check.ErrorMatches, ".*holds files that others may need.*")
	info, err := os.Stat(project)
	c.Assert(err, check.IsNil)
	c.Check(info.Mode().Perm(), check.Equals, fs.FileMode(0o775))
}

func (*Suite) TestASharedDirectoryThatOthersCanChangeIsRefused(c *check.C) {
	o := Options{StateDir: c.MkDir(), SharedDir: c.MkDir(), ID: "abc123", Launcher: InPod{}}
	taken := filepath.Join(o.SharedDir, o.ID)
	c.Assert(errors.Join(os.Mkdir(taken, 0o777), os.Chmod(taken, 0o777)), check.IsNil)
	_, err := Open(o)
	c.Check(err, check.ErrorMatches, ".*others can write to "+taken)

	c.Assert(os.Chmod(taken, 0o770), check.IsNil)
	withStore(c, o, func(f *fixture) {
		info, err := os.Stat(taken)
		f.ok(err)
		f.is(info.Mode().Perm())(fs.FileMode(0o700))
	})
}

// Where locks hold on one host only, another may take over from a service that stands still.
func (*Suite) TestAnOustedServiceWritesNothingMore(c *check.C) {
	dir := c.MkDir()
	synctest.Test(rootT, func(*testing.T) {
		s, err := Open(Options{StateDir: dir, Launcher: InPod{}, Volatile: true})
		if !c.Check(err, check.IsNil) {
			return
		}
		defer func() { _ = s.db.close() }()
		files := func() (all []byte) {
			for _, name := range []string{"service.json", "queue.db", "queue.db-wal"} {
				data, _ := os.ReadFile(filepath.Join(dir, name))
				all = append(all, data...)
			}
			return all
		}
		time.Sleep(3 * heartbeat)
		c.Check(os.WriteFile(filepath.Join(dir, "service.json"), []byte(`{"host":"login9","pid":5}`), 0o600), check.IsNil)
		before := files()
		_, err = s.Submit(ctx, batchOf(task.Request{}))
		c.Check(err, check.ErrorMatches, "cannot go on .* process 5 on login9")
		c.Check(errors.Is(s.Run(ctx), ErrHeld), check.Equals, true)
		c.Check(s.Close(), check.IsNil)
		c.Check(slices.Equal(files(), before), check.Equals, true)
	})
}

func (*Suite) TestCallsBehindALongOneKeepTheirDeadlines(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		go func() {
			_, _ = update(ctx, f.Store, func(*tx) (int, error) {
				time.Sleep(time.Hour)
				return 0, nil
			})
		}()
		synctest.Wait()
		began := time.Now()
		brief, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		listed := make(chan error)
		go func() {
			_, err := f.List(brief, task.Filter{})
			listed <- err
		}()
		_, err := f.Submit(brief, batchOf(task.Request{}))
		f.is(err, <-listed, time.Since(began))(context.DeadlineExceeded, context.DeadlineExceeded, time.Minute)
		patient := f.add(task.Request{})
		f.is(f.listed(task.Filter{}))([]string{patient})
	})
}
