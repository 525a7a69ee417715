package apptainer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// useSuffix ends the name of the file beside an image that holds its URI, and
// whose time is that of its last use.
const useSuffix = ".used"

// Use reports whether the image at a URI is kept, and if so counts it as used now.
func (c Cache) Use(source string) bool {
	file := c.File(source)
	if _, err := os.Stat(file); err != nil {
		return false
	}
	if os.Chtimes(file+useSuffix, time.Time{}, time.Now()) != nil {
		_ = os.WriteFile(file+useSuffix, []byte(source), 0o600) // At worst the image is removed early.
	}
	return true
}

// Hold is Get for an attempt. It returns a hard link in dir, for the caller to
// remove, so that the image stays whatever becomes of the cache's name for it.
// Where the file system has no such links, it returns the cache's own file.
func (c Cache) Hold(ctx context.Context, source, dir string) (file string, linked bool, err error) {
	link := filepath.Join(dir, filepath.Base(c.File(source)))
	_ = os.Remove(link) // An attempt that was killed leaves it.
	for range 2 {       // Another pull may push it out in between.
		if file, err = c.Get(ctx, source); err != nil {
			return "", false, err
		}
		if err := os.Link(file, link); err == nil {
			return link, true, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return file, false, nil
}

// List returns the images, the most recently used first.
func (c Cache) List() ([]task.Image, error) {
	entries, err := os.ReadDir(c.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	images := []task.Image{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !strings.HasSuffix(entry.Name(), ".sif") {
			continue
		}
		image := task.Image{File: filepath.Join(c.Dir, entry.Name()), Size: info.Size(), PulledAt: info.ModTime().UTC(), UsedAt: info.ModTime().UTC()}
		if status, ok := info.Sys().(*syscall.Stat_t); ok {
			image.InUse = status.Nlink > 1
		}
		if use, err := os.Stat(image.File + useSuffix); err == nil {
			source, _ := os.ReadFile(image.File + useSuffix) // The file's name says nearly as much.
			image.Source, image.UsedAt = string(source), use.ModTime().UTC()
		}
		images = append(images, image)
	}
	slices.SortStableFunc(images, func(a, b task.Image) int { return b.UsedAt.Compare(a.UsedAt) })
	return images, nil
}

// surplus returns which of a list to remove, so that the rest fit the limit: the
// least recently used, but not the one just pulled, nor one whose room an
// attempt would hold on to.
func surplus(images []task.Image, limit int64, pulled string) (files []string) {
	var total int64
	for _, image := range images {
		total += image.Size
	}
	for _, image := range slices.Backward(images) {
		if limit > 0 && total > limit && !image.InUse && image.File != pulled {
			files, total = append(files, image.File), total-image.Size
		}
	}
	return files
}

// trim does its best: a cache that is too large fails no task.
func (c Cache) trim(pulled string) {
	images, _ := c.List()
	for _, file := range surplus(images, c.Limit, pulled) {
		if os.Remove(file) == nil {
			_ = os.Remove(file + useSuffix)
			c.Tell("Removed the image " + filepath.Base(file) + " to make room.")
		}
	}
}
