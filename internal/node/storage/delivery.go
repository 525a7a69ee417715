package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Delivery makes files and directories appear whole: each is written where it
// does not show, and put in its place once all are.
type Delivery struct {
	storage *Storage
	pending []pending
}

// pending is what has been written, and does not show yet.
type pending interface {
	commit(context.Context) error
	discard(context.Context)
}

// Draft is where to write a file or directory that is to be delivered.
type Draft interface {
	// Join returns the draft of a path in the directory.
	Join(name string) Draft
	Mkdir() error
	// Copy returns the size of the file.
	Copy(ctx context.Context, from Place) (int64, error)
	// Link makes the draft a second name of a file, and reports whether it could.
	Link(from Place) bool
}

// Deliver begins a delivery. Its caller must Discard it in the end.
func (s *Storage) Deliver() *Delivery { return &Delivery{storage: s} }

// Draft returns where to write what is to appear at a location.
func (d *Delivery) Draft(location string) (Draft, error) {
	if IsS3(location) {
		_, err := d.storage.S3.Locate(location)
		return objectDraft{d, location}, err
	}
	final, err := d.storage.Locate(location)
	if err != nil {
		return nil, err
	}
	beside := ".."
	if info, err := final.Stat(); err == nil && info.IsDir() {
		beside = "." // Its parent may be closed to us.
	}
	// In a store, a task could turn the draft into a link, and lead its rename elsewhere.
	if store, ok := d.storage.store(final.Join(beside)); ok {
		if final, err = d.storage.confine(final, store); err != nil {
			return nil, fmt.Errorf("cannot write to %s: %w", store.Path(), Cause(err))
		}
	}
	hidden := final.Join(beside).Join(".partial-" + rand.Text())
	d.pending = append(d.pending, renaming{hidden, final})
	return fileDraft{hidden, final, d.storage}, nil
}

// Commit puts the drafts in their places, in order. A directory that is there
// already keeps the files that the draft does not replace.
func (d *Delivery) Commit(ctx context.Context) error {
	for _, p := range d.pending {
		if err := p.commit(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Discard removes what is left of the drafts, as far as it can.
func (d *Delivery) Discard() {
	ctx, cancel := context.WithTimeout(context.Background(), abortPatience)
	defer cancel()
	for _, p := range d.pending {
		p.discard(ctx)
	}
}

// fileDraft is a place below a hidden name.
type fileDraft struct {
	Place
	// final is where it is to appear.
	final   Place
	storage *Storage
}

func (d fileDraft) Join(name string) Draft {
	return fileDraft{d.Place.Join(name), d.final.Join(name), d.storage}
}

func (d fileDraft) Copy(ctx context.Context, from Place) (int64, error) {
	return Copy(ctx, d.Place, from, true)
}

// Link leaves alone what a task could change by either name, or swap for a link.
func (d fileDraft) Link(from Place) bool {
	return !d.storage.Writable(d.final) && !d.storage.Writable(from) && link(d.Place, from) == nil
}

type renaming struct{ hidden, final Place }

func (r renaming) commit(context.Context) error { return merge(r.hidden, r.final) }

func (r renaming) discard(context.Context) { _ = r.hidden.Root.RemoveAll(r.hidden.Name) }

func merge(from, to Place) error {
	err := from.Root.Rename(from.Name, to.Name)
	if err == nil {
		return nil
	}
	// The rename comes first, since another task may be making the same directory.
	if info, statErr := to.Root.Lstat(to.Name); statErr != nil || !info.IsDir() {
		return fmt.Errorf("cannot write %s: %w", to.Path(), Cause(err))
	}
	var entries []fs.DirEntry
	if entries, err = from.List(); errors.Is(err, syscall.ENOTDIR) {
		return fmt.Errorf("cannot write the file %s: a directory is there", to.Path())
	}
	for _, entry := range entries {
		if err == nil {
			err = merge(from.Join(entry.Name()), to.Join(entry.Name()))
		}
	}
	return err
}
