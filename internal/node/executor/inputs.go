package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

const (
	// maxCopied is the size of the largest input that is copied, and so writable.
	maxCopied = 1 << 20
	// maxMounts keeps the inputs' mounts within what Apptainer can take, and
	// maxMountBytes their paths, all of which it puts in one variable.
	maxMounts     = 1000
	maxMountBytes = 100 << 10
)

// untouched marks a file that stands ready for an output.
var untouched = time.Unix(1, 0)

// kinds holds what an input's type expects. With no type, it is either.
var kinds = map[string]storage.Kind{document.File: storage.File, document.Directory: storage.Directory}

// stager lays out a task's space.
type stager struct {
	*taskRun
	// inputs holds the paths of the inputs.
	inputs map[string]bool
	// changing holds the paths at or below which something is put or written.
	changing map[string]bool
	// mounts counts those made for inputs, and mountBytes their paths.
	mounts, mountBytes int
	crowded            bool
	// copied holds the small files of a lenient task, as the host has them.
	copied []storage.Place
}

// stage makes all that executors are to find in place.
func (t *taskRun) stage(ctx context.Context) error {
	s := stager{taskRun: t, inputs: map[string]bool{}, changing: map[string]bool{}}
	dirs, files := t.writable()
	for _, p := range slices.Concat(dirs, files) {
		s.change(p)
	}
	for _, out := range t.task.Outputs {
		s.change(path.Clean(out.Path))
	}
	first := map[string]int{}
	for i, in := range slices.Backward(t.task.Inputs) {
		p := path.Clean(in.Path)
		s.inputs[p], first[p] = true, i
		s.change(path.Dir(p))
	}

	for _, p := range dirs {
		if err := t.space.addDir(p); err != nil {
			return fmt.Errorf("cannot make the directory %s: %w", p, storage.Cause(err))
		}
	}
	for i, in := range t.task.Inputs {
		if p := path.Clean(in.Path); first[p] == i {
			if err := s.input(ctx, p, in); err != nil {
				return fmt.Errorf("%s: %w", document.Item("inputs", i), err)
			}
			if t.rules.Lenient {
				t.remember(p)
			}
		}
	}
	if err := s.mirrorNeighbours(); err != nil {
		return fmt.Errorf("cannot prepare the inputs' mounts: %w", storage.Cause(err))
	}
	for _, p := range files {
		if t.space.shows(p) {
			continue
		}
		if err := cmp.Or(t.space.addFile(p), t.space.tree.Chtimes(p[1:], untouched, untouched)); err != nil {
			return fmt.Errorf("cannot make the file %s: %w", p, storage.Cause(err))
		}
	}
	return nil
}

// writable returns the paths that executors write to. An output's whole
// directory is one, unless that is the root.
func (t *taskRun) writable() (dirs, files []string) {
	dirs = []string{"/tmp"}
	for _, volume := range t.task.Volumes {
		dirs = append(dirs, path.Clean(volume))
	}
	for _, e := range t.task.Executors {
		for _, p := range []string{e.Stdout, e.Stderr} {
			if p != "" {
				files = append(files, path.Clean(p))
			}
		}
	}
	for _, out := range t.task.Outputs {
		if dir := out.Dir(); dir != "/" {
			dirs = append(dirs, t.outputRoot(dir))
		} else {
			files = append(files, path.Clean(out.Path))
		}
	}
	return dirs, files
}

// outputRoot returns the directory to make for outputs that lie in dir. A lenient
// task makes its own below its working directory and its volumes.
func (t *taskRun) outputRoot(dir string) string {
	if !t.rules.Lenient {
		return dir
	}
	roots := slices.Clone(t.task.Volumes)
	for _, e := range t.task.Executors {
		roots = append(roots, e.Workdir)
	}
	for _, root := range roots {
		if root = path.Clean(root); root != "/" && storage.Within(dir, root) {
			return root
		}
	}
	return dir
}

func (s *stager) change(p string) {
	for ; p != "/"; p = path.Dir(p) {
		s.changing[p] = true
	}
}

