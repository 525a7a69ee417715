package jobscript

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/bsubargs"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// Job is what a script's lines ask for. Sizes keep the script's own words for
// bsub, so that they mean just what they would to bsub at any site.
type Job struct {
	// Request has no Command, and its Dir may be relative.
	task.Request
	// Array has elements if the script asks for one.
	Array bsubargs.Array
	// Done names the tasks that must succeed first, as line DoneLine does.
	Done     []bsubargs.Named
	DoneLine int
}

// Context is what a script is read against.
type Context struct {
	// Overridden lists the options that the command line gives too, such as -n.
	Overridden []string
	// HasArray is set if the command line gives the indexes.
	HasArray bool
	// Unit returns the bytes that a bare size stands for, or 0 if that is unknown.
	Unit func() int64
}

// Job works out what the script asks for. It may add to the script's notes.
func (s *Script) Job(c Context) (Job, error) {
	var job Job
	var faults textfile.Faults
	for _, d := range s.inForce(c.Overridden) {
		before := job
		err := job.apply(d, c)
		if err == nil {
			err = job.check()
		}
		if err != nil && !faults.Full() {
			faults.Add(d.line, err)
			job = before
		}
	}
	return job, faults.Err()
}

// sameAs gives the option of which another is a variant.
var sameAs = map[string]string{"-oo": "-o", "-eo": "-e"}

// repeatable lists the options that add up.
var repeatable = []string{"-R", "-a", "-f", "-data"}

// inForce returns the directives that neither the command line nor a later line replaces.
func (s *Script) inForce(overridden []string) (kept []directive) {
	kind := func(d directive) string { return cmp.Or(sameAs[d.Name], d.Name) }
	for _, d := range s.directives {
		if slices.Contains(overridden, kind(d)) {
			continue
		}
		i := slices.IndexFunc(kept, func(earlier directive) bool { return kind(earlier) == kind(d) })
		if i >= 0 && !slices.Contains(repeatable, d.Name) {
			if kept[i].Option != d.Option { // Versions of bsub differ in which they take.
				s.note("lines %d and %d both give %s, and the later one counts", kept[i].line, d.line, kind(d))
			}
			kept = slices.Delete(kept, i, i+1)
		}
		kept = append(kept, d)
	}
	return kept
}

// check refuses what the queue would, while the line at fault is still known.
func (j *Job) check() error {
	r := j.Request
	r.Command, r.Dir = task.Strings{"script"}, ""
	return r.Validate()
}

var (
	slotRange = lazy.Regexp(`^\s*(\d{1,9})\s*(,\s*\d{1,9}\s*)?$`)
	runLimit  = lazy.Regexp(`^(?:(\d{1,9}):)?(\d{1,9})(/\S+)?$`)
	gpuCount  = lazy.Regexp(`\bnum=(\d{1,9})`)
)

func (j *Job) apply(d directive, c Context) (err error) {
	switch d.Name {
	case "-J":
		return j.setName(d.Value, c)
	case "-q":
		if len(strings.Fields(d.Value)) == 1 {
			j.Queue = strings.TrimSpace(d.Value)
			return nil
		}
	case "-n":
		return j.setSlots(d)
	case "-nnodes":
		j.Spread = true
	case "-W":
		return j.setRunLimit(d)
	case "-M":
		if bsubargs.LimitBytes(d.Value, func() int64 { return 1 }) == 0 {
			return fmt.Errorf("-M %.40q is not a size, such as 4000 or 4GB", d.Value)
		}
		j.Memory = bsubargs.LimitBytes(d.Value, c.Unit)
	case "-gpu":
		j.GPUs = 1
		if match := gpuCount().FindStringSubmatch(d.Value); match != nil {
			j.GPUs = number(match[1])
		}
	case "-R":
		j.Resources = append(j.Resources, d.Value)
		return nil
	case "-P":
		j.Project = d.Value
		return nil
	case "-G":
		j.UserGroup = d.Value
		return nil
	case "-app":
		j.App = d.Value
		return nil
	case "-i", "-o", "-oo", "-e", "-eo", "-cwd":
		return j.setPath(d.Option)
	case "-w":
		return j.setDependency(d)
	case "-env":
		return j.setVariables(d.Value)
	case "-rn": // No task is ever run again by LSF.
		return nil
	}
	return j.pass(d.Option)
}

