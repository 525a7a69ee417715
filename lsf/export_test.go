package lsf

// Survivor returns the error of a command that cannot be killed, and ends when ended is closed.
func Survivor(ended <-chan struct{}) error { return survivor(ended) }
