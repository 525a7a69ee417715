package commands

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// clip shortens text to a width in terminal columns.
func clip(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	g := uniseg.NewGraphemes(text)
	for used := 0; used < width && g.Next(); {
		used += g.Width()
	}
	end, _ := g.Positions()
	return text[:end] + "…"
}

// stateOf is the task's state, or that it is on its way to cancelled.
func stateOf(t task.Task) string {
	if t.Cancelling {
		return "cancelling"
	}
	return string(t.State)
}

// sentence is an explanation on one line, with the scheduler's words.
func sentence(e dispatch.Explanation) string {
	return terminal.Harmless(strings.Join(strings.Fields(e.String()), " "))
}

// runTime is how long an attempt ran or has run, or "" if that is unknown.
func runTime(a task.Attempt) string {
	if a.StartedAt.IsZero() {
		return ""
	}
	return units.FormatDuration(cmp.Or(a.EndedAt, time.Now()).Sub(a.StartedAt))
}

// ago is the time from then to now, or "" for the zero time.
func ago(then, now time.Time) string {
	if then.IsZero() {
		return ""
	}
	return units.FormatDuration(now.Sub(then).Truncate(time.Second))
}

// size is "" for zero, which means unknown or not asked for. So are limit and number.
func size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return units.FormatSize(bytes)
}

func limit(s task.Seconds) string {
	if s == 0 {
		return ""
	}
	return units.FormatDuration(s.Duration())
}

func number(n int) string {
	if n == 0 {
		return ""
	}
	return humanize.Comma(int64(n))
}

// count writes "1 task" or "5,000 tasks".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// tally writes "3 running, 1 failed".
func tally(counts task.Counts, states ...task.State) string {
	var parts []string
	for _, state := range states {
		if counts[state] > 0 {
			parts = append(parts, number(counts[state])+" "+string(state))
		}
	}
	return strings.Join(parts, ", ")
}

func asStrings[T ~string](values []T) []string {
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = string(v)
	}
	return words
}

// printJSON writes one value on one line.
func (c *call) printJSON(value any) error {
	enc := json.NewEncoder(c.out)
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}
