// Package jobscript reads the file given to submit --script: a script for bsub,
// with options on its #BSUB lines. It turns those into a task's request, and
// names each line that cannot be honoured.
package jobscript

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// MaxDirectives is how many options the lines of one script may give.
const MaxDirectives = 1000

// Script is a job script that has been read.
type Script struct {
	// Text is the script as Linux can run it, however it was saved.
	Text string
	// Notes tell of lines that do not do what they seem to.
	Notes      []string
	directives []directive
}

type directive struct {
	bsubargs.Option
	line int
}

var (
	// nearMiss matches what bsub takes for a comment, though it was hardly meant as one.
	nearMiss       = lazy.Regexp(`^\s*(#\s*(?i:bsub):?\s+-|#BSUB\s+\w{1,3}\s|BSUB\s+-)`)
	otherScheduler = lazy.Regexp(`^#(SBATCH|PBS|\$)\s+-`)
)

// Read reads a script. As with bsub, a #BSUB line counts wherever it stands.
func Read(r io.Reader) (Script, error) {
	lines, err := readLines(r)
	if err != nil {
		return Script{}, err
	}
	s := Script{Text: strings.Join(lines, "\n") + "\n"}
	var faults textfile.Faults
	for i, line := range lines {
		options, err := bsubargs.ParseDirective(line)
		for _, o := range options {
			s.directives = append(s.directives, directive{o, i + 1})
		}
		switch {
		case faults.Full():
		case err != nil:
			faults.Add(i+1, err)
		case len(s.directives) > MaxDirectives:
			return Script{}, fmt.Errorf("line %d: a script may give %d options", i+1, MaxDirectives)
		case options == nil && nearMiss().MatchString(line):
			s.note("line %d is not read as options, by bsub or here; for that, write it as #BSUB -OPTION", i+1)
		}
	}
	if i := slices.IndexFunc(lines, otherScheduler().MatchString); i >= 0 && s.directives == nil {
		s.note("line %d is for another scheduler, and only #BSUB lines count", i+1)
	}
	if !faults.Any() && !slices.ContainsFunc(lines, isCommand) {
		return Script{}, errors.New("the script holds no command")
	}
	return s, faults.Err()
}

func (s *Script) note(format string, args ...any) {
	const maxNotes = 5
	if len(s.Notes) < maxNotes {
		s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
	}
}

func isCommand(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && line[0] != '#'
}

// readLines ends a line at a lone carriage return only in a file that has no
// other line ends. Elsewhere it is the script's own, as in tr -d '^M'.
func readLines(r io.Reader) (lines []string, err error) {
	var pieces []textfile.Line
	file, size := textfile.NewReader(r), 0
	for piece, ok := file.Next(); ok; piece, ok = file.Next() {
		if size += len(piece.Text) + 1; size > task.MaxScript {
			return nil, fmt.Errorf("a script may have %d MiB; keep its data in a file of its own", task.MaxScript>>20)
		}
		pieces = append(pieces, piece)
	}
	hasLineFeeds := slices.ContainsFunc(pieces[:max(len(pieces)-1, 0)], func(p textfile.Line) bool { return !p.EndsInCR })
	var line strings.Builder
	for i, piece := range pieces {
		line.WriteString(piece.Text)
		if piece.EndsInCR && hasLineFeeds && i < len(pieces)-1 {
			line.WriteByte('\r')
			continue
		}
		lines = append(lines, line.String())
		line.Reset()
	}
	return lines, file.Err()
}
