package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// decodeBatch reads a batch, and blames a fault on the task that has it.
func decodeBatch(body io.Reader) (task.Batch, error) {
	var wire struct {
		task.Batch
		Tasks json.RawMessage `json:"tasks"`
	}
	if err := decode(body, &wire); err != nil {
		return task.Batch{}, err
	}
	batch, tasks := wire.Batch, strictDecoder(bytes.NewReader(wire.Tasks))
	if open, _ := tasks.Token(); open != json.Delim('[') {
		return batch, task.Errorf(task.Invalid, "tasks", "must be a list of tasks")
	}
	for i := 0; tasks.More(); i++ {
		if i == task.MaxBatch {
			return batch, task.Errorf(task.TooLarge, "tasks", "a batch holds at most %d tasks", task.MaxBatch)
		}
		var request task.Request
		if err := tasks.Decode(&request); err != nil {
			return batch, badJSON(err).At(i)
		}
		batch.Tasks = append(batch.Tasks, request)
	}
	return batch, nil
}

func strictDecoder(r io.Reader) *json.Decoder {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	return decoder
}

// decode reads a body that is one JSON value.
func decode(body io.Reader, into any) error {
	decoder := strictDecoder(body)
	if err := decoder.Decode(into); err != nil {
		return badJSON(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return task.Errorf(task.Invalid, "", "the body must be one JSON object, with nothing after it")
	}
	return nil
}

func badJSON(err error) *task.Error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return task.Errorf(task.TooLarge, "", "the body must be at most %d bytes", tooLarge.Limit)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return task.Errorf(task.Invalid, field, "cannot be a JSON %s", wrong.Value)
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return task.Errorf(task.Invalid, strings.Trim(field, `"`), "there is no such field")
	}
	return task.Errorf(task.Invalid, "", "cannot read the body as JSON: %v", err)
}

// parameters reads a query. It takes out what it reads, so that a misspelt
// filter is refused and does not select everything.
type parameters struct {
	values url.Values
	fault  *task.Error
}

func newParameters(r *http.Request) *parameters {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return &parameters{fault: task.Errorf(task.Invalid, "", "cannot read the query: %v", err)}
	}
	return &parameters{values: values}
}

func (p *parameters) list(name string) []string {
	defer delete(p.values, name)
	return p.values[name]
}

func (p *parameters) text(name string) string {
	defer delete(p.values, name)
	return p.values.Get(name)
}

func (p *parameters) number(name string) int64 {
	text := p.text(name)
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		p.fault = task.Errorf(task.Invalid, name, "%q is not a whole number", text)
	}
	return n
}

func (p *parameters) flag(name string) bool {
	text := p.text(name)
	b, err := strconv.ParseBool(cmp.Or(text, "false"))
	if err != nil {
		p.fault = task.Errorf(task.Invalid, name, "%q is neither true nor false", text)
	}
	return b
}

func (p *parameters) selection() task.Selection {
	s := task.Selection{Tags: p.list("tag"), Batch: p.number("batch"), Name: p.text("name"), NamePrefix: p.text("name_prefix")}
	for _, ids := range p.list("id") {
		s.IDs = append(s.IDs, strings.Split(ids, ",")...)
	}
	for _, state := range p.list("state") {
		s.States = append(s.States, task.State(state))
	}
	return s
}

// check returns the fault in what was read, or in what was not.
func (p *parameters) check() error {
	if p.fault != nil {
		return p.fault
	}
	if unknown := slices.Sorted(maps.Keys(p.values)); len(unknown) > 0 {
		return task.Errorf(task.Invalid, unknown[0], "this route has no such parameter")
	}
	return nil
}