func (s *stager) input(ctx context.Context, p string, in document.Input) error {
	switch {
	case in.Inline():
		s.show(p)
		f, err := s.space.own(p).Create(0o777) // It is often a script.
		if err == nil {
			_, err = f.WriteString(*in.Content)
			err = errors.Join(err, f.Close())
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", p, storage.Cause(err))
		}
		return nil
	case storage.IsHTTP(in.URL):
		s.show(p)
		return storage.Download(ctx, s.space.own(p), in.URL)
	case storage.IsS3(in.URL):
		s.show(p)
		dir, err := s.storage.FetchS3(ctx, s.space.own(p), in.URL, kinds[in.Type])
		if dir {
			s.report.Directories = append(s.report.Directories, in.Path)
		}
		return err
	}
	from, err := s.storage.Locate(in.URL)
	if err != nil {
		return err
	}
	info, err := from.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		s.report.Directories = append(s.report.Directories, in.Path)
	case in.Type == document.Directory:
		err = errors.New("it is not a directory")
	}
	if err == nil {
		err = s.bring(ctx, p, from, info.IsDir())
	}
	if err != nil {
		return fmt.Errorf("cannot bring %s to %s: %w", in.URL, p, storage.Cause(err))
	}
	return nil
}

// bring puts a file or directory of the host at p.
func (s *stager) bring(ctx context.Context, p string, from storage.Place, dir bool) error {
	if dir && s.storage.Writable(from) {
		switch {
		case !s.storage.IsStore(from):
			s.note("What the task writes in %s does not reach %s: that must lie directly in one of Standalone.TES.WritableDirectories.", p, from.Path())
		case !s.changing[p] && s.mayMount(p):
			s.space.writable[p] = true
			return s.space.bind(p, from, true)
		default:
			s.note("What the task writes in %s does not reach %s: that needs a mount of its own, with no output, volume or other input in it.", p, from.Path())
		}
	}
	if s.rules.Lenient && s.space.shows(path.Dir(p)) {
		return s.linked(ctx, p, from, map[string]string{})
	}
	return s.local(ctx, p, from)
}

// local binds what is large, unless the task changes it or any task could move it.
// Such a directory is rebuilt, with each of its entries treated in the same way.
func (s *stager) local(ctx context.Context, p string, from storage.Place) error {
	info, err := from.Root.Lstat(from.Name)
	switch {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0: // In a directory: the container will follow it, not we.
		return s.copyLink(p, from)
	case (info.IsDir() || info.Size() > maxCopied) && !s.changing[p] && s.storage.Fixed(from) == from && s.mayMount(p):
		return s.space.bind(p, from, info.IsDir())
	}
	if s.show(p); !info.IsDir() {
		return s.copy(ctx, p, from, info)
	}
	entries, err := from.List()
	if err := cmp.Or(err, s.space.own(p).Mkdir()); err != nil {
		return err
	}
	for _, entry := range entries {
		if below := path.Join(p, entry.Name()); !s.inputs[below] {
			if err := s.local(ctx, below, from.Join(entry.Name())); err != nil && !errors.Is(err, storage.ErrSpecial) {
				return err
			}
		}
	}
	return nil
}

// copy keeps a file's age, since tools compare it with that of its index.
func (s *stager) copy(ctx context.Context, p string, from storage.Place, info fs.FileInfo) error {
	if _, err := storage.Copy(ctx, s.space.own(p), from, false); err != nil {
		return err
	}
	return s.space.tree.Chtimes(p[1:], time.Time{}, info.ModTime())
}

func (s *stager) copyLink(p string, from storage.Place) error {
	target, err := from.Root.Readlink(from.Name)
	if err != nil {
		return err
	}
	return s.space.tree.Symlink(target, p[1:])
}

// show lets containers see a path of the tree: by itself, so as to hide nothing
// of the image, or else with its whole top directory.
func (s *stager) show(p string) {
	if s.space.shows(p) {
		return
	}
	if !s.mayMount(p) {
		for path.Dir(p) != "/" {
			p = path.Dir(p)
		}
	}
	s.space.shown[p] = true
}

// mayMount spends one mount, if any is left.
func (s *stager) mayMount(p string) bool {
	s.mounts, s.mountBytes = s.mounts+1, s.mountBytes+len(p)+1
	if !s.crowded && (s.mounts > maxMounts || s.mountBytes > maxMountBytes) {
		s.crowded = true
		if storage.Within(p, mirror) {
			s.note("There are too many inputs to mount each, so their whole allowed directory is mounted, read-only.")
		} else {
			s.note("There are too many inputs to mount each, so those from %s on are copied. One DIRECTORY input would be quicker.", p)
		}
	}
	return !s.crowded
}
