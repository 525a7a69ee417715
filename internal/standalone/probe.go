package standalone

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Probe returns the error that [Open] would for a state directory that exists, as
// far as that shows without opening the database. It reports whether there is a store
// in the directory, and changes nothing.
func Probe(stateDir string) (found bool, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot open the queue in %s: %w", stateDir, err)
		}
	}()
	if _, err := checkDir(stateDir); err != nil {
		return false, err
	}
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(stateDir, name))
		return err == nil
	}
	found = exists(databaseFile)
	m, err := readStateMark(stateDir)
	if err = cmp.Or(err, checkFile(stateDir, m)); err != nil {
		return found, err
	}
	if !exists(lockFile) {
		return found, nil
	}
	// A service that starts meanwhile waits for longer than this holds the lock.
	lock, err := takeLock(stateDir, lockPatience/5)
	if err != nil {
		return found, err
	}
	return found, cmp.Or(checkHolder(stateDir), lock.Close())
}

// Exists reports whether a state directory has had a store.
func Exists(stateDir string) bool {
	return slices.ContainsFunc([]string{databaseFile, markFile}, func(name string) bool {
		_, err := os.Stat(filepath.Join(stateDir, name))
		return err == nil
	})
}
