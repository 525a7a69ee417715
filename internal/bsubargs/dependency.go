package bsubargs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// Dependency is a condition of -w, taken apart into what must all hold.
type Dependency struct {
	// Done lists the jobs that are named, all of which must succeed.
	Done []Named
	// OnIDs is the part that speaks only of LSF's own job ids, or "".
	OnIDs string
}

// Named is the jobs of one name, in which * stands for any text.
type Named struct {
	Pattern string
	// Indexes, if it has elements, picks those of an array. With Paired, each
	// element of the dependent array waits for the one at its own place.
	Indexes Array
	Paired  bool
}

var (
	// A condition is on ids alone if, but for its keywords, it has no letter or quote.
	conditionWord = lazy.Regexp(`\b[a-z_]+\s*\(`)
	onlyIDs       = lazy.Regexp(`^[\s(!]*\d[\d\s()&|!<>=,:*\[\]-]*$`)
	condition     = lazy.Regexp(`^[\s(]*?(?:([a-z_]+)\s*\(\s*)?("[^"]*"|'[^']*'|[^\s()"',\[]+)(\[[^\]]*\])?[\s)]*$`)
)

// ParseDependency reads a condition such as done(align*) && done("sort").
func ParseDependency(text string) (d Dependency, err error) {
	isOnIDs := func(text string) bool { return onlyIDs().MatchString(conditionWord().ReplaceAllString(text, "(")) }
	switch {
	case strings.Count(text, "(") != strings.Count(text, ")"):
		return d, fmt.Errorf("the parentheses in %.80q do not match", text)
	case isOnIDs(text):
		return Dependency{OnIDs: text}, nil
	case strings.ContainsAny(text, "|!"):
		return d, errors.New("a task can wait only for others that must all succeed, so || and ! cannot be honoured")
	}
	var onIDs []string
	for part := range strings.SplitSeq(text, "&&") {
		match := condition().FindStringSubmatch(part)
		if match == nil {
			return Dependency{}, fmt.Errorf("cannot honour the condition %.80q; write done(NAME), joined by &&", strings.TrimSpace(part))
		}
		keyword, job := match[1], match[2]+match[3]
		switch {
		case isOnIDs(part):
			onIDs = append(onIDs, keyword+"("+job+")")
		case keyword == "ended":
			return Dependency{}, errors.New("ended() cannot be honoured here; to wait for a task however it ends, remove that condition and submit with --after-any ID, or --after-any NAME within a --run")
		case keyword != "" && keyword != "done":
			return Dependency{}, fmt.Errorf("a task can wait only for others to succeed or to end, so %s() cannot be honoured; use done(), or submit with --after-any", keyword)
		default:
			named, err := parseNamed(strings.Trim(match[2], `"'`) + match[3])
			if err != nil {
				return Dependency{}, err
			}
			d.Done = append(d.Done, named)
		}
	}
	d.OnIDs = strings.Join(onIDs, " && ")
	return d, nil
}

func parseNamed(job string) (n Named, err error) {
	var list string
	switch n.Pattern, list = CutArray(job); {
	case n.Pattern == "":
		err = errors.New("a condition names no job")
	case list == "[*]":
		n.Paired = true
	case list != "":
		n.Indexes, err = ParseArray(list)
	}
	return n, err
}
