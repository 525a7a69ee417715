package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
)

// This file stages the inputs of a lenient task. A mount point cannot be renamed,
// so what is large is mounted out of the way, and the task gets a link to it.

const (
	// mirror is where the container has such inputs, each below it at its path
	// on the host.
	mirror = "/.inputs"
	// maxLinked bounds the files staged one by one, which links can multiply.
	maxLinked = 1_000_000
)

// linked stages a file or directory that is no link. The host's directories that
// are being rebuilt around it are in within, each with its path in the container.
func (s *stager) linked(ctx context.Context, p string, from storage.Place, within map[string]string) error {
	info, err := from.Stat()
	if err != nil {
		return err
	} else if len(s.staged) >= maxLinked {
		return fmt.Errorf("the inputs come to more than %d files and links", maxLinked)
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	switch outer, loops := within[from.Path()]; {
	case loops:
		up, _ := filepath.Rel(path.Dir(p), outer) // Both are absolute.
		err = s.space.tree.Symlink(up, p[1:])
	case !info.IsDir() && info.Size() <= maxCopied:
		s.copied = append(s.copied, from)
		err = s.copy(ctx, p, from, info)
	case info.IsDir() && (s.changing[p] || hasOutwardLink(from)):
		err = s.rebuild(ctx, p, from, within)
	default:
		err = s.link(p, from, info.IsDir())
	}
	if err == nil {
		s.remember(p)
	}
	return err
}

// link makes p a link to an input in the mirror. One in a store is mounted with
// the whole store.
func (s *stager) link(p string, from storage.Place, dir bool) error {
	target, mounted := path.Join(mirror, from.Path()), s.storage.Fixed(from)
	if _, there := holder(s.space.bound, target); !there {
		dir = dir || mounted != from
		if !s.mayMount(target) { // One more mount then serves all the rest.
			mounted, dir = storage.Place{Root: from.Root, Name: "."}, true
		}
		if err := s.space.bind(path.Join(mirror, mounted.Path()), mounted, dir); err != nil {
			return err
		}
	}
	if err := s.space.own(p).Join("..").Mkdir(); err != nil {
		return err
	}
	return s.space.tree.Symlink(target, p[1:])
}

// rebuild makes a directory of the task's own, in which a link stands for what
// it leads to on the host, if that is allowed.
func (s *stager) rebuild(ctx context.Context, p string, from storage.Place, within map[string]string) error {
	entries, err := from.List()
	if err != nil {
		return err
	} else if err := s.space.own(p).Mkdir(); err != nil {
		return err
	}
	within[from.Path()] = p
	defer delete(within, from.Path())
	for _, entry := range entries {
		below, source := path.Join(p, entry.Name()), from.Join(entry.Name())
		if s.inputs[below] {
			continue
		}
		if entry.Type()&fs.ModeSymlink != 0 {
			target, err := s.follow(source)
			if err != nil {
				s.note("The link %s is left as it is: %v.", below, storage.Cause(err))
				if err := s.copyLink(below, source); err != nil {
					return err
				}
				continue
			}
			source = target
		}
		if err := s.linked(ctx, below, source, within); err != nil && !errors.Is(err, storage.ErrSpecial) {
			return err
		}
	}
	return nil
}

// follow returns what a link leads to, if that exists and is allowed.
func (s *stager) follow(link storage.Place) (storage.Place, error) {
	target, err := s.storage.Locate(link.Path())
	if err == nil {
		_, err = target.Stat()
	}
	return target, err
}

// hasOutwardLink reports whether a directory holds, at any depth, a link that
// would dangle if the directory alone were mounted in the mirror.
func hasOutwardLink(dir storage.Place) (found bool) {
	root, err := dir.Root.OpenRoot(dir.Name)
	if err != nil {
		return false
	}
	defer func() { _ = root.Close() }()
	// What cannot be read here cannot be read in the container either.
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&fs.ModeSymlink == 0 {
			return nil
		}
		target, _ := root.Readlink(name)
		if found = path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)); found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// mirrorNeighbours also mounts the small inputs that lie beside a large one on
// the host. Some tools follow a link, and look for an index where it leads.
func (s *stager) mirrorNeighbours() error {
	dirs := map[string]bool{}
	for p := range s.space.bound {
		dirs[path.Dir(p)] = true
	}
	for _, from := range s.copied {
		p := path.Join(mirror, from.Path())
		if _, there := holder(s.space.bound, p); !there && dirs[path.Dir(p)] && s.storage.Fixed(from) == from && s.mayMount(p) {
			if err := s.space.bind(p, from, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// remember notes how an input looks before any executor has run.
func (t *taskRun) remember(p string) {
	if info, err := t.space.tree.Lstat(p[1:]); err == nil {
		t.staged[p] = info
	}
}

// stillInput reports whether a path is, or lies in, an input that no executor
// has changed. An input that holds the directory searched does not count, since
// the pattern names it on purpose.
func (t *taskRun) stillInput(p, searched string) bool {
	input, ok := holder(t.staged, p)
	if _, named := holder(t.staged, searched); !ok || named {
		return false
	}
	now, err := t.space.tree.Lstat(input[1:])
	then := t.staged[input]
	return err == nil && os.SameFile(then, now) && then.Size() == now.Size() && then.ModTime().Equal(now.ModTime())
}
