// Package lsfcontract tests what the dispatcher assumes of LSF. By default the
// tests run on fakelsf's executables, in both dialects. With the build tag
// reallsf ("make test-lsf") they run on the LSF that is on the PATH, with ten
// one-slot jobs, and touch no other job.
//
// A test of something that the dispatcher can do without is skipped where LSF
// lacks it, and says what is lost.
package lsfcontract