// pass gives an option to bsub as it stands.
func (j *Job) pass(o bsubargs.Option) error {
	j.BsubArgs = append(j.BsubArgs, bsubargs.Words(o)...)
	return o.Check()
}

// number reads what a pattern has matched as at most nine digits, or as nothing.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func (j *Job) setName(value string, c Context) (err error) {
	var list string
	if j.Name, list = bsubargs.CutArray(value); list != "" && !c.HasArray {
		j.Array, err = bsubargs.ParseArray(list)
	}
	return err
}

func (j *Job) setSlots(d directive) error {
	match := slotRange().FindStringSubmatch(d.Value)
	if match == nil || number(match[1]) == 0 {
		return fmt.Errorf("-n %.40q is not a number of slots, such as 4 or 4,8", d.Value)
	}
	isRange := match[2] != ""
	j.CPUs = number(match[1])
	j.Spread = j.Spread || j.CPUs > 1 || isRange
	if isRange {
		return j.pass(d.Option)
	}
	return nil
}

func (j *Job) setRunLimit(d directive) error {
	match := runLimit().FindStringSubmatch(d.Value)
	if match == nil || number(match[1])+number(match[2]) == 0 {
		return fmt.Errorf("-W %.40q is not a time as bsub takes it: minutes, or hours:minutes", d.Value)
	}
	j.TimeLimit = (task.Seconds(number(match[1]))*60 + task.Seconds(number(match[2]))) * 60
	if scaledByHost := match[3] != ""; scaledByHost {
		return j.pass(d.Option)
	}
	return nil
}

func (j *Job) setPath(o bsubargs.Option) error {
	dir := filepath.Dir(o.Value)
	if o.Name == "-cwd" {
		dir = o.Value
	}
	switch {
	case o.Value == "":
		return fmt.Errorf("%s needs a path", o.Name)
	case strings.Contains(dir, "$"):
		return fmt.Errorf("%s %.80q: no variable is expanded on a #BSUB line, by bsub or here; write the path out", o.Name, o.Value)
	case o.Name == "-cwd" && strings.Contains(dir, "%"):
		return fmt.Errorf("-cwd %.80q: a task's directory is fixed when it is queued; have the script make and enter its own", o.Value)
	}
	switch path := task.Text(o.Value); o.Name {
	case "-cwd":
		j.Dir = path
	case "-i":
		j.InputFile = path
	case "-o", "-oo":
		j.OutputFile, j.OverwriteOutput = path, o.Name == "-oo"
	default:
		j.ErrorFile, j.OverwriteError = path, o.Name == "-eo"
	}
	return nil
}

func (j *Job) setDependency(d directive) error {
	dependency, err := bsubargs.ParseDependency(d.Value)
	if err != nil {
		return fmt.Errorf("-w: %w", err)
	}
	if j.Done, j.DoneLine = dependency.Done, d.line; dependency.OnIDs != "" {
		return j.pass(bsubargs.With("-w", dependency.OnIDs))
	}
	return nil
}

// setVariables honours an -env that only adds, as "all, A=1" does.
func (j *Job) setVariables(list string) error {
	items := strings.Split(list, ",")
	addsOnly := strings.TrimSpace(items[0]) == "all"
	for _, item := range items[1:] {
		name, value, sets := strings.Cut(strings.TrimSpace(item), "=")
		addsOnly = addsOnly && sets && !strings.HasPrefix(name, "~")
		j.Env = append(j.Env, name+"="+strings.Trim(value, `'"`))
	}
	if !addsOnly {
		return errors.New(`-env: a task gets all of submit's variables, so only "all" and "all, NAME=VALUE" can be honoured`)
	}
	return nil
}
