// Package advice is an error that says how to mend its cause. It reads as
// "CAUSE; FIX", and a report can show the two apart.
package advice

import (
	"errors"
	"fmt"
	"strings"
)

// Error is a fault, or a warning, with its fix.
type Error struct {
	Cause error
	// Fix is a clause such as "remove the key", with no capital or full stop.
	Fix string
}

func (e *Error) Error() string { return e.Cause.Error() + "; " + e.Fix }

func (e *Error) Unwrap() error { return e.Cause }

// Cause is an error that has yet to be given its fix.
type Cause struct{ error }

// Errorf is [fmt.Errorf], for [Cause.Fix] to follow.
func Errorf(format string, args ...any) Cause { return Cause{fmt.Errorf(format, args...)} }

// Fix returns an [*Error].
func (c Cause) Fix(format string, args ...any) error {
	return &Error{Cause: c.error, Fix: fmt.Sprintf(format, args...)}
}

func (c Cause) Unwrap() error { return c.error }

// Parts returns the text of err without its fix, and that fix, which is empty
// unless err wraps an [*Error].
func Parts(err error) (text, fix string) {
	advised, ok := errors.AsType[*Error](err)
	if !ok {
		return err.Error(), ""
	}
	// What wraps it may have added words of its own, such as a file and line.
	return strings.Replace(err.Error(), advised.Error(), advised.Cause.Error(), 1), advised.Fix
}
