package standalone

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// recordOtherHost has a service on login9 hold dir, with a heartbeat at seen by its own clock.
func recordOtherHost(c *check.C, dir string, seen time.Time) {
	path := filepath.Join(dir, "service.json")
	c.Check(errors.Join(os.WriteFile(path, []byte(`{"host":"login9","pid":9}`), 0o600), os.Chtimes(path, seen, seen)), check.IsNil)
}

func (*Suite) TestAStandbyWaitsForSilenceWhateverTheOtherClockSays(c *check.C) {
	for _, skew := range []time.Duration{0, -time.Hour, time.Hour} {
		withStore(c, Options{}, func(f *fixture) {
			id := f.add(task.Request{})
			f.stop()
			f.stop = func() {}
			// No lock is held, as where locks hold on one host only.
			lastBeat := time.Now().Add(5 * time.Minute)
			recordOtherHost(c, f.options.StateDir, time.Now().Add(skew))
			store, err := StandBy(ctx, f.options, func(holder address.Holder) {
				c.Check(holder.Host, check.Equals, "login9")
				if !time.Now().After(lastBeat) {
					recordOtherHost(c, f.options.StateDir, time.Now().Truncate(heartbeat).Add(skew))
				}
			})
			f.ok(err)
			f.is(time.Since(lastBeat))(silenceBeforeTakeover + standbyPause)
			f.Store = store
			f.is(f.task(id).State)(task.Queued)
			f.ok(store.Close())
		})
	}
}

func (*Suite) TestAStandbyNeverPassesALockThatIsHeld(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		limited, cancel := context.WithTimeout(ctx, 3*silenceBeforeTakeover)
		defer cancel()
		_, err := StandBy(limited, f.options, func(address.Holder) {})
		f.is(err)(context.DeadlineExceeded)
		f.add(task.Request{})
	})
}

func (*Suite) TestACommitThatOutlastsATakeoverIsNeitherKeptNorAcknowledged(c *check.C) {
	o := Options{StateDir: c.MkDir(), Launcher: ThroughRunner{Command: []string{"run"}}, Volatile: true}
	testkit.InBubble(rootT, func(ctx context.Context) {
		first, err := Open(o)
		c.Assert(err, check.IsNil)
		defer func() { _, _ = first.Close(), first.db.close() }() // Close leaves an ousted store's database open.
		_, err = first.Submit(ctx, batchOf(task.Request{Name: "acknowledged"}))
		c.Assert(err, check.IsNil)

		var second *Store
		err = commitOnly(ctx, first, func(t *tx) (err error) {
			// It stands still here, and loses its lock.
			recordOtherHost(c, o.StateDir, time.Now())
			time.Sleep(silenceBeforeTakeover)
			c.Check(first.lock.Unlock(), check.IsNil)
			if second, err = Open(o); err != nil {
				return err
			}
			return t.exec(`UPDATE tasks SET name = 'too late'`)
		})
		c.Assert(errors.Is(err, ErrHeld), check.Equals, true, check.Commentf("%v", err))
		c.Assert(second.Close(), check.IsNil)

		third, err := Open(o)
		c.Assert(err, check.IsNil)
		names, err := queryColumn[string](third.db, `SELECT name FROM tasks`)
		c.Check([]any{names, err, third.Close()}, check.DeepEquals, []any{[]string{"acknowledged"}, nil, nil})
	})
}
