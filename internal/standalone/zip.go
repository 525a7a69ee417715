package standalone

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/private"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A task in a job of its own leaves a directory and four files, and quotas count
// those. So once it has finished they become one zip file, beside the directory's
// place. It is not compressed, so that a stream can be read from any offset.

const (
	zipSuffix = ".zip"
	// largestZipped is the size above which a file is not worth copying, and stays as it is.
	largestZipped = 64 << 20
	// zipWindow is how many finished tasks are looked at in one turn.
	zipWindow = 1000
)

func (s *Store) zipPath(id string) string { return s.shared.Task(id) + zipSuffix }

// zipFinished zips the files of the tasks that ended a settle time ago or more.
// By then LSF has written the report, which it would mail if the directory were gone.
func (s *Store) zipFinished(ctx context.Context) error {
	type finished struct {
		oldTask
		attempts int
		hadJob   bool
	}
	for cutoff := now().Add(-s.opts.SettleTime).UnixNano(); ; {
		due, err := read(ctx, s, func(t *tx) ([]finished, error) {
			return queryRows(t.database, func(f *finished) []any { return []any{&f.ended, &f.seq, &f.attempts, &f.hadJob} },
				`SELECT ended, seq, coalesce(json_array_length(progress, '$.attempts'), 0), progress ->> '$.attempts[#-1].worker' IS NULL
				FROM tasks INDEXED BY tasks_by_end WHERE (ended, seq) > (SELECT zipped_end, zipped_seq FROM store) AND ended < ?
				ORDER BY ended, seq LIMIT ?`, cutoff, zipWindow)
		})
		if err != nil || len(due) == 0 {
			return err
		}
		for _, f := range due {
			if f.attempts == 0 || !f.hadJob {
				continue
			}
			_, err := hang.CallLong(ctx, s.guard, func() (struct{}, error) { return struct{}{}, s.zipTask(s.ids.id(f.seq), f.attempts) })
			if errors.Is(err, hang.ErrHung) || ctx.Err() != nil {
				return err
			} else if err != nil { // As on a full disk. Its files stay as they are.
				s.log.WithError(err).Debug("cannot zip the files of a finished task")
			}
		}
		last := due[len(due)-1]
		err = commitOnly(ctx, s, func(t *tx) error {
			return t.exec(`UPDATE store SET zipped_end = ?, zipped_seq = ?`, last.ended, last.seq)
		})
		if err != nil {
			return err
		}
	}
}

// zipTask moves the files of a task's first attempts into its zip file. It leaves
// alone those of a retry that has begun since, and any that the command has made.
func (s *Store) zipTask(id string, attempts int) error {
	dir := s.shared.Task(id)
	files, err := filesIn(os.DirFS(dir))
	if err != nil {
		return err
	}
	hasOrder := func(f fs.FileInfo) bool { return strings.HasSuffix(f.Name(), ".order") }
	underWay := slices.ContainsFunc(files, hasOrder) // A claim must outlast its order.
	files = slices.DeleteFunc(files, func(f fs.FileInfo) bool {
		number, kind, _ := strings.Cut(f.Name(), ".")
		n, err := strconv.Atoi(number)
		isOutput := slices.Contains([]string{task.Stdout, task.Stderr, task.Report}, kind) && f.Mode().IsRegular()
		return err != nil || n > attempts || f.Size() > largestZipped || !isOutput && (kind != "claim" || underWay)
	})
	if len(files) > 0 {
		content, w := io.Pipe()
		go func() { w.CloseWithError(writeZip(w, s.zipPath(id), dir, files)) }()
		if err := cmp.Or(private.WriteFile(s.zipPath(id), content, 0o600, !s.opts.Volatile), content.Close()); err != nil {
			return err
		}
	}
	for _, f := range files {
		err = cmp.Or(err, os.Remove(filepath.Join(dir, f.Name())))
	}
	_ = os.Remove(dir) // Unless something is left in it.
	return err
}

// writeZip writes some files of a directory, and what else an earlier zip file has.
func writeZip(to io.Writer, earlier, dir string, files []fs.FileInfo) error {
	w := zip.NewWriter(to)
	if old, err := zip.OpenReader(earlier); err == nil {
		defer func() { _ = old.Close() }()
		for _, entry := range old.File {
			if !slices.ContainsFunc(files, func(f fs.FileInfo) bool { return f.Name() == entry.FileInfo().Name() }) {
				err = cmp.Or(err, w.Copy(entry))
			}
		}
		if err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, f := range files {
		if err := addToZip(w, dir, f); err != nil {
			return err
		}
	}
	return w.Close()
}

func addToZip(w *zip.Writer, dir string, f fs.FileInfo) error {
	header, err := zip.FileInfoHeader(f)
	if err != nil {
		return err
	}
	if f.IsDir() { // The claim of an attempt that was called off.
		header.Name += "/"
	}
	entry, err := w.CreateHeader(header)
	if err != nil || f.IsDir() {
		return err
	}
	source, err := os.Open(filepath.Join(dir, f.Name()))
	if err != nil {
		return err
	}
	_, err = io.Copy(entry, source)
	return cmp.Or(err, source.Close())
}

// filesIn lists a directory or a zip file. One that is not there is empty.
func filesIn(dir fs.FS) (files []fs.FileInfo, err error) {
	entries, err := fs.ReadDir(dir, ".")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // Else it has just been removed.
			files = append(files, info)
		}
	}
	return files, err
}

// taskFiles lists a task's files, zipped or not.
func (s *Store) taskFiles(id string) ([]fs.FileInfo, error) {
	return guarded(s.guard, s.shared.Task(id), func() ([]fs.FileInfo, error) {
		loose, err := filesIn(os.DirFS(s.shared.Task(id)))
		archive, failure := zip.OpenReader(s.zipPath(id))
		if errors.Is(failure, fs.ErrNotExist) {
			return loose, err
		} else if failure != nil {
			return nil, failure
		}
		zipped, failure := filesIn(archive)
		return append(loose, zipped...), cmp.Or(err, failure, archive.Close())
	})
}

// openZipped returns one of the files in the task's zip file.
func (src *Source) openZipped(ctx context.Context, name string) (outputFile, error) {
	f, err := src.openFile(ctx, src.s.zipPath(src.ref.Task))
	if err != nil {
		return f, err
	}
	archive, err := zip.NewReader(f.SectionReader, f.Size())
	if err != nil {
		return outputFile{}, errors.Join(err, f.Close())
	}
	i := slices.IndexFunc(archive.File, func(entry *zip.File) bool { return entry.Name == name })
	if i < 0 {
		return outputFile{}, errors.Join(fs.ErrNotExist, f.Close())
	}
	offset, err := archive.File[i].DataOffset()
	if err != nil {
		return outputFile{}, errors.Join(err, f.Close())
	}
	f.SectionReader = io.NewSectionReader(f.SectionReader, offset, archive.File[i].FileInfo().Size())
	return f, nil
}
