package placeholder

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// surroundings are the places in which quotes do not work as they do elsewhere.
type surroundings int

const (
	ordinary surroundings = iota
	// In arithmetic and in a subscript, bash runs commands even from quoted text.
	arithmetic
	subscript
	// quotedExpansion is inside "${...}", where shells differ on what quotes mean.
	quotedExpansion
)

var numberTests = []syntax.BinTestOperator{syntax.TsEql, syntax.TsNeq, syntax.TsLeq, syntax.TsGeq, syntax.TsLss, syntax.TsGtr}

// surroundings looks outwards from the mark, as far as its own command.
func (p place) surroundings() surroundings {
	inExpansion, found := false, ordinary
	for n := 1; n < len(p.path); n++ {
		inner := p.up(n - 1)
		switch node := p.up(n).(type) {
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
			return arithmetic
		case *syntax.BinaryTest:
			if slices.Contains(numberTests, node.Op) {
				return arithmetic
			}
		case *syntax.ParamExp:
			if inner == node.Param && node.Length { // In ${#NAME}, the text is only measured.
				return ordinary
			}
			if node.Slice != nil && inner != node.Index && inner != node.Param {
				return arithmetic
			}
			if inner == node.Index {
				return subscript
			}
			inExpansion = true
		case *syntax.Assign:
			if inner == node.Index {
				return subscript
			}
		case *syntax.ArrayElem:
			if inner == node.Index {
				return subscript
			}
		case *syntax.DblQuoted:
			if inExpansion {
				found = quotedExpansion
			}
		case *syntax.Redirect:
			if inExpansion && inner == node.Hdoc {
				found = quotedExpansion
			}
		case *syntax.Stmt:
			return found
		}
	}
	return found
}

// countedVariables returns the names that stand in arithmetic. There, bash
// reads a variable's text as arithmetic too.
func countedVariables(file *syntax.File) map[string]bool {
	names := map[string]bool{}
	walk(file, func(path []syntax.Node) {
		if lit, ok := path[len(path)-1].(*syntax.Lit); ok && syntax.ValidName(lit.Value) && (place{path: path}).surroundings() == arithmetic {
			names[lit.Value] = true
		}
	})
	return names
}

// assignedVariable returns the name of the variable whose value the mark is in, or "".
func (p place) assignedVariable() string {
	for _, node := range slices.Backward(p.path) {
		if _, ok := node.(*syntax.Stmt); ok {
			break
		}
		if assign, ok := node.(*syntax.Assign); ok && assign.Name != nil {
			return assign.Name.Value
		}
	}
	return ""
}

// guard deals with all that reads the cell again once it has been quoted.
func (p place) guard(s *slot) {
	for n := 1; n < len(p.path); n++ {
		inner := p.up(n - 1)
		switch node := p.up(n).(type) {
		case *syntax.CmdSubst:
			if node.Backquotes && backquoteEscape().MatchString(p.command) {
				s.onlyPlain("in backquotes that hold escapes, unlike in $(...),")
			} else if node.Backquotes {
				s.encode(backquoteEscaper.Replace)
				s.check(fitsBackquotes)
			}
		case *syntax.Redirect:
			if inner == node.Hdoc {
				s.check(fitsDocument)
			}
		case *syntax.UnaryTest:
			if node.Op == syntax.TsVarSet {
				s.onlyPlain("as a variable's name")
			}
		case *syntax.DeclClause:
			if assign, ok := inner.(*syntax.Assign); ok && (assign.Naked || slices.ContainsFunc(node.Args, isOption)) {
				s.onlyPlain("after " + node.Variant.Value + " with options, or as a variable's name,")
			}
		}
	}
}

// fitsBackquotes refuses a brace: in "`...`", bash expands braces even inside inner quotes.
func fitsBackquotes(cell string) error {
	if strings.ContainsAny(cell, "{}") {
		return errors.New("and in backquotes bash may expand its braces; use $(...)")
	}
	return nil
}

// fitsDocument refuses what could end a here-document, and the two bytes that bash may drop from one.
func fitsDocument(cell string) error {
	if strings.ContainsAny(cell, "\n\x01\x7f") {
		return errors.New("and a here-document cannot take a line break or control character from a cell; pass it in a variable, with --env")
	}
	return nil
}

func isOption(arg *syntax.Assign) bool {
	return arg.Naked && arg.Value != nil && strings.HasPrefix(arg.Value.Lit(), "-")
}
