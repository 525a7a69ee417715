package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

const (
	// keptTail is how much of a stream that went to a file the task's own output gets.
	keptTail = 64 << 10
	maxNotes = 100
)

// taskRun is one attempt of a TES task.
type taskRun struct {
	run
	task    document.Task
	rules   document.Rules
	storage *storage.Storage
	// dir holds all of the attempt's files.
	dir   string
	space *space
	// images holds the path of each image, by its name.
	images map[string]string
	// located holds the image files that the task names itself.
	located []storage.Place
	// staged holds how the inputs of a lenient task looked at the start.
	staged map[string]fs.FileInfo
	report document.Report
}

// exitError is the failure of an executor.
type exitError struct{ index, code int }

func (e exitError) Error() string {
	return fmt.Sprintf("%s exited with code %d", document.Item("executors", e.index), e.code)
}

func (r run) document(ctx context.Context) (result runner.Result) {
	var stored document.Stored
	if err := json.Unmarshal(r.Document, &stored); err != nil {
		return failure(ctx, fmt.Errorf("cannot read the task: %w", err))
	}
	t := &taskRun{
		run: r, task: stored.Task, rules: stored.Rules, storage: storage.New(r.options.AllowedDirectories, r.options.WritableDirectories...),
		images: map[string]string{}, staged: map[string]fs.FileInfo{},
	}
	defer t.storage.Close()
	t.storage.S3 = r.options.S3

	err := t.steps(ctx)
	if exit, ok := errors.AsType[exitError](err); ok && ctx.Err() == nil {
		result = runner.Result{ExitCode: exit.code, Error: err.Error()}
	} else if err != nil {
		result = failure(ctx, err)
	}
	if err != nil && ctx.Err() == nil && len(t.report.Executors) > 0 && r.options.WorkDir == "" {
		unlock(t.dir)
		t.report.Notes = append(t.report.Notes, "The task's files are kept in "+filepath.Join(t.dir, "root")+".")
	} else if t.dir != "" {
		remove(t.dir)
	}
	result.Document, _ = json.Marshal(t.report) // A report always encodes.
	return result
}

func (t *taskRun) steps(ctx context.Context) error {
	if err := t.makeDir(); err != nil {
		return fmt.Errorf("cannot make a directory for the task's files: %w", err)
	}
	root, err := os.OpenRoot(filepath.Join(t.dir, "root"))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	t.space = newSpace(root)
	if err := t.stage(ctx); err != nil {
		return err
	}
	for i := range t.task.Executors {
		if err := t.prepare(ctx, &t.task.Executors[i]); err != nil {
			return fmt.Errorf("%s: %w", document.Item("executors", i), err)
		}
	}
	for i, e := range t.task.Executors {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		log, err := t.execute(e)
		if err != nil {
			return fmt.Errorf("%s: %w", document.Item("executors", i), err)
		}
		if t.report.Executors = append(t.report.Executors, log); log.ExitCode != 0 && !e.IgnoreError {
			if lines := strings.Split(strings.TrimSpace(log.Stderr), "\n"); lines[0] != "" {
				t.note("The last line on its stderr: %.500s", lines[len(lines)-1])
			}
			if err := t.deliver(ctx, t.wantedAfterFailure); err != nil {
				t.note("Not all was delivered: %v.", err)
			}
			return exitError{i, log.ExitCode}
		}
	}
	return t.deliver(ctx, func(document.Output) bool { return true })
}

// makeDir also removes what earlier attempts have left.
func (t *taskRun) makeDir() (err error) {
	if err := t.storage.CheckNotWritable(t.Home); err != nil {
		return err
	}
	if t.options.WorkDir != "" {
		if err := t.storage.CheckNotWritable(t.options.WorkDir); err != nil {
			return err
		}
		t.dir, err = os.MkdirTemp(t.options.WorkDir, t.Task+".")
	} else {
		for attempt := 1; attempt <= t.Attempt; attempt++ {
			t.dir = filepath.Join(t.Home, strconv.Itoa(attempt)+".work")
			remove(t.dir)
		}
	}
	if err != nil {
		return err
	}
	return os.MkdirAll(filepath.Join(t.dir, "root"), 0o700)
}

// unlock lets the owner remove all below dir. No link leads it out.
func unlock(dir string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer func() { _ = root.Close() }()
	unlockBelow(storage.Place{Root: root, Name: "."})
}

func unlockBelow(dir storage.Place) {
	_ = dir.Root.Chmod(dir.Name, 0o700)
	entries, _ := dir.List()
	for _, entry := range entries {
		if entry.IsDir() {
			unlockBelow(dir.Join(entry.Name()))
		}
	}
}

// remove does its best: files left over do not undo the task's work.
func remove(dir string) {
	if os.RemoveAll(dir) != nil {
		unlock(dir)
		_ = os.RemoveAll(dir)
	}
}

