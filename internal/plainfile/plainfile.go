// Package plainfile opens regular files at the least cost.
package plainfile

import (
	"io/fs"
	"os"
	"syscall"
)

// Open is [os.OpenFile] for a file that is no pipe or terminal. That function
// offers every file to Go's poller, which takes five more system calls, and a
// worker opens several files for each task. A file that it creates is private to its user.
func Open(path string, flags int) (*os.File, error) {
	for {
		fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0o600)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		} else if err != syscall.EINTR {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}
