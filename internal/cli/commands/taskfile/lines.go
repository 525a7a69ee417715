package taskfile

import (
	"errors"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

const (
	nbsp = "\u00a0"
	// maxQuotedCRs bounds the search for the end of a quote that holds carriage returns.
	maxQuotedCRs = 20
)

var errMixedEnds = errors.New(`a carriage return, where other lines end in a line feed; if it ends the line, use tr '\r' '\n' on the file, and if not, put it in quotes`)

// lineReader joins a file's lines into what a shell would take for one.
type lineReader struct {
	file  *textfile.Reader
	shell shellparse.Parser
	// quotedCRs counts the carriage returns that turned out to end no line.
	quotedCRs int
	// previous is the last line that was not blank.
	previous textfile.Line
	// firstCR and firstLF are the first lines to end so and have another follow, or 0.
	firstCR, firstLF int
}

// taskLine is a line less its indent.
type taskLine struct {
	textfile.Line
	indented bool
}

// next returns the next line that is not blank. It stops joining lines once
// they are too long for a task.
func (r *lineReader) next() (_ taskLine, ok bool) {
	var line textfile.Line
	for strings.TrimSpace(line.Text) == "" {
		if line, ok = r.file.Next(); !ok {
			return taskLine{}, false
		}
	}
	line.Number -= r.quotedCRs
	indented := line.Text[0] == ' ' || line.Text[0] == '\t'
	line.Text = strings.TrimLeft(line.Text, " \t"+nbsp+"\ufeff")
	if !comment().MatchString(line.Text) {
		line = r.joinQuotedCRs(r.joinContinued(line))
	}
	if r.previous.EndsInCR && r.firstCR == 0 {
		r.firstCR = r.previous.Number
	} else if !r.previous.EndsInCR && r.firstLF == 0 {
		r.firstLF = r.previous.Number
	}
	r.previous = line
	return taskLine{line, indented}, true
}

// mixedEnds returns the line of a carriage return that may or may not end it, or 0.
func (r *lineReader) mixedEnds() int {
	if r.firstLF == 0 {
		return 0
	}
	return r.firstCR
}

// joinContinued adds the next line to one that ends in a backslash, and so on.
func (r *lineReader) joinContinued(line textfile.Line) textfile.Line {
	if !continues(line.Text) {
		return line
	}
	var joined strings.Builder
	joined.WriteString(line.Text)
	for last := line.Text; continues(last) && joined.Len() <= textfile.MaxLine; {
		more, ok := r.file.Next()
		if !ok {
			break
		}
		joined.WriteString("\n" + more.Text)
		last, line.EndsInCR = more.Text, more.EndsInCR
	}
	line.Text = joined.String()
	return line
}

// joinQuotedCRs mends a line that was cut at a carriage return inside quotes, as
// in sed 's/^M//'. If carriage returns do end the lines, the quote is left open.
func (r *lineReader) joinQuotedCRs(line textfile.Line) textfile.Line {
	joined := line
	for n := 0; joined.EndsInCR && r.firstCR == 0 && n < maxQuotedCRs && r.inQuotes(joined.Text); n++ {
		more, ok := r.file.Next()
		if !ok {
			break
		}
		joined.Text, joined.EndsInCR = joined.Text+"\r"+more.Text, more.EndsInCR
		if !joined.EndsInCR {
			r.quotedCRs += n + 1
			return r.joinContinued(joined)
		}
	}
	return line
}

func (r *lineReader) inQuotes(text string) bool {
	if len(text) > shellparse.MaxCommand {
		return false
	}
	_, err := r.shell.Parse(text)
	return strings.Contains(shellparse.Unfinished(err), "quote")
}

func continues(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}
