package taskfile

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

const useScript = "to run the whole file as one task, use --script"

// ErrBackground says what is wrong with a command that does not wait for its work.
var ErrBackground = errors.New("the command leaves its work in the background, as & does, so the task would succeed with the work not done; remove the &, or put wait $! after it")

var (
	errLongCommand = fmt.Errorf("a shell command may have %d bytes; put it in a script", shellparse.MaxCommand)
	errStateOnly   = errors.New("it only prepares its own shell, and each line has a shell of its own; put it and && before each command, or " + useScript)
)

var (
	// BsubDirective matches a line that bsub reads options from.
	BsubDirective  = lazy.Regexp(`(?m)^[ \t]*#[ \t]*BSUB[ \t]*-`)
	otherDirective = lazy.Regexp(`^#(SBATCH|PBS)\s+-`)
	stopsAtFailure = lazy.Regexp(`^-[a-z]*e`)

	// In wr's files, a tab and an object of options may follow a command.
	tabAndObject = lazy.Regexp(`\t\s*\{\s*(?:["'“]?\w+["'”]?\s*:|\}$)`)
	// What becomes of that when it is copied from a terminal.
	spaceAndObject = lazy.Regexp(` \{\s*"(\w+)"\s*:.*\}$`)

	// No command starts with an operator or an option, and few are only a redirection.
	restOfCommand = lazy.Regexp(`^(?:\||&&|--?[A-Za-z])`)
	onlyRedirect  = lazy.Regexp(`^(?:[\d&]?[<>]+ *\S+ *)+$`)
	// What the parser cannot read may be for another shell, but this means the same in all.
	endsInAmpersand = lazy.Regexp(`[^\\&]&[!|]?$`)

	// What a word processor makes of a quote or a hyphen at the start of a word.
	typographic = lazy.Regexp(`^(?:[“‘„]|[–—−]-?[A-Za-z])`)
)

// checkComment refuses the comments that mark a script.
func (p *parser) checkComment(line taskLine) error {
	if BsubDirective().MatchString(line.Text) {
		return wrongKind("#BSUB marks a job script, whose directives have no effect in a list of commands; use --script in place of --file")
	}
	if m := otherDirective().FindStringSubmatch(line.Text); m != nil {
		return wrongKind("#" + m[1] + " marks a job script for another scheduler; give its options as flags, and use --script in place of --file")
	}
	interpreter, found := strings.CutPrefix(line.Text, "#!")
	words := strings.Fields(interpreter)
	if !found || p.count > 0 || len(words) == 0 || !path.IsAbs(words[0]) {
		return nil
	}
	p.shebangLine = line.Number
	for path.Base(words[0]) == "env" && len(words) > 1 || words[0] == "-S" && len(words) > 1 {
		words = words[1:]
	}
	if !shellparse.IsShell(words[0]) && !strings.HasSuffix(words[0], "csh") || len(words) > 1 && stopsAtFailure().MatchString(words[1]) {
		return wrongKind(fmt.Sprintf("%.60q marks a script, not a list of commands; %s", line.Text, useScript))
	}
	return nil
}

