// Package capacity is what a dispatcher and a scaler tell each other: the work
// that waits for room, and the room that can be had.
package capacity

import (
	"cmp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
)

// Dispatcher is a dispatcher as a scaler sees it. Either method may fail with
// dispatch.ErrStandby.
type Dispatcher interface {
	// Demand returns the work that more hosts would start.
	Demand() (Demand, error)
	// SetSupply takes a scaler's report. Work that a new node could hold is then
	// not given up as too big.
	SetSupply(Supply) error
}

// Of returns that side of a *dispatch.Dispatcher. Package dispatch sets it, so
// that its public API need name none of the types here.
var Of func(dispatcher any) Dispatcher

// InstanceGone is the Text of a job that died with a host in [Supply.Lost].
const InstanceGone = "Its cloud instance is gone"

// Size is what one job needs on one host, or what a node has, in bytes. A node's
// zero Scratch is unknown. A dispatch.Size converts to it.
type Size struct {
	CPUs    int   `json:"cpus"`
	Memory  int64 `json:"memory"`
	Scratch int64 `json:"scratch"`
	GPUs    int   `json:"gpus"`
}

// Need is all about a job that decides which nodes can take it.
type Need struct {
	Size Size `json:"size"`
	// Queue is empty for the scheduler's default.
	Queue       string `json:"queue"`
	Preemptible bool   `json:"preemptible"`
}

// Group is the waiting jobs that have one need.
type Group struct {
	Need  Need `json:"need"`
	Count int  `json:"count"`
}

// Demand is the work that more hosts would start.
type Demand struct {
	Groups []Group `json:"groups"`
	// NoSpot is set if the dispatcher cannot tell spot hosts from others, and so
	// could not keep work that is not preemptible off them.
	NoSpot bool `json:"no_spot,omitempty"`
}

// Kind is a kind of node that a scaler can add.
type Kind struct {
	Size Size `json:"size"`
	// Queues are those that it serves. If there are none, it serves all.
	Queues []string `json:"queues,omitempty"`
	Spot   bool     `json:"spot"`
}

// Holds reports whether an empty node of this kind would take a job.
func (k Kind) Holds(need Need) bool {
	host := hostsize.Size(k.Size)
	if host.Scratch == 0 {
		host.Scratch = hostsize.Unknown
	}
	return k.Serves(need) && hostsize.On(hostsize.Size(need.Size), host) == hostsize.Fits
}

// Serves is Holds without regard to size.
func (k Kind) Serves(need Need) bool {
	return (need.Preemptible || !k.Spot) && (len(k.Queues) == 0 || slices.Contains(k.Queues, need.Queue))
}

// Outlook tells the owners of waiting jobs what the scaler does for them.
type Outlook struct {
	Need Need   `json:"need"`
	Text string `json:"text"`
}

// Supply is a scaler's whole report. Each replaces the one before.
type Supply struct {
	Kinds    []Kind    `json:"kinds"`
	Outlooks []Outlook `json:"outlooks"`
	// Lost names the hosts whose instances are gone. Their jobs are dead, and the
	// scaler ends them once this report has been taken.
	Lost []string `json:"lost"`
}

// Compare orders needs: by size, then queue, with the preemptible last.
func (n Need) Compare(other Need) int {
	a, b := n.Size, other.Size
	order := cmp.Or(cmp.Compare(a.CPUs, b.CPUs), cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Scratch, b.Scratch),
		cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(n.Queue, other.Queue))
	switch {
	case order != 0 || n.Preemptible == other.Preemptible:
		return order
	case n.Preemptible:
		return 1
	}
	return -1
}
