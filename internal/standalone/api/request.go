package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// bodyReader makes a body that cannot be read the client's fault.
type bodyReader struct{ io.Reader }

func (r bodyReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, badJSON(err)
	}
	return n, err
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
	return expectEnd(decoder)
}

func badJSON(err error) *task.Error {
	if refusal, ok := errors.AsType[*task.Error](err); ok {
		return refusal
	}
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
	s := task.Selection{Tags: q.List("tag"), Batch: q.Number("batch"), Run: q.Text("run"), Name: q.Text("name"), NamePrefix: q.Text("name_prefix")}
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
