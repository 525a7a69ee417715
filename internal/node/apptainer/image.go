package apptainer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var (
	registries = []string{"docker", "oras", "library", "shub", "https", "http"}
	imageName  = regexp.MustCompile(`^[A-Za-z0-9\[][!-~]*$`)
	unsafeRun  = regexp.MustCompile(`[^A-Za-z0-9.]+`)
	colour     = regexp.MustCompile("\x1b\\[[0-9;]*m")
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
	if !slices.Contains(registries, scheme) || !imageName.MatchString(name) || len(image) > task.MaxLabel {
		return "", fmt.Errorf("%.200q is not an image: give a name such as ubuntu:24.04, an absolute path, or a URI of one of the schemes %s", image, strings.Join(registries, ", "))
	}
	return scheme + "://" + name, nil
}

// Cache is a directory of images. Whoever needs a missing one first pulls it,
// and the others wait. An image appears whole, and is then never changed.
type Cache struct {
	Dir string
	// Pull writes the image at a URI to a new file.
	Pull func(ctx context.Context, file, source string) error
	// Tell is given a sentence before each long step.
	Tell func(string)
}

// Get returns the file of the image at a URI.
func (c Cache) Get(ctx context.Context, source string) (string, error) {
	name := unsafeRun.ReplaceAllString(source[strings.LastIndex(source, "/")+1:], "_")
	file := filepath.Join(c.Dir, fmt.Sprintf("%.60s-%.12x.sif", name, sha256.Sum256([]byte(source))))
	present := func() bool { _, err := os.Stat(file); return err == nil }
	if present() {
		return file, nil
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return "", err
	}
	turn := lease{name: file + ".lock"}
	for waited := false; !present(); waited = true {
		if taken, err := turn.try(); err != nil {
			return "", err
		} else if taken {
			err := turn.hold(func(dir string) error {
				if present() { // NFS may have hidden it until we wrote to its directory.
					return nil
				}
				return c.fill(ctx, file, filepath.Join(dir, "image.sif"), source)
			})
			if err != nil && !present() { // If we were suspended, another has taken over.
				return "", err
			}
			break
		}
		if !waited {
			c.Tell("Waiting for another task to pull the image " + source + ".")
		}
		select {
		case <-ctx.Done():
			return "", context.Cause(ctx)
		case <-time.After(lookPause):
		}
	}
	return file, nil
}

func (c Cache) fill(ctx context.Context, file, draft, source string) error {
	c.Tell("Pulling the image " + source + ".")
	if err := c.Pull(ctx, draft, source); err != nil {
		return err
	}
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces an image from under a task.
	if err := os.Link(draft, file); err == nil || errors.Is(err, os.ErrExist) {
		return nil
	}
	return os.Rename(draft, file)
}

// Pull is for a [Cache]. It keeps no layers in the user's home directory.
func (r Runtime) Pull(ctx context.Context, file, source string) error {
	cmd := exec.CommandContext(ctx, r.Program, "--silent", "pull", "--disable-cache", file, source)
	cmd.Env, cmd.WaitDelay = r.Environ, 5*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	said, err := cmd.CombinedOutput()
	if err != nil {
		words := strings.Join(strings.Fields(colour.ReplaceAllString(string(said), "")), " ")
		return fmt.Errorf("%s pull said %q (%w)", filepath.Base(r.Program), words[max(0, len(words)-1000):], err)
	}
	return nil
}
