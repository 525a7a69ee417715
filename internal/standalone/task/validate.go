package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// The limits of a request.
const (
	MaxBatch       = 1_000_000 // Tasks in a batch.
	MaxBatchSize   = 512 << 20 // Bytes of a batch as JSON.
	MaxRequestSize = 32 << 20  // Bytes of one task as JSON.
	MaxLinks       = 2_000_000 // Dependencies in a batch, with names resolved.
	MaxStrings     = 2 << 20   // Bytes of a command, or of an environment.
	MaxDocument    = 16 << 20
	MaxLabel       = 1024 // Bytes of a name, tag, queue, image or key.
	MaxPath        = 4096
	MaxTags        = 100
	MaxPriority    = 1000
	MaxRetries     = 100
	MaxCount       = 1 << 20 // CPUs or GPUs.
	MaxBytes       = 1 << 50 // Memory or scratch.
	MaxTimeLimit   = 10 * 366 * 24 * 3600
	DefaultPage    = 100
	MaxPage        = 1000
)

// Validate returns an [*Error] for the batch's first fault.
func (b Batch) Validate() error {
	return b.Check(b.Requests(), func(int, Request) error { return nil })
}

// fault leaves out the batch's tasks.
func (b Batch) fault() *Error {
	if b.Prune && b.Run == "" {
		return Errorf(Invalid, "prune", "is only for a run")
	}
	return cmp.Or(checkLabel("key", b.Key), checkLabel("run", b.Run), checkDir(b.Dir), checkEnv(b.Env), checkEnv(b.CommonEnv), checkOnDone(b.OnDone), b.Common.fault())
}

// Validate returns an [*Error] for the request's first fault.
func (r Request) Validate() error {
	if err := r.fault(); err != nil {
		return err
	}
	return nil
}

func (r Request) fault() *Error {
	switch {
	case len(r.Command) == 0 || r.Command[0] == "":
		return Errorf(Invalid, "command", "must name a program")
	case len(r.Document) > MaxDocument, r.Document != nil && !json.Valid(r.Document):
		return Errorf(Invalid, "document", "must be JSON of at most %d bytes", MaxDocument)
	case len(r.Tags) > MaxTags:
		return Errorf(Invalid, "tags", "a task has at most %d tags", MaxTags)
	case strings.ContainsFunc(r.Queue, unicode.IsSpace), strings.HasPrefix(r.Queue, "-"):
		return Errorf(Invalid, "queue", "%q is not the name of a queue", r.Queue)
	case CheckImage(r.Image) != nil:
		return Errorf(Invalid, "image", "%v", CheckImage(r.Image))
	case strings.HasPrefix(r.Image, "-"):
		return Errorf(Invalid, "image", "%q is not the name of an image", r.Image)
	}
	return cmp.Or(
		checkStrings("command", r.Command), checkDir(r.Dir), checkEnv(r.Env),
		checkLabel("name", r.Name), checkLabel("queue", r.Queue), checkLabel("image", r.Image),
		checkLabels("tags", r.Tags), checkLabels("after", r.After), checkLimits(r.Limits),
		checkLabels("after_any", r.AfterAny), checkLabels("after_tag", r.AfterTag),
		checkRange("cpus", r.CPUs, 0, MaxCount), r.checkMilliCPUs(), checkRange("gpus", r.GPUs, 0, MaxCount),
		checkRange("memory", r.Memory, 0, MaxBytes), checkRange("scratch", r.Scratch, 0, MaxBytes),
		checkRange("time_limit", r.TimeLimit, 0, MaxTimeLimit),
		checkRange("priority", r.Priority, -MaxPriority, MaxPriority),
		checkRange("retries", r.Retries, 0, MaxRetries),
		checkRange("index", r.Index, 0, MaxIndex), r.Options.fault(r.CPUs), r.Files.fault(), r.packFault(),
	)
}

// Validate returns an [*Error] for the selection's first fault.
func (s Selection) Validate() error {
	for _, state := range s.States {
		if !slices.Contains(States(), state) && state != Retired {
			return Errorf(Invalid, "state", "%q is not one of %v", state, States())
		}
	}
	if len(s.Tags)+len(s.TagKeys) > MaxTags {
		return Errorf(Invalid, "tag", "a selection has at most %d tags", MaxTags)
	}
	if err := cmp.Or(checkLabels("id", s.IDs), checkLabels("tag", s.Tags), checkLabel("run", s.Run),
		checkLabel("name", s.Name), checkLabel("name_prefix", s.NamePrefix)); err != nil {
		return err
	}
	return nil
}

// Validate returns an [*Error] for the retry's first fault.
func (r Retry) Validate() error {
	return cmp.Or(r.validate(), r.Selection.Validate())
}

func checkRange[N ~int | ~int64](field string, n, least, most N) *Error {
	if n < least || n > most {
		return Errorf(Invalid, field, "must be from %d to %d, not %d", least, most, n)
	}
	return nil
}

func checkLabel(field, s string) *Error {
	if len(s) > MaxLabel {
		return Errorf(Invalid, field, "must be at most %d bytes long", MaxLabel)
	}
	if !utf8.ValidString(s) {
		return Errorf(Invalid, field, `%q must be UTF-8 text; if it comes from a file, save that as UTF-8, which for a sheet is "CSV UTF-8"`, s)
	}
	if strings.ContainsFunc(s, unicode.IsControl) {
		return Errorf(Invalid, field, "%q must be UTF-8 text without control characters", s)
	}
	return nil
}

func checkLabels(field string, labels []string) *Error {
	for _, s := range labels {
		if s == "" {
			return Errorf(Invalid, field, "must not be empty")
		}
		if err := checkLabel(field, s); err != nil {
			return err
		}
	}
	return nil
}

func checkDir(dir Text) *Error {
	if dir != "" && (dir[0] != '/' || len(dir) > MaxPath || strings.Contains(string(dir), "\x00")) {
		return Errorf(Invalid, "dir", "must be an absolute path of at most %d bytes", MaxPath)
	}
	return nil
}

// checkEnv quotes nothing, since an environment holds secrets.
func checkEnv(env Strings) *Error {
	for i, pair := range env {
		if strings.IndexByte(pair, '=') < 1 {
			return Errorf(Invalid, "env", "entry %d is not NAME=value", i+1)
		}
	}
	return checkStrings("env", env)
}

func checkStrings(field string, list Strings) *Error {
	size := 0
	for i, s := range list {
		if strings.Contains(s, "\x00") {
			return Errorf(Invalid, field, "entry %d holds a NUL byte, which no program can be given", i+1)
		}
		size += len(s) + 1
	}
	if size > MaxStrings {
		return Errorf(Invalid, field, "must be at most %d bytes in all, not %d", MaxStrings, size)
	}
	return nil
}

var imageWithPassword = lazy.Regexp(`^(\w+://)?[^/@]*:[^/@]*@[^/]*/`)

// CheckImage refuses, without repeating it, a name that holds a password. An
// image's name is shown in lists, logs and errors.
func CheckImage(image string) error {
	if imageWithPassword().MatchString(image) {
		return errors.New("an image's name is shown to others, so it must hold no password; log in to the registry instead")
	}
	return nil
}
