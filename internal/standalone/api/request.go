package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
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

func selectionOf(q *httpapi.Query) task.Selection {
	s := task.Selection{Tags: q.List("tag"), Batch: q.Number("batch"), Name: q.Text("name"), NamePrefix: q.Text("name_prefix")}
	for _, ids := range q.List("id") {
		s.IDs = append(s.IDs, strings.Split(ids, ",")...)
	}
	for _, state := range q.List("state") {
		s.States = append(s.States, task.State(state))
	}
	return s
}

// queryError returns what is wrong with a query, once all of it has been read.
func queryError(q *httpapi.Query) error {
	if fault := q.Fault(); fault != nil {
		return task.Errorf(task.Invalid, fault.Name, "%s", fault.Message)
	}
	if name, found := q.Unknown(); found {
		return task.Errorf(task.Invalid, name, "this route has no such parameter")
	}
	return nil
}
