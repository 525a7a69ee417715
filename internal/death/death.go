// Package death is the one wording of how a job came to a bad end.
package death

import (
	"fmt"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Facts is what is known of a death. A zero field is unknown.
type Facts struct {
	Cause queue.Cause
	// Scheduler is what the sentence calls the back end.
	Scheduler string
	// ExitCode is the shell's: 128 and the number of a signal that ended it.
	ExitCode *int
	// Memory and TimeLimit are what was asked for.
	Memory, PeakMemory int64
	TimeLimit          time.Duration
}

var plain = map[queue.Cause]string{
	"":                    "ended without leaving a result",
	queue.CauseOtherLimit: "was killed for passing a limit",
	queue.CauseOwner:      "was killed by its owner",
	queue.CauseAdmin:      "was killed by an administrator",
	queue.CausePreempted:  "was preempted",
	queue.CauseHostLost:   "was lost with its host",
	queue.CauseUnwanted:   "was killed by the dispatcher",
}

// Phrase completes a sentence that begins with the job, as in "Its job 7 on node1".
func (f Facts) Phrase() string {
	switch {
	case plain[f.Cause] != "":
		return plain[f.Cause]
	case f.Cause == queue.CauseMemoryLimit:
		return "was killed at its memory limit" + f.memoryFigures()
	case f.Cause == queue.CauseRunLimit && f.TimeLimit > 0:
		return "was killed at its run time limit of " + units.FormatDuration(f.TimeLimit)
	case f.Cause == queue.CauseRunLimit:
		return "was killed at its run time limit"
	case f.Cause == queue.CauseVanished:
		return "vanished from " + f.Scheduler + " with no record of its end"
	case f.Cause == queue.CauseSignal && f.ExitCode != nil && *f.ExitCode > 128:
		return fmt.Sprintf("was ended by signal %d", *f.ExitCode-128)
	case f.Cause == queue.CauseSignal:
		return "was ended by a signal"
	case f.ExitCode != nil:
		return fmt.Sprintf("exited with code %d", *f.ExitCode)
	}
	return "failed"
}

func (f Facts) memoryFigures() string {
	var figures []string
	if f.Memory > 0 {
		figures = append(figures, "asked for "+units.FormatSize(f.Memory))
	}
	if f.PeakMemory > 0 {
		figures = append(figures, "peak "+units.FormatSize(f.PeakMemory))
	}
	if figures == nil {
		return ""
	}
	return " (" + strings.Join(figures, ", ") + ")"
}
