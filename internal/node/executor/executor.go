// Package executor runs, on a compute node, the tasks that need a container:
// TES tasks, and plain ones that name an image.
package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
)

// Options is the site's settings. Its Run is a [runner.Executor].
type Options struct {
	// Program defaults to apptainer or singularity. Arguments are for its exec.
	Program   string
	Arguments []string
	// CacheSize bounds the bytes of pulled images, unless it is zero.
	CacheSize int64
	// AllowedDirectories hold all that a TES task may name on the host.
	AllowedDirectories []string
	// WritableDirectories are allowed too. A directory input directly in one of them
	// is mounted so that the task can change it.
	WritableDirectories []string
	S3                  storage.S3
	// WorkDir holds a TES task's files while it runs, in place of its own
	// directory on the shared file system.
	WorkDir string
}

// jobVariables are those of the job's that a container gets too.
var jobVariables = []string{
	"LSF_DISPATCH_TASK", "LSF_DISPATCH_ATTEMPT", "LSB_JOBID", "LSB_DJOB_NUMPROC", "CUDA_VISIBLE_DEVICES",
	"LSB_JOBNAME", "LSB_JOBINDEX", "LSB_JOBINDEX_END", "LSB_JOBINDEX_STEP",
}

// interruption is why a run's context ends.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string {
	return fmt.Sprintf("the job got signal %d (%v)", i.signal, i.signal)
}

// run is one attempt.
type run struct {
	runner.Execution
	options Options
	runtime apptainer.Runtime
	// held holds the attempt's links to pulled images, by their URIs.
	held map[string]string
}

// Run runs an attempt to its end. After a signal no further step begins.
func (o Options) Run(e runner.Execution) runner.Result {
	ctx, cancel := context.WithCancelCause(context.Background())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel(nil)
	wg.Go(func() {
		select {
		case <-ctx.Done():
		case s := <-e.Signals:
			number, _ := s.(syscall.Signal)
			cancel(interruption{number})
		}
	})

	runtime, err := apptainer.Find(o.Program, e.Environ)
	if err != nil {
		return failure(ctx, err)
	}
	runtime.Arguments = o.Arguments
	r := run{e, o, runtime, map[string]string{}}
	defer r.releaseImages()
	if e.Document != nil {
		return r.document(ctx)
	}
	return r.plain(ctx)
}

// failure is the result for an error that is no command's.
func failure(ctx context.Context, err error) runner.Result {
	if i, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
		return runner.Result{ExitCode: 128 + int(i.signal), Signal: int(i.signal)}
	}
	return runner.Result{ExitCode: runner.ExitSetup, Error: err.Error(), Setup: true}
}

// plain runs a command in its directory, with the mounts that the site gives
// every container.
func (r run) plain(ctx context.Context) runner.Result {
	image, err := r.image(ctx, r.Image, storage.Path)
	if err != nil {
		return failure(ctx, err)
	}
	c := apptainer.Container{Image: image, Command: r.Command, Dir: string(r.Dir), Env: r.Env}
	if c.Dir != "/" {
		c.Mounts = []apptainer.Mount{{Source: c.Dir, Target: c.Dir}}
	}
	if r.ScriptPath != "" {
		c.Mounts = append(c.Mounts, apptainer.Mount{Source: r.ScriptPath, Target: r.ScriptPath, ReadOnly: true})
	}
	return r.exec(c, r.Execution)
}

// image returns the path of an image on this host.
func (r run) image(ctx context.Context, name string, locate func(string) (string, error)) (path string, err error) {
	if apptainer.IsLocal(name) {
		if path, err = locate(name); err == nil {
			_, err = os.Stat(path)
			err = storage.Cause(err)
		}
	} else if path, err = apptainer.Source(name); err == nil {
		path, err = r.hold(ctx, path)
	}
	if err != nil {
		return "", fmt.Errorf("cannot get the image %s: %w", name, err)
	}
	return path, nil
}

// hold keeps the image at a URI from being removed or replaced during the attempt.
func (r run) hold(ctx context.Context, source string) (string, error) {
	if link, ok := r.held[source]; ok {
		return link, nil
	}
	file, linked, err := r.options.cache(r.Images, r.runtime, r.Stderr).Hold(ctx, source, r.Home)
	if linked {
		r.held[source] = file
	}
	return file, err
}

func (r run) releaseImages() {
	for _, link := range r.held {
		_ = os.Remove(link) // Else it goes with the task's directory.
	}
}

func (o Options) cache(dir string, runtime apptainer.Runtime, log io.Writer) apptainer.Cache {
	return apptainer.Cache{Dir: dir, Limit: o.CacheSize, Pull: runtime.Pull, Tell: func(sentence string) { fmt.Fprintln(log, sentence) }}
}

// Pull pulls the image at a URI into a directory of images, in place of any copy there.
func (o Options) Pull(ctx context.Context, dir, source string, log io.Writer) error {
	runtime, err := apptainer.Find(o.Program, os.Environ())
	if err != nil {
		return err
	}
	return o.cache(dir, runtime, log).Refresh(ctx, source)
}

// exec runs a container with the streams of e.
func (r run) exec(c apptainer.Container, e runner.Execution) runner.Result {
	inherited := slices.DeleteFunc(slices.Clone(r.Environ), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(jobVariables, name)
	})
	c.Env, c.GPUs = append(inherited, c.Env...), r.Size.GPUs > 0
	e.Command, e.Environ = r.runtime.Exec(c)
	return runner.Exec(e)
}
