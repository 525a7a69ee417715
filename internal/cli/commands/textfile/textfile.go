// Package textfile reads the lines of a file that a person saved, as a stream.
// It hides how the file was saved: byte-order marks, UTF-16 with such a mark,
// and line ends. Bytes that are not UTF-8 stay as they are, since they may be
// part of a file's name.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Limits of one file, in bytes.
const (
	MaxLine  = 1 << 20
	MaxBytes = 512 << 20
)

const (
	bom = "\ufeff"
	// ctrlZ marks the end of a file under DOS.
	ctrlZ = "\x1a"
	// longestEnd is the line end of a file that was converted for Windows twice.
	longestEnd = "\r\r\n"
)

// Line is one line of a file.
type Line struct {
	// Number counts from 1.
	Number int
	Text   string
	// EndsInCR is set if a carriage return alone ended the line, as on old Macs.
	EndsInCR bool
}

// Reader reads lines. It holds no more than one of them.
type Reader struct {
	scanner *bufio.Scanner
	utf16   bool
	number  int
	bytes   int
	err     error
}

// NewReader returns a Reader of r.
func NewReader(r io.Reader) *Reader {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	reader := &Reader{utf16: string(start) == "\xff\xfe" || string(start) == "\xfe\xff"}
	if r = buffered; reader.utf16 {
		r = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(r)
	}
	if !errors.Is(err, io.EOF) {
		reader.err = err
	}
	reader.scanner = bufio.NewScanner(r)
	reader.scanner.Buffer(make([]byte, 64<<10), MaxLine+len(longestEnd))
	reader.scanner.Split(splitAfterLine)
	return reader
}

// Next returns the next line. It returns false at the end, or after an error.
func (r *Reader) Next() (Line, bool) {
	if r.err != nil {
		return Line{}, false
	}
	if !r.scanner.Scan() {
		r.err = r.scanner.Err()
		if errors.Is(r.err, bufio.ErrTooLong) {
			r.err = TooLong(r.number + 1)
		}
		return Line{}, false
	}
	whole := r.scanner.Text()
	r.number++
	r.bytes += len(whole)
	// Files that were joined have a mark each.
	text := strings.TrimLeft(strings.TrimRight(strings.TrimSuffix(whole, ctrlZ), "\r\n"), bom)
	r.err = r.check(text)
	return Line{Number: r.number, Text: text, EndsInCR: strings.HasSuffix(whole, "\r")}, r.err == nil
}

// Err returns why the file could not be read to its end, or nil.
func (r *Reader) Err() error { return r.err }

func (r *Reader) check(text string) error {
	switch {
	case r.bytes > MaxBytes:
		return fmt.Errorf("larger than %d MiB; split it", MaxBytes>>20)
	case len(text) > MaxLine:
		return TooLong(r.number)
	case strings.Contains(text, "\x00"):
		return fmt.Errorf("line %d: a NUL byte, so this is not plain text; save it as text in UTF-8, uncompressed", r.number)
	case r.utf16 && strings.ContainsRune(text, utf8.RuneError):
		return fmt.Errorf("line %d: the file starts as UTF-16, and this line is not; save it as UTF-8", r.number)
	}
	return nil
}

// TooLong is the error for a line that has more than MaxLine bytes.
func TooLong(number int) error {
	return fmt.Errorf("line %d: longer than %d bytes", number, MaxLine)
}

// splitAfterLine is a [bufio.SplitFunc] that keeps the line's end.
func splitAfterLine(data []byte, atEOF bool) (advance int, token []byte, err error) {
	i := bytes.IndexAny(data, "\r\n")
	if i < 0 {
		if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	}
	if data[i] == '\r' && len(data)-i < len(longestEnd) && !atEOF {
		return 0, nil, nil // A line feed may follow.
	}
	advance = i + 1
	for _, end := range []string{"\r\n", longestEnd} {
		if bytes.HasPrefix(data[i:], []byte(end)) {
			advance = i + len(end)
		}
	}
	return advance, data[:advance], nil
}
