// Package private keeps files from the other users of a host or of a shared
// file system, and from readers that come too early.
package private

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// MakeDir sees to it that dir exists, and that only this user can change what
// is in it. A name that others can foresee may have been taken before.
func MakeDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	switch {
	case err != nil:
		return err
	case !Owns(info) || info.Mode()&0o002 != 0:
		return fmt.Errorf("others can write to %s", dir)
	case info.Mode()&0o020 != 0: // As after chmod -R g+w, or the mount of a pod's volume.
		return os.Chmod(dir, 0o700)
	}
	return nil
}

// Owns reports whether the file is this user's.
func Owns(file fs.FileInfo) bool {
	stat, ok := file.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// WriteFile lets no reader see the file half written. With sync, that also
// holds after a crash.
func WriteFile(path string, content io.Reader, mode fs.FileMode, sync bool) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err = cmp.Or(err, f.Chmod(mode)); err == nil && sync {
		err = f.Sync()
	}
	if err = cmp.Or(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
