package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Apptainer takes paths, not open files, and follows the links in them. So it
// must never get a path in which a task could put a link after we have looked.
//
// A store is an entry of a writable directory. Of all the storage, containers can
// change only what is inside a store, and a delivery makes no link. So no task can
// move a store itself, or put a link anywhere outside one.

// MaxLinks is how many links one path may lead through, as in Linux.
const MaxLinks = 40

// resolveAll follows the links in configured directories. It leaves out those
// that are reached through a writable one, where a task may have made the link.
func resolveAll(dirs, writable []string) (targets []string) {
	for _, dir := range dirs {
		if target, ok := resolveOutside(dir, writable); ok {
			targets = append(targets, target)
		}
	}
	return targets
}

// resolveOutside follows the links in an absolute path, unless that takes a look
// into a writable directory.
func resolveOutside(p string, writable []string) (string, bool) {
	at, rest, links := "/", strings.Split(filepath.Clean(p), "/"), 0
	for len(rest) > 0 {
		next := filepath.Join(at, rest[0])
		if links > MaxLinks || next != at && WithinAny(at, writable) {
			return "", false
		}
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil { // It is no link, or does not exist yet.
			at = next
			continue
		} else if filepath.IsAbs(target) {
			at = "/"
		}
		rest, links = append(strings.Split(target, "/"), rest...), links+1
	}
	return at, filepath.IsAbs(p)
}

// Writable reports whether a place that was located lies in a writable directory.
func (s *Storage) Writable(p Place) bool { return WithinAny(p.Path(), s.writable) }

// CheckNotWritable returns an error if a path leads into a writable directory.
func (s *Storage) CheckNotWritable(p string) error {
	if target, ok := resolveOutside(p, s.writable); len(s.writable) > 0 && (!ok || WithinAny(target, s.writable)) {
		return fmt.Errorf("%s lies in one of Standalone.TES.WritableDirectories, where tasks could replace it; keep it elsewhere", p)
	}
	return nil
}

// store returns the store that is, or holds, a place that was located.
func (s *Storage) store(p Place) (Place, bool) {
	for ; p.Name != "."; p = p.Join("..") {
		if slices.Contains(s.writable, filepath.Dir(p.Path())) {
			return p, true
		}
	}
	return Place{}, false
}

// IsStore reports whether a place is an entry of a writable directory.
func (s *Storage) IsStore(p Place) bool {
	store, ok := s.store(p)
	return ok && store == p
}

// Fixed returns the nearest place that no task can move, and that can therefore
// be mounted: the store that holds p, or else p itself.
func (s *Storage) Fixed(p Place) Place {
	if store, ok := s.store(p); ok {
		return store
	}
	return p
}

// CheckUnmoved returns an error if a place's path has come to lead through a
// link, which only a program outside the containers can have made.
func (p Place) CheckUnmoved() error {
	if target, err := resolve(p.Path()); err != nil || target != p.Path() {
		return fmt.Errorf("%s has been replaced by a link", p.Path())
	}
	return nil
}

// confine returns a place in a store with that store, which it makes, as its root.
func (s *Storage) confine(p, store Place) (Place, error) {
	if s.roots[store.Path()] == nil {
		if err := store.Mkdir(); err != nil {
			return Place{}, err
		}
		root, err := store.Root.OpenRoot(store.Name)
		if err != nil {
			return Place{}, err
		}
		s.roots[store.Path()] = root
	}
	return Place{s.roots[store.Path()], filepath.Join(".", p.Name[len(store.Name):])}, nil
}
