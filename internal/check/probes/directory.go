package probes

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// nearestExisting returns path or, if there is no such thing, its nearest parent that is.
func nearestExisting(path string) string {
	for {
		if _, err := os.Lstat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// tryDirectory finds out whether the service could make dir and write to it.
func tryDirectory(dir, fix string) check.Finding {
	const littleRoom = 100 * units.MiB
	at := nearestExisting(dir)
	if err := unix.Access(at+"/.", unix.W_OK|unix.X_OK); err != nil {
		return check.Fail(fmt.Sprintf("cannot write in %s: %v", at, err), fix)
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(at, &disk); err == nil && disk.Blocks > 0 {
		if room := int64(disk.Bavail) * int64(disk.Bsize); room < littleRoom { //nolint:unconvert // The types differ between systems.
			return check.Warn(fmt.Sprintf("only %s is free in %s", units.FormatSize(room), at), "Make room, or choose another file system.")
		}
	}
	if at != dir {
		return check.Pass("%s will be created", dir)
	}
	return check.Pass("%s", dir)
}
