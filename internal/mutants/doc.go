// Package mutants holds only tests. They plant real bugs in the production code,
// one at a time, and fail unless the simulation's seeded runs catch each:
//
//	make test-mutants
//
// The source is never changed. One test binary is built with Go's -overlay, from
// copies in which each bug lies dormant until the environment names it.
package mutants
