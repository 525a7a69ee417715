package sheet

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

// Fold returns what the spellings of a column's name have in common. It sets
// aside case, a leading #, and whether spaces, hyphens or underscores part the words.
func Fold(name string) string {
	words := strings.FieldsFunc(strings.ToLower(norm.NFKC.String(name)), func(r rune) bool {
		return unicode.IsSpace(r) || r == '_' || r == '-' || r == '\u200b' || r == '\ufeff'
	})
	return strings.TrimLeft(strings.Join(words, "_"), "#_")
}

// header is one way to read some of a sheet's first lines as its header.
type header struct {
	record
	separator separator
	// first and next index the header's first line, and the line after its last.
	first, next int
	// matches counts the wanted names that it has.
	matches int
}

// findHeader returns the row that has the most of the wanted names, with the
// separator that shows them. If none has any, it returns the first of the
// widest rows. usual is the separator of a sheet that has only one column.
func findHeader(lines []textfile.Line, wanted []string, usual separator) (header, error) {
	folded := map[string]bool{}
	for _, name := range wanted {
		folded[Fold(name)] = true
	}
	delete(folded, "")
	var best, rival header
	for first := range lines {
		for _, sep := range slices.Concat([]separator{usual}, separators) {
			h, ok := readHeader(lines, first, sep, folded)
			switch {
			case !ok, sep == " " && (h.matches == 0 || !h.alignsWithSpaces(lines)):
			case best.cells == nil || h.beats(best):
				best, rival = h, header{}
			case h.ties(best):
				rival = h
			}
		}
	}
	if rival.cells != nil {
		return best, fmt.Errorf("line %d: cannot tell whether a %s or a %s parts the columns; put their names in quotes",
			lines[best.first].Number, best.separator, rival.separator)
	}
	if above, ok := rowAbove(lines, best); ok {
		return best, fmt.Errorf("line %d: it has as many cells as line %d, which a placeholder names, so either may be the header; "+
			"delete this line, or name the columns of the true header: %.200s", above.Number, lines[best.first].Number, above.Text)
	}
	return best, nil
}

// rowAbove returns the first of the full rows just above a header that has only one of
// the wanted names. That name may be no more than a cell, as "sample" can be.
func rowAbove(lines []textfile.Line, h header) (above textfile.Line, found bool) {
	for i := h.first - 1; i >= 0 && h.matches == 1 && h.filled() > 1; i-- {
		r, ok := readHeader(lines, i, h.separator, nil)
		isProse := h.separator == " " || strings.Contains(lines[i].Text, string(h.separator)+" ")
		if !ok || isProse || r.isComment() || r.filled() != h.filled() || !isTitle(lines[i]) {
			break
		}
		above, found = lines[i], true
	}
	return above, found
}

// alignsWithSpaces reports whether spaces part a table, and not just a title's words.
func (h header) alignsWithSpaces(lines []textfile.Line) bool {
	if strings.ContainsAny(lines[h.first].Text, ",;|\t") {
		return false
	}
	for next := h.next; next < len(lines); next++ {
		if row, ok := readHeader(lines, next, " ", nil); ok && !row.isComment() {
			unquoted, _, _ := strings.Cut(lines[next].Text, `"`)
			return len(row.cells) == len(h.cells) && !strings.ContainsAny(unquoted, ",;|\t")
		}
	}
	return true
}

func readHeader(lines []textfile.Line, first int, sep separator, wanted map[string]bool) (header, bool) {
	h := header{separator: sep, first: first, next: first + 1}
	var err error
	h.record, err = sep.split(lines[first], func() (textfile.Line, bool) {
		if h.next == len(lines) {
			return textfile.Line{}, false
		}
		h.next++
		return lines[h.next-1], true
	})
	found := map[string]bool{}
	for _, cell := range h.cells {
		if name := Fold(cell); wanted[name] {
			found[name] = true
		}
	}
	h.matches = len(found)
	return h, err == nil && h.filled() > 0
}

// beats reports whether h is likelier to be the header than one that was tried before.
func (h header) beats(earlier header) bool {
	switch {
	case h.matches != earlier.matches:
		return h.matches > earlier.matches
	case h.isComment() != earlier.isComment():
		return earlier.isComment()
	case (h.separator == " ") != (earlier.separator == " "): // Any title has spaces.
		return earlier.separator == " "
	}
	return h.filled() > earlier.filled()
}

// ties reports whether two separators part one line equally well.
func (h header) ties(other header) bool {
	return h.first == other.first && h.separator != other.separator && h.matches > 0 && h.filled() > 1 && !other.beats(h)
}

func (r record) isComment() bool { return !r.startsQuoted && strings.HasPrefix(r.cells[0], "#") }
