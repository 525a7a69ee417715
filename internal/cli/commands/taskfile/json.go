package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// escape matches each of JSON's escapes. Its group is half a surrogate pair that stands alone.
var escape = lazy.Regexp(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// parseObject reads a line's one object.
func parseObject(line string) (*Task, error) {
	if !utf8.ValidString(line) {
		return nil, errors.New("JSON must be saved as UTF-8")
	}
	var task Task
	rest, err := eachMember(line, func(name string, value json.RawMessage) error {
		key, known := keys[name]
		if !known {
			return unknownKey(name)
		}
		if string(value) == "null" {
			return nil
		}
		err := checkEscapes(string(value))
		if err == nil {
			err = key.fromJSON(&task, value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if rest = strings.TrimSpace(rest); rest != "" && rest[0] != '#' {
		return nil, fmt.Errorf("%.20q follows the object; a line holds one object and no comma", rest)
	}
	return &task, nil
}

// eachMember calls do for the members of the object that text starts with, and
// returns what follows it. Unlike [json.Unmarshal], it refuses a repeated name.
func eachMember(text string, do func(name string, value json.RawMessage) error) (rest string, err error) {
	dec := json.NewDecoder(strings.NewReader(text))
	if _, err := dec.Token(); err != nil {
		return "", invalid(err)
	}
	seen := map[string]bool{}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return "", invalid(err)
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return "", invalid(err)
		}
		name, _ := token.(string)
		if seen[name] {
			return "", fmt.Errorf("%.40q is given twice", name)
		}
		seen[name] = true
		if err := do(name, value); err != nil {
			return "", err
		}
	}
	if _, err := dec.Token(); err != nil {
		return "", invalid(err)
	}
	return text[dec.InputOffset():], nil
}

func invalid(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("invalid JSON: the object does not end on this line")
	}
	return fmt.Errorf("invalid JSON: %w", err)
}

// checkEscapes refuses a lone surrogate, which package json would turn into
// U+FFFD. Python writes one for each byte of a file's name that is not UTF-8.
func checkEscapes(value string) error {
	if !strings.Contains(value, `\u`) {
		return nil
	}
	for _, m := range escape().FindAllStringSubmatch(value, -1) {
		if m[1] != "" {
			return fmt.Errorf(`%s is a lone surrogate, not a character; for a name that is not UTF-8, use a shell command with the byte written as in $'\xe9'`, m[1])
		}
	}
	return nil
}

// as leaves the value out of its error: it may be a secret in the environment.
func as(value json.RawMessage, into any, want string) error {
	if json.Unmarshal(value, into) != nil {
		return errors.New("must be " + want)
	}
	return nil
}

// stringList refuses a null in the list, which package json would turn into "".
func stringList(value json.RawMessage, want string) ([]string, error) {
	var members []*string
	if err := as(value, &members, want); err != nil {
		return nil, err
	}
	texts := make([]string, len(members))
	for i, member := range members {
		if member == nil {
			return nil, fmt.Errorf("must be %s, and entry %d is null", want, i+1)
		}
		texts[i] = *member
	}
	return texts, nil
}
