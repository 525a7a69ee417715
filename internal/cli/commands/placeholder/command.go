package placeholder

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/shell"
)

// maxDepth is how many shells may read a placeholder in turn. Each multiplies its quotes.
const maxDepth = 4

var (
	// unquotedText can stand in an argument with no quotes, in any locale.
	unquotedText = lazy.Regexp(`^[\w./+:@%-]+$`)
	// A number just before < or > would name a file descriptor.
	markThenRedirect = lazy.Regexp(markEnd + `\d*[<>]`)
	// Inside backquotes, a shell takes these backslashes away before it reads the command.
	backquoteEscape = lazy.Regexp("\\\\[\\\\$`\"" + markStart + "]")
	// openSequence and restOfSequence find a cell in {1..10}.
	openSequence   = lazy.Regexp(`\{[^{},/]*$`)
	restOfSequence = lazy.Regexp(`^[^{},/]*\}`)

	backquoteEscaper = strings.NewReplacer(`\`, `\\`, "`", "\\`")
	documentEscaper  = strings.NewReplacer(`\`, `\\`, "`", "\\`", "$", `\$`)
)

// studyCommand gives each slot in a shell command the encoders for its place.
func (c *Compiler) studyCommand(marked string, depth int) error {
	if !strings.Contains(marked, markStart) {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("a placeholder may stand inside at most %d shells", maxDepth)
	}
	file, err := new(shellparse.Parser).Parse(marked)
	if parse, ok := errors.AsType[syntax.ParseError](err); ok {
		err = errors.New(mark().ReplaceAllString(parse.Text, "{...}"))
	}
	if err != nil {
		return fmt.Errorf("cannot tell how to quote the cells, since bash would not read the command: %w", err)
	}
	counted := countedVariables(file)
	placed := map[*slot]bool{}
	walk(file, func(path []syntax.Node) {
		node := path[len(path)-1]
		if call, ok := node.(*syntax.CallExpr); ok && err == nil {
			err = c.studyArguments(shellparse.Texts(call.Args), depth)
		}
		text := textOf(node)
		for before, s := range c.marks(text) {
			p := place{command: marked, path: path, before: before, after: afterMark(text[len(before):])}
			placed[s] = p.quote(s)
			p.guard(s)
			if counted[p.assignedVariable()] {
				s.onlyWholeNumbers()
			}
		}
	})
	for _, s := range c.marks(marked) {
		if err == nil && !placed[s] {
			err = fmt.Errorf("a cell cannot be quoted where %s stands; pass it in a variable, as with --env NAME=%[1]s", s.written)
		}
	}
	return err
}

// walk calls visit for each node, with the path from the whole command down to it.
func walk(file *syntax.File, visit func(path []syntax.Node)) {
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
		} else {
			path = append(path, node)
			visit(path)
		}
		return true
	})
}

// textOf returns the text of a node that has no others inside it.
func textOf(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Lit:
		return node.Value
	case *syntax.SglQuoted:
		return node.Value
	case *syntax.Comment:
		return node.Text
	}
	return ""
}

func afterMark(text string) string {
	_, after, _ := strings.Cut(text, markEnd)
	return after
}

// place is where a mark stands in a command.
type place struct {
	command string
	// path leads from the whole command down to the node whose text has the mark.
	path []syntax.Node
	// before and after are the rest of that node's text.
	before, after string
}

// up returns the node that is n steps above the mark's own.
func (p place) up(n int) syntax.Node { return p.path[max(len(p.path)-1-n, 0)] }

// quote adds the encoder that makes a cell text in this place, and reports
// whether there is one.
func (p place) quote(s *slot) bool {
	if _, ok := p.up(0).(*syntax.Comment); ok {
		s.inert = true
		return true
	}
	if strings.Contains(p.command, "$"+markStart) { // The cell's quote would be read as $'.
		return false
	}
	switch p.surroundings() {
	case arithmetic:
		s.onlyWholeNumbers()
		return true
	case subscript:
		s.onlyPlain("in a subscript")
		return true
	case quotedExpansion:
		s.onlyPlain(`inside "${...}"`)
		if _, ok := p.up(1).(*syntax.Word); ok {
			s.encode(func(text string) string { return `"` + text + `"` })
			_, isBare := p.up(0).(*syntax.Lit)
			return isBare
		}
		return !p.followsVariable()
	case ordinary:
	}
	if quotes, ok := p.up(0).(*syntax.SglQuoted); ok && quotes.Dollar {
		s.encode(func(text string) string { return "'" + shell.Quote(text) + "$'" })
		s.closeEscape(p.before, `\`)
		return true
	} else if ok {
		s.encode(insideSingleQuotes)
		return true
	}
	switch parent := p.up(1).(type) {
	case *syntax.DblQuoted:
		quoteAll := p.followsVariable() || endsInEscape(p.before, `\`)
		s.encode(func(text string) string {
			if !quoteAll && !strings.ContainsAny(text, "$`\"\\{") {
				return text
			}
			return `"` + shell.Quote(text) + `"`
		})
		s.closeEscape(p.before, `\`)
		return true
	case *syntax.Word:
		if redirect, ok := p.up(2).(*syntax.Redirect); ok && (redirect.Op == syntax.Hdoc || redirect.Op == syntax.DashHdoc) {
			return parent == redirect.Hdoc && p.quoteInDocument(s, redirect)
		}
		p.quoteBare(s, parent)
		return true
	}
	return false
}

func insideSingleQuotes(text string) string { return strings.ReplaceAll(text, "'", `'\''`) }

// followsVariable reports whether a cell's first letters could lengthen the name in $NAME.
func (p place) followsVariable() bool {
	var parts []syntax.WordPart
	switch parent := p.up(1).(type) {
	case *syntax.Word:
		parts = parent.Parts
	case *syntax.DblQuoted:
		parts = parent.Parts
	}
	i := slices.IndexFunc(parts, func(part syntax.WordPart) bool { return part == p.up(0) })
	if i < 1 || p.before != "" {
		return false
	}
	variable, ok := parts[i-1].(*syntax.ParamExp)
	return ok && variable.Short
}

// quoteBare leaves the quotes out where they would change nothing, so that the
// command reads as one would type it.
func (p place) quoteBare(s *slot, word *syntax.Word) {
	if endsInEscape(p.before, `\`) { // The brace was escaped.
		s.inert = true
		return
	}
	open, rest := openSequence().FindString(p.before), restOfSequence().FindString(p.after)
	if open != "" && rest != "" && strings.Contains(open+rest, "..") {
		s.onlyWholeNumbers()
		return
	}
	simple := word.Lit() != "" && !strings.ContainsAny(word.Lit(), "{[~") && !markThenRedirect().MatchString(p.command)
	switch parent := p.up(2).(type) {
	case *syntax.CallExpr:
		simple = simple && word != parent.Args[0] // There, it could be a word such as if.
	case *syntax.Redirect, *syntax.Assign:
	default:
		simple = false
	}
	s.encode(func(text string) string {
		if simple && unquotedText().MatchString(text) {
			return text
		}
		return shell.Quote(text)
	})
}

func (p place) quoteInDocument(s *slot, redirect *syntax.Redirect) bool {
	end := shellparse.Text(redirect.Word)
	line := p.before[strings.LastIndexByte(p.before, '\n')+1:]
	rest, _, _ := strings.Cut(p.after, "\n")
	// With other text on its line, a part of the end word may complete it.
	others := mark().Split(strings.TrimLeft(line, "\t")+markStart+"0"+markEnd+rest, -1)
	mayComplete := line+rest != "" && !slices.ContainsFunc(others, func(text string) bool { return !strings.Contains(end, text) })
	s.check(func(cell string) error {
		if strings.HasPrefix(cell, end) || mayComplete && strings.Contains(end, cell) {
			return fmt.Errorf("which could end the here-document; use another word than %s", end)
		}
		if redirect.Op == syntax.DashHdoc && strings.HasPrefix(cell, "\t") {
			return errors.New("and <<- would drop its tab; use <<")
		}
		return nil
	})
	if isQuoted := redirect.Word.Lit() != end; isQuoted {
		return true
	}
	s.encode(documentEscaper.Replace)
	s.closeEscape(p.before, `\`)
	return !p.followsVariable()
}
