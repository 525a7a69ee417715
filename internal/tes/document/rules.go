package document

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Rules are the ways in which a task departs from the specification. They are
// fixed when it is created.
type Rules struct {
	// Lenient lays out the task's files, and collects its outputs, as Nextflow
	// does on a shared file system.
	Lenient bool `json:"lenient,omitempty"`
	// OutputsAfterFailure delivers what there is when an executor has failed.
	OutputsAfterFailure bool `json:"outputs_after_failure,omitempty"`
}

// ExitCodeFile is the output whose presence tells Nextflow that a task is over.
const ExitCodeFile = ".exitcode"

// FromNextflow reports whether a task has the shape that Nextflow gives all of
// its own: one executor, with the script, its wrapper and their logs in its
// working directory.
func (t Task) FromNextflow() bool {
	if len(t.Executors) != 1 {
		return false
	}
	dir := t.Executors[0].Workdir
	takes := func(name string) bool {
		return slices.ContainsFunc(t.Inputs, func(in Input) bool { return in.Path == path.Join(dir, name) })
	}
	makes := func(name string) bool {
		return slices.ContainsFunc(t.Outputs, func(out Output) bool { return out.Path == path.Join(dir, name) })
	}
	return takes(".command.sh") && takes(".command.run") && makes(".command.out") && makes(".command.err") && makes(ExitCodeFile)
}

// NextflowLog reports whether an output is one in which Nextflow reads how a
// task went.
func (out Output) NextflowLog() bool {
	name := path.Base(out.Path)
	return name == ExitCodeFile || strings.HasPrefix(name, ".command.")
}

// AsPattern returns the wild output that is meant by one whose path and URL end
// in the same braces or brackets. Nextflow sends such a pattern as a name.
func (out Output) AsPattern() (_ Output, ok bool) {
	p := path.Clean(out.Path)
	special := strings.IndexAny(p, "{[")
	if special < 0 || out.Wild() {
		return out, false
	}
	dir := p[:strings.LastIndex(p[:special], "/")]
	pattern := p[len(dir):]
	names := strings.Split(out.URL, "/")
	keep := max(0, len(names)-strings.Count(pattern, "/"))
	ending := "/" + strings.Join(names[keep:], "/")
	if decoded, _ := url.PathUnescape(ending); dir == "" || ending != pattern && decoded != pattern {
		return out, false
	}
	wild := Output{Path: p, PathPrefix: dir + "/", URL: strings.Join(names[:keep], "/"), Type: out.Type}
	return wild, wild.validPattern()
}

func (out Output) validPattern() bool {
	return doublestar.ValidatePattern(out.Pattern()) && strings.Count(out.Path, "{") <= maxBraces
}
