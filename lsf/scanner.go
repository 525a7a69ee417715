package lsf

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// scanner reads flat JSON objects. After its first error it does nothing.
type scanner struct {
	input []byte
	at    int
	err   error
}

// rest returns what has yet to be read.
func (s *scanner) rest() []byte { return s.input[s.at:] }

// peek skips white space and returns the next byte, or 0 after an error.
func (s *scanner) peek() byte {
	if s.err != nil {
		return 0
	}
	for i, c := range s.rest() {
		if c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			s.at += i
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
	s.at++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) && s.err == nil {
		s.err = fmt.Errorf("found %q where %q belongs", s.rest()[0], c)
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
		if value := s.value(); s.err == nil && !r.set(key, value) {
			s.err = fmt.Errorf("found the key %q out of place", key)
		}
	}
}

// value reads a string, as LSF writes every value, or another scalar.
func (s *scanner) value() []byte {
	if s.peek() == '"' || s.err != nil {
		return s.text()
	}
	end := bytes.IndexAny(s.rest(), ",} \t\r\n")
	if end < 0 {
		s.err = errShort
		return nil
	}
	word := s.rest()[:end]
	s.at += end
	if !json.Valid(word) || word[0] == '[' {
		s.err = fmt.Errorf("found %.20q where a value belongs", word)
	}
	if string(word) == "null" {
		return word[:0]
	}
	return word
}

func (s *scanner) text() []byte {
	if s.peek() != '"' {
		s.expect('"')
		return nil
	}
	quoted, escaped := s.rest(), false
	for i := 1; i < len(quoted); i++ {
		switch quoted[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			s.at += i + 1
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
