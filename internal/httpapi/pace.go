package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"
)

// A trusted client must move paceBytes, or all that is left, for each spell that
// we wait for it. The time that a handler takes is not counted.
const (
	paceBytes = 32 << 10
	bodySpell = 30 * time.Second
	// replySpell is longer because the kernel takes more of a reply only once the
	// client has read much of its buffer.
	replySpell = 2 * time.Minute
)

var errSlowBody = fmt.Errorf("it stalled: less than %d bytes came in %s", paceBytes, bodySpell)

// pacedBody is a request's body that fails if it stalls or trickles.
type pacedBody struct {
	io.ReadCloser
	conn net.Conn
	// waited and got count since the client last moved paceBytes.
	waited time.Duration
	got    int
	// err is final. After a body's end the server watches for a hang-up, and would
	// take a deadline for one.
	err error
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	start := time.Now()
	_ = b.conn.SetReadDeadline(start.Add(bodySpell - b.waited)) // A closed connection fails the read.
	n, b.err = b.ReadCloser.Read(p[:min(len(p), paceBytes)])
	b.waited += time.Since(start)
	if b.got += n; b.got >= paceBytes {
		b.waited, b.got = 0, 0
	}
	if errors.Is(b.err, os.ErrDeadlineExceeded) {
		b.err = errSlowBody
	}
	return n, b.err
}

// pacedReply is a reply that fails if the client stops reading it.
type pacedReply struct {
	http.ResponseWriter
	conn net.Conn
	// last is the handler's own deadline for the whole reply, if it has one.
	last time.Time
}

func (w *pacedReply) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, paceBytes) {
		w.renewDeadline()
		n, err := w.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError serves [http.ResponseController].
func (w *pacedReply) FlushError() error {
	w.renewDeadline()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// SetWriteDeadline serves [http.ResponseController].
func (w *pacedReply) SetWriteDeadline(t time.Time) error {
	w.last = t
	return nil
}

func (w *pacedReply) renewDeadline() {
	deadline := time.Now().Add(replySpell)
	if !w.last.IsZero() && w.last.Before(deadline) {
		deadline = w.last
	}
	_ = w.conn.SetWriteDeadline(deadline) // A closed connection fails the write.
}
