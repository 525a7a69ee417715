package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// serverFields are ignored, so that a task that was read can be sent again.
var serverFields = []string{"id", "state", "logs", "creation_time"}

// Parse reads and checks a task. Its error is a [*task.Error] that names the field.
func Parse(data []byte) (Task, error) {
	var t Task
	if len(data) > MaxSize {
		return t, invalid("body", "a task is at most %d bytes of JSON; pass large inputs by url, not as content", MaxSize)
	}
	if data = bytes.TrimPrefix(data, []byte("\ufeff")); !utf8.Valid(data) {
		return t, invalid("body", "must be UTF-8")
	}
	var tree map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&tree)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); mistyped || errors.Is(err, io.EOF) {
		return t, invalid("body", "must be a JSON object")
	} else if err != nil {
		return t, invalid("body", "not JSON: %v", err)
	}
	for _, name := range serverFields {
		delete(tree, name)
	}
	if err := checkShape("", tree, reflect.TypeFor[Task]()); err != nil {
		return t, err
	}
	if err := json.Unmarshal(data, &t); err != nil {
		return t, invalid("body", "not one JSON object with distinct keys: %v", err)
	}
	if err := t.fault(); err != nil {
		return t, err
	}
	return t, nil
}

func invalid(field, format string, args ...any) *task.Error {
	return task.Errorf(task.Invalid, field, format, args...)
}

// Key returns the name of a field that is a member of an object.
func Key(field, key string) string {
	if len(key) > 100 || !variableName.MatchString(key) {
		return fmt.Sprintf("%s[%.100q]", field, key)
	}
	return strings.TrimPrefix(field+"."+key, ".")
}

// Item returns the name of a field that is an item of a list.
func Item(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

// checkShape finds the first value that does not fit its type. Unlike
// encoding/json, it knows the whole way there, indexes included.
func checkShape(field string, value any, want reflect.Type) *task.Error {
	number, _ := value.(json.Number)
	switch want.Kind() {
	case reflect.Pointer:
		return checkShape(field, value, want.Elem())
	case reflect.Struct, reflect.Map:
		return checkObject(field, value, want)
	case reflect.Slice:
		items, ok := value.([]any)
		if !ok {
			return invalid(field, "must be a list")
		}
		for i, item := range items {
			if err := checkShape(Item(field, i), item, want.Elem()); err != nil {
				return err
			}
		}
	case reflect.Int:
		if _, err := strconv.ParseInt(string(number), 10, 32); err != nil {
			return invalid(field, "must be a whole number of 32 bits")
		}
	case reflect.Float64:
		if _, err := number.Float64(); err != nil {
			return invalid(field, "must be a number")
		}
	case reflect.Bool:
		if _, ok := value.(bool); !ok {
			return invalid(field, "must be true or false")
		}
	default:
		if _, ok := value.(string); !ok {
			return invalid(field, "must be a string")
		}
	}
	return nil
}

func checkObject(field string, value any, want reflect.Type) *task.Error {
	members, ok := value.(map[string]any)
	if !ok {
		return invalid(field, "must be an object")
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if members[key] == nil {
			continue // Clients write null for what they leave out.
		}
		member, known := memberType(want, key)
		if member == nil {
			return invalid(Key(field, key), "TES 1.1 has no such field; here it has %s", strings.Join(known, ", "))
		}
		if err := checkShape(Key(field, key), members[key], member); err != nil {
			return err
		}
	}
	return nil
}

// memberType returns the type of an object's member, or else the keys that there are.
func memberType(object reflect.Type, key string) (_ reflect.Type, known []string) {
	if object.Kind() == reflect.Map {
		return object.Elem(), nil
	}
	for field := range object.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == key {
			return field.Type, nil
		}
		known = append(known, name)
	}
	return nil, known
}
