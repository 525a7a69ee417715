// Package storage is where TES tasks' inputs come from and their outputs go:
// the allowed directories of the shared file system, the allowed buckets, and
// HTTP servers. No path or link leads out of those directories.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var scheme = lazy.Regexp(`^[A-Za-z][A-Za-z0-9+.-]{0,30}:`)

// Path returns the path that a file URL or a bare path names.
func Path(location string) (string, error) {
	p := location
	switch prefix := strings.ToLower(scheme().FindString(location)); prefix {
	case "":
	case "file:":
		p = location[len(prefix):]
		if rest, ok := strings.CutPrefix(p, "//"); ok {
			p = strings.TrimPrefix(rest, "localhost")
		}
		// Some clients only put "file://" before a path, so ?, # and a lone % are part of it.
		if decoded, err := url.PathUnescape(p); err == nil {
			p = decoded
		}
	default:
		return "", fmt.Errorf("the scheme %q is not supported here; use a path or file://, or for files s3://, or for an input http(s)://", strings.TrimSuffix(prefix, ":"))
	}
	if !filepath.IsAbs(p) || strings.Contains(p, "\x00") {
		return "", fmt.Errorf("%.200q is neither an absolute path nor file:// and one", location)
	}
	return filepath.Clean(p), nil
}

// Join returns the URL of a file in the directory at location.
func Join(location, name string) string {
	if name == "" {
		return location
	} else if scheme().MatchString(location) && !IsS3(location) {
		name = (&url.URL{Path: name}).EscapedPath()
	}
	return strings.TrimSuffix(location, "/") + "/" + name
}

// Storage opens places in the allowed directories and buckets. It is not for concurrent use.
type Storage struct {
	S3 S3
	// allowed includes the writable directories.
	allowed, writable []string
	roots             map[string]*os.Root
	// client is made when it is first needed.
	client *s3Client
}

// New returns the storage in the given directories, as their links now lead.
// Containers may change the stores in the writable ones.
func New(allowed []string, writable ...string) *Storage {
	avoided := resolveAll(writable, nil)
	return &Storage{allowed: resolveAll(slices.Concat(allowed, writable), avoided), writable: resolveAll(writable, avoided), roots: map[string]*os.Root{}}
}

// Close ends the use of all places.
func (s *Storage) Close() {
	if s.client != nil {
		s.client.transport.CloseIdleConnections()
	}
	for _, root := range s.roots {
		_ = root.Close() // Nothing is written through a directory's handle.
	}
}

// Locate returns the place, which need not exist, of a file URL or a bare path.
// Links may lead from one allowed directory to another.
func (s *Storage) Locate(location string) (Place, error) {
	p, err := Path(location)
	if err != nil {
		return Place{}, err
	}
	if len(s.allowed) == 0 {
		return Place{}, errors.New("no directory is allowed; the service's settings must list some in Standalone.TES.AllowedDirectories")
	}
	target, err := resolve(p)
	if err != nil {
		return Place{}, fmt.Errorf("cannot follow %.200q: %w", p, Cause(err))
	}
	i := slices.IndexFunc(s.allowed, func(dir string) bool { return Within(target, dir) })
	if i < 0 {
		return Place{}, fmt.Errorf("%.200q leads outside the allowed directories (%s)", p, strings.Join(s.allowed, ", "))
	}
	dir := s.allowed[i]
	if s.roots[dir] == nil {
		root, err := os.OpenRoot(dir)
		if err != nil {
			return Place{}, fmt.Errorf("cannot open the allowed directory %s: %w", dir, Cause(err))
		}
		s.roots[dir] = root
	}
	return Place{s.roots[dir], filepath.Join(".", target[len(dir):])}, nil
}

