package tes

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/node/apptainer"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/storage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/shell"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// scriptVariable carries a script, since inline content may be secret.
const scriptVariable = "TES_STAGING"

//go:embed stage.sh
var functions string

// fit adapts a request to a back end that runs its command in its image,
// with no runner. If the task has files, the image's shell stages them.
func (b byShell) fit(r *task.Request, t document.Task) error {
	s, e := script{byShell: b}, t.Executors[0]
	r.Image = strings.TrimPrefix(e.Image, "docker://")
	switch {
	case len(t.Executors) > 1:
		s.refuse("executors", "a task has only one executor")
	case e.IgnoreError:
		s.refuse("executors[0].ignore_error", "an executor's failure cannot be ignored")
	case apptainer.IsLocal(r.Image) || strings.Contains(r.Image, "://"):
		s.refuse("executors[0].image", "an image must be in a registry, with a name such as ubuntu:24.04")
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		r.Env = append(r.Env, name+"="+e.Env[name])
	}
	s.prepare(t)
	if len(s.lines) == 0 {
		return s.err
	}
	s.execute(e)
	s.deliver(t.Outputs)
	text := "unset " + scriptVariable + "\n" + functions + strings.Join(s.lines, "\n")
	if len(text) > document.MaxWord {
		s.refuse("inputs", "the paths and content of a task's files must fit a script of %d bytes; pass a directory instead", document.MaxWord)
	}
	r.Env = append(r.Env, scriptVariable+"="+text)
	r.Command = append([]string{"sh", "-c", `eval "$` + scriptVariable + `"`, "sh"}, e.Command...)
	return s.err
}

// script is a shell script in the making, with the first reason to refuse it.
type script struct {
	byShell
	lines []string
	err   error
}

func (s *script) refuse(field, format string, args ...any) {
	if s.err == nil {
		s.err = task.Errorf(task.Invalid, field, "on %s, %s", s.Scheduler, fmt.Sprintf(format, args...))
	}
}

// add appends a line, with a quoted word for each %s.
func (s *script) add(format string, words ...string) {
	var args []any
	for _, word := range words {
		args = append(args, shell.Quote(word))
	}
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

// step appends a command whose failure ends the task with a complaint.
func (s *script) step(complaint, format string, words ...string) {
	s.add(format+" || fail %s", append(words, complaint)...)
}

// own returns a path in the container. On a volume, tasks would overwrite each
// other's files, and outputs would appear before they are whole.
func (s *script) own(field, p string) string {
	p = path.Clean(p)
	for _, mount := range s.Mounts {
		if storage.Within(p, mount) || storage.Within(mount, p) {
			s.refuse(field, "a task's own files must lie apart from the volume at %s", mount)
		}
	}
	return p
}

// shared returns the path of a URL. This host need not have the volumes.
func (s *script) shared(field, url string) string {
	p, err := storage.Path(url)
	switch {
	case err != nil:
		s.refuse(field, "a url must be an absolute path, or file:// and one")
	case !storage.WithinAny(p, s.Mounts):
		s.refuse(field, "files are staged only on a shared volume, and the Job template mounts none that holds %.200q", p)
	case !storage.WithinAny(p, s.AllowedDirectories):
		s.refuse(field, "%.200q lies outside Standalone.TES.AllowedDirectories (%s)", p, strings.Join(s.AllowedDirectories, ", "))
	}
	return p
}

// prepare makes all that the executor is to find in place.
func (s *script) prepare(t document.Task) {
	mkdir := func(field, dir string) { s.step(field+": cannot make the directory "+dir, "mkdir -p %s", dir) }
	for i, volume := range t.Volumes {
		field := document.Item("volumes", i)
		mkdir(field, s.own(field, volume))
	}
	for i, in := range t.Inputs {
		field := document.Item("inputs", i)
		if !in.Inline() {
			from, to := s.shared(field+".url", in.URL), s.own(field+".path", in.Path)
			if in.Type == document.Directory {
				s.step(field+": "+from+" is not a directory", "[ -d %s ]", from)
			}
			// Tools compare the ages of a file and its index.
			s.step(field+": cannot bring "+from+" to "+to, "copy %s %s -p", from, to)
			continue
		}
		if strings.Contains(*in.Content, "\x00") {
			s.refuse(field+".content", "content can hold no NUL")
		}
		to := s.own(field+".path", in.Path)
		s.step(field+": cannot write "+to, "parent %s && printf %%s %s >%s && chmod +x %s", to, *in.Content, to, to)
	}
	for i, out := range t.Outputs {
		field := document.Item("outputs", i)
		if out.Wild() {
			s.refuse(field+".path", "an output can have no wildcards; name its directory")
		}
		mkdir(field, out.Dir())
	}
	e := t.Executors[0]
	for _, stream := range [][2]string{{"executors[0].stdout", e.Stdout}, {"executors[0].stderr", e.Stderr}} {
		if field, p := stream[0], stream[1]; p != "" {
			p = s.own(field, p)
			s.step(field+": cannot write "+p, "parent %s && true >%s", p, p)
		}
	}
	if e.Stdin != "" {
		s.step("executors[0].stdin: cannot read "+e.Stdin, "[ -r %s ]", e.Stdin)
	}
	if e.Workdir != "" {
		s.step("executors[0].workdir: cannot enter "+e.Workdir, "mkdir -p %s && cd %s", e.Workdir, e.Workdir)
	}
}

// execute runs the script's arguments. The log gets the end of each stream
// that goes to a file.
func (s *script) execute(e document.Executor) {
	line, files := `(exec "$@") <%s`, []string{cmp.Or(e.Stdin, "/dev/null")}
	if e.Stdout != "" {
		line, files = line+" >%s", append(files, e.Stdout)
	}
	if e.Stderr != "" && path.Clean(e.Stderr) == path.Clean(e.Stdout) {
		line += " 2>&1"
	} else if e.Stderr != "" {
		line, files = line+" 2>%s", append(files, e.Stderr)
	}
	s.add("pass_on_term; "+line+" & await", files...)
	for _, file := range files[1:] {
		s.add("tail -c 65536 %s", file)
	}
	s.add("[ $code = 0 ] || exit $code")
}

// deliver writes all outputs under hidden names, and only then renames them.
// Each attempt uses the same names, and so removes what a killed one has left.
func (s *script) deliver(outputs []document.Output) {
	hidden := ".partial-" + rand.Text()
	var drafts, finals []string
	for i, out := range outputs {
		field := document.Item("outputs", i) + ".url"
		to := s.shared(field, out.URL)
		if !storage.WithinAny(path.Dir(to), s.AllowedDirectories) || slices.Contains(s.Mounts, to) {
			s.refuse(field, "an output must lie below the top of its volume and of its allowed directory")
		}
		drafts, finals = append(drafts, path.Join(path.Dir(to), fmt.Sprint(hidden, "-", i))), append(finals, to)
	}
	s.add("discard() { rm -rf"+strings.Repeat(" %s", len(drafts))+"; }; discard; trap discard EXIT", drafts...)
	for i, out := range outputs {
		field := document.Item("outputs", i)
		from := s.own(field+".path", out.Path)
		s.step(field+": cannot copy "+from, "copy %s %s", from, drafts[i])
	}
	for i, to := range finals {
		s.step(document.Item("outputs", i)+": cannot write "+to, "place %s %s", drafts[i], to)
	}
}
