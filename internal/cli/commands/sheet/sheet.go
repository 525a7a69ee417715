// Package sheet reads the sample sheet given to submit --each, as a stream. It
// reads a table as people save one, and names the line where it cannot tell
// what was meant. A cell is text: nothing is read as a number or a date.
package sheet

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// Limits of a sheet, besides those of package textfile.
const (
	MaxRows    = 1_000_000
	MaxColumns = 16_384 // As in Excel.
	// MaxHeaderLine is the last line on which the header is looked for.
	MaxHeaderLine = 200
)

var (
	// decoration is a Markdown fence, or the line that tells Excel the separator.
	decoration = lazy.Regexp("^(?:```\\w*\\s*|\"?sep=.\"?)$")
	// rule is the line under the header of a table that was printed as text.
	rule  = lazy.Regexp(`^[\s|+:=-]*(?:---|===)[\s|+:=-]*$`)
	total = lazy.Regexp(`(?i)^(?:grand |sub-?)?(?:total|sum)s?:?$`)
	unit  = lazy.Regexp(`^[(\[]?(?i:-|%|[kmunµ]?[glm]|[kmgt]i?b|bp|m?s|min|h|)[)\]]?$`)
	// letters tells a cell of words from one of numbers.
	letters = lazy.Regexp(`\pL`)
)

// Sheet is a sheet whose header has been read.
type Sheet struct {
	// Columns holds the names as they are written, less stray spaces. Some may be empty.
	Columns []string
	// HeaderLine is where they are.
	HeaderLine int

	file *textfile.Reader
	// ahead holds the lines that were read in the search for the header.
	ahead  []textfile.Line
	header header
	faults textfile.Faults
	// crEndsLines is set for a file from an old Mac.
	crEndsLines bool
	// titleLine and paddedLine are the first with a title, and with spaces dropped. Each may be 0.
	titleLine, paddedLine int
	// unnamedLine is the first with text in a column that has no name, or 0.
	unnamedLine int
}

// Open reads a sheet as far as its header, which is the row that has the most of
// the wanted names. name is the file's, and only a hint.
func Open(r io.Reader, name string, wanted []string) (*Sheet, error) {
	usual := separator(",")
	switch strings.ToLower(filepath.Ext(name)) {
	case ".tsv", ".tab":
		usual = "\t"
	case ".xlsx", ".xls", ".ods", ".numbers":
		return nil, errors.New("a workbook cannot be read; save its sheet as CSV")
	}
	s := &Sheet{file: textfile.NewReader(r)}
	for size := 0; len(s.ahead) < MaxHeaderLine && size < textfile.MaxLine; {
		line, ok := s.file.Next()
		if !ok {
			break
		}
		s.ahead, size = append(s.ahead, line), size+len(line.Text)
	}
	if err := s.file.Err(); err != nil {
		return nil, err
	}
	var err error
	if s.header, err = findHeader(s.ahead, wanted, usual); err != nil {
		return nil, err
	}
	if s.header.cells == nil {
		return nil, errors.New("it has no header: a row that names the columns")
	}
	s.Columns, s.HeaderLine = s.header.cells[:s.header.width()], s.ahead[s.header.first].Number
	s.crEndsLines = s.ahead[s.header.next-1].EndsInCR
	if i := slices.IndexFunc(s.ahead[:s.header.first], isTitle); i >= 0 {
		s.titleLine = s.ahead[i].Number
	}
	s.ahead = s.ahead[s.header.next:]
	return s, nil
}

func isTitle(line textfile.Line) bool {
	text := strings.Trim(line.Text, " \t,;|")
	return text != "" && !strings.HasPrefix(text, "#") && !decoration().MatchString(line.Text)
}

// Each calls do with the line and the cells of each row, of which there is one
// for each column. It goes on past an error of do's, to name several bad lines,
// unless that is [ErrStop].
func (s *Sheet) Each(do func(line int, cells []string) error) error {
	for rows := 0; !s.faults.Full(); {
		line, ok := s.next()
		if !ok {
			break
		}
		cells, err := s.row(line)
		if cells != nil {
			if rows++; rows > MaxRows {
				s.faults.Add(line.Number, fmt.Errorf("a sheet may have %d rows; split it", MaxRows))
				break
			}
			err = do(line.Number, cells)
		}
		if errors.Is(err, ErrStop) {
			return ErrStop
		} else if err != nil {
			s.faults.Add(line.Number, err)
		}
	}
	return errors.Join(s.faults.Err(), s.file.Err())
}

