package task

import (
	"strconv"
	"strings"
)

// SetCPUs asks for so many thousandths of a CPU.
func (r *Request) SetCPUs(milli int) {
	r.CPUs, r.MilliCPUs = share(milli, 1000), milli
	if milli%1000 == 0 {
		r.CPUs, r.MilliCPUs = milli/1000, 0
	}
}

// CPUText writes the CPUs as they were asked for, or "" if none were.
func (r Request) CPUText() string {
	switch {
	case r.MilliCPUs != 0:
		return strconv.FormatFloat(float64(r.MilliCPUs)/1000, 'f', -1, 64)
	case r.CPUs != 0:
		return strconv.Itoa(r.CPUs)
	}
	return ""
}

// DescribeSize is [Describe] for what the request asks for, with any fraction of a CPU.
func (r Request) DescribeSize() string {
	size := r.Size()
	if r.MilliCPUs == 0 {
		return Describe(size)
	}
	size.CPUs = 0
	return strings.TrimSuffix(r.CPUText()+" CPUs, "+Describe(size), ", ")
}

func (r Request) checkMilliCPUs() *Error {
	if err := checkRange("milli_cpus", r.MilliCPUs, 0, 1000*MaxCount); err != nil || r.MilliCPUs == 0 {
		return err
	}
	if whole := share(r.MilliCPUs, 1000); r.CPUs != whole {
		return Errorf(Invalid, "cpus", "must be milli_cpus rounded up to whole CPUs, which is %d, not %d", whole, r.CPUs)
	}
	return nil
}
