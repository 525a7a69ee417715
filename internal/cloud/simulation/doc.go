// Package simulation runs the real scaler on a fake clock, against a fake cloud,
// cluster and dispatcher that misbehave as real ones do. Checkers read what
// truly happened, and hold it against the scaler's promises.
package simulation
