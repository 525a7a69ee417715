package usage

import (
	"math"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	// The margins are over the most that any task needed. Time gets more, since it
	// depends on the host and on its other work.
	memoryMargin, timeMargin = 1.2, 1.5

	mib = 1 << 20
	gib = 1 << 30
)

// need gathers what a kind's attempts tell of one thing that it needs, memory or time.
type need struct {
	// enough is the most that a success used.
	enough float64
	// tooLittle is the most at which an attempt was killed, of a task that has since
	// succeeded. stillTooLittle is the same, of one that has not.
	tooLittle, stillTooLittle float64
}

// killedAt notes an attempt that the scheduler killed for passing its limit.
func (n *need) killedAt(limit float64, hasSucceeded bool) {
	if hasSucceeded {
		n.tooLittle = max(n.tooLittle, limit)
	} else {
		n.stillTooLittle = max(n.stillTooLittle, limit)
	}
}

// next returns how much to ask for, or zero if nothing tells. A kill counts even
// if a success seemed to use less, since a measure can miss a short peak.
func (n need) next(margin float64) float64 {
	return max(margin*n.enough, margin*n.tooLittle, 2*n.stillTooLittle)
}

// nextMemory gives a round number of bytes.
func (n need) nextMemory() int64 {
	bytes := n.next(memoryMargin)
	switch {
	case bytes <= gib:
		return roundUp(bytes, 128*mib)
	case bytes <= 8*gib:
		return roundUp(bytes, gib/2)
	}
	return roundUp(bytes, gib)
}

// nextTime gives a round number of minutes.
func (n need) nextTime() task.Seconds {
	seconds, step := n.next(timeMargin), time.Hour
	switch {
	case seconds <= time.Hour.Seconds():
		step = 5 * time.Minute
	case seconds <= 4*time.Hour.Seconds():
		step = 30 * time.Minute
	}
	return task.Seconds(roundUp(seconds, step.Seconds()))
}

func roundUp(value, step float64) int64 { return int64(math.Ceil(value/step) * step) }
