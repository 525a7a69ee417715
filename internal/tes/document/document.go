// Package document holds a TES 1.1 task as the queue stores it, the rules that
// it must keep, and the report that its executor returns. It does no I/O.
package document

import (
	"path"
	"strings"
	"time"
)

// The types of an input or output.
const (
	File      = "FILE"
	Directory = "DIRECTORY"
)

// Task is what a client asks for. The fields are those of the specification.
type Task struct {
	Name        string            `json:"name,omitempty"`
	Description string            `json:"description,omitempty"`
	Inputs      []Input           `json:"inputs,omitempty"`
	Outputs     []Output          `json:"outputs,omitempty"`
	Resources   Resources         `json:"resources,omitzero"`
	Executors   []Executor        `json:"executors,omitempty"`
	Volumes     []string          `json:"volumes,omitempty"`
	Tags        map[string]string `json:"tags,omitempty"`
}

// Input is a file or directory that executors find at Path.
type Input struct {
	Name        string  `json:"name,omitempty"`
	Description string  `json:"description,omitempty"`
	URL         string  `json:"url,omitempty"`
	Path        string  `json:"path"`
	Type        string  `json:"type,omitempty"`
	Content     *string `json:"content,omitempty"`
	Streamable  bool    `json:"streamable,omitempty"`
}

// Inline reports whether Content, and not URL, is the source.
func (in Input) Inline() bool { return in.Content != nil && (*in.Content != "" || in.URL == "") }

// Output is what executors leave at Path, to be delivered to URL.
type Output struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	URL         string `json:"url"`
	Path        string `json:"path"`
	PathPrefix  string `json:"path_prefix,omitempty"`
	Type        string `json:"type,omitempty"`
}

// Wild reports whether Path is a pattern. Without a prefix, a bracket is taken
// for part of a name, since older clients cannot quote one.
func (out Output) Wild() bool {
	return strings.ContainsAny(out.Path, "*?") || out.PathPrefix != "" && strings.Contains(out.Path, "[")
}

// posix spells out character classes, and keeps a negated one from hidden names.
var posix = strings.NewReplacer(
	"/[!", "/[!.-.", "/[^", "/[^.-.",
	"[:alnum:]", "0-9A-Za-z", "[:alpha:]", "A-Za-z", "[:blank:]", " \t", "[:cntrl:]", "\x01-\x1f\x7f",
	"[:digit:]", "0-9", "[:graph:]", `\!-~`, "[:lower:]", "a-z", "[:print:]", " -~",
	"[:punct:]", "\\!-.:-@[-`{-~", "[:space:]", " \t-\r", "[:upper:]", "A-Z", "[:xdigit:]", "0-9A-Fa-f",
)

// Pattern returns a wild Path as package doublestar takes it.
func (out Output) Pattern() string { return posix.Replace(path.Clean(out.Path)[1:]) }

// Prefix returns what to remove from the paths that match.
func (out Output) Prefix() string {
	clean := path.Clean(out.PathPrefix)
	if strings.HasSuffix(out.PathPrefix, "/") && clean != "/" {
		return clean + "/"
	}
	return clean
}

// Dir returns the directory that executors must be able to write to.
func (out Output) Dir() string {
	switch p := path.Clean(out.Path); {
	case out.Wild():
		return path.Dir(p[:strings.IndexAny(p+"*", `*?[{\`)])
	case out.Type == Directory:
		return p
	default:
		return path.Dir(p)
	}
}

// Resources is what a task needs of its host.
type Resources struct {
	CPUCores                int               `json:"cpu_cores,omitempty"`
	Preemptible             bool              `json:"preemptible,omitempty"`
	RAMGB                   float64           `json:"ram_gb,omitempty"`
	DiskGB                  float64           `json:"disk_gb,omitempty"`
	Zones                   []string          `json:"zones,omitempty"`
	BackendParameters       map[string]string `json:"backend_parameters,omitempty"`
	BackendParametersStrict bool              `json:"backend_parameters_strict,omitempty"`
}

// Executor is one command in one image.
type Executor struct {
	Image       string            `json:"image"`
	Command     []string          `json:"command"`
	Workdir     string            `json:"workdir,omitempty"`
	Stdin       string            `json:"stdin,omitempty"`
	Stdout      string            `json:"stdout,omitempty"`
	Stderr      string            `json:"stderr,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	IgnoreError bool              `json:"ignore_error,omitempty"`
}

// Stored is the document of a task in the queue.
type Stored struct {
	Task  Task  `json:"task"`
	Rules Rules `json:"rules,omitzero"`
	// Warnings tell of what was left out of Task.
	Warnings []string `json:"warnings,omitempty"`
}

// Report is the document of an attempt.
type Report struct {
	Executors []ExecutorLog `json:"executors,omitempty"`
	Outputs   []OutputLog   `json:"outputs,omitempty"`
	// Directories holds the paths of the inputs and outputs that proved to be ones.
	Directories []string `json:"directories,omitempty"`
	Notes       []string `json:"notes,omitempty"`
}

// MaxTail is how much of a stream's end a log holds.
const MaxTail = 8 << 10

// ExecutorLog is how one executor ran. Stdout and Stderr are the streams' ends.
type ExecutorLog struct {
	StartTime time.Time `json:"start_time"`
	EndTime   time.Time `json:"end_time"`
	Stdout    string    `json:"stdout,omitempty"`
	Stderr    string    `json:"stderr,omitempty"`
	ExitCode  int       `json:"exit_code"`
}

// OutputLog is one file that was delivered.
type OutputLog struct {
	URL       string `json:"url"`
	Path      string `json:"path"`
	SizeBytes int64  `json:"size_bytes,string"`
}