// Bad reports whether a line that has been read was bad.
func (s *Sheet) Bad() bool { return s.faults.Any() }

// ErrStop ends [Sheet.Each] early.
var ErrStop = errors.New("stopped")

// Notes says what was set aside in the rows that have been read.
func (s *Sheet) Notes() (notes []string) {
	if s.titleLine > 0 {
		notes = append(notes, fmt.Sprintf("line %d is the header, so the text above it, from line %d, makes no task", s.HeaderLine, s.titleLine))
	}
	if s.paddedLine > 0 {
		notes = append(notes, fmt.Sprintf("spaces round a cell are dropped, as on line %d; to keep them, put the cell in quotes", s.paddedLine))
	}
	if s.unnamedLine > 0 {
		notes = append(notes, fmt.Sprintf("line %d has text in a column with no name, which no task gets", s.unnamedLine))
	}
	return notes
}

func (s *Sheet) next() (line textfile.Line, ok bool) {
	if ok = len(s.ahead) > 0; ok {
		line, s.ahead = s.ahead[0], s.ahead[1:]
	} else {
		line, ok = s.file.Next()
	}
	// Inside a cell, what ends the file's lines is a line feed however it was saved.
	line.EndsInCR = line.EndsInCR && !s.crEndsLines
	return line, ok
}

// row returns nil for a line that holds no row, or a bad one.
func (s *Sheet) row(line textfile.Line) ([]string, error) {
	if strings.HasPrefix(line.Text, "```") && decoration().MatchString(line.Text) || line.Number == s.HeaderLine+1 && rule().MatchString(line.Text) {
		return nil, nil
	}
	sep, columns := s.header.separator, len(s.Columns)
	if strings.HasPrefix(line.Text, "#") && strings.Count(line.Text, string(sep)) < columns-1 {
		return nil, nil // A comment.
	}
	r, err := sep.split(line, s.next)
	switch {
	case err != nil:
		return nil, err
	case r.filled() == 0:
		return nil, nil
	case r.isComment():
		return nil, errors.New("cannot tell whether # starts a comment or a cell; delete the line, or put the cell in quotes")
	case r.width() > len(s.header.cells):
		return nil, fmt.Errorf("it has %d cells, and the header on line %d has %d; put quotes round a cell that holds a %s", r.width(), s.HeaderLine, columns, sep)
	case r.width() > columns:
		return nil, fmt.Errorf("%.40q is in column %d, which has no name on line %d; name it, or put quotes round a cell that holds a %s", r.cells[r.width()-1], r.width(), s.HeaderLine, sep)
	case len(r.cells) < columns:
		return nil, fmt.Errorf("it has only %d of the %d cells of the header on line %d; an empty cell needs its %s too", len(r.cells), columns, s.HeaderLine, sep)
	case s.repeatsHeader(r):
		return nil, errors.New("it repeats the header, as when sheets are joined; delete the line")
	case line.Number == s.HeaderLine+1 && isUnits(r):
		return nil, errors.New("it seems to hold the columns' units; delete the line")
	case isTotal(r):
		return nil, fmt.Errorf("%q seems to start a row of totals; delete the line, or put that cell in quotes", r.cells[0])
	}
	if r.padded && s.paddedLine == 0 {
		s.paddedLine = line.Number
	}
	for i := 1; i < columns && s.unnamedLine == 0; i++ { // R and pandas number the rows in a first column with no name.
		if s.Columns[i] == "" && r.cells[i] != "" {
			s.unnamedLine = line.Number
		}
	}
	return r.cells[:columns], nil
}

// repeatsHeader also knows the header with its columns in another order.
func (s *Sheet) repeatsHeader(r record) bool {
	for _, cell := range r.cells {
		if cell != "" && !slices.ContainsFunc(s.Columns, func(name string) bool { return strings.EqualFold(name, cell) }) {
			return false
		}
	}
	return r.filled() == s.header.filled()
}

// isUnits reports whether a row starts with no name, and has only words such as GB.
func isUnits(r record) bool {
	return r.cells[0] == "" && !slices.ContainsFunc(r.cells, func(cell string) bool { return !unit().MatchString(cell) })
}

// isTotal reports whether a row has a word such as Total, and then only numbers.
func isTotal(r record) bool {
	return len(r.cells) > 1 && !r.startsQuoted && total().MatchString(r.cells[0]) && !slices.ContainsFunc(r.cells[1:], letters().MatchString)
}
