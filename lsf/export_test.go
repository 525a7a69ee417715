package lsf

// Survivor returns the error of a command that cannot be killed, and ends when ended is closed.
func Survivor(ended <-chan struct{}) error { return survivor(ended) }

// ParseQueueLimits reads what bqueues -l prints.
var ParseQueueLimits = parseQueueLimits
