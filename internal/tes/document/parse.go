package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// serverFields are ignored, so that a task that was read can be sent again.
var serverFields = []string{"id", "state", "logs", "creation_time", "creationTime"}

// maxItems bounds the lists whose items take far more memory than JSON.
var maxItems = map[string]int{"executors": MaxExecutors, "inputs": MaxFiles, "outputs": MaxFiles, "volumes": MaxVolumes}

// typeNumbers are how protobuf's JSON may write the type of an input or output.
var typeNumbers = map[json.Number]string{"0": File, "1": Directory}

// Parse reads and checks a task, in the specification's spelling or in that of
// protobuf's JSON. Its error is a [*task.Error] that names the field.
func Parse(data []byte) (Task, error) {
	var t Task
	if len(data) > MaxSize {
		return t, invalid("body", "a task is at most %d bytes of JSON; pass large inputs by url, not as content", MaxSize)
	}
	if data = bytes.TrimPrefix(data, []byte("\ufeff")); !utf8.Valid(data) {
		return t, invalid("body", "must be UTF-8")
	}
	r := reader{Decoder: json.NewDecoder(bytes.NewReader(data))}
	r.UseNumber()
	switch first, err := r.Token(); {
	case err != nil && !errors.Is(err, io.EOF):
		return t, notJSON(err)
	case first == json.Delim('{'):
		if err := r.object("", reflect.ValueOf(&t).Elem()); err != nil {
			return t, err
		}
	case first != nil || err != nil:
		return t, invalid("body", "must be a JSON object")
	}
	if _, err := r.Token(); !errors.Is(err, io.EOF) {
		return t, invalid("body", "must be one JSON object, with nothing after it")
	}
	if err := t.fault(); err != nil {
		return t, err
	}
	return t, nil
}

func invalid(field, format string, args ...any) *task.Error {
	return task.Errorf(task.Invalid, field, format, args...)
}

func notJSON(err error) *task.Error { return invalid("body", "not JSON: %v", err) }

// Key returns the name of a field that is a member of an object.
func Key(field, key string) string {
	if len(key) > 100 || !variableName().MatchString(key) {
		return fmt.Sprintf("%s[%.100q]", field, key)
	}
	return strings.TrimPrefix(field+"."+key, ".")
}

// Item returns the name of a field that is an item of a list.
func Item(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }

// reader fills a task token by token. Unlike encoding/json, it stops at the
// first value too many, and it knows the whole way to a fault, indexes included.
type reader struct {
	*json.Decoder
	values int
}

// next returns the token that begins a value, which is nil for null.
func (r *reader) next(field string) (json.Token, *task.Error) {
	if r.values++; r.values > MaxValues {
		return nil, invalid(field, "a task holds at most %d values in all", MaxValues)
	}
	token, err := r.Token()
	if err != nil {
		return nil, notJSON(err)
	}
	return token, nil
}

// end reads the bracket that closes a list or an object.
func (r *reader) end() *task.Error {
	if _, err := r.Token(); err != nil {
		return notJSON(err)
	}
	return nil
}

// value reads the value that begins with first.
func (r *reader) value(field string, first json.Token, into reflect.Value) *task.Error {
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return r.value(field, first, into.Elem())
	case reflect.Struct, reflect.Map:
		if first != json.Delim('{') {
			return invalid(field, "must be an object")
		}
		return r.object(field, into)
	case reflect.Slice:
		if first != json.Delim('[') {
			return invalid(field, "must be a list")
		}
		return r.list(field, into)
	}
	return setScalar(field, first, into)
}

func (r *reader) list(field string, into reflect.Value) *task.Error {
	most, bounded := maxItems[field]
	into.SetZero()
	for i := 0; r.More(); i++ {
		if bounded && i == most {
			return invalid(field, "must have at most %d items", most)
		}
		item := Item(field, i)
		first, err := r.next(item)
		if err != nil {
			return err
		}
		into.Grow(1)
		into.SetLen(i + 1)
		if err := r.value(item, first, into.Index(i)); err != nil {
			return err
		}
	}
	return r.end()
}

func (r *reader) object(field string, into reflect.Value) *task.Error {
	for r.More() {
		token, err := r.Token()
		if err != nil {
			return notJSON(err)
		}
		key, _ := token.(string) // The decoder takes no other key.
		if field == "" && slices.Contains(serverFields, key) {
			if err := r.Decode(new(json.RawMessage)); err != nil {
				return notJSON(err)
			}
		} else if err := r.member(Key(field, key), key, into); err != nil {
			return err
		}
	}
	return r.end()
}

// member reads the value of one key into a map or a struct. Clients write null
// for what they leave out.
func (r *reader) member(field, key string, object reflect.Value) *task.Error {
	first, err := r.next(field)
	if err != nil {
		return err
	}
	if pairs, ok := object.Addr().Interface().(*map[string]string); ok {
		text, ok := first.(string)
		if !ok && first != nil {
			return invalid(field, "must be a string")
		} else if *pairs == nil {
			*pairs = map[string]string{}
		}
		(*pairs)[key] = text
		return nil
	}
	if first == nil {
		return nil
	}
	var known []string
	for description, member := range object.Fields() {
		name, _, _ := strings.Cut(description.Tag.Get("json"), ",")
		if key == name || key == camelCase(name) {
			if number, ok := first.(json.Number); ok && name == "type" {
				first = typeNumbers[number]
				if first == "" {
					return invalid(field, "must be %s or %s", File, Directory)
				}
			}
			return r.value(field, first, member)
		}
		known = append(known, name)
	}
	return invalid(field, "TES 1.1 has no such field; here it has %s", strings.Join(known, ", "))
}

// camelCase returns what protobuf's JSON calls a field: ramGb for ram_gb.
func camelCase(name string) string {
	first, rest, found := strings.Cut(name, "_")
	if !found {
		return name
	}
	return first + strings.ToUpper(rest[:1]) + camelCase(rest[1:])
}

// setScalar also takes a number in quotes, as protobuf's JSON does.
func setScalar(field string, token json.Token, into reflect.Value) *task.Error {
	text, quoted := token.(string)
	number, _ := token.(json.Number)
	if quoted && json.Valid([]byte(text)) {
		number = json.Number(text)
	}
	switch into.Kind() {
	case reflect.Int:
		n, err := strconv.ParseInt(string(number), 10, 32)
		if err != nil {
			return invalid(field, "must be a whole number of 32 bits")
		}
		into.SetInt(n)
	case reflect.Float64:
		n, err := number.Float64()
		if err != nil {
			return invalid(field, "must be a number")
		}
		into.SetFloat(n)
	case reflect.Bool:
		truth, ok := token.(bool)
		if !ok {
			return invalid(field, "must be true or false")
		}
		into.SetBool(truth)
	default:
		if !quoted {
			return invalid(field, "must be a string")
		}
		into.SetString(text)
	}
	return nil
}
