package bsubargs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

var (
	// bsub allows white space around the #, and wants none after BSUB.
	directiveStart = lazy.Regexp(`^[ \t]*#[ \t]*BSUB[ \t]*-`)
	// A line that was copied from a web page may have a no-break space or a long dash.
	pastedStart  = lazy.Regexp(`^[\s\x{a0}]*#[\s\x{a0}]*BSUB[\s\x{a0}]*[-\x{2010}-\x{2015}\x{2212}]`)
	pastedInWord = lazy.Regexp(`^[\x{2010}-\x{2015}\x{2212}]|[\x{a0}‘’“”]`)
)

var errPasted = errors.New("it has a long dash, a curly quote or a no-break space, as web pages do; type the line anew")

// ParseDirective returns the options on a line of a job script, which are none
// unless it is a #BSUB line. Nothing in the line is expanded.
func ParseDirective(line string) ([]Option, error) {
	start := directiveStart().FindString(line)
	if start == "" && pastedStart().MatchString(line) {
		return nil, errPasted
	} else if start == "" {
		return nil, nil
	}
	words, err := SplitWords(line[len(start)-1:])
	if err != nil {
		return nil, err
	}
	return Parse(words)
}

// SplitWords splits at white space, up to a # that starts a word. A quote counts
// only at the start of a word, so that done("a") and model=='x' keep theirs.
func SplitWords(text string) (words []string, err error) {
	for {
		if text = strings.TrimLeft(text, " \t"); text == "" || text[0] == '#' {
			return words, nil
		}
		quoted := ""
		if quote := text[:1]; quote == `"` || quote == `'` {
			var closed bool
			if quoted, text, closed = strings.Cut(text[1:], quote); !closed {
				return nil, fmt.Errorf("a %s is never closed", quote)
			}
		}
		end := strings.IndexAny(text+" ", " \t")
		if pastedInWord().MatchString(text[:end]) {
			return nil, errPasted
		}
		if strings.HasPrefix(text, "#") { // A comment follows a closing quote at once.
			return append(words, quoted), nil
		}
		words, text = append(words, quoted+text[:end]), text[end:]
	}
}
