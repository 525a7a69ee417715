package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// key says how to read one of a task's fields, from JSON and from plain text.
type key struct {
	fromJSON func(*Task, json.RawMessage) error
	// fromText adds to a list, and sets anything else.
	fromText func(*Task, string) error
}

// keys are named as submit's flags are.
var keys = map[string]key{
	"command":    {fromJSON: commandFromJSON},
	"env":        {envFromJSON, envFromText},
	"name":       single(func(t *Task) *string { return &t.Name }, label),
	"queue":      single(func(t *Task) *string { return &t.Queue }, label),
	"image":      single(func(t *Task) *string { return &t.Image }, trimmed),
	"project":    single(func(t *Task) *string { return &t.Project }, label),
	"user_group": single(func(t *Task) *string { return &t.UserGroup }, label),
	"app":        single(func(t *Task) *string { return &t.App }, label),
	"dir":        filePath(func(t *Task) *string { return &t.Dir }),
	"input":      filePath(func(t *Task) *string { return &t.Input }),
	"output":     filePath(func(t *Task) *string { return &t.Output }),
	"error":      filePath(func(t *Task) *string { return &t.Error }),
	"tags":       list(func(t *Task) *[]string { return &t.Tags }, label),
	"after":      list(func(t *Task) *[]string { return &t.After }, label),
	"limits":     list(func(t *Task) *[]string { return &t.Limits }, label),
	"after_any":  list(func(t *Task) *[]string { return &t.AfterAny }, label),
	"after_tag":  list(func(t *Task) *[]string { return &t.AfterTag }, label),
	"resources":  list(func(t *Task) *[]string { return &t.Resources }, trimmed),
	"bsub_args":  list(func(t *Task) *[]string { return &t.BsubArgs }, asItIs),
	"cpus":       scalar(func(t *Task) **int { return &t.MilliCPUs }, milliCPUs),
	"gpus":       scalar(func(t *Task) **int { return &t.GPUs }, whole),
	"per_host":   scalar(func(t *Task) **int { return &t.PerHost }, whole),
	"retries":    scalar(func(t *Task) **int { return &t.Retries }, whole),
	"priority":   scalar(func(t *Task) **int { return &t.Priority }, whole),
	"memory":     scalar(func(t *Task) **int64 { return &t.Memory }, units.ParseSize),
	"scratch":    scalar(func(t *Task) **int64 { return &t.Scratch }, units.ParseSize),
	"time":       scalar(func(t *Task) **time.Duration { return &t.Time }, units.ParseDuration),
	"pack":       scalar(func(t *Task) **bool { return &t.Pack }, truth),
	"overwrite":  scalar(func(t *Task) **bool { return &t.Overwrite }, truth),

	"preemptible": scalar(func(t *Task) **bool { return &t.Preemptible }, truth),
}

// wrKeys says what to write in place of those keys of wr that are not ours. None
// is taken as it stands, since each means something a little different there.
var wrKeys = map[string]string{
	"cmd":         `say "command"`,
	"cwd":         `say "dir", and the command runs in that very directory`,
	"cwd_matters": `leave it out: a command always runs in its "dir"`,
	"disk":        `say "scratch", with a unit`,
	"rep_grp":     `say "tags"`,
	"dep_grps":    `say "name", which tasks may share`,
	"deps":        `say "after", with the "name" of tasks in this file`,
	"limit_grps":  `say "limits", each as NAME=N`,
	"req_grp":     `leave it out: sizes are not learnt from other tasks`,
	"override":    `leave it out: the sizes that you give always count`,
}

// Set gives a key the value that a flag of the same name would have.
func (t *Task) Set(name, text string) error {
	if keys[name].fromText == nil {
		return unknownKey(name)
	}
	return keys[name].fromText(t, text)
}

func isKey(name string) bool { return keys[name].fromJSON != nil || wrKeys[name] != "" }

func unknownKey(name string) error {
	if advice := wrKeys[name]; advice != "" {
		return fmt.Errorf("%q is a key of wr; %s", name, advice)
	}
	known := slices.Sorted(maps.Keys(keys))
	lower := strings.ToLower(fmt.Sprintf("%.40s", strings.TrimSpace(name)))
	for _, k := range known {
		if len(lower) > 2 && strings.HasPrefix(k, lower) || levenshtein.ComputeDistance(k, lower) < 2 {
			return fmt.Errorf("unknown key %.40q; did you mean %q?", name, k)
		}
	}
	return fmt.Errorf("unknown key %.40q; the keys are %s", name, strings.Join(known, ", "))
}

