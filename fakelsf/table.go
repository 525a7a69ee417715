package fakelsf

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// table prints rows by the field list of an -o option.
type table[R any] struct {
	columns   []column[R]
	delimiter string
}

type column[R any] struct {
	title string
	width int // 0 for as needed; negative to align right.
	get   func(R) string
}

var fieldAliases = map[string]string{
	"id": "jobid", "name": "job_name", "description": "job_description", "group": "job_group",
	"priority": "job_priority", "proj": "proj_name", "project": "proj_name", "cmd": "command",
}

// newTable reads a list such as "jobid stat:6 delimiter='^'". It also returns
// the first name for which field returns nil.
func newTable[R any](format string, field func(name string) func(R) string) (t table[R], unknown string) {
	t.delimiter = " "
	for _, word := range splitWords(format) {
		if delimiter, ok := strings.CutPrefix(word, "delimiter="); ok {
			t.delimiter = delimiter
			continue
		}
		name, widthText, _ := strings.Cut(word, ":")
		name = cmp.Or(fieldAliases[strings.ToLower(name)], name)
		width, _ := strconv.ParseInt(widthText, 10, 13)
		col := column[R]{strings.ToUpper(name), int(width), field(strings.ToLower(name))}
		if col.get == nil {
			return table[R]{}, col.title
		}
		t.columns = append(t.columns, col)
	}
	return t, ""
}

func (col *column[R]) value(r R) string {
	switch width := max(col.width, -col.width); {
	case width == 0:
		return col.get(r)
	case col.title == "JOB_NAME":
		return cutStart(col.get(r), width)
	default:
		return cutEnd(col.get(r), width)
	}
}

func cutEnd(s string, width int) string { return s[:min(len(s), width)] }

func cutStart(s string, width int) string {
	if len(s) <= width {
		return s
	}
	return "*" + s[len(s)-width+1:]
}

func (t table[R]) text(rows []R, header bool) string {
	var b strings.Builder
	line := func(cell func(*column[R]) string) {
		for i := range t.columns {
			b.WriteString(when(i > 0, t.delimiter))
			fmt.Fprintf(&b, "%*s", -t.columns[i].width, cell(&t.columns[i]))
		}
		b.WriteByte('\n')
	}
	if header {
		line(func(col *column[R]) string { return col.title })
	}
	for _, r := range rows {
		line(func(col *column[R]) string { return cmp.Or(col.value(r), "-") })
	}
	return b.String()
}

type jsonStyle struct {
	command string
	count   string // The key of the number of records.
	tabs    bool   // volclava's layout.
	raw     bool   // Escape nothing.
}

// json prints the rows. For a row that is an error, instead returns the keys
// and values to print.
func (t table[R]) json(style jsonStyle, rows []R, instead func(R) []string) string {
	head, open, indent, colon, shut, between, tail :=
		"{\n  \"COMMAND\":%q,\n  %q:%d,\n  \"RECORDS\":[", "\n    {", "\n      \"", `":"`, "\n    }", ",", "\n  ]\n}\n"
	if style.tabs {
		head, open, indent, colon, shut, between, tail =
			"{\n\t\"COMMAND\":\t%q,\n\t%q:\t%d,\n\t\"RECORDS\":\t[", "{", "\n\t\t\t\"", "\":\t\"", "\n\t\t}", ", ", "]\n}\n"
	}
	var b strings.Builder
	b.Grow(len(rows) * (32 + 48*len(t.columns)))
	fmt.Fprintf(&b, head, style.command, style.count, len(rows))
	pair := func(first bool, key, value string) {
		if !style.raw {
			value = style.escape(value)
		}
		for _, s := range [...]string{when(!first, ","), indent, key, colon, value, `"`} {
			b.WriteString(s)
		}
	}
	for n, r := range rows {
		b.WriteString(when(n > 0, between))
		b.WriteString(open)
		if pairs := instead(r); pairs != nil {
			for i := 0; i < len(pairs); i += 2 {
				pair(i == 0, pairs[i], pairs[i+1])
			}
		} else {
			for i := range t.columns {
				pair(i == 0, t.columns[i].title, t.columns[i].value(r))
			}
		}
		b.WriteString(shut)
	}
	b.WriteString(tail)
	return b.String()
}

func (style jsonStyle) escape(s string) string {
	var escaped []byte
	copied := 0
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\' || c == '/' && !style.tabs:
			escaped, copied = append(append(escaped, s[copied:i]...), '\\', c), i+1
		case c < ' ':
			escaped, copied = fmt.Appendf(append(escaped, s[copied:i]...), `\u%04x`, c), i+1
		}
	}
	if escaped == nil {
		return s
	}
	return string(escaped) + s[copied:]
}
