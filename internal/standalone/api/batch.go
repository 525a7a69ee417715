package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// decodeBatch reads a batch without its tasks, which it returns to be read from
// body one at a time. A fault in one of them is blamed on that task.
func decodeBatch(body *io.SectionReader) (task.Batch, task.Requests, error) {
	var batch task.Batch
	decoder, tasksAt := boundedDecoder(body, 0), int64(-1)
	if open, err := decoder.Token(); err != nil {
		return batch, nil, badJSON(err)
	} else if open != json.Delim('{') {
		return batch, nil, task.Errorf(task.Invalid, "", "cannot read the body as JSON: it must be an object")
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return batch, nil, badJSON(err)
		}
		if name, _ := token.(string); strings.EqualFold(name, "tasks") {
			tasksAt, err = skipTasks(decoder)
		} else {
			err = decodeField(decoder, name, &batch)
		}
		if err != nil {
			return batch, nil, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return batch, nil, badJSON(err)
	}
	if err := expectEnd(decoder); err != nil {
		return batch, nil, err
	}
	if tasksAt < 0 {
		return batch, nil, errNoList
	}
	return batch, requestsAt(body, tasksAt), nil
}

var errNoList = task.Errorf(task.Invalid, "tasks", "must be a list of tasks")

// decodeField reads the next value into the batch's field of that name.
func decodeField(decoder *json.Decoder, name string, into *task.Batch) error {
	var value json.RawMessage
	if err := decoder.Decode(&value); err != nil {
		return badJSON(err)
	}
	object, err := json.Marshal(map[string]json.RawMessage{name: value})
	if err != nil {
		return badJSON(err)
	}
	return decode(bytes.NewReader(object), into)
}

// skipped is a JSON value that is checked and not kept.
type skipped struct{}

func (skipped) UnmarshalJSON([]byte) error { return nil }

// skipTasks goes past the list of tasks, and returns where it began.
func skipTasks(decoder *json.Decoder) (int64, error) {
	if open, _ := decoder.Token(); open != json.Delim('[') {
		return 0, errNoList
	}
	at := decoder.InputOffset() - 1
	for i := 0; decoder.More(); i++ {
		if i == task.MaxBatch {
			return 0, task.ErrTooMany
		}
		if err := decoder.Decode(&skipped{}); err != nil {
			return 0, badJSON(err).At(i)
		}
	}
	if _, err := decoder.Token(); err != nil {
		return 0, badJSON(err)
	}
	return at, nil
}

// requestsAt yields the tasks of a list that skipTasks has found to be sound JSON.
func requestsAt(body *io.SectionReader, offset int64) task.Requests {
	return func(yield func(task.Request, error) bool) {
		decoder := boundedDecoder(body, offset)
		_, err := decoder.Token()
		for i := 0; err == nil && decoder.More(); i++ {
			var request task.Request
			if err = decoder.Decode(&request); err != nil {
				err = badJSON(err).At(i)
			} else if !yield(request, nil) {
				return
			}
		}
		if err == nil { // More also ends the loop if the body cannot be read.
			_, err = decoder.Token()
		}
		if err != nil {
			yield(task.Request{}, err)
		}
	}
}

// boundedDecoder reads body from an offset. A decoder holds the whole of the
// value that it is at, so this one fails at a value that is too large.
func boundedDecoder(body *io.SectionReader, offset int64) *json.Decoder {
	r := &boundedReader{Reader: io.NewSectionReader(body, offset, body.Size()-offset)}
	r.decoder = strictDecoder(r)
	return r.decoder
}

type boundedReader struct {
	io.Reader
	decoder *json.Decoder
	read    int64
}

func (r *boundedReader) Read(p []byte) (int, error) {
	room := task.MaxRequestSize + 1 - (r.read - r.decoder.InputOffset())
	if room <= 0 {
		return 0, task.ErrRequestTooLarge
	}
	n, err := r.Reader.Read(p[:min(int64(len(p)), room)])
	r.read += int64(n)
	return n, err
}

// expectEnd refuses anything after the body's one value.
func expectEnd(decoder *json.Decoder) error {
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return task.Errorf(task.Invalid, "", "the body must be one JSON object, with nothing after it")
	}
	return nil
}
