package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/jobscript"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/taskfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// unitTimeout bounds the question of the site's unit, which LSF may never answer.
const unitTimeout = 10 * time.Second

// flagOverrides gives the option of a #BSUB line that each flag replaces.
var flagOverrides = map[string]string{
	"queue": "-q", "cpus": "-n", "memory": "-M", "time": "-W", "gpus": "-gpu", "project": "-P", "user-group": "-G", "app": "-app",
	"resources": "-R", "input": "-i", "output": "-o", "error": "-e", "dir": "-cwd", "after": "-w",
}

// scriptSource is the job script that --script names, run with these arguments.
func (o *submitOptions) scriptSource(c *call, args []string, batch *task.Batch) (source, error) {
	flags, name := c.cmd.Flags(), inputName(o.script)
	if o.file != "" || o.each != "" {
		return source{}, errors.New("give only one of --script, --file and --each")
	} else if flags.Changed("shell") || flags.Changed("pipefail") {
		return source{}, errors.New("a script chooses its own shell and options: use a #! line, and set -o pipefail")
	}
	file, err := openInput(o.script, c.cmd.InOrStdin())
	if err != nil {
		return source{}, fmt.Errorf("cannot read the script: %w", err)
	}
	defer func() { _ = file.Close() }()
	script, err := jobscript.Read(file)
	if err != nil {
		return source{}, badFile(name, err)
	}
	job, err := script.Job(jobscript.Context{Overridden: o.overridden(flags), HasArray: o.array.given(), Unit: siteUnit(c.cmd.Context())})
	if err != nil {
		return source{}, badFile(name, err)
	}
	for _, note := range script.Notes {
		o.cautions.about(name)(note)
	}
	if o.array.given() {
		job.Array = o.array.Array
	}
	batch.Script, batch.CommonEnv = task.Text(script.Text), slices.Concat(job.Env, batch.CommonEnv)
	o.underlay(job.Request, flags)
	r := o.request(taskfile.Task{Dir: string(job.Dir)})
	r.Command = append(task.Strings{filepath.Base(name)}, args...)

	waits, err := o.resolve(c, job)
	if err != nil {
		return source{}, badFile(name, fmt.Errorf("line %d: -w: %w", job.DoneLine, err))
	}
	r.After = append(r.After, waits.all...)
	return source{file: name, entries: waits.inPairs(elements(r, job.Array, batch))}, nil
}

// overridden lists the options of bsub that the command line gives.
func (o *submitOptions) overridden(flags *pflag.FlagSet) (names []string) {
	for flag, name := range flagOverrides {
		if flags.Changed(flag) {
			names = append(names, name)
		}
	}
	own, _ := bsubargs.Parse(o.BsubArgs) // A fault in them is told with the task's other faults.
	for _, option := range own {
		names = append(names, option.Name)
	}
	return names
}

// underlay fills in what the flags leave out from what a script asks for.
func (o *submitOptions) underlay(s task.Request, flags *pflag.FlagSet) {
	o.Name, o.Queue = cmp.Or(o.Name, s.Name), cmp.Or(o.Queue, s.Queue)
	o.CPUs, o.GPUs, o.Spread = cmp.Or(o.CPUs, s.CPUs), cmp.Or(o.GPUs, s.GPUs), s.Spread
	if o.CPUs > 1 && !o.inImage { // A script's slots may lie on several hosts, whoever counts them.
		o.Spread = true
	}
	o.Memory, o.TimeLimit = cmp.Or(o.Memory, s.Memory), cmp.Or(o.TimeLimit, s.TimeLimit)
	o.Project, o.UserGroup, o.App = cmp.Or(o.Project, s.Project), cmp.Or(o.UserGroup, s.UserGroup), cmp.Or(o.App, s.App)
	o.InputFile, o.OutputFile, o.ErrorFile = cmp.Or(o.InputFile, s.InputFile), cmp.Or(o.OutputFile, s.OutputFile), cmp.Or(o.ErrorFile, s.ErrorFile)
	if !flags.Changed("overwrite") {
		o.OverwriteOutput, o.OverwriteError = s.OverwriteOutput, s.OverwriteError
	}
	requirements := task.Options{Resources: s.Resources}.Bsub()
	for flag, resource := range map[string]string{"memory": "mem", "scratch": "tmp", "gpus": "ngpus_physical"} {
		if flags.Changed(flag) {
			requirements = bsubargs.WithoutUsage(requirements, resource)
		}
	}
	o.Resources, o.BsubArgs = append(bsubargs.Requirements(requirements), o.Resources...), slices.Concat(s.BsubArgs, o.BsubArgs)
}

// siteUnit returns a function that asks, once, what a bare size stands for.
func siteUnit(ctx context.Context) func() int64 {
	return sync.OnceValue(func() int64 {
		ctx, cancel := context.WithTimeout(ctx, unitTimeout)
		defer cancel()
		return lsf.SizeUnit(ctx, lsf.Options{})
	})
}
