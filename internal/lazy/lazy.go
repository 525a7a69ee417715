// Package lazy puts off work that most runs of a program never need.
package lazy

import (
	"os"
	"regexp"
	"strings"
	"sync"
)

// Regexp returns a function that compiles the expression at its first call. One
// program is the service, every command and the runner, and each uses few of its
// expressions. Compiled at the start, they would all cost every process time and memory.
//
// A test binary compiles at once, so that a bad expression cannot go unnoticed.
func Regexp(expression string) func() *regexp.Regexp {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	if strings.HasSuffix(os.Args[0], ".test") {
		compiled()
	}
	return compiled
}
