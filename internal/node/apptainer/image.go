package apptainer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var (
	registries = []string{"docker", "oras", "library", "shub", "https", "http"}
	imageName  = lazy.Regexp(`^[A-Za-z0-9\[][!-~]*$`)
	unsafeRun  = lazy.Regexp(`[^A-Za-z0-9.]+`)
	colour     = lazy.Regexp("\x1b\\[[0-9;]*m")
)

// IsLocal reports whether an image is named by its path or a file URL.
func IsLocal(image string) bool { return filepath.IsAbs(image) || strings.HasPrefix(image, "file:") }

// Source returns the URI from which to pull an image. A bare name is Docker's.
func Source(image string) (string, error) {
	if err := task.CheckImage(image); err != nil {
		return "", err
	}
	scheme, name, ok := strings.Cut(image, "://")
	if !ok {
		scheme, name = "docker", image
	}
	if !slices.Contains(registries, scheme) || !imageName().MatchString(name) || len(image) > task.MaxLabel {
		return "", fmt.Errorf("%.200q is not an image: give a name such as ubuntu:24.04, an absolute path, or a URI of one of the schemes %s", image, strings.Join(registries, ", "))
	}
	return scheme + "://" + name, nil
}

// Cache is a directory of images. Whoever needs a missing one first pulls it,
// and the others wait. An image appears whole, and its file is then never changed.
type Cache struct {
	Dir string
	// Limit, unless it is zero, is the most bytes that a pull leaves in Dir.
	Limit int64
	// Pull writes the image at a URI to a new file.
	Pull func(ctx context.Context, file, source string) error
	// Tell is given a sentence before each long step.
	Tell func(string)
}

// File returns where the image at a URI is kept, if it is.
func (c Cache) File(source string) string {
	name := unsafeRun().ReplaceAllString(source[strings.LastIndex(source, "/")+1:], "_")
	return filepath.Join(c.Dir, fmt.Sprintf("%.60s-%.12x.sif", name, sha256.Sum256([]byte(source))))
}

// Get returns the file of the image at a URI.
func (c Cache) Get(ctx context.Context, source string) (string, error) {
	err := c.pullUnless(ctx, source, func() bool { return c.Use(source) }, func(draft, file string) error {
		// Unlike a rename, a link never replaces an image from under a task.
		if err := os.Link(draft, file); err == nil || errors.Is(err, os.ErrExist) {
			return nil
		}
		return os.Rename(draft, file)
	})
	return c.File(source), err
}

// Refresh pulls an image, in place of the copy that is kept if there is one.
func (c Cache) Refresh(ctx context.Context, source string) error {
	return c.pullUnless(ctx, source, func() bool { return false }, os.Rename)
}

// pullUnless waits for its turn to pull an image, or until it is needless.
func (c Cache) pullUnless(ctx context.Context, source string, needless func() bool, install func(draft, file string) error) error {
	file := c.File(source)
	turn := lease{name: file + ".lock"}
	for waited := false; !needless(); waited = true {
		if err := os.MkdirAll(c.Dir, 0o700); err != nil {
			return err
		}
		if taken, err := turn.try(); err != nil {
			return err
		} else if taken {
			err := turn.hold(func(dir string) error {
				if needless() { // NFS may have hidden it until we wrote to its directory.
					return nil
				}
				draft := filepath.Join(dir, "image.sif")
				if err := c.fill(ctx, draft, source); err != nil {
					return err
				}
				return install(draft, file)
			})
			if err != nil && !needless() { // If we were suspended, another has taken over.
				return err
			}
			c.Use(source)
			c.trim(file)
			return nil
		}
		if !waited {
			c.Tell("Waiting for another task to pull the image " + source + ".")
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lookPause):
		}
	}
	return nil
}

func (c Cache) fill(ctx context.Context, draft, source string) error {
	c.Tell("Pulling the image " + source + ".")
	if err := c.Pull(ctx, draft, source); err != nil {
		return err
	}
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Pull is for a [Cache]. It keeps no layers in the user's home directory.
func (r Runtime) Pull(ctx context.Context, file, source string) error {
	cmd := exec.CommandContext(ctx, r.Program, "--silent", "pull", "--disable-cache", file, source)
	cmd.Env, cmd.WaitDelay = r.Environ, 5*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	said, err := cmd.CombinedOutput()
	if err != nil {
		words := strings.Join(strings.Fields(colour().ReplaceAllString(string(said), "")), " ")
		return fmt.Errorf("%s pull said %q (%w)", filepath.Base(r.Program), words[max(0, len(words)-1000):], err)
	}
	return nil
}
