package lsf

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// given is the text that a command was handed. LSF and sites' hooks repeat it in
// their messages, where it must not be taken for their own words: a queue may be
// called "timeout".
type given struct {
	// argv is bsub's. command and env are the job's.
	argv, command, env []string
}

// maxMatches bounds the work on an output that repeats itself.
const maxMatches = 1000

// said reports whether text has a match of pattern that is no echo.
func (g given) said(pattern *regexp.Regexp, text string) bool {
	return len(g.allSaid(pattern, text)) > 0
}

// allSaid returns, in lower case, the matches of a pattern from [words] that are no echo.
func (g given) allSaid(pattern *regexp.Regexp, text string) (found []string) {
	text = strings.ToLower(text)
	for _, at := range pattern.FindAllStringIndex(text, maxMatches) {
		if !g.echoed(text, at[0], at[1]) {
			found = append(found, text[at[0]:at[1]])
		}
	}
	return found
}

// echoed reports whether text[from:to] is only there because it was given.
func (g given) echoed(text string, from, to int) bool {
	match := text[from:to]
	for _, arg := range g.argv {
		arg = strings.ToLower(arg)
		// LSF may repeat only a part of an argument: one name, or a stretch in quotes.
		if slices.Contains(strings.FieldsFunc(arg, endsName), match) || covers(arg, text, from, to) {
			return true
		}
		if quoted := quotedAround(text, from, to); quoted != "" && strings.Contains(arg, quoted) {
			return true
		}
	}
	return slices.ContainsFunc(g.command, func(word string) bool { return covers(word, text, from, to) }) ||
		slices.ContainsFunc(g.env, func(pair string) bool {
			_, value, _ := strings.Cut(pair, "=")
			return covers(value, text, from, to)
		})
}

func endsName(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// covers reports whether a whole line of value stands in text, over text[from:to].
func covers(value, text string, from, to int) bool {
	value = strings.ToLower(value)
	return strings.Contains(value, text[from:to]) && slices.ContainsFunc(lines(value), func(line string) bool {
		return len(line) >= to-from && strings.Contains(text[max(0, to-len(line)):min(len(text), from+len(line))], line)
	})
}

// quotedAround returns what stands between the quotes or angle brackets round
// text[from:to], or "" if there are none.
func quotedAround(text string, from, to int) string {
	start, end := strings.LastIndexAny(text[:from], `"'<`), strings.IndexAny(text[to:], `"'>`)
	if start < 0 || end < 0 {
		return ""
	}
	return text[start+1 : to+end]
}

// aside matches where a pending reason names things: a resource, a limit, a job.
var aside = lazy.Regexp(`\((?:[^()]|\([^()]*\))*\)|<[^<>]*>|"[^"]*"`)

// withoutNames returns pending reasons without the names in them, which are the
// site's and the users' to choose.
func withoutNames(reasons string) string { return aside().ReplaceAllString(reasons, "") }
