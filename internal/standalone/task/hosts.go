package task

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
)

// Size returns what the whole task asks for.
func (r Request) Size() dispatch.Size {
	return dispatch.Size{CPUs: r.CPUs, Memory: r.Memory, Scratch: r.Scratch, GPUs: r.GPUs}
}

// HostShare returns what each host must have, for a task whose CPUs may lie on
// several. For any other it returns the zero Size.
func (r Request) HostShare() dispatch.Size {
	requirements := bsubargs.Requirements(r.Bsub())
	span, compound := bsubargs.Span(requirements), slices.ContainsFunc(requirements, bsubargs.IsCompound)
	if !compound && (span == "hosts=1" || span == "" && !r.Spread) {
		return dispatch.Size{}
	}
	perHost, err := strconv.Atoi(strings.TrimPrefix(span, "ptile="))
	if err != nil || perHost < 1 { // LSF chooses, so any host may get one CPU and all the rest.
		return dispatch.Size{CPUs: 1, Memory: r.Memory, Scratch: r.Scratch, GPUs: r.GPUs}
	}
	cpus := max(r.CPUs, 1)
	perHost = min(perHost, cpus)
	hosts := share(cpus, perHost)
	return dispatch.Size{CPUs: perHost, Memory: share(r.Memory, int64(hosts)), Scratch: share(r.Scratch, int64(hosts)), GPUs: share(r.GPUs, hosts)}
}

// share divides and rounds up.
func share[N int | int64](whole, parts N) N { return (whole + parts - 1) / parts }

// Raised returns the request with another memory and time limit, where those
// are not zero. Amounts in its own options for bsub follow suit.
func (r Request) Raised(memory int64, limit Seconds) Request {
	if memory == 0 && limit == 0 {
		return r
	}
	options := Options{Resources: r.Resources, BsubArgs: r.BsubArgs}.Bsub()
	switch {
	case memory == 0:
	case r.Memory == 0:
		options, r.Memory = bsubargs.WithoutMemory(options), memory
	default:
		options, r.Memory = bsubargs.ScaleMemory(options, float64(memory)/float64(r.Memory)), memory
	}
	if limit > 0 {
		options, r.TimeLimit = bsubargs.Without(options, "-W"), limit
	}
	r.Resources, r.BsubArgs = bsubargs.Requirements(options), bsubargs.Words(bsubargs.Without(options, "-R")...)
	return r
}
