package standalone

import (
	"fmt"
	"os"
	"path/filepath"
)

// Probe returns the error that [Open] would, for a state directory that exists,
// and reports whether there is a store in it. It changes nothing.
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
	if found = exists(databaseFile); found {
		if err := checkHeader(filepath.Join(stateDir, databaseFile)); err != nil {
			return true, err
		}
	}
	if !exists(lockFile) {
		return found, nil
	}
	// A service that starts meanwhile waits for longer than this holds the lock.
	lock, err := takeLock(stateDir, lockPatience/5)
	if err != nil {
		return found, err
	}
	return found, lock.Close()
}
