// Package hostsize answers one question for the whole product: does this work
// fit that host?
package hostsize

// Size is what work asks for, or what a host has. Memory and Scratch are in
// bytes. A dispatch.Size converts to it.
type Size struct {
	CPUs            int
	Memory, Scratch int64
	GPUs            int
}

// Unknown stands for an amount that a host does not tell.
const Unknown = -1

// Fit is how well work fits a host. A greater Fit is a better one.
type Fit int

// Only TooSmall is a ground for giving work up at once.
const (
	TooSmall Fit = iota
	MayFit       // Nothing is known to be too small, but some amount is unknown.
	Fits
)

// On says how need fits a host. Many sites never tell their scratch
// space, so that counts only where it is known.
func On(need, host Size) Fit {
	fit := min(holds(host.CPUs, need.CPUs), holds(host.Memory, need.Memory), holds(host.GPUs, need.GPUs))
	if host.Scratch != Unknown {
		fit = min(fit, holds(host.Scratch, need.Scratch))
	}
	return fit
}

func holds[N int | int64](have, need N) Fit {
	switch {
	case need <= 0 || have >= need:
		return Fits
	case have == Unknown:
		return MayFit
	}
	return TooSmall
}
