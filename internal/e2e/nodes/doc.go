// Package nodes tests the built programs on two login nodes and a compute node.
// Each has a host name and a network namespace of its own, and all see one home
// directory. It needs root: see `make test-nodes`.
package nodes
