package task

import (
	"fmt"
	"io/fs"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Code is the kind of an [Error].
type Code string

// The kinds of error.
const (
	Invalid      Code = "invalid"
	NotFound     Code = "not_found"
	Conflict     Code = "conflict"
	TooLarge     Code = "too_large"
	Unauthorized Code = "unauthorized"
	Forbidden    Code = "forbidden" // The token's role is too small.
	Internal     Code = "internal"  // The service's own trouble, such as a full disk.
)

// Error is a request that the queue refuses.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Field names the field at fault, if one is.
	Field string `json:"field,omitempty"`
	// Task is the index in its batch of the task at fault, if one is.
	Task *int `json:"task,omitempty"`
}

// Errorf returns an Error about a field, which may be "".
func Errorf(code Code, field, format string, args ...any) *Error {
	return &Error{Code: code, Field: field, Message: fmt.Sprintf(format, args...)}
}

// At returns a copy of e that blames the task at index i.
func (e *Error) At(i int) *Error {
	blamed := *e
	blamed.Task = &i
	return &blamed
}

func (e *Error) Error() string {
	switch {
	case e.Task != nil && e.Field != "":
		return fmt.Sprintf("tasks[%d].%s: %s", *e.Task, e.Field, e.Message)
	case e.Task != nil:
		return fmt.Sprintf("tasks[%d]: %s", *e.Task, e.Message)
	case e.Field != "":
		return e.Field + ": " + e.Message
	}
	return e.Message
}

// Is makes an unknown task match [dispatch.ErrNotFound], and a bad request [fs.ErrInvalid].
func (e *Error) Is(target error) bool {
	return e.Code == NotFound && target == dispatch.ErrNotFound || e.Code == Invalid && target == fs.ErrInvalid
}
