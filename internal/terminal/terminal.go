// Package terminal prepares others' text for a person's screen.
package terminal

import (
	"cmp"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/shell"
)

// Harmless returns text as one line that cannot steer a terminal: control
// characters, direction overrides and stray bytes are spelt as escapes.
func Harmless(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

var plainWord = lazy.Regexp(`^[\pL\pN_@%+=:,./-]+$`)

// ShellLine writes arguments as they would be typed.
func ShellLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		if words[i] = arg; !plainWord().MatchString(arg) {
			words[i] = shell.Quote(arg)
		}
	}
	return Harmless(strings.Join(words, " "))
}

// Width returns the columns of w, or zero if it is no terminal.
func Width(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return cmp.Or(max(width, 0), 80)
}
