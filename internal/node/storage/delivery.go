package storage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Delivery makes files and directories appear whole: each is written under a
// hidden name, and renamed once all are. The zero value is ready for use.
type Delivery struct{ drafts []draft }

type draft struct{ hidden, final Place }

// Draft returns where to write what is to appear at a place.
func (d *Delivery) Draft(final Place) Place {
	dir := final.Join("..")
	if info, err := final.Stat(); err == nil && info.IsDir() {
		dir = final // Its parent may be closed to us.
	}
	hidden := dir.Join(".partial-" + rand.Text())
	d.drafts = append(d.drafts, draft{hidden, final})
	return hidden
}

// Commit puts the drafts in their places. A directory that is there already
// keeps the files that the draft does not replace.
func (d *Delivery) Commit() error {
	for _, draft := range d.drafts {
		if err := merge(draft.hidden, draft.final); err != nil {
			return err
		}
	}
	return nil
}

// Discard removes what is left of the drafts, as far as it can.
func (d *Delivery) Discard() {
	for _, draft := range d.drafts {
		_ = draft.hidden.Root.RemoveAll(draft.hidden.Name)
	}
}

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
