package commands

import (
	"strconv"

	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// addOptionFlags adds the flags for a task's own LSF options and files. Where
// there is no LSF they are hidden, and the task is refused by the option's name.
func (o *submitOptions) addOptionFlags(all *pflag.FlagSet) {
	f := lsfFlags(&o.Options)
	f.StringVarP((*string)(&o.InputFile), "input", "i", "", "read standard input from `FILE`")
	f.StringVarP((*string)(&o.OutputFile), "output", "o", "", "add the output to `FILE`, in which %J is the job's id and %I the index")
	f.StringVar((*string)(&o.ErrorFile), "error", "", "add standard error to this `FILE` instead")
	f.BoolFunc("overwrite", "empty the output and error files first", func(text string) (err error) {
		o.OverwriteOutput, err = strconv.ParseBool(text)
		o.OverwriteError = o.OverwriteOutput
		return err
	})
	f.VisitAll(func(flag *pflag.Flag) { flag.Hidden = o.inImage })
	all.AddFlagSet(f)
}

func lsfFlags(o *task.Options) *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.SortFlags = false
	f.StringVarP(&o.Project, "project", "P", "", "the LSF `PROJECT` to charge")
	f.StringVarP(&o.UserGroup, "user-group", "G", "", "the LSF user `GROUP`")
	f.StringVar(&o.App, "app", "", "the LSF application `PROFILE`")
	f.StringArrayVarP(&o.Resources, "resources", "R", nil, "a resource `REQUIREMENT`, as in 'rusage[matlab=1]' (repeatable)")
	f.IntVar(&o.PerHost, "per-host", 0, "use several hosts, with this `NUMBER` of the CPUs on each")
	f.StringArrayVar(&o.BsubArgs, "bsub-arg", nil, "one more `WORD` for bsub (repeatable)")
	return f
}
