// Package taskfile reads the file given to submit --file: one shell command a
// line, or JSON Lines. It reads a line as its writer meant it or names it as
// bad, and leaves the ranges of values to the queue.
package taskfile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// MaxTasks is the most tasks of one file. Package textfile limits its bytes.
const MaxTasks = 1_000_000

// Task is one task of a file. A nil or empty field was not given.
type Task struct {
	// Line is where the task starts, from 1.
	Line int
	// Either Shell is a command for a shell, or Argv is run as it is.
	Shell string
	Argv  []string

	Name, Dir, Queue, Image string
	Env                     map[string]string
	AfterAny, AfterTag      []string
	Tags, After             []string
	Limits                  []string
	MilliCPUs               *int
	GPUs, Retries           *int
	Priority                *int
	Memory, Scratch         *int64
	Time                    *time.Duration
	Preemptible, Pack       *bool

	Project, UserGroup, App string
	Resources, BsubArgs     []string
	PerHost                 *int
	Input, Output, Error    string
	Overwrite               *bool
}

var (
	// A shell's { is a word of its own, and no command name ends in a colon.
	jsonStart = lazy.Regexp(`^\{(?:["'}“]|\s*\}|\s*["'“]?\w+["'”]?\s*:)`)
	// The start of a JSON array, or of an object that is spread over lines.
	jsonDocument = lazy.Regexp(`^(?:[\[{]\s*$|\[\s*\{|\["|\[\])`)
	// A comment, as a shell or as JSON's dialects have them, or a Markdown fence.
	comment = lazy.Regexp("^(?:#|//(?:\\s|$)|```\\w*\\s*$)")
)

// wrongKind is the error for a line that shows the whole file to be of another
// kind. Reading stops there, since the lines after it would be bad too.
type wrongKind string

func (e wrongKind) Error() string { return string(e) }

// Tasks yields the tasks of a file in order, and holds only one at a time. If
// the file is bad, the last thing yielded is an error that names the bad
// lines, and the tasks before it must not be queued. If it is good, note is
// called at the end with what its writer may not expect.
func Tasks(r io.Reader, note func(string)) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		var p parser
		lines := lineReader{file: textfile.NewReader(r)}
		for !p.stopped && !p.faults.Full() {
			line, ok := lines.next()
			if !ok {
				break
			}
			if number := lines.mixedEnds(); number > 0 {
				p.faults.Add(number, errMixedEnds)
				break
			}
			if task := p.read(line); task != nil && !p.faults.Any() && !yield(*task, nil) {
				return
			}
		}
		if err := errors.Join(p.faults.Err(), lines.file.Err()); err != nil {
			yield(Task{}, err)
			return
		}
		for _, text := range p.notes() {
			note(text)
		}
	}
}

// parser turns lines into tasks.
type parser struct {
	shell   shellparse.Parser
	faults  textfile.Faults
	stopped bool
	count   int
	// The kind of the first task is kept, so that a mangled line of JSON is
	// never run as a shell command.
	sawJSON, sawShell bool
	// stateLines only set state, and no line that does work has followed yet.
	stateLines []int
	// doubtfulLine is the first that may either set state or do work, or 0.
	doubtfulLine        int
	workFollowsDoubtful bool
	// shebangLine has #!, and bsubLine is the first to run bsub. Each may be 0.
	shebangLine, bsubLine int
}

// read returns nil for a line that holds no task, or is bad.
func (p *parser) read(line taskLine) *Task {
	task, err := p.parse(line)
	if task != nil && p.count == MaxTasks {
		err = wrongKind(fmt.Sprintf("a file may hold %d tasks; split it", MaxTasks))
	}
	if err != nil {
		p.faults.Add(line.Number, err)
		_, p.stopped = errors.AsType[wrongKind](err)
		return nil
	}
	if task != nil {
		p.count++
		task.Line = line.Number
	}
	return task
}

func (p *parser) parse(line taskLine) (*Task, error) {
	switch text := line.Text; {
	case comment().MatchString(text):
		return nil, p.checkComment(line)
	case len(text) > textfile.MaxLine:
		return nil, wrongKind(fmt.Sprintf("longer than %d bytes", textfile.MaxLine))
	case jsonDocument().MatchString(text):
		return nil, wrongKind("a task takes one line; to turn a JSON array into JSON Lines, use: jq -c '.[]' FILE")
	case jsonStart().MatchString(text) && p.sawShell:
		return nil, errors.New("JSON after shell commands; a file holds one kind or the other")
	case jsonStart().MatchString(text):
		p.sawJSON = true
		return p.parseJSON(text)
	case p.sawJSON:
		return nil, errors.New(`not a JSON object like those before it; write {"command": "..."}`)
	}
	p.sawShell = true
	return p.parseCommand(line)
}

func (p *parser) parseJSON(text string) (*Task, error) {
	task, err := parseObject(text)
	switch {
	case err != nil:
		return nil, err
	case strings.TrimSpace(task.Shell) == "" && len(task.Argv) == 0:
		return nil, errors.New(`no "command"`)
	case shellparse.Detaches(task.Argv):
		return nil, ErrBackground
	case len(task.Shell) > shellparse.MaxCommand:
		return nil, errLongCommand
	case !shellparse.MayDetach(task.Shell) && isASCII(task.Shell): // Parsing is slow, and would find nothing.
		return task, nil
	}
	// A command in JSON has a plain start and end, so its syntax is for the shell to judge.
	if file, err := p.shell.Parse(task.Shell); err == nil {
		return task, checkSyntax(task.Shell, file)
	}
	return task, nil
}

func (p *parser) notes() (notes []string) {
	if p.shebangLine > 0 && p.sawShell && p.count > 1 {
		notes = append(notes, fmt.Sprintf("line %d starts with #!, yet each command is a task of its own, and they run in no set order; %s", p.shebangLine, useScript))
	}
	if p.workFollowsDoubtful {
		notes = append(notes, fmt.Sprintf("line %d may only prepare its own shell, and each line has a shell of its own; if later lines need it, put it and && before each, or %s", p.doubtfulLine, useScript))
	}
	if p.bsubLine > 0 {
		notes = append(notes, fmt.Sprintf("line %d runs bsub, so its task will succeed as soon as that job is queued; leave bsub out, and give its options to submit", p.bsubLine))
	}
	return notes
}
