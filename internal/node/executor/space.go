package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
)

// space is the part of a container's file system that belongs to the task. Its
// paths are the container's, and its links mean what they mean there. It reads
// nothing of the host but its own tree and the inputs that are bound.
type space struct {
	// tree holds the task's own files, each at its path in the container.
	tree *os.Root
	// shown holds the paths of the tree that containers see.
	shown map[string]bool
	// bound holds the inputs that containers read where they are.
	bound map[string]storage.Place
	// writable holds those of them that containers may change.
	writable map[string]bool
}

func newSpace(tree *os.Root) *space {
	return &space{tree: tree, shown: map[string]bool{}, bound: map[string]storage.Place{}, writable: map[string]bool{}}
}

// own returns the place of a path in the tree.
func (s *space) own(p string) storage.Place {
	return storage.Place{Root: s.tree, Name: path.Join(".", p)}
}

// holder returns the longest key that is p or a directory above it.
func holder[V any](paths map[string]V, p string) (string, bool) {
	for ; p != "/"; p = path.Dir(p) {
		if _, ok := paths[p]; ok {
			return p, true
		}
	}
	return "", false
}

// shows reports whether a path lies in the space, and not in the image.
func (s *space) shows(p string) bool {
	_, shown := holder(s.shown, p)
	_, bound := holder(s.bound, p)
	return shown || bound
}

// addDir gives containers a directory to write to, unless it is in a bound input.
func (s *space) addDir(p string) error {
	if _, bound := holder(s.bound, p); bound {
		return nil
	}
	s.shown[p] = true
	return s.own(p).Mkdir()
}

// addFile gives containers an empty file.
func (s *space) addFile(p string) error {
	s.shown[p] = true
	return s.touch(p)
}

func (s *space) touch(p string) error {
	f, err := s.own(p).Create(0o666)
	if err != nil {
		return err
	}
	return f.Close()
}

// bind gives containers an input where it is. The tree gets its mount point.
func (s *space) bind(p string, input storage.Place, dir bool) error {
	if s.bound[p] = input; dir {
		return s.own(p).Mkdir()
	}
	return s.touch(p)
}

// mounts returns the fewest mounts that show the space, outer ones first. No
// source in the tree lies within another, so no executor can swap it for a link.
func (s *space) mounts() (mounts []apptainer.Mount) {
	for _, p := range slices.Sorted(maps.Keys(s.shown)) {
		if _, covered := holder(s.shown, path.Dir(p)); !covered {
			mounts = append(mounts, apptainer.Mount{Source: s.own(p).Path(), Target: p})
		}
	}
	for _, p := range slices.Sorted(maps.Keys(s.bound)) {
		if _, covered := holder(s.bound, path.Dir(p)); !covered {
			mounts = append(mounts, apptainer.Mount{Source: s.bound[p].Path(), Target: p, ReadOnly: !s.writable[p]})
		}
	}
	return mounts
}

// checkMountPoint returns an error if a path of the tree may lead through a link.
// Apptainer would follow that on the host, to make the mount point.
func (s *space) checkMountPoint(p string) error {
	at := "/"
	for name := range strings.SplitSeq(p[1:], "/") {
		at = path.Join(at, name)
		switch info, err := s.tree.Lstat(s.own(at).Name); {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil: // Apptainer can enter a directory that is closed to us.
			return fmt.Errorf("cannot mount %s: %w", p, storage.Cause(err))
		case info.Mode()&fs.ModeSymlink != 0:
			return fmt.Errorf("cannot mount %s: %s has been replaced by a link", p, at)
		}
	}
	return nil
}

// place returns where the host has a path that leads through no link.
func (s *space) place(p string) storage.Place {
	if at, ok := holder(s.bound, p); ok {
		return s.bound[at].Join(p[len(at):])
	}
	return s.own(p)
}

// errLeadsOut is the error for a link to the image, to the host, or to nothing.
var errLeadsOut = errors.New("it is a link that leads out of the task's files")

// resolve follows the links in a path as a container would.
func (s *space) resolve(p string) (string, error) {
	at, rest, links := "/", strings.Split(p, "/"), 0
	for len(rest) > 0 {
		next := path.Join(at, rest[0])
		place := s.place(next)
		info, err := place.Root.Lstat(place.Name)
		switch rest = rest[1:]; {
		case errors.Is(err, fs.ErrNotExist) && links > 0:
			return "", errLeadsOut
		case err != nil:
			return "", err
		case info.Mode()&fs.ModeSymlink == 0:
			at = next
			continue
		case links == storage.MaxLinks:
			return "", syscall.ELOOP
		}
		target, err := place.Root.Readlink(place.Name)
		if err != nil {
			return "", err
		} else if path.IsAbs(target) {
			at = "/"
		}
		rest, links = append(strings.Split(target, "/"), rest...), links+1
	}
	if links > 0 && !s.shows(at) {
		return "", errLeadsOut
	}
	return at, nil
}

func (s *space) openFile(p string) (*os.File, error) {
	p, err := s.resolve(p)
	if err != nil {
		return nil, err
	}
	return s.place(p).Open()
}

// Open makes the space an [fs.FS], for wildcards.
func (s *space) Open(name string) (fs.File, error) {
	f, err := s.openFile(name)
	if err != nil {
		return nil, err
	}
	return f, nil
}
