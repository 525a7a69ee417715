package commands

import (
	"cmp"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// request lays what a line says over what the flags say. Lists add up.
func (o *submitOptions) request(line taskfile.Task) task.Request {
	r := o.Request
	r.Name, r.Queue, r.Image = cmp.Or(line.Name, r.Name), cmp.Or(line.Queue, r.Queue), cmp.Or(line.Image, r.Image)
	r.Tags, r.After = append(slices.Clip(r.Tags), line.Tags...), append(slices.Clip(r.After), line.After...)
	r.AfterAny, r.AfterTag = append(slices.Clip(r.AfterAny), line.AfterAny...), append(slices.Clip(r.AfterTag), line.AfterTag...)
	r.Limits = append(slices.Clip(r.Limits), line.Limits...)
	if line.MilliCPUs != nil {
		r.SetCPUs(*line.MilliCPUs)
	}
	r.GPUs = *cmp.Or(line.GPUs, &r.GPUs)
	r.Memory, r.Scratch = *cmp.Or(line.Memory, &r.Memory), *cmp.Or(line.Scratch, &r.Scratch)
	r.Retries, r.Priority = *cmp.Or(line.Retries, &r.Retries), *cmp.Or(line.Priority, &r.Priority)
	r.Preemptible = *cmp.Or(line.Preemptible, &r.Preemptible)
	if r.Pack = cmp.Or(line.Pack, r.Pack); line.Pack != nil && !*line.Pack {
		r.Workers = 0
	}
	if line.Time != nil {
		r.TimeLimit = task.SecondsOf(*line.Time)
	}
	for _, name := range slices.Sorted(maps.Keys(line.Env)) {
		r.Env = append(slices.Clip(r.Env), name+"="+line.Env[name])
	}
	r.Options, r.Files = withOptions(r.Options, line), withFiles(r.Files, line)

	dir := expandHome(line.Dir)
	if dir != "" && !filepath.IsAbs(dir) {
		dir = filepath.Join(o.dir, dir)
	}
	r.Dir = task.Text(cmp.Or(dir, o.namedDir))
	// An image that is a file here must be found from the task's directory too.
	r.Image = expandHome(r.Image)
	if strings.HasSuffix(r.Image, ".sif") && !strings.Contains(r.Image, "://") || strings.HasPrefix(r.Image, ".") {
		if path, err := filepath.Abs(r.Image); err == nil {
			r.Image = path
		}
	}
	if r.Command = line.Argv; line.Shell != "" {
		r.Command = o.shellCommand(line.Shell, r.Image != "" || o.inImage)
	}
	o.cautions.look(line, r, cmp.Or(dir, o.dir))
	return r
}

func withOptions(o task.Options, line taskfile.Task) task.Options {
	o.Project, o.UserGroup, o.App = cmp.Or(line.Project, o.Project), cmp.Or(line.UserGroup, o.UserGroup), cmp.Or(line.App, o.App)
	o.Resources, o.BsubArgs = append(slices.Clip(o.Resources), line.Resources...), append(slices.Clip(o.BsubArgs), line.BsubArgs...)
	o.PerHost = *cmp.Or(line.PerHost, &o.PerHost)
	return o
}

func withFiles(f task.Files, line taskfile.Task) task.Files {
	path := func(ofLine string, ofFlag task.Text) task.Text {
		return task.Text(expandHome(cmp.Or(ofLine, string(ofFlag))))
	}
	f.InputFile, f.OutputFile, f.ErrorFile = path(line.Input, f.InputFile), path(line.Output, f.OutputFile), path(line.Error, f.ErrorFile)
	if line.Overwrite != nil {
		f.OverwriteOutput, f.OverwriteError = *line.Overwrite, *line.Overwrite
	}
	return f
}

// expandHome reads ~ or ~USER at the start of a path as a shell does, for the
// paths that no shell has seen. Like a shell, it leaves an unknown user's alone.
func expandHome(path string) string {
	if !strings.HasPrefix(path, "~") {
		return path
	}
	name, _, _ := strings.Cut(path[1:], "/")
	home := ""
	if name == "" {
		home = os.Getenv("HOME")
	}
	if home == "" {
		lookup := user.Current
		if name != "" {
			lookup = func() (*user.User, error) { return user.Lookup(name) }
		}
		owner, err := lookup()
		if err != nil {
			return path
		}
		home = owner.HomeDir
	}
	return home + path[1+len(name):]
}
