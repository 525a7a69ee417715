package bsubargs

import (
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// section is a part of a resource requirement, such as rusage[mem=100].
type section struct{ name, text string }

var (
	sectionStart = lazy.Regexp(`\b[a-z]+\s*\[|$`)
	wholeSection = lazy.Regexp(`^([a-z]+)\s*\[([^\[\]]*)\]\s*`)
	// A term of rusage[] may have a list of amounts in parentheses.
	usageTerm = lazy.Regexp(`(\([^)]*\)|[^:,])+`)
	timedTerm = lazy.Regexp(`\b(duration|decay)\s*=`)
)

// IsCompound reports whether a requirement gives parts of a job different
// needs, or alternatives, in braces. LSF takes no other -R beside such a one.
func IsCompound(requirement string) bool { return strings.Contains(requirement, "{") }

// sectionsOf returns false for a requirement that is not a plain row of sections.
func sectionsOf(requirement string) (sections []section, plain bool) {
	// What comes before the first section is a selection without its keyword.
	at := sectionStart().FindStringIndex(requirement)[0]
	bare, rest := strings.TrimSpace(requirement[:at]), requirement[at:]
	if IsCompound(requirement) || strings.ContainsAny(bare, "[]") {
		return nil, false
	} else if bare != "" {
		sections = append(sections, section{"select", bare})
	}
	for rest != "" {
		match := wholeSection().FindStringSubmatch(rest)
		if match == nil {
			return nil, false
		}
		sections, rest = append(sections, section{match[1], strings.TrimSpace(match[2])}), rest[len(match[0]):]
	}
	return sections, true
}

func format(sections []section) string {
	var parts []string
	for _, s := range sections {
		if s.text != "" {
			parts = append(parts, s.name+"["+s.text+"]")
		}
	}
	return strings.Join(parts, " ")
}

// Join makes one requirement of several, since some relatives of LSF take only
// one and LSF itself only one span[]. Selections must all hold, reservations add
// up, and in any conflict the later one wins. Those that cannot be taken apart
// follow as they are, for LSF to judge.
func Join(requirements []string) []string {
	joined := []section{{name: "select"}} // LSF wants this one first.
	var others []string
	for _, requirement := range requirements {
		sections, plain := sectionsOf(requirement)
		if !plain {
			others = append(others, requirement)
		}
		for _, s := range sections {
			i := slices.IndexFunc(joined, func(earlier section) bool { return earlier.name == s.name })
			switch {
			case i < 0:
				joined = append(joined, s)
			case s.text == "":
			case s.name == "select" && joined[i].text != "":
				joined[i].text = operand(joined[i].text) + " && " + operand(s.text)
			case s.name == "rusage":
				joined[i].text = joinUsage(joined[i].text, s.text)
			default:
				joined[i] = s
			}
		}
	}
	if text := format(joined); text != "" {
		return append([]string{text}, others...)
	}
	return others
}

// operand keeps a selection whole beside &&.
func operand(selection string) string {
	if strings.Contains(selection, "|") {
		return "(" + selection + ")"
	}
	return selection
}

// joinUsage gives each alternative of the one the terms of each of the other.
func joinUsage(earlier, later string) string {
	var alternatives []string
	for first := range strings.SplitSeq(earlier, "||") {
		for second := range strings.SplitSeq(later, "||") {
			if len(alternatives) == maxAlternatives {
				return earlier + ":" + later
			}
			kept, second := withoutTerms(first, termNames(second)...), strings.TrimSpace(second)
			switch {
			case kept == "":
				alternatives = append(alternatives, second)
			case timedTerm().MatchString(kept + " " + second): // A duration holds for all terms up to a comma.
				alternatives = append(alternatives, kept+","+second)
			default:
				alternatives = append(alternatives, kept+":"+second)
			}
		}
	}
	return strings.Join(alternatives, " || ")
}

// maxAlternatives keeps many requirements with alternatives from multiplying.
const maxAlternatives = 16

func termName(term string) string {
	name, _, _ := strings.Cut(term, "=")
	return strings.TrimSpace(name)
}

// termNames returns the resources that a reservation names.
func termNames(usage string) (names []string) {
	for _, term := range usageTerm().FindAllString(usage, -1) {
		if !timedTerm().MatchString(term) {
			names = append(names, termName(term))
		}
	}
	return names
}

// withoutTerms takes resources out of a reservation that has no alternatives.
// A duration goes with the last resource that it held for.
func withoutTerms(usage string, names ...string) string {
	var groups []string
	for group := range strings.SplitSeq(usage, ",") {
		terms := slices.DeleteFunc(usageTerm().FindAllString(group, -1), func(term string) bool { return slices.Contains(names, termName(term)) })
		if kept := strings.TrimSpace(strings.Join(terms, ":")); len(termNames(kept)) > 0 {
			groups = append(groups, kept)
		}
	}
	return strings.Join(groups, ",")
}

// Requirements returns the values of the -R options.
func Requirements(options []Option) (requirements []string) {
	for _, o := range options {
		if o.Name == "-R" {
			requirements = append(requirements, o.Value)
		}
	}
	return requirements
}

// Span returns the last span[] of the requirements, without its spaces.
func Span(requirements []string) (span string) {
	for _, requirement := range requirements {
		sections, _ := sectionsOf(requirement)
		for _, s := range sections {
			if s.name == "span" {
				span = strings.ReplaceAll(s.text, " ", "")
			}
		}
	}
	return span
}

// WithoutSpan returns a requirement that lets a job's slots lie on any hosts.
func WithoutSpan(requirement string) string {
	sections, plain := sectionsOf(requirement)
	if !plain {
		return requirement
	}
	return format(slices.DeleteFunc(sections, func(s section) bool { return s.name == "span" }))
}

// WithoutUsage returns options that reserve nothing of a resource, such as mem.
func WithoutUsage(options []Option, resource string) (kept []Option) {
	for _, o := range options {
		if sections, plain := sectionsOf(o.Value); o.Name == "-R" && plain {
			for i, s := range sections {
				if s.name == "rusage" {
					sections[i].text = alternativesWithout(s.text, resource)
				}
			}
			if o.Value = format(sections); o.Value == "" {
				continue
			}
		}
		kept = append(kept, o)
	}
	return kept
}

func alternativesWithout(usage, resource string) string {
	var alternatives []string
	for alternative := range strings.SplitSeq(usage, "||") {
		if rest := withoutTerms(alternative, resource); rest != "" {
			alternatives = append(alternatives, rest)
		}
	}
	return strings.Join(alternatives, " || ")
}
