// Package placeholder fills {column} with the cells of a sheet's rows. A cell
// arrives as text: in a shell command it is quoted to suit the place where it
// stands, and where no quoting is safe, only a cell that needs none is taken.
//
// A template is studied once. Each placeholder in it is swapped for a mark, the
// shell's parser shows where the marks stand, and each gets its encoders.
package placeholder

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// A mark is a slot's index between two characters that are reserved for private use.
const markStart, markEnd = "\ue000", "\ue001"

var (
	mark   = lazy.Regexp(markStart + `(\d+)` + markEnd)
	braces = lazy.Regexp(`\{([^{}\n]{1,200})\}`)
)

// Names returns all that stands in braces in text, and so may name a column.
func Names(text string) (names []string) {
	for _, at := range braces().FindAllStringSubmatchIndex(text, -1) {
		if !strings.HasSuffix(text[:at[0]], "$") {
			names = append(names, text[at[2]:at[3]])
		}
	}
	return names
}

// slot is one placeholder of a template.
type slot struct {
	column int
	// written is the placeholder as the user wrote it.
	written string
	// inert is set for one that stays as written, as in a comment.
	inert bool
	// checks refuse a cell that cannot stand here.
	checks []func(cell string) error
	// encoders quote the cell for each program that reads it, the last reader first.
	encoders []func(text string) string
}

// Template is a text with placeholders.
type Template struct {
	// texts holds what stands before each slot, and then what follows the last.
	texts []string
	slots []*slot
}

// Fill returns the text for one row.
func (t Template) Fill(cells []string) (string, error) {
	if len(t.slots) == 0 {
		return t.texts[0], nil
	}
	var filled strings.Builder
	for i, s := range t.slots {
		text := cells[s.column]
		for _, check := range s.checks {
			if err := check(text); err != nil {
				return "", fmt.Errorf("%s is %.40q, %w", s.written, text, err)
			}
		}
		for _, encode := range s.encoders {
			text = encode(text)
		}
		filled.WriteString(t.texts[i])
		filled.WriteString(text)
	}
	filled.WriteString(t.texts[len(t.slots)])
	return filled.String(), nil
}

// Columns returns the column of each placeholder.
func (t Template) Columns() []int {
	columns := make([]int, len(t.slots))
	for i, s := range t.slots {
		columns[i] = s.column
	}
	return columns
}

// Compiler makes the templates for one sheet.
type Compiler struct {
	// Columns holds the names in the sheet's header.
	Columns []string
	// Strays collects the words in braces that name no column, and were left alone.
	Strays []string
	slots  []*slot
}

// Text makes a template whose cells go in as they are.
func (c *Compiler) Text(text string) (Template, error) {
	marked, err := c.mark(text)
	return c.template(marked), err
}

// Escaped makes a template for a text in which a character such as % starts a
// code, and stands for itself when it is doubled.
func (c *Compiler) Escaped(text, escape string) (Template, error) {
	marked, err := c.mark(text)
	for before, s := range c.marks(marked) {
		s.encode(func(cell string) string { return strings.ReplaceAll(cell, escape, escape+escape) })
		s.closeEscape(before, escape)
	}
	return c.template(marked), err
}

// Command makes a template for a shell command. The shell is a program and its
// options, as in --shell; if it is empty, it is bash or sh.
func (c *Compiler) Command(shellWords []string, text string) (Template, error) {
	marked, err := c.mark(text)
	if err != nil {
		return Template{}, err
	}
	if len(shellWords) == 0 || slices.ContainsFunc(shellWords, shellparse.IsShell) {
		err = c.studyCommand(marked, 1)
		if commandRunsUnseenCode(marked, 0) {
			c.onlyPlain(besideUnseenCode, marked)
		}
	} else {
		c.onlyPlain("in a command for "+shellWords[0], marked)
	}
	return c.template(marked), err
}

// Arguments makes a template for each of a program and its arguments.
func (c *Compiler) Arguments(args []string) (templates []Template, err error) {
	marked := make([]string, len(args))
	for i, arg := range args {
		if marked[i], err = c.mark(arg); err != nil {
			return nil, err
		}
	}
	if err := c.studyArguments(marked, 0); err != nil {
		return nil, err
	}
	if runsUnseenCode(marked, 0) {
		c.onlyPlain(besideUnseenCode, marked...)
	}
	for _, text := range marked {
		templates = append(templates, c.template(text))
	}
	return templates, nil
}

// mark swaps each placeholder of a text for the mark of a new slot.
func (c *Compiler) mark(text string) (string, error) {
	if strings.ContainsAny(text, markStart+markEnd) {
		return "", errors.New("the characters U+E000 and U+E001 cannot stand beside placeholders")
	}
	var marked strings.Builder
	done := 0
	for _, at := range braces().FindAllStringIndex(text, -1) {
		before, written, after := text[done:at[0]], text[at[0]:at[1]], text[at[1]:]
		if strings.HasSuffix(before, "$") {
			continue
		}
		column, err := c.column(written[1 : len(written)-1])
		switch doubled := strings.HasSuffix(before, "{") && strings.HasPrefix(after, "}"); {
		case column < 0 && err == nil:
			continue
		case doubled:
			marked.WriteString(before[:len(before)-1] + written)
			done = at[1] + 1
		case err != nil:
			return "", err
		default:
			marked.WriteString(before + markStart + strconv.Itoa(len(c.slots)) + markEnd)
			c.slots = append(c.slots, &slot{column: column, written: written})
			done = at[1]
		}
	}
	return marked.String() + text[done:], c.checkClosed(marked.String() + text[done:])
}

// marks yields each slot that is marked in a text, with all the text before its mark.
func (c *Compiler) marks(marked string) iter.Seq2[string, *slot] {
	return func(yield func(string, *slot) bool) {
		for _, at := range mark().FindAllStringSubmatchIndex(marked, -1) {
			index, _ := strconv.Atoi(marked[at[2]:at[3]])
			if !yield(marked[:at[0]], c.slots[index]) {
				return
			}
		}
	}
}

func (c *Compiler) template(marked string) Template {
	texts := mark().Split(marked, -1)
	t, i := Template{texts: []string{texts[0]}}, 0
	for _, s := range c.marks(marked) {
		if i++; s.inert {
			t.texts[len(t.texts)-1] += s.written + texts[i]
		} else {
			t.slots, t.texts = append(t.slots, s), append(t.texts, texts[i])
		}
	}
	return t
}

func (s *slot) encode(encoder func(string) string) { s.encoders = append(s.encoders, encoder) }

func (s *slot) check(check func(string) error) { s.checks = append(s.checks, check) }

// closeEscape doubles an escape character that stands just before the cell, so
// that it stands for itself and takes nothing of the cell.
func (s *slot) closeEscape(before, escape string) {
	if endsInEscape(before, escape) {
		s.encode(func(text string) string { return escape + text })
	}
}

func endsInEscape(text, escape string) bool {
	return (len(text)-len(strings.TrimRight(text, escape)))%2 == 1
}
