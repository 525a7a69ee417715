package lsf

import (
	"cmp"
	"slices"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
)

// This file joins a container's own options to the site's.

// ownOptions returns a spec's arguments, which validate has read once already.
func ownOptions(spec dispatch.Spec) []bsubargs.Option {
	options, _ := bsubargs.Parse(spec.Arguments)
	return options
}

// checkOwn refuses arguments with which a job could be lost or run twice.
func checkOwn(arguments []string) error {
	options, err := bsubargs.Parse(arguments)
	for _, o := range options {
		err = cmp.Or(err, o.Check())
	}
	return err
}

// leftToTemplates returns the values less the sizes that the container words
// for itself, so that the site's templates do not ask for them a second time.
func (v values) leftToTemplates(own []bsubargs.Option) values {
	if _, given := bsubargs.Value(own, "-M"); given {
		v.spec.Memory, v.spec.PerHost.Memory = 0, 0
	}
	if _, given := bsubargs.Value(own, "-gpu"); given {
		v.spec.GPUs, v.spec.PerHost.GPUs = 0, 0
	}
	return v
}

// withOwn puts a container's options in place of the site's of the same names,
// and joins the requirements of both. A job that may spread over hosts is not
// held to the site's span[].
func withOwn(site []string, own []bsubargs.Option, spreads bool) []string {
	if len(own) == 0 && !spreads {
		return site
	}
	var args, requirements []string
	for i := 0; i < len(site); i++ {
		replaced := slices.ContainsFunc(own, func(o bsubargs.Option) bool { return o.Name == site[i] && o.HasValue })
		switch {
		case site[i] == "-R" && i+1 < len(site):
			i++
			requirements = append(requirements, site[i])
		case replaced:
			i++
		default:
			args = append(args, site[i])
		}
	}
	if spreads {
		for i, requirement := range requirements {
			requirements[i] = bsubargs.WithoutSpan(requirement)
		}
	}
	if slices.ContainsFunc(bsubargs.Requirements(own), bsubargs.IsCompound) {
		requirements = nil
	}
	for _, requirement := range bsubargs.Join(append(requirements, bsubargs.Requirements(own)...)) {
		args = append(args, "-R", requirement)
	}
	return append(args, bsubargs.Words(bsubargs.Without(own, "-R")...)...)
}
