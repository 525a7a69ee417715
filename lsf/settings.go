package lsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// Settings say how a container becomes bsub's arguments. In every list of
// arguments, %C stands for CPUs, %M for memory and %T for scratch in MiB, %G
// for GPUs, %U for the container's id, %N for its name, %W for minutes of run
// time, and %% for a percent sign. No shell sees the arguments.
type Settings struct {
	// Template starts bsub's arguments. It must name the job "-J", "%U".
	// Nil asks for one that sets real limits and leaves out whatever a container
	// does not ask for. That brings its own GPUArguments, for when those are nil.
	Template []string
	// GPUArguments follow for a container that asks for GPUs.
	GPUArguments []string
	// ExtraArguments follow for every container.
	ExtraArguments []string
	// Routes add theirs last. Every route that matches applies, in order.
	Routes []Route
	// MemoryPerSlot says what this site multiplies by the number of CPUs.
	// Empty means [PerSlotNo].
	MemoryPerSlot MemoryPerSlot
	// SpotResource is the Boolean resource that marks spot hosts, if the cluster
	// has one. Only preemptible work may run on them.
	SpotResource string
}

// MemoryPerSlot says which amounts a site counts once for each slot of a job.
// There, %M and %T are divided by the number of CPUs.
type MemoryPerSlot string

// The ways that sites count.
const (
	PerSlotNo          MemoryPerSlot = "no"
	PerSlotReservation MemoryPerSlot = "reservation" // What rusage[] reserves.
	PerSlotAll         MemoryPerSlot = "all"         // That, and the limit -M.
	PerSlotAuto        MemoryPerSlot = "auto"        // No or reservation, as bparams says.
)

// Route adds arguments for containers that meet all of its conditions. A zero
// field is no condition, and bounds are inclusive.
type Route struct {
	MinCPUs, MaxCPUs     int
	MinMemory, MaxMemory int64 // In bytes.
	MinGPUs, MaxGPUs     int
	// A container with no run time meets neither bound on it.
	MinRunTime, MaxRunTime  time.Duration
	Preemptible, Supervisor *bool
	// Partition must be among those that the container names.
	Partition string

	// Arguments are added to bsub's. An option that takes one value, such as
	// -q, replaces an earlier one.
	Arguments []string
}

func (r Route) matches(s dispatch.Spec) bool {
	return within(s.CPUs, r.MinCPUs, r.MaxCPUs) &&
		within(s.Memory, r.MinMemory, r.MaxMemory) &&
		within(s.GPUs, r.MinGPUs, r.MaxGPUs) &&
		within(s.RunTime, r.MinRunTime, r.MaxRunTime) && (r.MaxRunTime == 0 || s.RunTime > 0) &&
		(r.Preemptible == nil || *r.Preemptible == s.Preemptible) &&
		(r.Supervisor == nil || *r.Supervisor == s.Supervisor) &&
		(r.Partition == "" || slices.Contains(s.Partitions, r.Partition))
}

func within[T ~int | ~int64](n, least, most T) bool {
	return n >= least && (most == 0 || n <= most)
}

// TemplateError is a fault in one of the lists of arguments in [Settings].
type TemplateError struct {
	// Field is "Template", "GPUArguments", "ExtraArguments" or "Routes".
	Field string
	// Route is the index in Routes, if that is the Field.
	Route int
	// Index is the argument's place in its list, from 0, or -1 if the list as
	// a whole is at fault.
	Index int
	// Problem quotes the argument, and says what is wrong and how to mend it.
	Problem string
	// Fix is the clause with which Problem ends, if that says how to mend it.
	Fix string
}

// Unwrap returns Problem as an error.
func (e *TemplateError) Unwrap() error {
	if e.Fix == "" {
		return errors.New(e.Problem)
	}
	return &advice.Error{Cause: errors.New(strings.TrimSuffix(e.Problem, "; "+e.Fix)), Fix: e.Fix}
}

func (e *TemplateError) Error() string {
	where := e.Field
	if where == "Routes" {
		where = fmt.Sprintf("Routes[%d].Arguments", e.Route)
	}
	if e.Index >= 0 {
		where = fmt.Sprintf("%s[%d]", where, e.Index)
	}
	return where + ": " + e.Problem
}
