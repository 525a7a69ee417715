package taskfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

const (
	bom  = "\ufeff"
	nbsp = "\u00a0"
)

// decode returns the file's text, with \n ending its lines. Bytes that are not
// UTF-8 stay as they are: they may be part of a file's name.
func decode(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > MaxBytes:
		return "", fmt.Errorf("larger than %d MiB; split it", MaxBytes>>20)
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		if len(data)%2 != 0 {
			return "", errors.New("it starts as UTF-16 and does not end so; save it as UTF-8")
		}
		if data, err = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data); err != nil {
			return "", err
		}
	}
	// DOS marks the end of a file with Ctrl-Z.
	text := strings.TrimSuffix(string(data), "\x1a")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	for range 2 { // A file converted twice has two.
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", fmt.Errorf("line %d: a NUL byte, so this is not text; save it as UTF-8, uncompressed", 1+strings.Count(before, "\n"))
	}
	return strings.TrimSuffix(text, "\r"), nil
}

// lines yields each line, less its indent, with its number. As in a shell, a
// line that ends in a backslash goes on in the next, unless it is a comment.
func lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for number := 1; text != ""; number++ {
			// Files that were joined have a mark each.
			text = strings.TrimLeft(text, " \t"+nbsp+bom)
			line, rest, _ := strings.Cut(text, "\n")
			for last := line; rest != "" && continues(last) && line[0] != '#'; {
				last, rest, _ = strings.Cut(rest, "\n")
				line = text[:len(line)+1+len(last)]
			}
			if !yield(number, line) {
				return
			}
			number += strings.Count(line, "\n")
			text = rest
		}
	}
}

func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}
