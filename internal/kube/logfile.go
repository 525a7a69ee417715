package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const (
	// maxOutput bounds what is kept of one job's log. It shares a disk with the queue.
	maxOutput = 64 * units.MiB
	// promptStart is how soon after a command's start a line must come to be taken
	// for its first. The start is known only to the second.
	promptStart = 2 * time.Second
	// splitLine is less than the length at which any runtime stores a line in parts.
	splitLine = 4 * units.KiB
)

var (
	noteGap  = "Some of the output may be missing: a node keeps only the newest part of a log, and the service was not reading this one all the time."
	noteFull = "The output is cut off: no more than " + units.FormatSize(maxOutput) + " is kept."

	errLogFull = errors.New("the log has reached its limit")
)

// logFile is our copy of a pod's log. Each reading of the log starts at the top of
// the node's newest file, so a bookmark beside the copy says where to go on.
type logFile struct {
	// stdout holds the copy, and stderr our notes on what it lacks.
	stdout, stderr string
	// started is when the command did.
	started time.Time
	// doubt is set while the log may have been rotated with nobody reading it.
	doubt bool
}

// bookmark is the latest time stamp in the copy, and where its first line begins.
type bookmark struct{ UnixNano, Offset int64 }

// note adds a line to stderr, once.
func (l *logFile) note(text string) error {
	line := []byte(program + ": " + text + "\n")
	if err := os.MkdirAll(filepath.Dir(l.stderr), 0o700); err != nil {
		return err
	}
	old, _ := os.ReadFile(l.stderr) // If it cannot be read, it cannot be written.
	if bytes.Contains(old, line) {
		return nil
	}
	return os.WriteFile(l.stderr, append(old, line...), 0o600)
}

// absorb adds to the copy what is new in a log with time stamps. It returns
// errLogFull once no more will be taken.
func (l *logFile) absorb(log io.Reader) (err error) {
	if err := os.MkdirAll(filepath.Dir(l.stdout), 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(l.stdout, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	marks, err := os.OpenFile(l.stdout+".bookmark", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, marks.Close()) }()

	r := logReading{logFile: l, in: bufio.NewReaderSize(log, 16<<10), out: bufio.NewWriterSize(out, 16<<10), copied: out, marks: marks}
	if r.size, err = out.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	r.seeking = binary.Read(marks, binary.BigEndian, &r.mark) == nil && r.mark.UnixNano != 0
	r.position = min(r.mark.Offset, r.size)
	err = r.copyLines()
	return errors.Join(err, r.flush(), out.Sync())
}

// logReading is one pass over a log.
type logReading struct {
	*logFile
	in            *bufio.Reader
	out           *bufio.Writer
	copied, marks *os.File

	mark bookmark
	// seeking is set until the bookmark's line has come, or cannot come.
	seeking bool
	// position is where the next byte belongs in the copy, which has size bytes.
	position, size int64
	sawLine        bool
}

func (r *logReading) copyLines() error {
	for lineStart := true; ; {
		text, readErr := r.in.ReadSlice('\n')
		endsLine := readErr == nil
		if lineStart && len(text) > 0 {
			var err error
			if text, endsLine, err = r.beginLine(text, endsLine); err != nil {
				return err
			}
		}
		if err := r.write(text); err != nil {
			return err
		}
		switch {
		case errors.Is(readErr, io.EOF) && r.seeking && r.sawLine:
			return r.note(noteGap)
		case errors.Is(readErr, io.EOF):
			return nil
		case readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull):
			return readErr
		}
		lineStart = endsLine
		if r.in.Buffered() == 0 {
			if err := r.flush(); err != nil {
				return err
			}
		}
	}
}

// beginLine takes the stamp off the start of a line, and finds the line's place in
// the copy. It returns the text to write, and whether that ends the line.
func (r *logReading) beginLine(start []byte, whole bool) ([]byte, bool, error) {
	word, text, cut := bytes.Cut(start, []byte(" "))
	stamp, err := time.Parse(time.RFC3339Nano, string(word))
	if err != nil || !cut { // The node puts its own troubles in the stream, with no stamp.
		return nil, false, fmt.Errorf("the node says: %.200s", bytes.TrimSpace(start))
	}
	first, late := !r.sawLine, time.Duration(stamp.UnixNano()-r.mark.UnixNano)
	gap := first && r.doubt && !r.seeking && stamp.Sub(r.started) > promptStart
	r.sawLine, r.doubt = true, false

	// The stamps of stdout and stderr may be a little out of order.
	if r.seeking && late > 0 && (first || late > time.Second) {
		if !whole {
			text = bytes.Clone(text)
			rest, _ := r.in.ReadBytes('\n') // An error comes again with the next read.
			text, whole = append(text, rest...), true
		}
		r.seeking, r.position, gap = false, r.size, !r.endsLongLine(text)
		if !gap {
			r.position -= int64(len(text))
		}
	}
	r.seeking = r.seeking && late != 0
	if !r.seeking && late != 0 {
		r.mark = bookmark{stamp.UnixNano(), r.position}
	}
	if gap {
		err = r.note(noteGap)
	}
	return text, whole, err
}

// endsLongLine reports whether the copy ends with a long line that ends with text.
// If a log is rotated amid such a line, its rest heads the new file, newly stamped.
func (r *logReading) endsLongLine(text []byte) bool {
	from := r.size - int64(len(text))
	if from-r.mark.Offset < splitLine {
		return false
	}
	tail := make([]byte, len(text))
	_, err := r.copied.ReadAt(tail, from)
	return err == nil && bytes.Equal(tail, text)
}

// write adds the part of text that the copy lacks.
func (r *logReading) write(text []byte) error {
	if r.seeking {
		return nil
	}
	fresh := text[min(r.size-r.position, int64(len(text))):]
	kept := fresh[:min(max(maxOutput-r.size, 0), int64(len(fresh)))]
	r.position, r.size = r.position+int64(len(text)), r.size+int64(len(kept))
	if _, err := r.out.Write(kept); err != nil || len(kept) == len(fresh) {
		return err
	}
	return cmp.Or(r.note(noteFull), errLogFull)
}

// flush stores the bookmark last, so that it never points past the copy's end.
func (r *logReading) flush() error {
	if err := r.out.Flush(); err != nil {
		return err
	}
	return binary.Write(io.NewOffsetWriter(r.marks, 0), binary.BigEndian, r.mark)
}
