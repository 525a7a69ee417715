package commands

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"os"
	"path/filepath"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// jobMark stands for a job's id in a path. No real path holds it.
const jobMark = "\x00"

// jobFiles finds the output files that only the job's id tells apart. Packed
// tasks have the id of their worker's job, so they share such a file.
type jobFiles struct {
	// dir is the batch's, and packByDefault is Standalone.Pack as our own settings have it.
	dir           string
	packByDefault bool

	// overwritten has an entry for each such file, by a hash since a batch may have millions.
	overwritten map[uint64]bool
	seed        maphash.Seed
	isDir       map[string]bool
	// certain is the first clash of a task that is known to be packed, and
	// possible that of one which the service's settings may pack.
	certain, possible *clash
}

// clash is a task whose file an earlier task of its batch names too.
type clash struct {
	task        int
	field, path string
	overwrites  bool
}

func (c clash) String() string {
	harm := "add to"
	if c.overwrites {
		harm = "overwrite"
	}
	return fmt.Sprintf("packed tasks share their worker's job id, so several would %s one file at %.200q; "+
		"give each its own, with %%I in an array or a {column} with --each, or leave them unpacked with --pack=false and no --workers", harm, c.path)
}

func newJobFiles(dir string, packByDefault bool) *jobFiles {
	return &jobFiles{dir: dir, packByDefault: packByDefault, overwritten: map[uint64]bool{}, seed: maphash.MakeSeed(), isDir: map[string]bool{}}
}

// look takes the batch's task i, and refuses it if it is packed and would lose output.
func (f *jobFiles) look(i int, r task.Request) error {
	if r.Supervisor || r.Pack != nil && !*r.Pack {
		return nil
	}
	files := []clash{{i, "output_file", string(r.OutputFile), r.OverwriteOutput}, {i, "error_file", string(r.ErrorFile), r.OverwriteError}}
	if r.ErrorFile == r.OutputFile {
		files = []clash{{i, "output_file", string(r.OutputFile), r.OverwriteOutput || r.OverwriteError}}
	}
	packed := r.Packed() || r.Workers > 0 || f.packByDefault
	for _, file := range files {
		found := f.claim(file, r)
		switch {
		case found == nil:
		case packed && found.overwrites:
			return task.Errorf(task.Invalid, found.field, "%v", found).At(i)
		case packed && f.certain == nil:
			f.certain = found
		case !packed && (f.possible == nil || found.overwrites && !f.possible.overwrites):
			f.possible = found
		}
	}
	return nil
}

// claim records one of a task's files, and returns the clash if it is not the first to name it.
func (f *jobFiles) claim(file clash, r task.Request) *clash {
	path := f.sharedPath(task.Text(file.path), r)
	if path == "" {
		return nil
	}
	key := maphash.String(f.seed, path)
	overwritten, taken := f.overwritten[key]
	file.overwrites = file.overwrites || overwritten
	f.overwritten[key] = file.overwrites
	if !taken {
		return nil
	}
	return new(file)
}

// sharedPath returns the whole path of a file that is named after the job, or ""
// if it is not so named or has an array's index in it too.
func (f *jobFiles) sharedPath(pattern task.Text, r task.Request) string {
	if pattern == "" {
		return ""
	}
	path := task.FillPath(pattern, jobMark, r.Index)
	if r.Index > 0 && path != task.FillPath(pattern, jobMark, 0) {
		return ""
	}
	if !filepath.IsAbs(path) {
		path = cmp.Or(string(r.Dir), f.dir) + "/" + path
	}
	file := task.OutputPath(path, jobMark, r.Index, "", f.isDirectory)
	namedByIndex := r.Index > 0 && file != path
	if namedByIndex || !strings.Contains(file, jobMark) {
		return ""
	}
	return filepath.Clean(file)
}

// isDirectory looks at no more than maxInspected paths, and takes the rest for files.
func (f *jobFiles) isDirectory(path string) bool {
	if strings.Contains(path, jobMark) {
		return false
	}
	if _, known := f.isDir[path]; !known && len(f.isDir) < maxInspected {
		info, err := os.Stat(path)
		f.isDir[path] = err == nil && info.IsDir()
	}
	return f.isDir[path]
}

// warnIfPacked tells of a clash among tasks that the service has packed by its own
// settings, which shows only once they are queued.
func (f *jobFiles) warnIfPacked(ctx context.Context, c *call, receipt task.Receipt) {
	if f.possible == nil || receipt.Repeat || receipt.Batch == 0 || f.possible.task >= len(receipt.IDs) {
		return
	}
	t, err := c.queue.Get(ctx, receipt.IDs[f.possible.task])
	switch {
	case err != nil || !t.Packed(): // The tasks are queued all the same.
	case f.possible.overwrites:
		c.note("Warning: the service has Standalone.Pack set, and %s.\n  To cancel them: %s",
			terminal.Harmless(f.possible.String()), c.hint("cancel", task.Selection{Batch: receipt.Batch}))
	case f.certain == nil:
		c.note("Note: the service has Standalone.Pack set, and %s.", terminal.Harmless(f.possible.String()))
	}
}
