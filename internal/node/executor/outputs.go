package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

const (
	// maxListed bounds the files in a report.
	maxListed = 20_000
	// maxDelivered bounds files and directories, which links can multiply.
	maxDelivered = 5_000_000
)

var errLoop = errors.New("it is a link to a directory that holds it")

// courier copies outputs to their drafts.
type courier struct {
	*taskRun
	delivery *storage.Delivery
	listed   []document.OutputLog
	visited  int
}

// parcel is a file or directory on its way.
type parcel struct {
	// path is in the container, and url in storage.
	path, url string
	draft     storage.Draft
	// within holds the resolved directories through which it was reached.
	within []string
}

// wantedAfterFailure reports whether an output is delivered though an executor
// has failed. As a rule only logs are, since any other may be cut short.
func (t *taskRun) wantedAfterFailure(out document.Output) bool {
	isStderr := func(e document.Executor) bool { return path.Clean(e.Stderr) == path.Clean(out.Path) }
	ran := t.task.Executors[:len(t.report.Executors)]
	return t.rules.OutputsAfterFailure || t.rules.Lenient && out.NextflowLog() || slices.ContainsFunc(ran, isStderr)
}

// deliveryOrder returns the indexes of the outputs. Nextflow's exit code comes
// last, since a run that is resumed takes it to mean that the others are there.
func (t *taskRun) deliveryOrder() []int {
	var first, last []int
	for i, out := range t.task.Outputs {
		if t.rules.Lenient && path.Base(out.Path) == document.ExitCodeFile {
			last = append(last, i)
		} else {
			first = append(first, i)
		}
	}
	return append(first, last...)
}

