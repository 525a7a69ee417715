package sheet

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

// separator parts the cells of a row. A space stands for any run of spaces and tabs.
type separator string

// separators are tried in this order.
var separators = []separator{",", "\t", ";", "|", " "}

func (s separator) String() string {
	return map[separator]string{",": "comma", "\t": "tab", ";": "semicolon", "|": "bar", " ": "space"}[s]
}

// padding returns what may stand round a cell without being part of it.
func (s separator) padding() string {
	if s == "\t" {
		return " \u00a0"
	}
	return " \u00a0\t"
}

// record is the cells of one row, before the header gives them a meaning.
type record struct {
	cells []string
	// startsQuoted is set if the first cell stood in quotes.
	startsQuoted bool
	// padded is set if spaces were dropped from the end of a cell.
	padded bool
}

// filled counts the cells that are not empty.
func (r record) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// width counts the cells up to the last that is not empty.
func (r record) width() int {
	for i, cell := range slices.Backward(r.cells) {
		if cell != "" {
			return i + 1
		}
	}
	return 0
}

var (
	errOpenQuote = errors.New(`a cell opens a " that never closes; if it is part of the text, double it and put the cell in quotes`)
	errTooWide   = fmt.Errorf("a row may have %d cells", MaxColumns)
)

// split reads the record that starts at line, and calls more while a quoted cell
// goes on. Package csv cannot serve, since it does not tell which cells were
// quoted, and only those keep the spaces at their ends.
func (s separator) split(line textfile.Line, more func() (textfile.Line, bool)) (r record, err error) {
	in := cursor{line: line, more: more}
	for another := true; another; {
		if len(r.cells) == MaxColumns {
			return r, errTooWide
		}
		in.line.Text = strings.TrimLeft(in.line.Text, s.padding())
		var cell, tail string
		quoted := strings.HasPrefix(in.line.Text, `"`)
		if quoted {
			if cell, err = in.quotedCell(); err != nil {
				return r, err
			}
		}
		tail, in.line.Text, another = s.cut(in.line.Text)
		trimmed := strings.TrimRight(tail, s.padding())
		if quoted && trimmed != "" {
			return r, fmt.Errorf(`%.20q follows the closing quote of cell %d; inside quotes, write each " twice`, trimmed, len(r.cells)+1)
		}
		if !quoted {
			cell, r.padded = trimmed, r.padded || trimmed != tail
		}
		if len(r.cells) == 0 {
			r.startsQuoted = quoted
		}
		r.cells = append(r.cells, cell)
	}
	return r, nil
}

func (s separator) cut(text string) (before, after string, found bool) {
	if s != " " {
		return strings.Cut(text, string(s))
	}
	if i := strings.IndexAny(text, " \t"); i >= 0 {
		return text[:i], text[i:], strings.TrimSpace(text[i:]) != ""
	}
	return text, "", false
}

// cursor is what is left of a record.
type cursor struct {
	line textfile.Line
	more func() (textfile.Line, bool)
	// size counts the bytes of the record's quoted cells.
	size int
}

// quotedCell reads from an opening quote to the closing one.
func (c *cursor) quotedCell() (string, error) {
	var cell strings.Builder
	c.line.Text = c.line.Text[1:]
	for c.size <= textfile.MaxLine {
		text, rest, closed := strings.Cut(c.line.Text, `"`)
		cell.WriteString(text)
		c.size += len(text) + 1
		switch {
		case closed && strings.HasPrefix(rest, `"`):
			cell.WriteByte('"')
			c.line.Text = rest[1:]
		case closed:
			c.line.Text = rest
			return cell.String(), nil
		default:
			cell.WriteString(c.lineBreak())
			var ok bool
			if c.line, ok = c.more(); !ok {
				return "", errOpenQuote
			}
		}
	}
	return "", errOpenQuote
}

// lineBreak returns what the end of the line stands for inside a cell.
func (c *cursor) lineBreak() string {
	if c.line.EndsInCR {
		return "\r"
	}
	return "\n"
}
