package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// keys says how to read each key of a JSON line. They are named as submit's flags are.
var keys = map[string]func(*Task, json.RawMessage) error{
	"command": func(t *Task, v json.RawMessage) error {
		if v[0] == '[' {
			return as(v, &t.Argv, "a list of strings")
		}
		return as(v, &t.Shell, "a shell command or a list of strings")
	},
	"name":     func(t *Task, v json.RawMessage) error { return as(v, &t.Name, "a string") },
	"dir":      func(t *Task, v json.RawMessage) error { return as(v, &t.Dir, "a string") },
	"queue":    func(t *Task, v json.RawMessage) error { return as(v, &t.Queue, "a string") },
	"image":    func(t *Task, v json.RawMessage) error { return as(v, &t.Image, "a string") },
	"env":      func(t *Task, v json.RawMessage) error { return as(v, &t.Env, "an object of strings") },
	"tags":     func(t *Task, v json.RawMessage) error { return oneOrMore(v, &t.Tags) },
	"after":    func(t *Task, v json.RawMessage) error { return oneOrMore(v, &t.After) },
	"cpus":     func(t *Task, v json.RawMessage) error { return scalar(v, &t.CPUs, whole) },
	"gpus":     func(t *Task, v json.RawMessage) error { return scalar(v, &t.GPUs, whole) },
	"retries":  func(t *Task, v json.RawMessage) error { return scalar(v, &t.Retries, whole) },
	"priority": func(t *Task, v json.RawMessage) error { return scalar(v, &t.Priority, whole) },
	"memory":   func(t *Task, v json.RawMessage) error { return scalar(v, &t.Memory, units.ParseSize) },
	"scratch":  func(t *Task, v json.RawMessage) error { return scalar(v, &t.Scratch, units.ParseSize) },
	"time":     func(t *Task, v json.RawMessage) error { return scalar(v, &t.Time, units.ParseDuration) },
}

func parseJSON(line string) (*Task, error) {
	if !utf8.ValidString(line) {
		return nil, errors.New("JSON must be saved as UTF-8")
	}
	var task Task
	var seen []string
	dec := json.NewDecoder(strings.NewReader(line))
	if _, err := dec.Token(); err != nil {
		return nil, invalid(err)
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, invalid(err)
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return nil, invalid(err)
		}
		key := fmt.Sprint(token)
		switch {
		case keys[key] == nil:
			return nil, unknownKey(key)
		case slices.Contains(seen, key):
			return nil, fmt.Errorf("%q is given twice", key)
		case string(value) != "null":
			if err := keys[key](&task, value); err != nil {
				return nil, fmt.Errorf("%s: %w", key, err)
			}
		}
		seen = append(seen, key)
	}
	if _, err := dec.Token(); err != nil {
		return nil, invalid(err)
	}
	if rest := strings.TrimSpace(line[dec.InputOffset():]); rest != "" && rest[0] != '#' {
		return nil, fmt.Errorf("%.20q follows the object; a line holds one object and no comma", rest)
	}
	if strings.TrimSpace(task.Shell) == "" && len(task.Argv) == 0 {
		return nil, errors.New(`no "command"`)
	}
	return &task, nil
}

func invalid(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("invalid JSON: the object does not end on this line")
	}
	return fmt.Errorf("invalid JSON: %w", err)
}

func unknownKey(key string) error {
	known := slices.Sorted(maps.Keys(keys))
	lower := strings.ToLower(fmt.Sprintf("%.40s", key))
	for _, k := range known {
		if len(lower) > 2 && strings.HasPrefix(k, lower) || levenshtein.ComputeDistance(k, lower) < 2 {
			return fmt.Errorf("unknown key %.40q; did you mean %q?", key, k)
		}
	}
	return fmt.Errorf("unknown key %.40q; the keys are %s", key, strings.Join(known, ", "))
}

// as leaves the value out of its error: it may be a secret in the environment.
func as(value json.RawMessage, into any, want string) error {
	if json.Unmarshal(value, into) != nil {
		return errors.New("must be " + want)
	}
	return nil
}

func oneOrMore(value json.RawMessage, into *[]string) error {
	if value[0] == '"' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	return as(value, into, "a string or a list of strings")
}

// scalar reads a value whether or not it is quoted, as tables are exported both ways.
func scalar[T any](value json.RawMessage, into **T, parse func(string) (T, error)) error {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	parsed, err := parse(text)
	*into = &parsed
	return err
}

// whole also takes 4.0, which is how pandas writes a column of integers with gaps.
func whole(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number", text)
	}
	return n, nil
}
