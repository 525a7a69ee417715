package lsf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

// Runner runs one command to its end, with env as its whole environment, and
// returns its exit status. It returns an error if the command has none: one
// that wraps [os/exec.ErrNotFound] if there is no such command. It gives up
// when ctx ends.
type Runner func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (exit int, err error)

// Limits on what a command may print.
const (
	maxListing = 2 << 30 // The records of bjobs, which are read as they come.
	maxOutput  = 16 << 20
)

// errNotStarted marks an error after which the command cannot have had any effect.
var errNotStarted = errors.New("cannot start")

type command struct {
	argv  []string
	env   []string // Nil means the Backend's.
	stdin string
	// listing, if set, takes stdout.
	listing *listing
}

func (b *Backend) run(ctx context.Context, c command) result {
	r := result{name: c.argv[0]}
	if r.name == "sudo" {
		r.name = c.argv[len(b.sudo)]
	}
	if c.env == nil {
		c.env = b.env
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var stdout, stderr strings.Builder
	out := &outlet{to: &stdout, limit: maxOutput, stop: stop}
	if c.listing != nil {
		out.to, out.limit = c.listing, maxListing
	}
	errOut := &outlet{to: &stderr, limit: maxOutput, stop: stop}

	r.exit, r.err = b.runner(ctx, c.argv, c.env, strings.NewReader(c.stdin), out, errOut)
	if err := errors.Join(out.close(), errOut.close()); err != nil {
		r.err = err
	}
	r.stdout, r.stderr = stdout.String(), stderr.String()
	return r
}

// outlet takes a stream from a command, and stops the command if that is too
// long or cannot be read.
type outlet struct {
	limit int64
	stop  context.CancelCauseFunc

	mu      sync.Mutex
	to      io.Writer
	written int64
	err     error
}

func (o *outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return 0, o.err
	}
	if o.written += int64(len(p)); o.written > o.limit {
		o.err = fmt.Errorf("it printed more than the limit of %d MiB", o.limit>>20)
	} else {
		_, o.err = o.to.Write(p)
	}
	if o.err != nil {
		o.stop(o.err)
		return 0, o.err
	}
	return len(p), nil
}

// copyBuffers spares each command two new ones.
var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// ReadFrom is what os/exec uses to copy a command's stream.
func (o *outlet) ReadFrom(r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	// The wrappers hide this method and its like, which CopyBuffer would call.
	return io.CopyBuffer(struct{ io.Writer }{o}, struct{ io.Reader }{r}, buffer[:])
}

// close returns the first error. A command that could not be killed may still
// write, so it also cuts the stream off.
func (o *outlet) close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.to = io.Discard
	return o.err
}
