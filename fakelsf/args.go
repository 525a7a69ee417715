package fakelsf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// words are LSF's own, which neither begin nor end as Go's errors do.
type words string

func (w words) Error() string { return string(w) }

type option struct{ name, value string }

// optionList holds the options of a command line, in order.
type optionList []option

func (l optionList) has(name string) bool {
	return slices.ContainsFunc(l, func(o option) bool { return o.name == name })
}

// get returns the last value of an option.
func (l optionList) get(name string) string {
	for _, o := range slices.Backward(l) {
		if o.name == name {
			return o.value
		}
	}
	return ""
}

// parseOptions splits args into options and the rest. The spec lists the
// options' names; one that takes a value ends in a colon. As in LSF, the value
// of a one-letter option may be joined to it.
func parseOptions(args []string, spec string) (opts optionList, rest []string, err error) {
	known := strings.Fields(spec)
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		name := args[0][1:]
		args = args[1:]
		switch {
		case name == "-":
			return opts, args, nil
		case !strings.HasSuffix(name, ":") && slices.Contains(known, name):
			opts = append(opts, option{name: name})
		case slices.Contains(known, name+":"):
			if len(args) == 0 {
				return nil, nil, fmt.Errorf("option requires an argument -- %s", name)
			}
			opts, args = append(opts, option{name, args[0]}), args[1:]
		case slices.Contains(known, name[:1]+":"):
			opts = append(opts, option{name[:1], name[1:]})
		default:
			return nil, nil, fmt.Errorf("%w -- %s", errIllegalOption, name)
		}
	}
	return opts, args, nil
}

var errIllegalOption = errors.New("illegal option")

// usage is how a command refuses its command line. IBM's LSF has more options
// than are simulated, so the caller may not be at fault.
func (c *Cluster) usage(r *request, err error) Result {
	return failure("%s: %v%s", r.name(), err,
		when(errors.Is(err, errIllegalOption) && !c.volclava(), "\n(fakelsf does not simulate every option that LSF has.)"))
}

// splitWords splits a line at white space outside quotes, up to any comment.
func splitWords(line string) []string {
	var list []string
	var word []byte
	var quote byte
	inWord := false
	for _, b := range []byte(line + " ") {
		switch {
		case quote != 0 && b == quote:
			quote = 0
		case quote != 0:
			word = append(word, b)
		case b == '"' || b == '\'':
			quote, inWord = b, true
		case b == '#' && !inWord:
			return list
		case strings.IndexByte(" \t\r\n", b) < 0:
			word, inWord = append(word, b), true
		case inWord:
			list, word, inWord = append(list, string(word)), nil, false
		}
	}
	return list
}

// matches reports whether name fits a pattern in which * stands for any text.
func matches(pattern, name string) bool {
	prefix, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var part string
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}