// deliver sends the wanted outputs. One that executors did not make is an error,
// unless the task is lenient, but the rest are whole, and may say why. After any
// other error nothing appears.
func (t *taskRun) deliver(ctx context.Context, wanted func(document.Output) bool) error {
	c := courier{taskRun: t, delivery: t.storage.Deliver()}
	defer c.delivery.Discard()
	var missing error
	for _, i := range t.deliveryOrder() {
		out := t.task.Outputs[i]
		pattern, meansPattern := out.AsPattern()
		var err error
		switch {
		case !wanted(out):
		case out.Wild():
			err = c.matches(ctx, out)
		case c.made(out.Path):
			err = c.named(ctx, out)
		case t.rules.Lenient && meansPattern:
			err = c.matches(ctx, pattern)
		default:
			t.note("The output %s was not made.", out.Path)
			if missing == nil && !t.rules.Lenient {
				missing = fmt.Errorf("%s: the executors did not make %s", document.Item("outputs", i), out.Path)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", document.Item("outputs", i), err)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err := c.delivery.Commit(ctx); err != nil {
		return err
	}
	t.report.Outputs = c.listed
	return missing
}

func (c *courier) made(p string) bool {
	info, err := fs.Stat(c.space, p)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return info.Size() > 0 || !info.ModTime().Equal(untouched)
}

func (c *courier) named(ctx context.Context, out document.Output) error {
	if info, err := fs.Stat(c.space, out.Path); err == nil && info.IsDir() {
		c.report.Directories = append(c.report.Directories, out.Path)
	}
	draft, err := c.delivery.Draft(out.URL)
	if err != nil {
		return err
	}
	return c.copy(ctx, parcel{path: path.Clean(out.Path), url: out.URL, draft: draft})
}

// find returns the paths that a wild output matches. Those of a lenient task are
// as Nextflow would find them: none is an input.
func (c *courier) find(ctx context.Context, out document.Output) ([]string, error) {
	isInput := func(p string) bool { return c.stillInput(p, out.Dir()) }
	s := search{space: c.space, skipped: func(p string, why any) {
		if !isInput(p) {
			c.note("The output %s leaves out what %s may hold: %v.", out.Path, p, why)
		}
	}}
	if !c.rules.Lenient {
		return s.find(ctx, out.Pattern())
	}
	pattern := crossDirectories(out.Pattern())
	everyFile := strings.HasSuffix(pattern, "/**")
	if everyFile {
		pattern += "/*"
	}
	found, err := s.find(ctx, pattern)
	return slices.DeleteFunc(found, func(p string) bool {
		return isInput(p) || everyFile && c.holdsEntries(p)
	}), err
}

// holdsEntries reports whether a path is a directory, not a link to one, with
// something in it.
func (c *courier) holdsEntries(p string) bool {
	resolved, _ := c.space.resolve(p)
	entries, _ := fs.ReadDir(c.space, p)
	return resolved == p && len(entries) > 0
}

func (c *courier) matches(ctx context.Context, out document.Output) error {
	names, err := c.find(ctx, out)
	if err != nil {
		return err
	} else if len(names) == 0 {
		c.note("Nothing matches the output %s.", out.Path)
		return nil
	}
	draft, err := c.delivery.Draft(out.URL)
	if err != nil {
		return err
	}
	if err := draft.Mkdir(); err != nil {
		return fmt.Errorf("cannot write to %s: %w", out.URL, storage.Cause(err))
	}
	sent := map[string]bool{}
	for _, p := range names {
		if _, again := holder(sent, p); again {
			continue
		}
		sent[p] = true
		below, ok := strings.CutPrefix(p+"/", out.Prefix())
		if below = strings.Trim(below, "/"); !ok || slices.Contains(strings.Split(below, "/"), "..") {
			return fmt.Errorf("%s has no name below %s once the prefix is removed", p, out.URL)
		}
		if err := c.member(ctx, parcel{path: p, url: storage.Join(out.URL, below), draft: draft.Join(below)}); err != nil {
			return err
		}
	}
	return nil
}

// member copies what the task did not name by itself. If that has no content
// to deliver, it is only noted.
func (c *courier) member(ctx context.Context, p parcel) error {
	err := c.copy(ctx, p)
	for _, empty := range []error{errLeadsOut, errLoop, syscall.ELOOP, storage.ErrSpecial} {
		if errors.Is(err, empty) {
			c.note("Left out %s: %v.", p.path, empty)
			return nil
		}
	}
	return err
}

// copy delivers what a link leads to, never the link.
func (c *courier) copy(ctx context.Context, p parcel) error {
	fail := func(err error) error {
		return fmt.Errorf("cannot deliver %s to %s: %w", p.path, p.url, storage.Cause(err))
	}
	if c.visited++; c.visited > maxDelivered {
		return fail(fmt.Errorf("a task delivers at most %d files", maxDelivered))
	}
	resolved, err := c.space.resolve(p.path)
	if err != nil {
		return fail(err)
	}
	from := c.space.place(resolved)
	if info, err := from.Stat(); err != nil || !info.IsDir() {
		size, err := c.send(ctx, p.draft, resolved)
		if err != nil {
			return fail(err)
		}
		c.list(document.OutputLog{URL: p.url, Path: p.path, SizeBytes: size})
		return nil
	}
	if slices.ContainsFunc(p.within, func(dir string) bool { return storage.Within(dir, resolved) }) {
		return fail(errLoop)
	}
	entries, err := from.List()
	if err == nil {
		err = errors.Join(p.draft.Mkdir(), context.Cause(ctx))
	}
	if err != nil {
		return fail(err)
	}
	within := append(slices.Clone(p.within), resolved)
	for _, entry := range entries {
		name := entry.Name()
		if err := c.member(ctx, parcel{path.Join(p.path, name), storage.Join(p.url, name), p.draft.Join(name), within}); err != nil {
			return err
		}
	}
	return nil
}

// send writes the file at a resolved path to its draft. A large input that a
// lenient task hands on gets a second name, where the file system lets it.
func (c *courier) send(ctx context.Context, draft storage.Draft, resolved string) (int64, error) {
	from := c.space.place(resolved)
	if c.rules.Lenient && storage.Within(resolved, mirror) {
		if info, err := from.Stat(); err == nil && info.Size() > maxCopied && draft.Link(from) {
			return info.Size(), nil
		}
	}
	return draft.Copy(ctx, from)
}

func (c *courier) list(file document.OutputLog) {
	if len(c.listed) < maxListed {
		if c.listed = append(c.listed, file); len(c.listed) == maxListed {
			c.note("Only the first %d files of the outputs are listed.", maxListed)
		}
	}
}
