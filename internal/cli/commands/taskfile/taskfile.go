// Package taskfile reads the file given to submit --file: one shell command a
// line, or JSON Lines. It names the bad lines, and leaves the ranges of values to the queue.
package taskfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

// Limits of one file, besides those of package textfile.
const (
	MaxTasks = 1_000_000
	// MaxShellLine is the longest argument that Linux passes to a program.
	MaxShellLine = 128<<10 - 1
)

// Task is one task of a file. A nil or empty field was not given.
type Task struct {
	// Line is where the task starts, from 1.
	Line int
	// Either Shell is a command for a shell, or Argv is run as it is.
	Shell string
	Argv  []string

	Name, Dir, Queue, Image string
	Env                     map[string]string
	Tags, After             []string
	CPUs, GPUs, Retries     *int
	Priority                *int
	Memory, Scratch         *int64
	Time                    *time.Duration
}

var (
	// A shell's { is a word of its own, and no command name ends in a colon.
	jsonStart = regexp.MustCompile(`^\{(?:["'}“]|\s*\}|\s*["'“]?\w+["'”]?\s*:)`)
	// The start of a JSON array, or of an object that is spread over lines.
	jsonDocument = regexp.MustCompile(`^(?:[\[{]\s*$|\[\s*\{|\["|\[\])`)
	// A comment, as a shell or as JSON's dialects have them, or a Markdown fence.
	comment    = regexp.MustCompile("^(?:#|//(?:\\s|$)|```\\w*\\s*$)")
	bsubOption = regexp.MustCompile(`^#\s?BSUB\s+-`)
)

var errJSONDocument = errors.New("a task takes one line; to turn a JSON array into JSON Lines, use: jq -c '.[]' FILE")

// Tasks yields the tasks of a file in order, and holds only one at a time. If
// the file is bad, the last thing yielded is an error that names the bad
// lines, and the tasks before it must not be queued.
func Tasks(r io.Reader) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		var (
			file   = textfile.NewReader(r)
			p      = parser{shell: syntax.NewParser()}
			faults textfile.Faults
			count  int
		)
	reading:
		for line, ok := nextLine(file); ok && !faults.Full(); line, ok = nextLine(file) {
			task, err := p.parse(line.Text)
			switch {
			case errors.Is(err, errJSONDocument): // Every line after it would be bad too.
				faults.Add(line.Number, err)
				break reading
			case err != nil:
				faults.Add(line.Number, err)
			case task == nil:
			case count == MaxTasks:
				faults.Add(line.Number, fmt.Errorf("a file may hold %d tasks; split it", MaxTasks))
				break reading
			default:
				count++
				task.Line = line.Number
				if !faults.Any() && !yield(*task, nil) {
					return
				}
			}
		}
		if err := errors.Join(faults.Err(), file.Err()); err != nil {
			yield(Task{}, err)
		}
	}
}

// Read returns all of the tasks of a file, or none.
func Read(r io.Reader) (tasks []Task, err error) {
	for task, err := range Tasks(r) {
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// parser remembers the kind of the first task, so that a mangled line of JSON
// is never run as a shell command.
type parser struct {
	shell             *syntax.Parser
	sawJSON, sawShell bool
}

// parse returns nil for a line that holds no task.
func (p *parser) parse(line string) (*Task, error) {
	switch {
	case bsubOption.MatchString(line):
		return nil, errors.New("#BSUB marks a job script, not a list of commands; to run a script as one task, use: submit -- bash FILE")
	case strings.TrimSpace(line) == "" || comment.MatchString(line):
		return nil, nil
	case len(line) > textfile.MaxLine:
		return nil, fmt.Errorf("longer than %d bytes", textfile.MaxLine)
	case jsonDocument.MatchString(line):
		return nil, errJSONDocument
	case jsonStart.MatchString(line) && p.sawShell:
		return nil, errors.New("JSON after shell commands; a file holds one kind or the other")
	case jsonStart.MatchString(line):
		p.sawJSON = true
		return parseJSON(line)
	case p.sawJSON:
		return nil, errors.New(`not a JSON object like those before it; write {"command": "..."}`)
	}
	p.sawShell = true
	return &Task{Shell: line}, p.checkShell(line)
}

// checkShell refuses a command that is unfinished, as is each part of a script
// that was spread over lines, and spaces that do not mean what they seem to.
// Other syntax is for the user's shell to judge.
func (p *parser) checkShell(line string) error {
	if len(line) > MaxShellLine {
		return fmt.Errorf("a shell command may have %d bytes; put it in a script", MaxShellLine)
	}
	if trimmed := strings.TrimRight(line, " \t"); trimmed != line && continues(trimmed) {
		return errors.New(`a space follows the \ at its end; remove it`)
	}
	file, err := p.shell.Parse(strings.NewReader(line), "")
	if parse, ok := errors.AsType[syntax.ParseError](err); ok && parse.Incomplete {
		return fmt.Errorf(`unfinished command (%s); end a line with \ to go on in the next`, parse.Text)
	}
	if err == nil && strings.Contains(line, nbsp) && hasUnquoted(file, nbsp) {
		return errors.New("a no-break space, as web pages have; type a space in its place, or put it in quotes")
	}
	return nil
}

func hasUnquoted(file *syntax.File, text string) (found bool) {
	syntax.Walk(file, func(node syntax.Node) bool {
		if lit, ok := node.(*syntax.Lit); ok && strings.Contains(lit.Value, text) {
			found = true
		}
		_, quoted := node.(*syntax.DblQuoted)
		return !quoted
	})
	return found
}
