// Package simulation holds only tests. They run the production dispatcher, LSF
// adapter and upstreams on a fake clock against fakes, and check the promises
// of docs/promises.md over what the fakes recorded.
//
// Storms mix all kinds of fault, and ordeals take one kind to its extreme.
// internal/mutants shows that they catch real bugs.
//
// To replay one seed with its history and the dispatcher's log:
//
//	go test ./internal/simulation -check.f Seeds -seed 17 -story
package simulation
