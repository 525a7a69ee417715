package standalone

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// This file is about taking a queue over from a service on another host, which
// may be dead, or only cut off and about to come back.

const (
	// silenceBeforeTakeover is how long a holder must have missed its heartbeats.
	// It is longer than a holder goes on without a look: see [Store.CheckHold].
	silenceBeforeTakeover = 3 * heartbeat
	// standbyPause is the time between two looks of a standby.
	standbyPause = time.Second
)

// StandBy is [Open] that waits for as long as another service holds the store.
// After each look that finds one it calls waiting, with that one's record if
// there is any.
func StandBy(ctx context.Context, o Options, waiting func(address.Holder)) (*Store, error) {
	defer func() { _ = address.WithdrawStandby(o.StateDir) }() // If it stays, it soon counts for nothing.
	var last address.Holder
	var silentSince time.Time
	for {
		holder, known := address.Lookup(o.StateDir)
		if holder != last {
			last, silentSince = holder, time.Now()
		}
		// The silence is timed by our own clock, which the other host's need not match.
		if !known || holder.Host == address.Self().Host || time.Since(silentSince) >= silenceBeforeTakeover {
			if s, err := Open(o); !errors.Is(err, ErrHeld) {
				return s, err
			}
		}
		_ = address.AnnounceStandby(o.StateDir) // Without it, commands are only less patient.
		waiting(holder)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(standbyPause):
		}
	}
}

// fence puts copies in the place of the files that the former holder had open.
// If that one wakes in the middle of a commit, it then writes to files that are
// no longer the queue's, and [Store.CheckHold] keeps it from acknowledging that.
//
// It may wake while we copy, too. So the database goes before its log, which has
// every page that such a commit can write to the database.
func fence(stateDir string) error {
	for _, name := range []string{databaseFile, walFile, markFile} {
		if err := replaceWithCopy(filepath.Join(stateDir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func replaceWithCopy(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return private.WriteFile(path, f, 0o600, true)
}
