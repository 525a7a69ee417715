package runner

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"os"

	"github.com/lsf-dispatch/lsf-dispatch/internal/plainfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
)

// FS is all the I/O that orders, claims and records need. A wrapper can make
// it give up on a file system that hangs, or make it misbehave in a simulation.
// All that it creates is private to its user.
type FS interface {
	ReadFile(path string) ([]byte, error)
	// WriteFile lets no reader see the file half written. With sync, that
	// also holds after a crash.
	WriteFile(path string, data []byte, sync bool) error
	// Create makes an empty file in one atomic step, or fails with [fs.ErrExist].
	Create(path string, sync bool) error
	// Append adds to a file that exists. With sync, that holds after a crash.
	Append(path string, data []byte, sync bool) error
	// ReadPart returns up to most bytes from an offset. It opens the file anew,
	// which is when NFS looks for changes.
	ReadPart(path string, offset, most int64) ([]byte, error)
	// MakeDir sees to it that a directory exists, with all above it.
	MakeDir(path string) error
	Lstat(path string) (fs.FileInfo, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	// Remove removes a file or a tree. One that is not there is no error.
	Remove(path string) error
}

// Disk is the real [FS].
type Disk struct{}

// ReadFile implements [FS].
func (Disk) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

// WriteFile implements [FS].
func (Disk) WriteFile(path string, data []byte, sync bool) error {
	return private.WriteFile(path, bytes.NewReader(data), 0o600, sync)
}

// Create implements [FS].
func (Disk) Create(path string, sync bool) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if sync {
		err = f.Sync()
	}
	if err = cmp.Or(err, f.Close()); err != nil {
		_ = os.Remove(path) // The caller takes it that there is none.
	}
	return err
}

// Append implements [FS].
func (Disk) Append(path string, data []byte, sync bool) error {
	f, err := plainfile.Open(path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && sync {
		err = f.Sync()
	}
	return cmp.Or(err, f.Close())
}

// ReadPart implements [FS].
func (Disk) ReadPart(path string, offset, most int64) ([]byte, error) {
	f, err := plainfile.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.NewSectionReader(f, offset, most))
}

// MakeDir implements [FS].
func (Disk) MakeDir(path string) error { return private.MakeDir(path) }

// Lstat implements [FS].
func (Disk) Lstat(path string) (fs.FileInfo, error) { return os.Lstat(path) }

// ReadDir implements [FS].
func (Disk) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

// Remove implements [FS].
func (Disk) Remove(path string) error { return os.RemoveAll(path) }