// resolve follows the links in as much of a path as exists.
func resolve(p string) (string, error) {
	if len(p) >= syscall.PathMax {
		return "", syscall.ENAMETOOLONG
	}
	target, err := filepath.EvalSymlinks(p)
	if errors.Is(err, fs.ErrNotExist) && p != filepath.Dir(p) {
		target, err = resolve(filepath.Dir(p))
		target = filepath.Join(target, filepath.Base(p))
	}
	return target, err
}

// Within reports whether a clean, absolute path is dir or lies below it.
func Within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

// WithinAny is [Within] for several directories, whose paths need not be clean.
func WithinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(p, filepath.Clean(dir)) })
}

// Cause strips from an error the system call and path, which mean little to a user.
func Cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// Place is a name in a root. Whatever links appear, it stays in that root.
type Place struct {
	Root *os.Root
	Name string
}

// Path returns the place's path on this host.
func (p Place) Path() string { return filepath.Join(p.Root.Name(), p.Name) }

// Join returns a place below p.
func (p Place) Join(name string) Place { return Place{p.Root, filepath.Join(p.Name, name)} }

// Stat describes what is at the place.
func (p Place) Stat() (fs.FileInfo, error) { return p.Root.Stat(p.Name) }

// ErrSpecial is the error for a pipe, a socket or a device.
var ErrSpecial = errors.New("it is neither a file nor a directory")

// Open opens a file or directory for reading.
func (p Place) Open() (*os.File, error) { return p.open(os.O_RDONLY, 0) }

// Create makes an empty file, and the directories above it.
func (p Place) Create(mode fs.FileMode) (*os.File, error) {
	if err := p.Join("..").Mkdir(); err != nil {
		return nil, err
	}
	return p.open(os.O_RDWR|os.O_CREATE|os.O_TRUNC, mode)
}

// Mkdir makes a directory, and those above it.
func (p Place) Mkdir() error { return p.Root.MkdirAll(p.Name, 0o777) }

// open never waits for the other end of a pipe.
func (p Place) open(flag int, mode fs.FileMode) (*os.File, error) {
	f, err := p.Root.OpenFile(p.Name, flag|syscall.O_NONBLOCK, mode)
	if errors.Is(err, syscall.ENXIO) {
		return nil, ErrSpecial
	} else if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		err = ErrSpecial
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// List returns the entries of a directory, by name.
func (p Place) List() ([]fs.DirEntry, error) {
	f, err := p.Open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	entries, err := f.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

// copyChunk is how much is copied between looks at the context.
const copyChunk = 64 << 20

// Copy copies a file with its permissions, and returns its size. If the copy
// is to last, it is synced.
func Copy(ctx context.Context, to, from Place, lasting bool) (size int64, err error) {
	source, err := from.Open()
	if err != nil {
		return 0, err
	}
	defer func() { _ = source.Close() }()
	info, err := source.Stat()
	if err != nil {
		return 0, err
	}
	_ = to.Root.Remove(to.Name) // If it is another file's second name, that file must stay as it is.
	f, err := to.Create(info.Mode().Perm() | 0o600)
	if err != nil {
		return 0, err
	}
	for err == nil {
		var n int64
		if err = context.Cause(ctx); err == nil {
			n, err = io.CopyN(f, source, copyChunk)
		}
		size += n
	}
	if errors.Is(err, io.EOF) {
		if err = nil; lasting {
			err = f.Sync()
		}
	}
	return size, errors.Join(err, f.Close())
}

// link gives a file a second name, which takes no room. It fails between file
// systems, and on most for another user's file.
func link(to, from Place) error {
	if err := to.Join("..").Mkdir(); err != nil {
		return err
	}
	fromDir, err := from.Join("..").Open()
	if err != nil {
		return err
	}
	defer func() { _ = fromDir.Close() }()
	toDir, err := to.Join("..").Open()
	if err != nil {
		return err
	}
	defer func() { _ = toDir.Close() }()
	return unix.Linkat(int(fromDir.Fd()), filepath.Base(from.Name), int(toDir.Fd()), filepath.Base(to.Name), 0)
}
