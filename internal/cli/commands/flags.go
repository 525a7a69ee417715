package commands

import (
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// sizeFlag is a flag for bytes, as in 8G.
type sizeFlag int64

func (f *sizeFlag) Type() string   { return "SIZE" }
func (f *sizeFlag) String() string { return size(int64(*f)) }

func (f *sizeFlag) Set(text string) error {
	n, err := units.ParseSize(text)
	*f = sizeFlag(n)
	return err
}

// timeFlag is a flag for a time limit, as in 90m or 1:30.
type timeFlag task.Seconds

func (f *timeFlag) Type() string   { return "TIME" }
func (f *timeFlag) String() string { return limit(task.Seconds(*f)) }

func (f *timeFlag) Set(text string) error {
	d, err := units.ParseDuration(text)
	*f = timeFlag(task.SecondsOf(d))
	return err
}