// parseCommand reads a shell command, and the options that may follow it.
func (p *parser) parseCommand(line taskLine) (*Task, error) {
	text := strings.TrimRight(line.Text, " \t")
	switch {
	case continues(line.Text):
		return nil, errors.New(`the file ends after a \; it may have been cut short`)
	case continues(text):
		return nil, errors.New(`a space follows the \ at its end; remove it`)
	case p.count > 0 && (restOfCommand().MatchString(text) || line.indented && onlyRedirect().MatchString(text)):
		return nil, errors.New(`it goes on from the line before; end that line with \`)
	case len(text) > shellparse.MaxCommand:
		return nil, errLongCommand
	}
	task, err := p.splitOptions(text)
	if err != nil {
		return nil, err
	}
	file, err := p.shell.Parse(task.Shell)
	if err != nil {
		return task, checkUnparsed(task.Shell, err)
	}
	if p.bsubLine == 0 && shellparse.HandsToLSF(file) {
		p.bsubLine = line.Number
	}
	p.trackState(line.Number, file)
	if strings.Contains(task.Shell, "\n") && commentCutsShort(task.Shell, file) {
		return nil, errors.New(`a \ in a comment continues nothing; remove the \, or move the comment above the command`)
	}
	return task, checkSyntax(task.Shell, file)
}

// trackState refuses the lines that only set state, once a line follows that
// they were meant to prepare for. One that may do work too, as "source job1.sh"
// may, only draws a note.
func (p *parser) trackState(line int, file *syntax.File) {
	switch {
	case !shellparse.OnlySetsState(file):
		for _, number := range p.stateLines {
			p.faults.Add(number, errStateOnly)
		}
		p.stateLines, p.workFollowsDoubtful = nil, p.doubtfulLine > 0
	case !runsOtherCode(file):
		p.stateLines = append(p.stateLines, line)
	case p.doubtfulLine == 0:
		p.doubtfulLine = line
	}
}

// runsOtherCode reports whether a command has a source, an eval or a $(...).
func runsOtherCode(file *syntax.File) (found bool) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			return false
		case *syntax.CmdSubst, *syntax.ProcSubst:
			found = true
		case *syntax.CallExpr:
			found = found || len(node.Args) > 0 && slices.Contains([]string{"source", ".", "eval"}, shellparse.Text(node.Args[0]))
		}
		return !found
	})
	return found
}

// splitOptions parts a command from the object of options that follows it.
func (p *parser) splitOptions(text string) (*Task, error) {
	if !strings.Contains(text, "{") {
		return &Task{Shell: text}, nil
	}
	if at := tabAndObject().FindStringIndex(text); at != nil && p.isWhole(text[:at[0]]) {
		command, object := strings.TrimRight(text[:at[0]], " \t"), text[at[0]:]
		if strings.Contains(command, "{}") && strings.HasSuffix(object, "\t{}") { // As in xargs -I{}.
			return &Task{Shell: text}, nil
		}
		task, err := parseObject(object)
		if err != nil {
			return nil, fmt.Errorf("the JSON after the tab: %w", err)
		}
		if task.Shell != "" || task.Argv != nil {
			return nil, errors.New(`a command before the tab, and "command" after it; give one`)
		}
		task.Shell = command
		return task, nil
	}
	if at := spaceAndObject().FindStringSubmatchIndex(text); at != nil && isKey(text[at[2]:at[3]]) && p.isWhole(text[:at[0]]) {
		return nil, errors.New("JSON follows the command after a space; put a tab there if it holds options, or quotes round it if it is an argument")
	}
	return &Task{Shell: text}, nil
}

// isWhole reports whether what follows text would stand outside quotes and comments.
func (p *parser) isWhole(text string) bool {
	_, err := p.shell.Parse(text + " '")
	if err == nil { // The quote closed another, or is in a comment.
		return false
	}
	_, err = p.shell.Parse(text)
	return shellparse.Unfinished(err) == ""
}

// checkUnparsed refuses a part of a command that was spread over lines. Other
// syntax is for the user's shell to judge.
func checkUnparsed(text string, parseErr error) error {
	switch lacks := shellparse.Unfinished(parseErr); {
	case errors.Is(parseErr, shellparse.ErrTooDeep):
		return parseErr
	case strings.Contains(lacks, "here-document"):
		return wrongKind("a here-document takes several lines, and each line is a task; " + useScript)
	case lacks != "":
		return fmt.Errorf(`unfinished command (%s); end a line with \ to go on in the next, or %s`, lacks, useScript)
	case endsInAmpersand().MatchString(text):
		return ErrBackground
	}
	return nil
}

// checkSyntax refuses a command that does not do what it seems to.
func checkSyntax(text string, file *syntax.File) error {
	if shellparse.MayDetach(text) && shellparse.LeavesWorkBehind(file) {
		return ErrBackground
	}
	if isASCII(text) {
		return nil
	}
	var err error
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DblQuoted:
			return false
		case *syntax.Redirect:
			return node.Hdoc == nil
		case *syntax.Word:
			if lit, ok := node.Parts[0].(*syntax.Lit); ok && typographic().MatchString(lit.Value) {
				err = fmt.Errorf("%.20q starts with a word processor's quote or dash; type a plain one, or put the word in quotes", lit.Value)
			}
		case *syntax.Lit:
			if strings.ContainsAny(node.Value, nbsp+"\u202f\u200b") {
				err = errors.New("a no-break or invisible space, as web pages have; type a space in its place, or put it in quotes")
			}
		}
		return true
	})
	return err
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// commentCutsShort reports whether a comment stands before the last of a
// command's lines. A shell ends the command there, whatever ends the comment.
func commentCutsShort(text string, file *syntax.File) bool {
	lastBreak := uint(strings.LastIndexByte(text, '\n'))
	for node := range syntax.Preorder(file) {
		if comment, ok := node.(*syntax.Comment); ok && comment.Hash.Offset() < lastBreak {
			return true
		}
	}
	return false
}
