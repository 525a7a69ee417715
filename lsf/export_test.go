package lsf

// Survivor returns the error of a command that cannot be killed, and ends at a value on ended.
func Survivor(ended <-chan error) error { return survivor(ended) }
