package lsf

// Survivor returns the error of a command that cannot be killed, and ends when ended is closed.
func Survivor(ended <-chan struct{}) error { return survivor(ended) }

// ParseQueueLimits reads what bqueues -l prints.
var ParseQueueLimits = parseQueueLimits

// CapacityFor returns how many jobs fit in the array of a listing.
var CapacityFor = capacityFor
