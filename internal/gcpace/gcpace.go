// Package gcpace keeps a service's memory close to what it needs.
//
// Go lets the heap grow to twice what is live. On a large site nearly all of it
// lives for hours, so a twentieth is room enough. A small heap gets a fixed room
// instead, or it would be collected all the time, but at most half its size.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

const (
	leastPercent, mostPercent = 5, 50
	fixedRoom                 = 4 << 20
	// leastHeap is what Go takes the percentage of, if less is live.
	leastHeap = 4 << 20
	// notable is the least memory that is worth a collection of its own.
	notable = 8 << 20
	// burstSubmissions between two collections make a burst.
	burstSubmissions = 10
)

// percent returns by how much a heap may grow, with some bytes reserved on top
// of its usual room.
func percent(live, reserved uint64) int {
	live = max(live, leastHeap)
	return int(min(max(100*fixedRoom/live, leastPercent), mostPercent) + 100*reserved/live)
}

// worthCollectingFor reports whether so many bytes are far beyond a heap's usual room.
func worthCollectingFor(bytes, live uint64) bool {
	return bytes > max(notable, live*leastPercent/100)
}

// roomForListing returns the bytes to reserve for one, given what is live now and
// what was before an earlier listing. That is zero for the first.
func roomForListing(bytes, live, liveBefore uint64) uint64 {
	switch {
	case liveBefore == 0 && bytes <= notable:
		return 4 * bytes // Its jobs will take as much for good, so collections would only slow the start.
	case liveBefore == 0:
		return bytes
	case live > liveBefore+fixedRoom:
		// A heap that still grows would fill the room. And where one collection follows
		// hard on another, the first can go unnoticed, so the room would be given twice.
		return 0
	}
	return 2 * bytes // Go may begin to collect at seven tenths of the room, and a poll makes other garbage too.
}

// roomForBurst returns the bytes to reserve after so many submissions. Their garbage
// would have a small heap collected ten times a second, which slows every bsub.
func roomForBurst(submissions int64, live uint64) uint64 {
	if submissions < burstSubmissions || live > notable {
		return 0
	}
	return notable - live
}

// hasShrunk reports whether a heap has lost half of its greatest size.
func hasShrunk(live, greatest uint64) bool { return greatest > 2*live+notable }

// hasShrunkFurther reports whether a heap has lost another fifth of what was left
// when it last gave memory back. The end of a long fall is seldom a whole half.
func hasShrunkFurther(live, left uint64) bool { return live < left*4/5 }

var pacer struct {
	sync.Mutex
	started       bool
	reserved      uint64 // In bytes.
	reservedAfter uint64 // The number of the collection. The next one ends the reservation.
	greatest      uint64 // The most that was live since memory was last given back.
	left          uint64 // What was live then. Zero until then.

	betweenListings uint64 // What was live when MakeRoom last collected. Zero until then.
}

// submissions counts those since the last collection.
var submissions atomic.Int64

// CountSubmission is called for each job that is submitted.
func CountSubmission() { submissions.Add(1) }

// Start sets the collector's pace from its next collection on, unless GOGC does.
func Start() {
	pacer.Lock()
	defer pacer.Unlock()
	if !pacer.started && os.Getenv("GOGC") == "" {
		pacer.started = true
		followNextCollection()
	}
}

// MakeRoom is called before a listing of so many bytes is read. If that is large or
// the first, it collects, so that the listing can have the pages of the last but one,
// and spares the collections that it would have caused. Without Start it does nothing.
func MakeRoom(bytes uint64) {
	pacer.Lock()
	defer pacer.Unlock()
	if !pacer.started {
		return
	}
	before := pacer.betweenListings
	isFirst := before == 0
	if live, _ := readHeap(); !isFirst && !worthCollectingFor(bytes, live) {
		return
	}
	runtime.GC()
	pacer.betweenListings, pacer.reservedAfter = readHeap()
	pacer.reserved = roomForListing(bytes, pacer.betweenListings, before)
	setPace()
}

func followNextCollection() {
	// That collection finds this object unreachable.
	runtime.AddCleanup(new(*int), func(struct{}) { go afterCollection() }, struct{}{})
}

func afterCollection() {
	pacer.Lock()
	defer pacer.Unlock()
	followNextCollection()
	live := setPace()
	pacer.greatest = max(pacer.greatest, live)
	if hasShrunk(live, pacer.greatest) || hasShrunkFurther(live, pacer.left) {
		pacer.greatest, pacer.left = live, live
		debug.FreeOSMemory() // Left to itself, Go can take minutes.
	}
}

// setPace must be called under the pacer's lock.
func setPace() (live uint64) {
	live, collections := readHeap()
	if collections != pacer.reservedAfter {
		pacer.reserved = roomForBurst(submissions.Swap(0), live)
	}
	debug.SetGCPercent(percent(live, pacer.reserved))
	return live
}

// readHeap returns the bytes that the last collection found live, and its number.
func readHeap() (live, collections uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
