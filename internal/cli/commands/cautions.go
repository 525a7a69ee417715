package commands

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	// maxInspected is how many of a batch's tasks have their scripts opened, which
	// is slow on a shared file system.
	maxInspected = 1000
	// scriptHead is how many bytes of a script are searched for directives.
	scriptHead = 64 << 10
)

// cautions collects what a user may not expect of tasks that are queued all the
// same. Each kind is said once, however many tasks it holds for.
type cautions struct {
	texts  []string
	parser shellparse.Parser
	seen   int
	// opened holds the paths that turned out to be no job script.
	opened map[string]bool

	knowsOfPipelines, knowsOfDirectives, knowsOfBackground, knowsOfArrays bool
}

func (c *cautions) add(format string, args ...any) {
	c.texts = append(c.texts, fmt.Sprintf(format, args...))
}

// about returns a function that adds the notes on a file.
func (c *cautions) about(file string) func(string) {
	return func(note string) { c.add("%s: %s.", file, note) }
}

func (c *cautions) say(call *call) {
	for _, text := range c.texts {
		call.note("Note: %s", terminal.Harmless(text))
	}
}

// look examines the request that was made from line, and that will run in dir.
func (c *cautions) look(line taskfile.Task, r task.Request, dir string) {
	c.lookForPipeline(line, r)
	c.lookForArray(r.Name)
	if c.seen++; c.seen <= maxInspected {
		c.inspect(line, dir)
	}
	c.lookForUnawaited(line)
}

func (c *cautions) lookForArray(name string) {
	if !c.knowsOfArrays && namesArray(name) {
		c.knowsOfArrays = true
		c.add("the name %.60q makes one task and no array; for an array, submit its command alone with --array.", name)
	}
}

// inspect looks for work that is left behind, and for #BSUB lines that will not count.
func (c *cautions) inspect(line taskfile.Task, dir string) {
	scripts, background := shellparse.ScriptsOfArgv(line.Argv), shellparse.Detaches(line.Argv)
	if file, err := c.parser.Parse(line.Shell); err == nil && line.Shell != "" {
		scripts, background = shellparse.Scripts(file), shellparse.LeavesWorkBehind(file)
	}
	if background && !c.knowsOfBackground {
		c.knowsOfBackground = true
		c.add("%v", taskfile.ErrBackground)
	}
	if i := shellparse.CommandArgument(line.Argv); !c.knowsOfDirectives && (taskfile.BsubDirective().MatchString(line.Shell) || i >= 0 && taskfile.BsubDirective().MatchString(line.Argv[i])) {
		c.knowsOfDirectives = true
		c.add("the #BSUB lines in the command will not count; for them to count, use: submit --script FILE")
	}
	for _, name := range scripts {
		if !c.knowsOfDirectives && c.isJobScript(name, dir) {
			c.knowsOfDirectives = true
			c.add("the #BSUB lines in %s will not count; for them to count, use: submit --script %[1]s", terminal.ShellLine([]string{name}))
		}
	}
}

func (c *cautions) lookForPipeline(line taskfile.Task, r task.Request) {
	if c.knowsOfPipelines {
		return
	}
	command, remedy := line.Shell, "to make it count, add --pipefail"
	if i := shellparse.CommandArgument(line.Argv); i >= 0 {
		command, remedy = line.Argv[i], "to make it count in a shell that you name yourself, give that shell -o pipefail"
	}
	handlesIt := func(arg string) bool { return strings.Contains(arg, "pipefail") || strings.Contains(arg, "PIPESTATUS") }
	if !strings.Contains(command, "|") || slices.ContainsFunc(r.Command, handlesIt) {
		return
	}
	if file, err := c.parser.Parse(command); err == nil && shellparse.HasPipeline(file) {
		c.knowsOfPipelines = true
		c.add("only a pipeline's last command decides whether its task succeeds, so a failure earlier in it will not count; %s.", remedy)
	}
}

// isJobScript looks for a file with #BSUB lines where a shell would look for a script.
func (c *cautions) isJobScript(name, dir string) bool {
	path := expandHome(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if c.opened[path] {
		return false
	}
	if c.opened == nil {
		c.opened = map[string]bool{}
	}
	c.opened[path] = true
	if hasDirectives(path) {
		return true
	}
	if strings.Contains(name, "/") {
		return false
	}
	path, err := exec.LookPath(name)
	return err == nil && hasDirectives(path)
}

// hasDirectives reports whether a path names a plain file with #BSUB lines.
func hasDirectives(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return startsWithDirectives(file)
}

// stdinHasDirectives reports whether standard input is a job script, as after
// "<job.sh". A pipe or a terminal is not looked at, and nothing is taken from a file.
func stdinHasDirectives(stdin io.Reader) bool {
	file, ok := stdin.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && startsWithDirectives(file)
}

func startsWithDirectives(file io.ReaderAt) bool {
	lines := textfile.NewReader(io.NewSectionReader(file, 0, scriptHead))
	for line, ok := lines.Next(); ok; line, ok = lines.Next() {
		if taskfile.BsubDirective().MatchString(line.Text) {
			return true
		}
	}
	return false
}
