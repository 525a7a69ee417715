// Package timerslack spares the CPU of a process that starts many short commands.
//
// A thread's timer slack is how late Linux may wake it. While a goroutine is in a
// system call, Go's runtime has a thread wake every 20 µs to check on it. That is a
// fifth of a busy worker's CPU time, and little here needs so exact a timer.
package timerslack
