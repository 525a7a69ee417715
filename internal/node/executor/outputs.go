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

	"github.com/bmatcuk/doublestar/v4"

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
	delivery storage.Delivery
	listed   []document.OutputLog
	visited  int
}

// parcel is a file or directory on its way.
type parcel struct {
	// path is in the container, and url in storage.
	path, url string
	draft     storage.Place
	// within holds the resolved directories through which it was reached.
	within []string
}

// deliverStderr delivers, after a failure, only those outputs that are an
// executor's stderr. Any other may be cut short.
func (t *taskRun) deliverStderr(ctx context.Context) error {
	ran := t.task.Executors[:len(t.report.Executors)]
	outputs := slices.Clone(t.task.Outputs)
	for i, out := range outputs {
		if !slices.ContainsFunc(ran, func(e document.Executor) bool { return path.Clean(e.Stderr) == path.Clean(out.Path) }) {
			outputs[i] = document.Output{}
		}
	}
	return t.deliver(ctx, outputs)
}

// deliver skips a zero output. One that executors did not make is an error, but
// the rest are whole, and may say why; after any other error nothing appears.
func (t *taskRun) deliver(ctx context.Context, outputs []document.Output) error {
	c := courier{taskRun: t}
	defer c.delivery.Discard()
	var missing error
	for i, out := range outputs {
		var err error
		switch {
		case out.Path == "":
		case out.Wild():
			err = c.matches(ctx, out)
		case !c.made(out.Path):
			t.note("The output %s was not made.", out.Path)
			if missing == nil {
				missing = fmt.Errorf("%s: the executors did not make %s", document.Item("outputs", i), out.Path)
			}
		default:
			err = c.named(ctx, out)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", document.Item("outputs", i), err)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err := c.delivery.Commit(); err != nil {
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
	to, err := c.storage.Locate(out.URL)
	if err != nil {
		return err
	}
	return c.copy(ctx, parcel{path: path.Clean(out.Path), url: out.URL, draft: c.delivery.Draft(to)})
}

func (c *courier) matches(ctx context.Context, out document.Output) error {
	names, err := doublestar.Glob(c.space, out.Pattern(), doublestar.WithNoHidden(), doublestar.WithNoFollow())
	if err != nil {
		return err
	} else if len(names) == 0 {
		c.note("Nothing matches the output %s.", out.Path)
		return nil
	}
	to, err := c.storage.Locate(out.URL)
	if err != nil {
		return err
	}
	draft := c.delivery.Draft(to)
	if err := draft.Mkdir(); err != nil {
		return fmt.Errorf("cannot write to %s: %w", out.URL, storage.Cause(err))
	}
	slices.Sort(names)
	sent := map[string]bool{}
	for _, name := range names {
		p := path.Join("/", name)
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
		size, err := storage.Copy(ctx, p.draft, from, true)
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

func (c *courier) list(file document.OutputLog) {
	if len(c.listed) < maxListed {
		if c.listed = append(c.listed, file); len(c.listed) == maxListed {
			c.note("Only the first %d files of the outputs are listed.", maxListed)
		}
	}
}
