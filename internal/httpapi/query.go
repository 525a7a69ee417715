package httpapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Query reads the parameters of a URL. Read all that the route takes, then ask
// for the Fault and for what is Unknown: a misspelt filter must be refused, or
// it would quietly select everything.
type Query struct {
	values url.Values
	known  []string
	fault  *QueryFault
}

// QueryFault is what is wrong with a query.
type QueryFault struct {
	// Name is the parameter's, or empty if the query cannot be read at all.
	Name    string
	Message string
}

// ParseQuery takes the part of a URL after its question mark.
func ParseQuery(raw string) *Query {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return &Query{fault: &QueryFault{Message: fmt.Sprintf("cannot read the query: %v", err)}}
	}
	return &Query{values: values}
}

// List returns every value of a parameter.
func (q *Query) List(name string) []string {
	q.known = append(q.known, name)
	return q.values[name]
}

// Text returns the first value of a parameter, or "".
func (q *Query) Text(name string) string {
	q.known = append(q.known, name)
	return q.values.Get(name)
}

// Number reads a whole number, which is 0 if absent.
func (q *Query) Number(name string) int64 {
	text := q.Text(name)
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
	if err != nil {
		q.failf(name, "%q is not a whole number", text)
	}
	return n
}

// Count reads a number from 1 to most, which is 0 if absent.
func (q *Query) Count(name string, most int) int {
	text := q.Text(name)
	if text == "" {
		return 0
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		q.failf(name, "%s must be a number from 1 to %d, not %q", name, most, text)
		return 0
	}
	return n
}

// Flag reads true or false, which is false if absent.
func (q *Query) Flag(name string) bool {
	text := q.Text(name)
	b, err := strconv.ParseBool(cmp.Or(text, "false"))
	if err != nil {
		q.failf(name, "%q is neither true nor false", text)
	}
	return b
}

// OneOf reads one of a set of lower-case words, given in any case, or "" if absent.
func OneOf[T ~string](q *Query, name string, set []T) T {
	text := q.Text(name)
	value := T(strings.ToLower(text))
	if value != "" && !slices.Contains(set, value) {
		q.failf(name, "unknown %s %q; use one of %v", name, text, set)
		return ""
	}
	return value
}

func (q *Query) failf(name, format string, args ...any) {
	q.fault = cmp.Or(q.fault, &QueryFault{Name: name, Message: fmt.Sprintf(format, args...)})
}

// Fault returns the first fault in what was read, or nil.
func (q *Query) Fault() *QueryFault { return q.fault }

// Known returns the names that were read, in that order.
func (q *Query) Known() []string { return q.known }

// Unknown returns a parameter that was given and not read, if there is one.
func (q *Query) Unknown() (name string, found bool) {
	return q.first(func(name string) bool { return !slices.Contains(q.known, name) })
}

// Repeated returns a parameter that was given more than once, if there is one.
func (q *Query) Repeated() (name string, found bool) {
	return q.first(func(name string) bool { return len(q.values[name]) > 1 })
}

func (q *Query) first(matches func(name string) bool) (string, bool) {
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		if matches(name) {
			return name, true
		}
	}
	return "", false
}
