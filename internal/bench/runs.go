package main

import (
	"cmp"
	"slices"
)

// A pairedRun is timed against a floor that was measured with it.
type pairedRun interface{ ratio() float64 }

// rankedRuns makes a run so many times, and returns the results from best to worst.
func rankedRuns[R pairedRun](times int, once func() (R, error)) (_ []R, err error) {
	runs := make([]R, times)
	for i := range runs {
		if runs[i], err = once(); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(runs, func(a, b R) int { return cmp.Compare(a.ratio(), b.ratio()) })
	return runs, nil
}
