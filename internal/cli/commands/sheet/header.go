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
			case !ok:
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
	return best, nil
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