func (t *taskRun) note(format string, args ...any) {
	if n := len(t.report.Notes); n < maxNotes {
		t.report.Notes = append(t.report.Notes, fmt.Sprintf(format, args...))
	} else if n == maxNotes {
		t.report.Notes = append(t.report.Notes, "Further notes are left out.")
	}
}

// prepare gets an executor's image, and sees that its working directory exists.
// One that names none is given its image's.
func (t *taskRun) prepare(ctx context.Context, e *document.Executor) error {
	image, err := t.image(ctx, e.Image, func(name string) (string, error) {
		place, err := t.storage.Locate(name)
		if err != nil {
			return "", err
		}
		t.located = append(t.located, place)
		return place.Path(), t.storage.CheckNotWritable(place.Path())
	})
	if err != nil {
		return err
	}
	t.images[e.Image], e.Workdir = image, cmp.Or(e.Workdir, apptainer.WorkingDir(image))
	if e.Workdir == "" || e.Workdir == "/" {
		return nil
	}
	dir := path.Clean(e.Workdir)
	if t.space.shows(dir) {
		if info, err := fs.Stat(t.space, dir); err == nil && info.IsDir() {
			return nil // It may be a link to an input.
		}
	} else {
		// A mount would hide what the image has there, so ask first.
		probe, err := t.container(*e)
		if err != nil {
			return err
		}
		streams := t.Execution
		probe.Command, probe.Dir, probe.Env = []string{"test", "-d", dir}, "", nil
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer func() { _ = null.Close() }()
		if streams.Stdout, streams.Stderr = null, null; t.exec(probe, streams).ExitCode != 1 {
			return nil
		}
	}
	return t.space.addDir(dir)
}

// container returns one to run at once. No process of an earlier one is left, so
// the task's own files stay as they are checked here until they are mounted.
func (t *taskRun) container(e document.Executor) (c apptainer.Container, err error) {
	c = apptainer.Container{
		Image: t.images[e.Image], Command: e.Command, Dir: e.Workdir, Mounts: t.space.mounts(),
		HideCredentials: len(t.options.S3.AllowedBuckets) > 0,
	}
	for _, place := range slices.AppendSeq(slices.Clone(t.located), maps.Values(t.space.bound)) {
		if err := place.CheckUnmoved(); err != nil {
			return c, err
		}
	}
	for _, m := range c.Mounts {
		if err := t.space.checkMountPoint(m.Target); err != nil {
			return c, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		c.Env = append(c.Env, name+"="+e.Env[name])
	}
	// It may hold mount points too, so it must hold no link of an earlier container's.
	c.Scratch, err = os.MkdirTemp(t.dir, "scratch")
	return c, err
}

// execute runs one executor. A stream with no file goes to the task's own output.
func (t *taskRun) execute(e document.Executor) (log document.ExecutorLog, err error) {
	container, err := t.container(e)
	if err != nil {
		return log, err
	}
	streams := t.Execution
	if e.Stdin != "" {
		f, err := t.space.openFile(e.Stdin)
		if err != nil {
			return log, fmt.Errorf("cannot read its stdin, %s, from the task's inputs and volumes: %w", e.Stdin, storage.Cause(err))
		}
		defer func() { _ = f.Close() }()
		streams.Stdin = f
	}
	files := map[string]*os.File{} // The two streams may share one.
	for _, s := range []struct {
		path string
		file **os.File
		tail *string
	}{{e.Stdout, &streams.Stdout, &log.Stdout}, {e.Stderr, &streams.Stderr, &log.Stderr}} {
		own, p := *s.file, path.Clean(s.path)
		if s.path == "" {
			from, _ := own.Seek(0, io.SeekEnd)
			defer func() { *s.tail = tailOf(own.Name(), from) }()
			continue
		}
		if files[p] == nil {
			// Not for appending: Cromwell's script writes the same bytes there by tee.
			f, createErr := t.space.own(p).Create(0o666)
			if createErr != nil {
				return log, fmt.Errorf("cannot write %s: %w", p, storage.Cause(createErr))
			}
			files[p] = f
			defer func() {
				_, _ = own.WriteString(tail(f, 0, keptTail)) // The file has all of it.
				err = cmp.Or(err, f.Close())
			}()
		}
		*s.file = files[p]
		defer func() { *s.tail = tail(files[p], 0, document.MaxTail) }()
	}

	log.StartTime = time.Now().UTC()
	result := t.exec(container, streams)
	log.EndTime, log.ExitCode = time.Now().UTC(), result.ExitCode
	if result.Error != "" {
		return log, errors.New(result.Error)
	}
	return log, nil
}

// tail returns the end of a file, from no earlier than an offset. It is a
// convenience, so trouble only shortens it.
func tail(f *os.File, from, most int64) string {
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	data, _ := io.ReadAll(io.NewSectionReader(f, max(from, info.Size()-most), most))
	return string(data)
}

func tailOf(name string, from int64) string {
	f, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	return tail(f, from, document.MaxTail)
}
