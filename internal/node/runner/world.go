package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/jobenv"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// This file gives a command what its submitter's own bsub would have: the
// variables, the umask, the files for its streams, and its script.

// scriptFile is the kind of an attempt's file that holds its job script.
const scriptFile = "script"

// world is what was set up for a command, and must be undone after it.
type world struct {
	outlets []*outlet
	undo    []func()
}

// furnish completes an execution. Even after an error, the world must be closed.
func (w *world) furnish(a *Attempt, e *Execution) error {
	if e.Umask != nil {
		was := syscall.Umask(*e.Umask)
		w.undo = append(w.undo, func() { syscall.Umask(was) })
	}
	paths := pathsOf(e.Order, a.record.JobID)
	e.Environ = environ(e.Order, paths, a.inheritedEnv())
	if e.Document != nil {
		return nil // It names its own files, and its executor reads the ends of the logs back.
	}
	if e.Script != "" {
		e.ScriptPath = a.dir.File(a.record.Ref, scriptFile)
		w.undo = append(w.undo, func() { _ = os.Remove(e.ScriptPath) })
		if err := os.WriteFile(e.ScriptPath, []byte(e.Script), 0o700); err != nil {
			return fmt.Errorf("cannot write the job script: %w", err)
		}
		e.Command = slices.Concat(interpreter(string(e.Script)), []string{e.ScriptPath}, e.Command[1:])
	}
	if checkDir(string(e.Dir)) != nil {
		paths = filePaths{} // Making their directories would hide that. Exec reports it.
	}
	if paths.input != "" {
		input, err := os.Open(paths.input)
		if err != nil {
			return fmt.Errorf("cannot read the input file: %w", err)
		}
		e.Stdin, w.undo = input, append(w.undo, func() { _ = input.Close() })
	}
	stdout, err := w.connect(a.output, a.output.stdout, paths.output, e.OverwriteOutput)
	if err != nil {
		return err
	}
	stderr := stdout // One pipe for one file keeps the order of the two streams.
	if paths.output == "" || paths.errors != "" && paths.errors != paths.output {
		if stderr, err = w.connect(a.output, a.output.stderr, paths.errors, e.OverwriteError); err != nil {
			return err
		}
	}
	e.Stdout, e.Stderr = stdout, stderr
	return nil
}

// connect returns a pipe to a log, and to the user's file if there is a path.
func (w *world) connect(s *streams, log *os.File, path string, overwrite bool) (*os.File, error) {
	var to io.Writer = log
	if path != "" {
		flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
		if overwrite {
			flags |= os.O_TRUNC
		}
		_ = os.MkdirAll(filepath.Dir(path), 0o777) // Opening the file tells best what is wrong.
		file, err := os.OpenFile(path, flags, 0o666)
		if err != nil {
			return nil, fmt.Errorf("cannot write the output file: %w", err)
		}
		s.adopt(file)
		to = &copying{file: file, log: log}
	}
	o, err := newOutlet(to)
	if err != nil {
		return nil, fmt.Errorf("cannot take the command's output: %w", err)
	}
	w.outlets = append(w.outlets, o)
	return o.in, nil
}

// close returns an error if output was lost.
func (w *world) close() (err error) {
	for _, o := range w.outlets {
		o.finish()
	}
	for _, o := range w.outlets {
		err = cmp.Or(err, o.wait())
	}
	for _, undo := range w.undo {
		undo()
	}
	return err
}

func checkDir(dir string) error {
	_, err := os.Stat(dir + "/.")
	return errors.Unwrap(err)
}

// filePaths are the whole paths of a task's own files, where it has any.
type filePaths struct{ input, output, errors string }

func pathsOf(o Order, jobID string) filePaths {
	whole := func(pattern task.Text) string {
		path := task.FillPath(pattern, jobID, o.Index)
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return strings.TrimSuffix(string(o.Dir), "/") + "/" + path // Join would take .. back through a link.
	}
	output := func(pattern task.Text, suffix string) string {
		return task.OutputPath(whole(pattern), cmp.Or(jobID, o.Task), o.Index, suffix, func(path string) bool { return checkDir(path) == nil })
	}
	return filePaths{whole(o.InputFile), output(o.OutputFile, ".out"), output(o.ErrorFile, ".err")}
}

// inheritedEnv returns the submitter's variables with the job's on top, which
// are the same for all the tasks of a worker.
func (a *Attempt) inheritedEnv() []string {
	if a.inherited == nil {
		a.inherited = slices.Clip(jobenv.ForTask(a.Order.Captured, os.Environ()))
	}
	return a.inherited
}

// environ builds a command's environment, in which the last of a name wins.
// Where LSF describes the job that the service submitted, it describes the task.
func environ(o Order, paths filePaths, inherited []string) []string {
	dir := string(o.Dir)
	env := append(inherited,
		"PWD="+dir, "LS_EXECCWD="+dir, "LS_SUBCWD="+cmp.Or(jobenv.Get(o.Captured, "PWD"), dir),
		"LSF_DISPATCH_TASK="+o.Task, "LSF_DISPATCH_ATTEMPT="+strconv.Itoa(o.Attempt))
	for _, v := range [][2]string{{"LSB_JOBNAME", o.Name}, {"LSB_OUTPUTFILE", paths.output}, {"LSB_ERRORFILE", paths.errors}} {
		if v[1] != "" {
			env = append(env, v[0]+"="+v[1])
		}
	}
	return slices.Concat(env, task.ArrayVariables(o.Index, o.Common), o.Env)
}

// interpreter reads a #! line as Linux does, which spares the script from lying
// where programs may run. Without one, LSF uses the Bourne shell.
func interpreter(script string) []string {
	line, _, _ := strings.Cut(script, "\n")
	line, named := strings.CutPrefix(line, "#!")
	if line = strings.TrimSpace(line); !named || line == "" {
		return []string{"/bin/sh"}
	}
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return []string{line[:at], strings.TrimSpace(line[at:])}
	}
	return []string{line}
}
