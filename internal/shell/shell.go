// Package shell is the one way in which text becomes a word of a shell's command.
package shell

import "strings"

// Quote returns a word that every POSIX shell reads as text, unchanged.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
