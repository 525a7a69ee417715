package commands

import (
	"strconv"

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

// cpusFlag is a flag for a request's CPUs, as in 4 or 0.5.
type cpusFlag struct{ request *task.Request }

func (f cpusFlag) Type() string   { return "NUMBER" }
func (f cpusFlag) String() string { return f.request.CPUText() }

func (f cpusFlag) Set(text string) error {
	milli, err := units.ParseCPUs(text, strconv.Atoi)
	f.request.SetCPUs(milli)
	return err
}
