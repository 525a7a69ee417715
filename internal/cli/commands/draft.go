package commands

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

// draft is a batch whose tasks have yet to be read from their source.
type draft struct {
	// Batch holds all but the tasks.
	task.Batch
	source source
	// lines holds the line of each task that has been read.
	lines []int32
	// files watches for output files that the tasks would share.
	files *jobFiles
	// whenRead is called once the source has been read without fault.
	whenRead func()
}

// draft makes the batch that the flags, the arguments and this process's
// directory and environment describe.
func (o *submitOptions) draft(c *call, args []string) (d *draft, err error) {
	if err := errors.Join(o.takeRowFlags(), o.choosePipefail(c), o.checkArray(), o.checkRun(c)); err != nil {
		return nil, err
	}
	dirGiven := o.dir != ""
	if o.dir, err = filepath.Abs(expandHome(o.dir)); err != nil {
		return nil, fmt.Errorf("cannot tell the working directory: %w", err)
	}
	if dirGiven && o.inImage {
		o.namedDir = o.dir
	}
	d = &draft{Batch: task.Batch{Dir: task.Text(o.dir), Run: o.runName, Prune: o.prune}}
	d.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.IndexByte(pair, '=') < 1 })
	if here, err := os.Getwd(); err == nil { // Only a shell keeps PWD true.
		d.Env = append(slices.DeleteFunc(d.Env, func(pair string) bool { return strings.HasPrefix(pair, "PWD=") }), "PWD="+here)
	}
	d.Umask, d.OnDone = new(umask()), task.Text(o.onDone)
	if o.onDone == "" && c.cmd.Flags().Changed("on-done") {
		return nil, errors.New("--on-done must not be empty")
	}
	for i, name := range o.Env {
		if !strings.Contains(name, "=") {
			value, ok := os.LookupEnv(name)
			if !ok {
				return nil, fmt.Errorf("--env %s: that variable is not set; say NAME=VALUE, or for bsub's -e, --error FILE", terminal.Harmless(name))
			}
			o.Env[i] = name + "=" + value
		}
	}
	d.CommonEnv, o.Env = o.Env, nil
	d.files = newJobFiles(o.dir, c.pack)
	d.whenRead = func() {
		if d.files.certain != nil {
			o.cautions.add("%v.", d.files.certain)
		}
		o.cautions.say(c)
	}
	d.source, err = o.source(c, args, &d.Batch)
	return d, err
}

// umask reads this process's, which takes setting it.
func umask() int {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return mask
}

// requests reads the source, which can be done once.
func (d *draft) requests() iter.Seq2[task.Request, error] {
	return func(yield func(task.Request, error) bool) {
		for e, err := range d.source.entries {
			if err == nil {
				err = d.files.look(len(d.lines), e.Request)
			}
			d.lines = append(d.lines, int32(e.line))
			if !yield(e.Request, err) || err != nil {
				return
			}
		}
		if len(d.lines) == 0 {
			yield(task.Request{}, fmt.Errorf("%s holds no tasks", d.source.file))
			return
		}
		d.whenRead()
	}
}

func badFile(name string, err error) error {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = "\n  " + terminal.Harmless(line)
	}
	return fmt.Errorf("nothing was queued from %s:%s", name, strings.Join(lines, ""))
}

// blame words the queue's refusal by the line and the flag or key at fault.
func (d *draft) blame(err error) error {
	refusal, ok := errors.AsType[*task.Error](err)
	if !ok {
		return err // The source has worded it.
	} else if refusal.Code == task.NotFound || refusal.Message == "there is no such field" {
		return fmt.Errorf("nothing was queued: %w; the running service is older than this command, so restart it", err)
	} else if refusal.Task == nil || *refusal.Task >= len(d.lines) {
		return fmt.Errorf("nothing was queued: %w", err)
	}
	text := refusal.Message
	if refusal.Field != "" {
		text = strings.TrimSuffix(strings.TrimSuffix(refusal.Field, "_limit"), "_file") + ": " + text
	}
	if line := d.lines[*refusal.Task]; line > 0 {
		return badFile(d.source.file, fmt.Errorf("line %d: %s", line, text))
	}
	return errors.New("nothing was queued: " + terminal.Harmless(text))
}
