package task

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
)

// The limits of a task's options, and of what a batch's tasks share.
const (
	MaxOptions   = 100     // Resource requirements, and words for bsub.
	MaxOption    = 4094    // Bytes of one of those, as in LSF.
	MaxScript    = 4 << 20 // Bytes of a job script.
	MaxIndex     = 1<<31 - 1
	maxUmaskBits = 0o777
)

// Options are what a task asks of LSF, on top of the site's settings.
type Options struct {
	// Project, UserGroup and App are bsub's -P, -G and -app.
	Project   string `json:"project,omitempty"`
	UserGroup string `json:"user_group,omitempty"`
	App       string `json:"app,omitempty"`
	// Resources holds requirements, each as bsub's -R takes it.
	Resources []string `json:"resources,omitempty"`
	// PerHost puts so many of the CPUs on each host. Memory, scratch and GPUs
	// are shared evenly among the hosts.
	PerHost int `json:"per_host,omitempty"`
	// Spread lets LSF put the CPUs on any hosts, as bsub does unless told otherwise.
	Spread bool `json:"spread,omitempty"`
	// BsubArgs are further words for bsub.
	BsubArgs []string `json:"bsub_args,omitempty"`
}

// Files are the user's own files for a task's streams. A path is relative to the
// task's directory. In it, %J stands for the job's id, %I for the task's
// index, and %% for a percent sign.
type Files struct {
	InputFile Text `json:"input_file,omitempty"`
	// OutputFile also gets standard error, unless there is an ErrorFile.
	OutputFile Text `json:"output_file,omitempty"`
	ErrorFile  Text `json:"error_file,omitempty"`
	// A file is added to, unless it is to be overwritten.
	OverwriteOutput bool `json:"overwrite_output,omitempty"`
	OverwriteError  bool `json:"overwrite_error,omitempty"`
}

// Common is what holds for all the tasks of a batch, beside their directory
// and environment.
type Common struct {
	// Umask is the submitter's. Without it, tasks have the service's.
	Umask *int `json:"umask,omitempty"`
	// Script is a job script, which every task runs. A task's Command is then
	// the script's name, for people to read, and its arguments.
	Script Text `json:"script,omitempty"`
	// AtOnce is how many of the tasks may be queued, submitted or running.
	AtOnce int `json:"at_once,omitempty"`
	// LastIndex and IndexStep describe the array that the tasks make up.
	LastIndex int `json:"last_index,omitempty"`
	IndexStep int `json:"index_step,omitempty"`
}

// FillPath replaces the codes in a path of [Files]. Any other percent sign stays.
func FillPath(path Text, jobID string, index int) string {
	return strings.NewReplacer("%%", "%", "%J", jobID, "%I", strconv.Itoa(index)).Replace(string(path))
}

// OutputPath returns the file that gets the output sent to a filled path. That is
// the path itself, unless it ends in a slash or is a directory: then, as with LSF,
// it is a file in there, named after the job and any index.
func OutputPath(path, jobID string, index int, suffix string, isDirectory func(string) bool) string {
	if path == "" || !strings.HasSuffix(path, "/") && !isDirectory(path) {
		return path
	} else if index > 0 {
		suffix = "." + strconv.Itoa(index) + suffix
	}
	return strings.TrimSuffix(path, "/") + "/" + jobID + suffix
}

// ArrayVariables returns what tells a task its place in an array, if it has one.
func ArrayVariables(index int, c Common) []string {
	if index == 0 {
		return nil
	}
	return []string{
		"LSB_JOBINDEX=" + strconv.Itoa(index),
		"LSB_JOBINDEX_END=" + strconv.Itoa(max(index, c.LastIndex)), "LSB_JOBINDEX_STEP=" + strconv.Itoa(max(c.IndexStep, 1)),
	}
}

