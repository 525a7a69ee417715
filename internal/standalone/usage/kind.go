package usage

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// maxKind bounds the characters of a kind that is made from a command.
const maxKind = 100

// KindOf returns the kind that a task is reported under. by is task.ByKind or one of its like.
func KindOf(r task.Request, by string) string {
	switch {
	case r.Name == "" || by == task.ByProgram:
		return program(r)
	case by == task.ByName:
		return r.Name
	}
	return cmp.Or(stem(r.Name), r.Name)
}

// stem returns a name without the part that tells one sample or chunk from the
// next: align for align.S1, align_S1, align-07 and align7.
func stem(name string) string {
	first := name
	if i := strings.IndexAny(name, ".:/[( "); i >= 0 {
		first = name[:i]
	}
	// The first word may have a digit, as bowtie2 has. Any later one that does is an id.
	for i, r := range first {
		if r != '_' && r != '-' {
			continue
		}
		word := first[i+1:]
		if end := strings.IndexAny(word, "_-"); end >= 0 {
			word = word[:end]
		}
		if strings.ContainsFunc(word, unicode.IsDigit) {
			return first[:i]
		}
	}
	if first == name {
		first = strings.TrimRightFunc(first, unicode.IsDigit)
	}
	return strings.TrimRight(first, "_-")
}

// program returns the name of the file that a command runs, looking into a
// shell's command and past the variables that it sets.
func program(r task.Request) string {
	words := []string(r.Command)
	if line, ok := r.ShellCommand(); ok {
		words = strings.Fields(line)
	}
	for _, word := range words {
		if word = strings.Trim(word, `"'({;`); word != "" && !strings.Contains(word, "=") {
			return strings.ToValidUTF8(fmt.Sprintf("%.*s", maxKind, path.Base(word)), "\uFFFD")
		}
	}
	return "(no program)"
}
