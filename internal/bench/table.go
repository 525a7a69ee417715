package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
)

// A figure is one line of the table.
type figure struct{ what, value, floor, target, verdict string }

const verdictMet, verdictMissed = "met", "**missed**"

// A unit writes a number.
type unit func(float64) string

// significant rounds to three digits, which is all that the table shows.
func significant(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return rounded
}

func plain(v float64) string    { return humanize.Commaf(significant(v)) }
func percent(v float64) string  { return plain(100*v) + "%" }
func multiple(v float64) string { return fmt.Sprintf("%.2f×", v) }
func bytes(v float64) string    { return humanize.SI(significant(v), "B") }
func seconds(v float64) string  { return humanize.SI(significant(v), "s") }

// shown is a figure with no target.
func shown(what string, u unit, value float64) figure { return figure{what: what, value: u(value)} }

// bestAndWorst follows a figure that is the middle of several runs.
func bestAndWorst(u unit, best, worst float64) figure {
	return figure{what: "best and worst run", value: u(best) + " and " + u(worst)}
}

func atMost(what string, u unit, value, limit float64) figure {
	return shown(what, u, value).judged("≤ "+u(limit), significant(value) <= limit)
}

// timesAtMost is a figure whose target is a multiple of another, measured too.
func timesAtMost(what string, u unit, value, times, floor float64, floorIs string) figure {
	f := shown(what, u, value).against(u, floor, floorIs).judged("≤ "+plain(times)+"×", value <= times*floor)
	if floor > 0 {
		f.value += fmt.Sprintf(" (%.2f×)", value/floor)
	}
	return f
}

func (f figure) against(u unit, floor float64, floorIs string) figure {
	f.floor = u(floor) + " " + floorIs
	return f
}

func (f figure) judged(target string, met bool) figure {
	if f.target, f.verdict = target, verdictMissed; met {
		f.verdict = verdictMet
	}
	return f
}

// line is Markdown that also reads well in a terminal.
const line = "| %-32s | %-34s | %-9s | %-16s | %-40s | %-10s |\n"

func printHead(out io.Writer) {
	head := fmt.Sprintf(line, "Load", "Figure", "Target", "Measured", "Against", "Result")
	fmt.Fprint(out, head, regexp.MustCompile(`[^|\n]`).ReplaceAllString(head, "-"))
}

func printLoad(out io.Writer, title string, figures []figure) {
	for _, f := range figures {
		fmt.Fprintf(out, line, title, f.what, f.target, f.value, f.floor, f.verdict)
		title = ""
	}
}

func machine() string {
	model := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := fs.CPUInfo(); len(cpus) > 0 && cpus[0].ModelName != "" {
			model = cpus[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores (%s) with %s", runtime.NumCPU(), model, runtime.Version())
}

func loadAverage() (float64, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	load, err := fs.LoadAvg()
	if err != nil {
		return 0, err
	}
	return load.Load1, nil
}

const tableBegins, tableEnds = "<!-- make bench-docs writes from here -->\n", "<!-- to here -->\n"

// writePage replaces the table in a page, and the chart of the same name.
func writePage(page, table string, curve []cost) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(text), tableBegins)
	_, after, found := strings.Cut(rest, tableEnds)
	if !found {
		return fmt.Errorf("%s has no lines %q and %q to put the table between", page, tableBegins, tableEnds)
	}
	if err := os.WriteFile(strings.TrimSuffix(page, ".md")+".svg", []byte(chart(curve)), 0o644); err != nil {
		return err
	}
	return os.WriteFile(page, []byte(before+tableBegins+"\n"+table+"\n"+tableEnds+after), 0o644)
}
