package commands

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// kindWidth is the most columns that a table gives to a kind.
const kindWidth = 40

func (a *app) usageReport() *cobra.Command {
	var (
		s   selector
		by  string
		csv bool
	)
	cmd := a.command(&cobra.Command{
		Use: "report [ID...]", SuggestFor: []string{"stats", "usage", "bacct"}, GroupID: taskGroup,
		Short: "Show what each kind of task asked for and used, and what to ask for next",
		Long: `Show what each kind of task asked for and used, and the --memory and --time to ask
for next. A kind is the start of a name, as align is of align.S1 and align_S1. Tasks
with no name go by their program.

Wasted core-hours were held by attempts that failed, by tasks that a run has
replaced, or by CPUs that stood idle.`,
		Example: `  PROGRAM report --run cohort7
  PROGRAM report --tag run7 --by name --csv >run7.csv`,
	}, func(ctx context.Context, c *call, ids []string) error {
		sel, err := c.selection(ctx, s, ids)
		if err != nil {
			return err
		}
		report, err := c.queue.Report(ctx, sel, by)
		switch {
		case err != nil:
			return err
		case len(report.Kinds) == 0 && !sel.All && len(sel.States) == 0:
			return errNoMatch
		case c.json:
			return c.printJSON(report)
		case csv:
			return writeUsageCSV(c.out, report.Kinds)
		case len(report.Kinds) == 0:
			c.note("Nothing to report.")
			return nil
		}
		return c.showUsage(report)
	})
	a.addSelector(cmd, &s)
	addStateFlag(cmd, &s)
	cmd.Flags().StringVar(&by, "by", task.ByKind, "`WHAT` makes a row: kind, name or program")
	cmd.Flags().BoolVar(&csv, "csv", false, "print the report as CSV, in bytes and seconds")
	addJSONFlag(cmd, "the report")
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	complete(cmd, "by", cobra.FixedCompletions([]string{task.ByKind, task.ByName, task.ByProgram}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// showUsage prints two tables, each narrow enough for a terminal.
func (c *call) showUsage(report task.UsageReport) error {
	times := newTable("KIND", "TASKS", "SUCCEEDED", "FAILED", "OTHER", "WAITED", "RAN", "LONGEST", "CORE-HOURS", "USED", "WASTED")
	sizes := newTable("KIND", "MEMORY", "TYPICAL", "PEAK", "CPUS", "BUSY", "NEXT TIME")
	times.whole = true
	addTimes := func(kind string, u task.Usage) {
		succeeded, failed := u.Counts[task.Succeeded], u.Counts[task.Failed]
		times.add(kind, number(u.Tasks), number(succeeded), number(failed), number(u.Tasks-succeeded-failed),
			medianOf(u.Waited, duration), medianOf(u.Ran, duration), maxOf(u.Ran, duration),
			hours(u.CoreHours.Held), hours(u.CoreHours.Used), hours(u.CoreHours.Wasted))
	}
	bytes := func(n float64) string { return size(int64(n)) }
	cpus := func(n float64) string { return strconv.FormatFloat(n, 'f', 1, 64) }
	for _, u := range report.Kinds {
		kind := clip(u.Kind, kindWidth)
		addTimes(kind, u)
		if u.CPUsAsked != nil {
			sizes.add(kind, medianOf(u.MemoryAsked, bytes), medianOf(u.MemoryUsed, bytes), maxOf(u.MemoryUsed, bytes),
				medianOf(u.CPUsAsked, humanize.Ftoa), medianOf(u.CPUsUsed, cpus), nextFlags(u))
		}
	}
	if len(report.Kinds) > 1 {
		addTimes("(all)", report.Total)
	}
	if err := times.print(c.out); err != nil {
		return err
	}
	if err := c.sections(sizes); err != nil {
		return err
	}
	if waste := wasteOf(report.Total.CoreHours); waste != "" {
		_, err := fmt.Fprintf(c.out, "\nWasted core-hours: %s.\n", waste)
		return err
	}
	return nil
}

func wasteOf(h task.CoreHours) string {
	var parts []string
	for _, part := range []struct {
		hours float64
		where string
	}{{h.Failed, "in failed attempts"}, {h.Replaced, "in replaced tasks"}, {h.Idle, "on idle CPUs"}} {
		if part.hours >= leastHours {
			parts = append(parts, hours(part.hours)+" "+part.where)
		}
	}
	return strings.Join(parts, ", ")
}

func medianOf(s *task.Spread, format func(float64) string) string {
	if s == nil {
		return ""
	}
	return format(s.Median)
}

func maxOf(s *task.Spread, format func(float64) string) string {
	if s == nil {
		return ""
	}
	return format(s.Max)
}

func duration(seconds float64) string {
	return units.FormatDuration(time.Duration(seconds * float64(time.Second)))
}

// leastHours is the least that a table tells from nothing.
const leastHours = 0.01

func hours(n float64) string {
	switch {
	case n == 0:
		return "0"
	case n < leastHours:
		return fmt.Sprint("<", leastHours)
	case n < 100:
		return strconv.FormatFloat(n, 'f', 2, 64)
	}
	return humanize.Comma(int64(n + 0.5))
}

// nextFlags writes a kind's advice as submit takes it.
func nextFlags(u task.Usage) string {
	var flags []string
	if u.NextMemory > 0 {
		flags = append(flags, "--memory", memoryArgument(u.NextMemory))
	}
	if u.NextTimeLimit > 0 {
		flags = append(flags, "--time", timeArgument(u.NextTimeLimit))
	}
	return strings.Join(flags, " ")
}

// memoryArgument and timeArgument lose nothing of the round numbers that a report advises.
func memoryArgument(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%dM", bytes>>20)
	}
	return humanize.Ftoa(float64(bytes)/(1<<30)) + "G"
}

func timeArgument(s task.Seconds) string {
	if s.Duration()%time.Hour == 0 {
		return fmt.Sprintf("%dh", s.Duration()/time.Hour)
	}
	return fmt.Sprintf("%dm", s.Duration()/time.Minute)
}