// single is a key for one string.
func single(field func(*Task) *string, tidy func(string) string) key {
	fromText := func(t *Task, text string) error {
		*field(t) = tidy(text)
		return nil
	}
	return key{fromText: fromText, fromJSON: func(t *Task, value json.RawMessage) error {
		var text string
		if err := as(value, &text, "a string"); err != nil {
			return err
		}
		return fromText(t, text)
	}}
}

// filePath is a key for a file's name, which is not tidied: any text may be one.
func filePath(field func(*Task) *string) key {
	k := single(field, asItIs)
	asString := k.fromJSON
	k.fromJSON = func(t *Task, value json.RawMessage) error {
		if err := asString(t, value); err != nil {
			return err
		}
		switch text := *field(t); {
		case text != trimmed(text):
			return fmt.Errorf("%.80q starts or ends with white space; remove it", text)
		case strings.HasPrefix(text, "$"):
			return fmt.Errorf("no shell reads %.80q; write the path out, or start it with ~/", text)
		}
		return nil
	}
	return k
}

// list is a key for one string or several.
func list(field func(*Task) *[]string, tidy func(string) string) key {
	fromText := func(t *Task, text string) error {
		*field(t) = append(*field(t), tidy(text))
		return nil
	}
	return key{fromText: fromText, fromJSON: func(t *Task, value json.RawMessage) error {
		if value[0] == '"' {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		texts, err := stringList(value, "a string or a list of strings")
		for _, text := range texts {
			err = errors.Join(err, fromText(t, text))
		}
		return err
	}}
}

// scalar is a key whose value may be quoted or not, as tables are exported both ways.
func scalar[T any](field func(*Task) **T, parse func(string) (T, error)) key {
	fromText := func(t *Task, text string) error {
		parsed, err := parse(trimmed(text))
		*field(t) = &parsed
		return err
	}
	return key{fromText: fromText, fromJSON: func(t *Task, value json.RawMessage) error {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		return fromText(t, text)
	}}
}

func commandFromJSON(t *Task, value json.RawMessage) (err error) {
	if value[0] == '[' {
		t.Argv, err = stringList(value, "a list of strings")
		return err
	}
	return as(value, &t.Shell, "a shell command or a list of strings")
}

func envFromJSON(t *Task, value json.RawMessage) error {
	const want = "an object of strings"
	if value[0] != '{' {
		return errors.New("must be " + want)
	}
	_, err := eachMember(string(value), func(name string, value json.RawMessage) error {
		var text string
		if value[0] != '"' || as(value, &text, want) != nil {
			return errors.New("must be " + want)
		}
		if strings.Contains(name, "=") {
			return errors.New("a variable's name holds =")
		}
		return envFromText(t, trimmed(name)+"="+text)
	})
	return err
}

func envFromText(t *Task, pair string) error {
	if t.Env == nil {
		t.Env = map[string]string{}
	}
	name, value, found := strings.Cut(pair, "=")
	if !found {
		return errors.New("must be NAME=VALUE")
	}
	t.Env[name] = value
	return nil
}

var decimal = lazy.Regexp(`^[-+]?\d+(?:\.0|(?:\.\d+)?[eE]\+?\d+)?$`)

func asItIs(text string) string { return text }

// trimmed drops white space at both ends, the invisible kinds too.
func trimmed(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' })
}

// label tidies a name, so that typing it as it looks will find it.
func label(text string) string { return strings.ReplaceAll(trimmed(text), nbsp, " ") }

// whole also takes 4.0 and 4E+00, as pandas and spreadsheets may write an integer.
// It does not take 4.000, which may be four thousand.
func whole(text string) (int, error) {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !decimal().MatchString(text) || n != math.Trunc(n) || math.Abs(n) > math.MaxInt32 {
		return 0, fmt.Errorf("%.40q is not a whole number", text)
	}
	return int(n), nil
}

func milliCPUs(text string) (int, error) { return units.ParseCPUs(text, whole) }

func truth(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%.40q is neither true nor false", text)
	}
	return value, nil
}
