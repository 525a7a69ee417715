package service

import (
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
)

// Go lets the heap grow to twice what is live. On a large site nearly all of it
// lives for hours, so a tenth is room enough. A small heap gets a fixed room
// instead, or it would be collected all the time, but at most 60% of its size.
const (
	leastGCPercent, mostGCPercent = 10, 60
	gcRoom                        = 4 << 20
)

func gcPercent(live uint64) int {
	return int(min(max(100*gcRoom/max(live, 1), leastGCPercent), mostGCPercent))
}

// paceCollector sets the collector's pace, now and after each collection, unless
// GOGC does.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// The next collection finds this object unreachable.
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}