// Bsub returns valid options as bsub takes them. A field wins over BsubArgs.
func (o Options) Bsub() []bsubargs.Option {
	options, _ := bsubargs.Parse(o.BsubArgs)
	for _, named := range []bsubargs.Option{bsubargs.With("-P", o.Project), bsubargs.With("-G", o.UserGroup), bsubargs.With("-app", o.App)} {
		if named.Value != "" {
			options = append(bsubargs.Without(options, named.Name), named)
		}
	}
	for _, requirement := range o.Resources {
		options = append(options, bsubargs.With("-R", requirement))
	}
	if o.PerHost > 0 {
		options = append(options, bsubargs.With("-R", "span[ptile="+strconv.Itoa(o.PerHost)+"]"))
	}
	return options
}

func (o Options) fault(cpus int) *Error {
	err := cmp.Or(
		checkLabel("project", o.Project), checkLabel("user_group", o.UserGroup), checkLabel("app", o.App),
		checkRange("per_host", o.PerHost, 0, MaxCount), checkWords("resources", o.Resources), checkWords("bsub_args", o.BsubArgs),
	)
	switch {
	case err != nil:
		return err
	case o.PerHost > max(cpus, 1):
		return Errorf(Invalid, "per_host", "is %d, but the task has only %d CPUs in all; give their whole number too", o.PerHost, max(cpus, 1))
	case slices.ContainsFunc(o.Resources, func(r string) bool { return strings.TrimSpace(r) == "" }):
		return Errorf(Invalid, "resources", "must not be empty")
	}
	options, bad := bsubargs.Parse(o.BsubArgs)
	for _, option := range options {
		bad = cmp.Or(bad, option.Check())
	}
	if bad != nil {
		return Errorf(Invalid, "bsub_args", "%v", bad)
	}
	return nil
}

func checkWords(field string, words []string) *Error {
	if len(words) > MaxOptions {
		return Errorf(Invalid, field, "a task has at most %d", MaxOptions)
	}
	for _, word := range words {
		if len(word) > MaxOption {
			return Errorf(Invalid, field, "each must be at most %d bytes long", MaxOption)
		}
		if !utf8.ValidString(word) || strings.ContainsFunc(word, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
			return Errorf(Invalid, field, "%.80q must be UTF-8 text without control characters", word)
		}
	}
	return nil
}

func (f Files) fault() *Error {
	return cmp.Or(checkPath("input_file", f.InputFile), checkPath("output_file", f.OutputFile), checkPath("error_file", f.ErrorFile))
}

func checkPath(field string, path Text) *Error {
	if len(path) > MaxPath || strings.Contains(string(path), "\x00") {
		return Errorf(Invalid, field, "must be a path of at most %d bytes, without a NUL", MaxPath)
	}
	return nil
}

func (c Common) fault() *Error {
	switch {
	case len(c.Script) > MaxScript:
		return Errorf(Invalid, "script", "must be at most %d bytes long", MaxScript)
	case c.Umask != nil && (*c.Umask < 0 || *c.Umask > maxUmaskBits):
		return Errorf(Invalid, "umask", "must be from 0 to %d (%#[1]o), not %d", maxUmaskBits, *c.Umask)
	}
	return cmp.Or(
		checkRange("at_once", c.AtOnce, 0, MaxIndex),
		checkRange("last_index", c.LastIndex, 0, MaxIndex), checkRange("index_step", c.IndexStep, 0, MaxIndex),
	)
}

// NeedsLSF refuses, by name, the first part of a request or of its batch that
// a back end with neither bsub nor a runner would drop in silence.
func NeedsLSF(r Request, c Common) *Error {
	for _, part := range []struct {
		field string
		given bool
	}{
		{"script", c.Script != ""}, {"workers", r.Workers > 0}, {"pack", r.Pack != nil && *r.Pack},
		{"project", r.Project != ""}, {"user_group", r.UserGroup != ""}, {"app", r.App != ""},
		{"resources", len(r.Resources) > 0}, {"per_host", r.PerHost > 0}, {"spread", r.Spread}, {"bsub_args", len(r.BsubArgs) > 0},
		{"input_file", r.InputFile != ""}, {"output_file", r.OutputFile != ""}, {"error_file", r.ErrorFile != ""},
	} {
		if part.given {
			return Errorf(Invalid, part.field, "needs LSF, and this queue's tasks run on Kubernetes")
		}
	}
	return nil
}
