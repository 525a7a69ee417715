package task

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The bounds on limits.
const (
	MaxLimit       = 1<<31 - 1 // Places within one limit.
	MaxLimitName   = 100       // Bytes.
	MaxTaskLimits  = 10        // Limits that one task names.
	MaxBatchLimits = 10_000    // Limits that one batch, or one change, names.
)

// ArrayLimitPrefix and a batch's number make the name of that batch's own limit.
const ArrayLimitPrefix = "batch:"

// Limit lets only so many of the tasks that name it be queued, submitted or running.
type Limit struct {
	Name string `json:"name"`
	// Most is its number of places, or zero if it has been lifted.
	Most int `json:"most"`
	// Taken counts the tasks that have a place, and Waiting those in line for one.
	Taken   int `json:"taken"`
	Waiting int `json:"waiting"`
}

// Limits is a list of limits, in order of name.
type Limits struct {
	Limits []Limit `json:"limits"`
}

// LimitChange makes, changes or lifts limits, all or none.
type LimitChange struct {
	// Set holds the number of places by name.
	Set map[string]int `json:"set,omitempty"`
	// Lift names limits that are to hold nothing back any more.
	Lift []string `json:"lift,omitempty"`
}

// Validate returns an [*Error] for the change's first fault.
func (c LimitChange) Validate() error {
	if n := len(c.Set) + len(c.Lift); n < 1 || n > MaxBatchLimits {
		return Errorf(Invalid, "set", "a change names from 1 to %d limits, not %d", MaxBatchLimits, n)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Set)) {
		_, _, err := ParseLimit(name + "=" + strconv.Itoa(c.Set[name]))
		if err := cmp.Or(err, checkLimitName(name)); err != nil {
			return Errorf(Invalid, "set", "%v", err)
		}
	}
	for _, name := range c.Lift {
		if _, both := c.Set[name]; both {
			return Errorf(Invalid, "lift", "%.100q cannot be both set and lifted", name)
		}
	}
	return nil
}

// ParseLimit reads NAME=N, or a NAME alone, for which most is zero.
func ParseLimit(text string) (name string, most int, err error) {
	name, number, hasNumber := strings.Cut(text, "=")
	name, number = strings.TrimSpace(name), strings.TrimSpace(number)
	if err := checkLimitName(name); err != nil {
		return "", 0, fmt.Errorf("%.120q: %w", text, err)
	} else if !hasNumber {
		return name, 0, nil
	}
	most, err = strconv.Atoi(strings.TrimSuffix(number, ".0")) // As pandas writes a whole number.
	switch {
	case err == nil && most == 0:
		return "", 0, fmt.Errorf("%.120q: a limit of 0 would let nothing run; to hold tasks back, pause them", text)
	case err != nil || most < 0 || most > MaxLimit:
		return "", 0, fmt.Errorf("%.120q: what follows = must be a whole number from 1 to %d", text, MaxLimit)
	}
	return name, most, nil
}

func checkLimitName(name string) error {
	allowed := func(r rune) bool {
		return unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || strings.ContainsRune("._-:/@+", r)
	}
	switch {
	case strings.Trim(name, "0123456789.-+") == "":
		return errors.New("a limit needs a name, as in db=4")
	case len(name) > MaxLimitName:
		return fmt.Errorf("a limit's name is at most %d bytes long", MaxLimitName)
	case name[0] == '-' || strings.IndexFunc(name, func(r rune) bool { return !allowed(r) }) >= 0:
		return errors.New("say NAME=N, as in db=4; a name has only letters, digits and ._-:/@+, and no - at its start")
	}
	return nil
}

// checkLimits is for the limits that a task names.
func checkLimits(limits []string) *Error {
	if len(limits) > MaxTaskLimits {
		return Errorf(Invalid, "limits", "a task has at most %d", MaxTaskLimits)
	}
	for _, text := range limits {
		name, _, err := ParseLimit(text)
		if err != nil {
			return Errorf(Invalid, "limits", "%v", err)
		} else if strings.HasPrefix(name, ArrayLimitPrefix) {
			return Errorf(Invalid, "limits", "%q: names that begin with %s are those of arrays' own limits", text, ArrayLimitPrefix)
		}
	}
	return nil
}
