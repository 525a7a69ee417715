package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// draft is a batch, and where its tasks came from.
type draft struct {
	task.Batch
	// file is empty for a command given as arguments.
	file  string
	lines []taskfile.Task
}

// draft makes the batch that the flags, the arguments and this process's
// directory and environment describe.
func (o *submitOptions) draft(cmd *cobra.Command, args []string) (d draft, err error) {
	dash, file := cmd.ArgsLenAtDash(), o.file
	if file == "" && dash < 0 && slices.Equal(args, []string{"-"}) {
		file, args = "-", nil
	}
	switch {
	case file != "" && len(args) > 0:
		return d, errors.New("give either --file or a command, not both")
	case file != "":
		d.file, d.lines, err = readTasks(file, cmd.InOrStdin())
	case len(args) == 0:
		return d, errors.New("nothing to submit: give a command after --, or --file FILE")
	case dash != 0:
		return d, missingDashes(args)
	case len(args) == 1 && isShellLine(args[0]):
		d.lines = []taskfile.Task{{Shell: args[0]}}
	default:
		d.lines = []taskfile.Task{{Argv: args}}
	}
	if err != nil {
		return d, err
	}

	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return d, fmt.Errorf("cannot tell the working directory: %w", err)
	}
	d.Dir = task.Text(dir)
	d.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.IndexByte(pair, '=') < 1 })
	for i, name := range o.Env {
		if !strings.Contains(name, "=") {
			value, ok := os.LookupEnv(name)
			if !ok {
				return d, fmt.Errorf("--env %s: that variable is not set; say NAME=VALUE", terminal.Harmless(name))
			}
			o.Env[i] = name + "=" + value
		}
	}
	d.Tasks = make([]task.Request, len(d.lines))
	for i, line := range d.lines {
		d.Tasks[i] = o.request(line, dir)
	}
	return d, nil
}

func readTasks(path string, stdin io.Reader) (name string, tasks []taskfile.Task, err error) {
	name = "standard input"
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return "", nil, fmt.Errorf("cannot read tasks: %w", err)
		}
		defer func() { _ = f.Close() }()
		name, stdin = path, f
	}
	switch tasks, err = taskfile.Read(stdin); {
	case err != nil:
		return "", nil, badFile(name, err)
	case len(tasks) == 0:
		return "", nil, fmt.Errorf("%s holds no tasks", name)
	}
	return name, tasks, nil
}

func badFile(name string, err error) error {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = "\n  " + terminal.Harmless(line)
	}
	return fmt.Errorf("nothing was queued from %s:%s", name, strings.Join(lines, ""))
}

// isShellLine reports whether a lone argument was quoted for a shell, as
// bsub's users do, rather than being the name of a program.
func isShellLine(arg string) bool {
	if !strings.ContainsAny(arg, " \t\n|&;<>$`") {
		return false
	}
	_, err := os.Stat(arg)
	return err != nil
}

var hostShell = sync.OnceValue(func() string {
	if _, err := exec.LookPath("bash"); err != nil {
		return "sh"
	}
	return "bash"
})

// request lays what a line says over what the flags say. Lists add up.
func (o *submitOptions) request(line taskfile.Task, dir string) task.Request {
	r := o.Request
	r.Name, r.Queue, r.Image = cmp.Or(line.Name, r.Name), cmp.Or(line.Queue, r.Queue), cmp.Or(line.Image, r.Image)
	r.Tags, r.After = append(slices.Clip(r.Tags), line.Tags...), append(slices.Clip(r.After), line.After...)
	r.CPUs, r.GPUs = *cmp.Or(line.CPUs, &r.CPUs), *cmp.Or(line.GPUs, &r.GPUs)
	r.Memory, r.Scratch = *cmp.Or(line.Memory, &r.Memory), *cmp.Or(line.Scratch, &r.Scratch)
	r.Retries, r.Priority = *cmp.Or(line.Retries, &r.Retries), *cmp.Or(line.Priority, &r.Priority)
	if line.Time != nil {
		r.TimeLimit = task.SecondsOf(*line.Time)
	}
	for _, name := range slices.Sorted(maps.Keys(line.Env)) {
		r.Env = append(slices.Clip(r.Env), name+"="+line.Env[name])
	}
	if r.Dir = task.Text(line.Dir); line.Dir != "" && !filepath.IsAbs(line.Dir) {
		r.Dir = task.Text(filepath.Join(dir, line.Dir))
	}
	// An image that is a file here must be found from the task's directory too.
	if strings.HasSuffix(r.Image, ".sif") && !strings.Contains(r.Image, "://") || strings.HasPrefix(r.Image, ".") {
		if path, err := filepath.Abs(r.Image); err == nil {
			r.Image = path
		}
	}
	if r.Command = line.Argv; line.Shell != "" {
		shell := strings.Fields(o.shell)
		if len(shell) == 0 && (r.Image != "" || o.inImage) {
			shell = []string{"sh"}
		} else if len(shell) == 0 {
			shell = []string{hostShell()}
		}
		r.Command = append(shell, "-c", line.Shell)
	}
	return r
}

// blame words the queue's refusal by the line and the flag or key at fault.
func (d draft) blame(err error) error {
	refusal, ok := errors.AsType[*task.Error](err)
	if !ok || refusal.Task == nil || *refusal.Task >= len(d.lines) {
		return fmt.Errorf("nothing was queued: %w", err)
	}
	text := refusal.Message
	if refusal.Field != "" {
		text = strings.TrimSuffix(refusal.Field, "_limit") + ": " + text
	}
	if d.file == "" {
		return errors.New("nothing was queued: " + terminal.Harmless(text))
	}
	return badFile(d.file, fmt.Errorf("line %d: %s", d.lines[*refusal.Task].Line, text))
}
