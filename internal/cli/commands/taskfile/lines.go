package taskfile

import (
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

const nbsp = "\u00a0"

// nextLine returns the next line, less its indent. As in a shell, a line that
// ends in a backslash goes on in the next, unless it is a comment. It stops
// joining lines once they are too long for a task.
func nextLine(r *textfile.Reader) (textfile.Line, bool) {
	line, ok := r.Next()
	line.Text = strings.TrimLeft(line.Text, " \t"+nbsp)
	if !ok || !continues(line.Text) || line.Text[0] == '#' {
		return line, ok
	}
	var joined strings.Builder
	joined.WriteString(line.Text)
	for last := line; continues(last.Text) && joined.Len() <= textfile.MaxLine; {
		if last, ok = r.Next(); !ok {
			break
		}
		joined.WriteString("\n" + last.Text)
	}
	line.Text = joined.String()
	return line, true
}

func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}
