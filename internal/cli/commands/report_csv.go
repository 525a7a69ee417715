package commands

import (
	"encoding/csv"
	"io"
	"strconv"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// formulaStart finds where a spreadsheet would begin a formula: at the start of a
// cell or, where it takes the semicolon for the separator, after one.
var formulaStart = lazy.Regexp(`(^|;)([\s\p{Z}\p{Cf}"]*[-+=@－＋＝＠])`)

// asText returns a cell that a spreadsheet shows and does not evaluate.
func asText(cell string) string {
	return formulaStart().ReplaceAllString(terminal.Harmless(cell), "$1'$2")
}

// writeUsageCSV writes a header and a row for each kind. It has no total, so that
// a column can be summed.
func writeUsageCSV(w io.Writer, kinds []task.Usage) error {
	header, _ := usageRow(task.Usage{})
	rows := [][]string{header}
	for _, u := range kinds {
		_, row := usageRow(u)
		rows = append(rows, row)
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// usageRow returns the names of the columns, and one kind's cells. What is unknown is empty.
func usageRow(u task.Usage) (header, row []string) {
	add := func(name, cell string) { header, row = append(header, name), append(row, cell) }
	plain := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
	addSpread := func(name, unit string, s *task.Spread) {
		add(name+"_median"+unit, medianOf(s, plain))
		add(name+"_max"+unit, maxOf(s, plain))
	}
	addAdvice := func(name string, n int64) {
		if n == 0 {
			add(name, "")
		} else {
			add(name, strconv.FormatInt(n, 10))
		}
	}
	add("kind", asText(u.Kind))
	add("tasks", strconv.Itoa(u.Tasks))
	for _, state := range task.States() {
		add(string(state), strconv.Itoa(u.Counts[state]))
	}
	add("attempts", strconv.Itoa(u.Attempts))
	addSpread("waited", "_seconds", u.Waited)
	addSpread("pending", "_seconds", u.Pending)
	addSpread("ran", "_seconds", u.Ran)
	addSpread("time_asked", "_seconds", u.TimeAsked)
	addSpread("memory_asked", "_bytes", u.MemoryAsked)
	addSpread("memory_used", "_bytes", u.MemoryUsed)
	addSpread("cpus_asked", "", u.CPUsAsked)
	addSpread("cpus_used", "", u.CPUsUsed)
	add("core_hours_held", plain(u.CoreHours.Held))
	add("core_hours_used", plain(u.CoreHours.Used))
	add("core_hours_wasted", plain(u.CoreHours.Wasted))
	add("core_hours_failed", plain(u.CoreHours.Failed))
	add("core_hours_replaced", plain(u.CoreHours.Replaced))
	add("core_hours_idle", plain(u.CoreHours.Idle))
	addAdvice("next_memory_bytes", u.NextMemory)
	addAdvice("next_time_limit_seconds", int64(u.NextTimeLimit))
	return header, row
}
