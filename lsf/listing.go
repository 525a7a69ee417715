package lsf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// maxPiece limits one record, and the text around the records.
const maxPiece = 1 << 20

// record is one entry of bjobs's output. An absent field is nil. The bytes
// are valid only until the next record is read.
type record struct {
	id, stat, name, user, queue, hosts, pendReason, exitCode, exitReason, maxMem, failure []byte
}

func (r *record) set(key, value []byte) {
	switch string(key) {
	case "JOBID":
		r.id = value
	case "STAT":
		r.stat = value
	case "JOB_NAME":
		r.name = value
	case "USER":
		r.user = value
	case "QUEUE":
		r.queue = value
	case "EXEC_HOST":
		r.hosts = value
	case "PEND_REASON":
		r.pendReason = value
	case "EXIT_CODE":
		r.exitCode = value
	case "EXIT_REASON":
		r.exitReason = value
	case "MAX_MEM":
		r.maxMem = value
	case "ERROR":
		r.failure = value
	}
}

// listing reads the output of "bjobs -json" as it is written, so that a list
// of half a million jobs is never held as text. It scans the records itself
// and leaves the envelope around them to encoding/json.
type listing struct {
	expect func(records int) // Told how many the output announces, if it does.
	each   func(*record) error

	envelope []byte // All the output but the records.
	opened   bool   // The array of records has begun.
	closed   bool
	unread   []byte
	count    int
	record   record
}

var (
	recordsKey   = regexp.MustCompile(`"RECORDS"\s*:`)
	recordsOpen  = regexp.MustCompile(`"RECORDS"\s*:\s*\[`)
	announcement = regexp.MustCompile(`"JOBS"\s*:\s*(\d{1,6})\b`)
	errShort     = errors.New("its output was cut short")
)

func (l *listing) Write(p []byte) (int, error) {
	const step = 32 << 10
	for rest := p; len(rest) > 0; rest = rest[min(step, len(rest)):] {
		if err := l.take(rest[:min(step, len(rest))]); err != nil {
			return 0, err
		}
		if len(l.envelope) > maxPiece || len(l.unread) > maxPiece {
			return 0, fmt.Errorf("it printed a record, or other text, of more than %d MiB", maxPiece>>20)
		}
	}
	return len(p), nil
}

func (l *listing) take(p []byte) error {
	if !l.opened || l.closed {
		l.envelope = append(l.envelope, p...)
		if l.closed {
			return nil
		}
		at := recordsOpen.FindIndex(l.envelope)
		if at == nil {
			return nil
		}
		l.opened, l.envelope, p = true, l.envelope[:at[1]], l.envelope[at[1]:]
		if match := announcement.FindSubmatch(l.envelope); match != nil {
			n, _ := strconv.Atoi(string(match[1]))
			l.expect(n)
		}
	}
	l.unread = append(l.unread, p...)
	s := scanner{rest: l.unread}
	for {
		mark := s.rest
		if s.accept(']') {
			l.closed, l.envelope = true, append(l.envelope, mark...)
			return nil
		}
		if l.count > 0 {
			s.expect(',')
		}
		s.object(&l.record)
		if errors.Is(s.err, errShort) {
			l.unread = append(l.unread[:0], mark...)
			return nil
		}
		if s.err != nil {
			return fmt.Errorf("record %d is not valid JSON: %w", l.count+1, s.err)
		}
		l.count++
		if err := l.each(&l.record); err != nil {
			return err
		}
	}
}

// finish checks that the output was whole. It reports whether there was JSON
// at all, and returns the text around it.
func (l *listing) finish() (found bool, chatter string, err error) {
	key := recordsKey.FindIndex(l.envelope)
	if key == nil {
		return false, string(l.envelope), nil
	}
	start := bytes.LastIndexByte(l.envelope[:key[0]], '{')
	if start < 0 || l.opened && !l.closed {
		return true, "", errShort
	}
	var envelope struct {
		Jobs    json.Number `json:"JOBS"`
		Records []struct{}  `json:"RECORDS"`
	}
	decoder := json.NewDecoder(bytes.NewReader(l.envelope[start:]))
	if err := decoder.Decode(&envelope); err != nil {
		return true, "", fmt.Errorf("its output is not valid JSON: %w", err)
	}
	if announced, _ := envelope.Jobs.Int64(); announced > int64(l.count) {
		return true, "", fmt.Errorf("it announced %d jobs and listed %d", announced, l.count)
	}
	after := l.envelope[start+int(decoder.InputOffset()):]
	if len(envelope.Records) > 0 || recordsKey.Match(after) {
		return true, "", errors.New("it printed more than one list")
	}
	return true, string(l.envelope[:start]) + "\n" + string(after), nil
}

// scanner reads flat JSON objects. After its first error it does nothing.
type scanner struct {
	rest []byte
	err  error
}

// peek skips white space and returns the next byte, or 0 after an error.
func (s *scanner) peek() byte {
	if s.err != nil {
		return 0
	}
	for i, c := range s.rest {
		if c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			s.rest = s.rest[i:]
			return c
		}
	}
	s.err = errShort
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) && s.err == nil {
		s.err = fmt.Errorf("found %q where %q belongs", s.rest[0], c)
	}
}

func (s *scanner) object(r *record) {
	*r = record{}
	s.expect('{')
	for first := true; s.err == nil && !s.accept('}'); first = false {
		if !first {
			s.expect(',')
		}
		key := s.text()
		s.expect(':')
		r.set(key, s.value())
	}
}

// value reads a string, as LSF writes every value, or another scalar.
func (s *scanner) value() []byte {
	if s.peek() == '"' || s.err != nil {
		return s.text()
	}
	end := bytes.IndexAny(s.rest, ",} \t\r\n")
	if end < 0 {
		s.err = errShort
		return nil
	}
	word := s.rest[:end]
	s.rest = s.rest[end:]
	if !json.Valid(word) || word[0] == '[' {
		s.err = fmt.Errorf("found %.20q where a value belongs", word)
	}
	if string(word) == "null" {
		return word[:0]
	}
	return word
}

func (s *scanner) text() []byte {
	s.peek()
	quoted := s.rest
	if s.expect('"'); s.err != nil {
		return nil
	}
	escaped := false
	for i := 1; i < len(quoted); i++ {
		switch quoted[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			s.rest = quoted[i+1:]
			if escaped {
				return s.unescape(quoted[:i+1])
			}
			return quoted[1:i]
		}
	}
	s.err = errShort
	return nil
}

func (s *scanner) unescape(quoted []byte) []byte {
	var text string
	s.err = json.Unmarshal(quoted, &text)
	return []byte(text)
}
