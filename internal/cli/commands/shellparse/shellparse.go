// Package shellparse tells what a user's shell command would do, by its syntax
// alone. It runs nothing.
package shellparse

import (
	"bytes"
	"errors"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
)

// MaxCommand is the longest argument that Linux passes to a program, in bytes.
const MaxCommand = 128<<10 - 1

// Parser reads commands as bash does. Its zero value is ready for use, by one
// goroutine.
type Parser struct{ parser *syntax.Parser }

// Parse returns the syntax of a command, with its comments. Each byte that is
// not UTF-8 is read as an underscore.
func (p *Parser) Parse(command string) (*syntax.File, error) {
	if p.parser == nil {
		p.parser = syntax.NewParser(syntax.KeepComments(true))
	}
	// Only at a line's end does the parser look for a here-document's text. And
	// it takes a carriage return for a space, where a shell takes it for a letter.
	text := []byte(strings.ReplaceAll(command, "\r", "_") + "\n")
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			text[i] = '_'
		}
		i += size
	}
	var guarded io.Reader = bytes.NewReader(text)
	if len(text) > shortCommand {
		guarded = depthGuard{guarded}
	}
	return p.parser.Parse(guarded, "")
}

// ErrTooDeep is Parse's error for a command that is nested far more than 200 deep.
var ErrTooDeep = errors.New("the command is nested too deeply; 200 levels are allowed")

const (
	// maxFrames allows the parser 100 calls for each of 200 levels, which is more than it needs.
	maxFrames = 20_000
	// A shortCommand, in bytes, cannot take much memory.
	shortCommand = 1000
)

// depthGuard stops a parser that has called itself too deeply, when it next asks
// for text. The parser has no such limit, and a line of 100,000 open brackets
// would take a gigabyte.
type depthGuard struct{ io.Reader }

func (g depthGuard) Read(p []byte) (int, error) {
	var frame [1]uintptr
	if runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, ErrTooDeep
	}
	return g.Reader.Read(p)
}

// Unfinished returns what a command lacks, if Parse's error says that it ends
// too early, and otherwise "".
func Unfinished(err error) string {
	parse, ok := errors.AsType[syntax.ParseError](err)
	if ok && (parse.Incomplete || strings.Contains(parse.Text, "here-document")) {
		return parse.Text
	}
	return ""
}

// IsShell reports whether a program reads commands as sh does.
func IsShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"}, path.Base(program))
}

// CommandArgument returns the index of the argument that a shell will read as
// its command, as in "env bash -ec COMMAND", or -1.
func CommandArgument(args []string) int {
	for start, arg := range args {
		if !IsShell(arg) {
			continue
		}
		hasC := false
		for i := start + 1; i < len(args); i++ {
			arg := args[i]
			if len(arg) < 2 || !strings.ContainsAny(arg[:1], "-+") {
				if hasC {
					return i
				}
				break
			}
			isLong := strings.HasPrefix(arg, "--")
			hasC = hasC || !isLong && strings.Contains(arg, "c")
			if !isLong && strings.ContainsAny(arg, "oO") || arg == "--rcfile" || arg == "--init-file" {
				i++ // The option's value.
			}
		}
	}
	return -1
}

// Expansion stands for a variable or the like in what Text returns.
const Expansion = "\ue002"

// Text returns a word as its program will get it, without the quotes.
func Text(word *syntax.Word) string { return unquote(word.Parts, false) }

// Texts returns the Text of each word.
func Texts(words []*syntax.Word) []string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = Text(word)
	}
	return texts
}

func unquote(parts []syntax.WordPart, inQuotes bool) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(unescape(part.Value, inQuotes))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(unquote(part.Parts, true))
		default:
			text.WriteString(Expansion)
		}
	}
	return text.String()
}

func unescape(text string, inQuotes bool) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (!inQuotes || strings.IndexByte("$`\"\\", text[i+1]) >= 0) {
			i++
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}

// argumentsOf returns the program and arguments of a simple command, or nil.
func argumentsOf(stmt *syntax.Stmt) []string {
	if call, ok := stmt.Cmd.(*syntax.CallExpr); ok {
		return Texts(call.Args)
	}
	return nil
}

// runsOneOf reports whether stmt is a simple command of one of the programs.
func runsOneOf(stmt *syntax.Stmt, programs ...string) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && slices.Contains(programs, path.Base(Text(call.Args[0])))
}

// IsPipe reports whether a node joins two commands by a pipe.
func IsPipe(node syntax.Node) bool {
	binary, ok := node.(*syntax.BinaryCmd)
	return ok && (binary.Op == syntax.Pipe || binary.Op == syntax.PipeAll)
}

// HasPipeline reports whether a command holds a pipeline.
func HasPipeline(file *syntax.File) bool {
	for node := range syntax.Preorder(file) {
		if IsPipe(node) {
			return true
		}
	}
	return false
}
