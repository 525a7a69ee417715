package commands

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	gap = "  "
	// minLastColumn is what the last column keeps on a narrow terminal.
	minLastColumn = 24
)

// colours holds the terminal's code for each state that has one.
var colours = map[string]string{
	"succeeded": "32", "complete": "32", "running": "36", "failed": "31",
	"cancelled": "33", "cancelling": "33", "skipped": "33",
}

// table lines up text, which it makes harmless. A column with nothing in it is
// left out. On a terminal, the last column is cut to fit and states are coloured.
type table struct {
	header []string
	rows   [][]string
	// whole keeps the last column from being cut.
	whole bool
}

func newTable(header ...string) *table { return &table{header: header} }

func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Harmless(cell)
	}
	t.rows = append(t.rows, cells)
}

func (t *table) print(w io.Writer) error {
	if len(t.rows) == 0 {
		return nil
	}
	widths, last := make([]int, len(t.header)), 0
	for _, row := range t.rows {
		for i, cell := range row {
			if cell != "" {
				widths[i] = max(widths[i], uniseg.StringWidth(cell), len(t.header[i]))
				last = max(last, i)
			}
		}
	}
	terminal := terminal.Width(w)
	colour := terminal > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	out := bufio.NewWriter(w)
	for _, row := range append([][]string{t.header}, t.rows...) {
		line, room := "", terminal
		for i, cell := range row {
			if widths[i] == 0 {
				continue
			}
			cell = cmp.Or(cell, "-")
			padding := strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)) + gap
			if i == last && terminal > 0 && !t.whole {
				cell = clip(cell, max(room, minLastColumn))
			}
			if colour && t.header[i] == "STATE" && colours[cell] != "" {
				cell = "\x1b[" + colours[cell] + "m" + cell + "\x1b[0m"
			}
			if line += cell; i != last {
				line += padding
			}
			room -= widths[i] + len(gap)
		}
		_, _ = out.WriteString(line + "\n") // Flush returns the error.
	}
	return out.Flush()
}
