package check

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/rivo/uniseg"

	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	topicWidth = 17
	// margin is the column at which a finding's text begins.
	margin = len("  FAIL  ") + topicWidth + 1
)

// marks holds each level's word, and its colour on a terminal.
var marks = map[Level]struct{ word, style string }{
	OK: {"ok", "32"}, Info: {"", ""}, Warning: {"warn", "33"}, Failure: {"FAIL", "1;31"},
}

// Printer writes findings for a person.
type Printer struct {
	out     io.Writer
	width   int // Zero is no limit.
	colour  bool
	section string
}

// NewPrinter returns a Printer that wraps and colours only on a terminal.
func NewPrinter(out io.Writer) *Printer {
	width := terminal.Width(out)
	return &Printer{out: out, width: width, colour: width > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Print writes one finding, under its section's heading.
func (p *Printer) Print(f Finding) {
	if f.Section != p.section {
		if p.section != "" {
			fmt.Fprintln(p.out)
		}
		p.section = f.Section
		fmt.Fprintln(p.out, p.paint("1", f.Section))
	}
	mark, indent := marks[f.Level], "\n"+strings.Repeat(" ", margin)
	lines := p.wrap(f.Text)
	if f.Command != nil {
		lines = append(lines, terminal.ShellLine(f.Command)) // Whole, so that it can be copied.
	}
	if f.Fix != "" {
		for _, line := range p.wrap("Fix: " + f.Fix) {
			lines = append(lines, p.paint("1", line))
		}
	}
	topic := fmt.Sprintf("%-*s ", topicWidth, terminal.Harmless(f.Topic))
	if len(topic) > topicWidth+1 {
		topic = strings.TrimSpace(topic) + indent
	}
	fmt.Fprintf(p.out, "  %s  %s%s\n", p.paint(mark.style, fmt.Sprintf("%-4s", mark.word)), topic, strings.Join(lines, indent))
}

// Sum writes the verdict, and then any hint.
func (p *Printer) Sum(r *Run, hint string) {
	failures, warnings := r.Count(Failure), r.Count(Warning)
	verdict, level := "Passed", OK
	if failures > 0 {
		verdict, level = "FAILED: "+english.Plural(failures, "thing", "")+" to fix", Failure
	}
	if warnings > 0 {
		verdict += ", with " + english.Plural(warnings, "warning", "")
	}
	fmt.Fprintf(p.out, "\n%s\n", strings.TrimSpace(p.paint(marks[level].style, verdict+".")+" "+hint))
}

func (p *Printer) paint(style, text string) string {
	if !p.colour || style == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// wrap breaks text at spaces, into lines that fit beside the margin.
func (p *Printer) wrap(text string) []string {
	const narrowest = 30
	lines := []string{""}
	for _, word := range strings.Fields(text) {
		word = terminal.Harmless(word)
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case p.width > 0 && uniseg.StringWidth(*last+" "+word) > max(p.width-margin, narrowest):
			lines = append(lines, word)
		default:
			*last += " " + word
		}
	}
	return lines
}

// WriteJSON writes the whole report, for a program.
func (r *Run) WriteJSON(out io.Writer) error {
	enc := json.NewEncoder(out)
	enc.SetEscapeHTML(false)
	return enc.Encode(struct {
		Passed   bool      `json:"passed"`
		Findings []Finding `json:"findings"`
	}{r.Count(Failure) == 0, r.Findings})
}
