package commands

import (
	"cmp"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

var hostShell = sync.OnceValue(func() string {
	if _, err := exec.LookPath("bash"); err != nil {
		return "sh"
	}
	return "bash"
})

// request lays what a line says over what the flags say. Lists add up.
func (o *submitOptions) request(line taskfile.Task) task.Request {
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
		r.Dir = task.Text(filepath.Join(o.dir, line.Dir))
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
