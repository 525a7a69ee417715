package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// outletPatience is how long output is still taken after the command's end,
	// from a process that it has left behind, such as the tee in 2> >(tee log).
	outletPatience = 2 * time.Second
	// maxPipe is the most that Linux lets an ordinary user's pipe hold.
	maxPipe = 1 << 20
	// maxCopy is how much the task's log keeps of a stream that goes to the
	// user's own file, which may be far larger than the shared directory.
	maxCopy    = 16 << 20
	bufferSize = 64 << 10
)

// buffers spares a worker two new ones for each task.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// outlet is a pipe whose content is written on. A command gets a pipe and not the
// file, since >/dev/stderr would open the file anew and so empty it.
type outlet struct {
	// in is the command's end.
	in, out *os.File
	done    chan struct{}
	err     error
}

func newOutlet(to io.Writer) (*outlet, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o := &outlet{in: in, out: out, done: make(chan struct{})}
	go o.carry(to)
	return o, nil
}

// carry reads on after a failed write, so that the command is never stuck.
func (o *outlet) carry(to io.Writer) {
	defer close(o.done)
	kept := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(kept)
	buffer := kept[:]
	for err := error(nil); err == nil; {
		var n int
		if n, err = o.out.Read(buffer); errors.Is(err, os.ErrDeadlineExceeded) {
			buffer = make([]byte, maxPipe)
			n = o.readRest(buffer)
		}
		if n > 0 {
			_, failure := to.Write(buffer[:n])
			o.err = cmp.Or(o.err, failure)
		}
	}
}

// readRest takes what the pipe holds now, which a slow disk may have left there.
func (o *outlet) readRest(buffer []byte) (n int) {
	if raw, err := o.out.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) }) // The pipe does not block.
	}
	return n
}

// finish has the outlet stop when all its writers have gone, or soon in any case.
func (o *outlet) finish() {
	_ = o.in.Close()
	_ = o.out.SetReadDeadline(time.Now().Add(outletPatience))
}

// wait returns an error if output was lost.
func (o *outlet) wait() error {
	<-o.done
	_ = o.out.Close()
	return o.err
}

// copying writes to the user's file, and the start of that to the task's log.
// Only the user's file can fail the task.
type copying struct {
	file, log *os.File
	copied    int
}

func (c *copying) Write(p []byte) (int, error) {
	if room := maxCopy - c.copied; room >= 0 {
		_, _ = c.log.Write(p[:min(room, len(p))])
		if c.copied += len(p); c.copied > maxCopy {
			fmt.Fprintf(c.log, "\n[The rest is only in %s]\n", c.file.Name())
		}
	}
	return c.file.Write(p)
}
