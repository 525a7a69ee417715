package textfile

import (
	"errors"
	"fmt"
)

// maxFaults is how many bad lines are named.
const maxFaults = 10

// Faults collects a file's bad lines, so that a person can mend several at once.
type Faults struct{ errs []error }

// Add notes what is wrong with a line.
func (f *Faults) Add(line int, err error) {
	if len(f.errs) == maxFaults {
		f.errs = append(f.errs, errors.New("and more after these"))
	} else if !f.Full() {
		f.errs = append(f.errs, fmt.Errorf("line %d: %w", line, err))
	}
}

// Any reports whether there is a bad line.
func (f *Faults) Any() bool { return len(f.errs) > 0 }

// Full reports whether no further line would be named, so that reading can stop.
func (f *Faults) Full() bool { return len(f.errs) > maxFaults }

// Err returns an error with a line of text for each bad line, or nil.
func (f *Faults) Err() error { return errors.Join(f.errs...) }
