package placeholder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/sheet"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var (
	// nameLike is what a person may have meant for a column's name. It leaves
	// out brace expansions, counts in regular expressions, and most code.
	nameLike = lazy.Regexp(`^ *[\pL_][\pL\pM\pN_]*(?:[ .-][\pL\pM\pN_]+)* *$`)
	// awkStatement is the code that looks like a name.
	awkStatement = lazy.Regexp(`^ *(?:printf?|next|nextfile|exit|getline|break|continue|return|delete)(?: |$)`)
	// unclosed is a brace and a word, with no closing brace in all that follows.
	unclosed = lazy.Regexp(`(?:^|[^$])\{([\pL\pN_]+)[^{}]*$`)
)

// column returns the index of the column that a name in braces stands for, or
// -1. A name that nearly names one is an error.
func (c *Compiler) column(name string) (int, error) {
	if name == strings.TrimSpace(name) {
		found := c.find(func(column string) bool { return column == name })
		if folded := sheet.Fold(name); len(found) == 0 && folded != "" {
			found = c.find(func(column string) bool { return sheet.Fold(column) == folded })
		}
		if len(found) > 1 {
			return -1, fmt.Errorf("{%s} may be column %d or column %d; rename one", name, found[0]+1, found[1]+1)
		}
		if len(found) == 1 {
			return found[0], nil
		}
	}
	if !nameLike().MatchString(name) || awkStatement().MatchString(name) {
		return -1, nil
	}
	if meant, ok := nearest(name, c.Columns); ok {
		return -1, fmt.Errorf("{%[1]s} names no column; did you mean {%[2]s}? To keep it as it is, write {{%[1]s}}", name, meant)
	}
	if !strings.Contains(name, " ") && !slices.Contains(c.Strays, name) {
		c.Strays = append(c.Strays, name)
	}
	return -1, nil
}

func (c *Compiler) find(matches func(column string) bool) (found []int) {
	for i, column := range c.Columns {
		if matches(column) {
			found = append(found, i)
		}
	}
	return found
}

// checkClosed refuses a column's name whose closing brace was forgotten.
func (c *Compiler) checkClosed(marked string) error {
	m := unclosed().FindStringSubmatch(marked)
	if m != nil && len(c.find(func(column string) bool { return sheet.Fold(column) == sheet.Fold(m[1]) })) > 0 {
		return fmt.Errorf("{%s lacks its }", m[1])
	}
	return nil
}

// nearest returns the column whose name is the likeliest to have been mistyped as name.
func nearest(name string, columns []string) (meant string, ok bool) {
	squeeze := func(name string) string { return strings.NewReplacer("_", "", ".", "").Replace(sheet.Fold(name)) }
	name, least := squeeze(name), 0
	for _, column := range columns {
		other := squeeze(column)
		if len(other) > 2*len(name)+20 { // No need to measure it.
			continue
		}
		distance := levenshtein.ComputeDistance(name, other)
		if isNear([]rune(name), []rune(other), distance) && (!ok || distance < least) {
			meant, least, ok = column, distance, true
		}
	}
	return meant, ok
}

// isNear allows a slip of one letter, or two in a long name; the same letters
// in another order; and one name being the start or the end of the other.
func isNear(a, b []rune, distance int) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	const (
		shortName = 2 // Any name of one letter is a slip from any other.
		longName  = 6
		stem      = 3
	)
	short, long := string(a), string(b)
	switch {
	case len(a) < shortName:
		return len(a) > 0 && distance == 0
	case distance <= 1, distance == 2 && len(b) >= longName:
		return true
	case distance == 2 && slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))):
		return true
	}
	return len(a) >= stem && (strings.HasPrefix(long, short) || strings.HasSuffix(long, short))
}
