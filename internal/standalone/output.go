package standalone

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hang"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// followPause is the time between looks at output that may grow.
const followPause = 200 * time.Millisecond

// Source is a stream of one attempt's output, whose file need not exist yet.
type Source struct {
	s    *Store
	ref  runner.Ref
	want task.Output
}

// Source finds the output of the task with that id or unique prefix.
func (s *Store) Source(ctx context.Context, id string, o task.Output) (*Source, error) {
	o.Stream = cmp.Or(o.Stream, task.Stdout)
	if streams := []string{task.Stdout, task.Stderr, task.Report}; !slices.Contains(streams, o.Stream) {
		return nil, task.Errorf(task.Invalid, "stream", "%q is not one of %v", o.Stream, streams)
	}
	t, err := s.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	// The attempt to come has no output so far, and can be followed.
	if o.Attempt < 0 || o.Attempt > len(t.Attempts)+1 {
		return nil, task.Errorf(task.Invalid, "attempt", "task %s has no attempt %d; it has had %d", t.ID, o.Attempt, len(t.Attempts))
	} else if o.Offset < 0 {
		return nil, task.Errorf(task.Invalid, "offset", "must not be negative")
	}
	ref := runner.Ref{Task: t.ID, Attempt: cmp.Or(o.Attempt, len(t.Attempts), 1)}
	return &Source{s: s, ref: ref, want: o}, nil
}

// Copy writes the output to w: what there is, or with Follow all that comes
// until the attempt is over.
func (src *Source) Copy(ctx context.Context, w io.Writer) error {
	for offset := src.want.Offset; ; {
		// Asked first, so that the last look at the file comes after the end.
		more, err := src.mayGrow(ctx)
		if err != nil {
			return err
		}
		n, err := src.copyFrom(ctx, w, offset)
		if outlasts := src.want.Follow && errors.Is(err, hang.ErrHung); !outlasts && (err != nil || !more) {
			return err
		}
		offset += n
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followPause):
		}
	}
}

func (src *Source) mayGrow(ctx context.Context) (bool, error) {
	if !src.want.Follow {
		return false, nil
	}
	r, err := src.s.Upstream().peek(ctx, src.ref.Task)
	if err != nil || r == nil || r.state.Finished() {
		return false, err
	}
	return src.ref.Attempt > len(r.Attempts) || src.ref.Attempt == len(r.Attempts) && held(r.state), nil
}

// copyFrom opens the file anew each time, which is when NFS looks for changes.
func (src *Source) copyFrom(ctx context.Context, w io.Writer, offset int64) (int64, error) {
	f, err := src.open(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	return io.Copy(w, io.NewSectionReader(f, offset, max(0, f.Size()-offset)))
}

// outputFile is as much of a stream as there was when it was opened.
type outputFile struct {
	*io.SectionReader
	file *os.File
}

// Close does not wait for a file system that may hang.
func (f outputFile) Close() error {
	go func() { _ = f.file.Close() }()
	return nil
}

// open finds the stream where it is now: a task that has yet to start may run in a worker, or not.
func (src *Source) open(ctx context.Context) (outputFile, error) {
	r, err := src.s.Upstream().peek(ctx, src.ref.Task)
	switch {
	case err != nil:
		return outputFile{}, err
	case r == nil || src.ref.Attempt > len(r.Attempts):
		return outputFile{}, fs.ErrNotExist
	case r.Attempts[src.ref.Attempt-1].Worker != "":
		return src.openInWorker(ctx, r)
	}
	path := src.s.shared.File(src.ref, src.want.Stream)
	f, err := src.openFile(ctx, path)
	if errors.Is(err, fs.ErrNotExist) && (src.ref.Attempt < len(r.Attempts) || !held(r.state)) {
		return src.openZipped(ctx, filepath.Base(path))
	}
	return f, err
}

// openInWorker returns the attempt's own stretch of its worker's stream, or that worker's report.
func (src *Source) openInWorker(ctx context.Context, r *record) (outputFile, error) {
	worker, span := r.Attempts[src.ref.Attempt-1].Worker, r.output(src.ref.Attempt)
	if span == nil {
		return outputFile{}, fs.ErrNotExist
	}
	f, err := src.openFile(ctx, src.s.shared.File(runner.Ref{Task: worker}, src.want.Stream))
	if err != nil || src.want.Stream == task.Report {
		return f, err
	}
	if span.To == nil {
		// The file may have grown by later tasks. If so, the journal says by now where this one ended.
		if span, err = src.latestSpan(ctx, worker); err != nil {
			return outputFile{}, errors.Join(err, f.Close())
		}
	}
	from, to := span.From.Of(src.want.Stream), f.Size()
	if span.To != nil {
		to = min(to, span.To.Of(src.want.Stream))
	}
	f.SectionReader = io.NewSectionReader(f.SectionReader, from, max(to-from, 0))
	return f, nil
}

func (src *Source) latestSpan(ctx context.Context, id string) (*outputSpan, error) {
	seq := src.s.seqOf(src.ref.Task)
	holdsIt := func(w *worker) bool { return slices.ContainsFunc(w.Held, func(h holding) bool { return h.Seq == seq }) }
	if _, _, err := src.s.storeJournalWhile(ctx, id, false, holdsIt); err != nil {
		return nil, err
	}
	r, err := src.s.Upstream().peek(ctx, src.ref.Task)
	if err != nil {
		return nil, err
	} else if r == nil || r.output(src.ref.Attempt) == nil || r.Attempts[src.ref.Attempt-1].Worker != id {
		return nil, fs.ErrNotExist // It was given back after all.
	}
	return r.output(src.ref.Attempt), nil
}

func (src *Source) openFile(ctx context.Context, path string) (outputFile, error) {
	f, err := hang.Call(ctx, src.s.guard, func() (outputFile, error) {
		file, err := openFresh(path)
		if err != nil {
			return outputFile{}, err
		}
		info, err := file.Stat()
		if err != nil {
			return outputFile{}, errors.Join(err, file.Close())
		}
		return outputFile{io.NewSectionReader(guardedFile{ctx, src.s.guard, file}, 0, info.Size()), file}, nil
	})
	return f, naming(path, err)
}

// openFresh finds a file that another host has made since the last look. NFS
// remembers for up to a minute that there was none, unless its directory is opened.
func openFresh(path string) (*os.File, error) {
	file, err := os.Open(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Close()
	}
	return os.Open(path)
}

// guardedFile reads from a file system that may hang.
type guardedFile struct {
	ctx   context.Context
	guard *hang.Guard
	file  *os.File
}

func (f guardedFile) ReadAt(p []byte, offset int64) (int, error) {
	own := make([]byte, len(p)) // A read that is left behind must not write to p.
	n, err := hang.Call(f.ctx, f.guard, func() (int, error) { return f.file.ReadAt(own, offset) })
	return copy(p, own[:n]), naming(f.file.Name(), err)
}
