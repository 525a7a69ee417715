package document

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// The limits of a task, beside those of the queue.
const (
	MaxSize      = 8 << 20 // Bytes of JSON.
	MaxContent   = 4 << 20 // Bytes of one inline input.
	MaxFiles     = 20_000  // Inputs, and outputs.
	MaxExecutors = 100
	MaxVolumes   = 100
	MaxValues    = 500_000 // Strings, numbers, lists and objects.
	MaxURL       = 16 << 10
	// MaxWord bounds an argument, and a variable with its name. Linux takes 128 KiB.
	MaxWord = 127 << 10
	// maxName is the longest name in a directory.
	maxName = 255
	// maxBraces bounds the pairs of braces in a pattern.
	maxBraces = 4
)

var variableName = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (t Task) fault() *task.Error {
	if len(t.Executors) == 0 {
		return invalid("executors", "a task needs at least one")
	}
	return cmp.Or(
		checkList("executors", t.Executors, checkExecutor),
		checkList("inputs", t.Inputs, checkInput),
		checkList("outputs", t.Outputs, checkOutput),
		checkList("volumes", t.Volumes, checkPath),
		checkInputPaths(t.Inputs),
	)
}

func checkList[T any](field string, items []T, check func(string, T) *task.Error) *task.Error {
	for i, item := range items {
		if err := check(Item(field, i), item); err != nil {
			return err
		}
	}
	return nil
}

func checkExecutor(field string, e Executor) *task.Error {
	switch {
	case e.Image == "":
		return invalid(field+".image", "is required")
	case len(e.Command) == 0 || e.Command[0] == "":
		return invalid(field+".command", "must name a program")
	case len(strings.Join(e.Command, " ")) >= task.MaxStrings/2:
		return invalid(field+".command", "must be under %d bytes in all; pass a script as an input", task.MaxStrings/2)
	case e.Stdin != "" && slices.Contains([]string{path.Clean(e.Stdout), path.Clean(e.Stderr)}, path.Clean(e.Stdin)):
		return invalid(field+".stdin", "is also written to, which would empty it")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		if !variableName().MatchString(name) {
			return invalid(Key(field+".env", name), "a name has only letters, digits and _, and no digit first")
		} else if err := checkWord(Key(field+".env", name), name+e.Env[name]); err != nil {
			return err
		}
	}
	optional := func(name, p string) *task.Error {
		if p == "" || name == ".workdir" && p == "/" {
			return nil
		}
		return checkPath(field+name, p)
	}
	return cmp.Or(
		checkList(field+".command", e.Command, checkWord),
		optional(".workdir", e.Workdir), optional(".stdin", e.Stdin), optional(".stdout", e.Stdout), optional(".stderr", e.Stderr),
	)
}

// checkWord quotes nothing, since it may be a secret.
func checkWord(field, word string) *task.Error {
	if len(word) > MaxWord || strings.Contains(word, "\x00") {
		return invalid(field, "must be at most %d bytes long, with no NUL", MaxWord)
	}
	return nil
}

func checkInput(field string, in Input) *task.Error {
	switch {
	case !in.Inline():
		return cmp.Or(checkPath(field+".path", in.Path), checkURL(field, in.URL), checkType(field, in.Type))
	case len(*in.Content) > MaxContent:
		return invalid(field+".content", "must be at most %d bytes long; pass a larger file by url", MaxContent)
	case in.Type == Directory:
		return invalid(field+".type", "content makes a FILE")
	}
	return cmp.Or(checkPath(field+".path", in.Path), checkType(field, in.Type))
}

// checkInputPaths lets an input be repeated, as engines do, but not contradicted.
func checkInputPaths(inputs []Input) *task.Error {
	first := map[string]int{}
	for i, in := range inputs {
		j, taken := first[path.Clean(in.Path)]
		if !taken {
			first[path.Clean(in.Path)] = i
		} else if other := inputs[j]; !in.Inline() && !other.Inline() && in.URL != other.URL || in.Inline() && other.Inline() && *in.Content != *other.Content {
			return invalid(Item("inputs", i)+".path", "%s puts something else there", Item("inputs", j))
		}
	}
	return nil
}

func checkOutput(field string, out Output) *task.Error {
	if err := cmp.Or(checkPath(field+".path", out.Path), checkURL(field, out.URL), checkType(field, out.Type)); err != nil || !out.Wild() {
		return err
	}
	switch {
	case out.PathPrefix == "":
		return invalid(field+".path_prefix", "is required, since the path has wildcards")
	case !strings.HasPrefix(path.Clean(out.Path), out.Prefix()) || strings.ContainsAny(out.PathPrefix, "*?["):
		return invalid(field+".path_prefix", "the path must begin with it, before any wildcard")
	case !out.validPattern():
		return invalid(field+".path", "%.200q is not a pattern with closed brackets and at most four pairs of braces", out.Path)
	case out.Dir() == "/":
		return invalid(field+".path", "wildcards must lie in a directory below /")
	}
	return nil
}

func checkURL(field, url string) *task.Error {
	if url == "" {
		return invalid(field+".url", "is required")
	} else if len(url) > MaxURL {
		return invalid(field+".url", "must be at most %d bytes long", MaxURL)
	}
	return nil
}

func checkType(field, kind string) *task.Error {
	if kind != "" && kind != File && kind != Directory {
		return invalid(field+".type", "%.40q is neither %s nor %s", kind, File, Directory)
	}
	return nil
}

// checkPath checks a path in the container.
func checkPath(field, p string) *task.Error {
	names := strings.Split(p, "/")
	top, _, _ := strings.Cut(strings.TrimPrefix(path.Clean(p), "/"), "/")
	switch {
	case !path.IsAbs(p):
		return invalid(field, "%.200q must be an absolute path", p)
	case len(p) > task.MaxPath/2 || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxName }):
		return invalid(field, "must be at most %d bytes long, and %d between slashes", task.MaxPath/2, maxName)
	case strings.ContainsAny(p, "\x00\n\r"), slices.Contains(names, ".."):
		return invalid(field, `%.200q must hold no "..", line break or NUL`, p)
	case slices.Contains([]string{"", "dev", "proc", "sys"}, top):
		return invalid(field, "%.200q must lie below /, and not in /dev, /proc or /sys", p)
	}
	return nil
}
