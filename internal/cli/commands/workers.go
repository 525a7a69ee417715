package commands

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// A selection is worth packing if it has manyTasks, and most took less than shortTask.
const (
	manyTasks = 50
	shortTask = 30 * time.Second
)

// packFlag is a switch that stays nil unless it is given, so that the service's setting can count.
type packFlag struct{ pack **bool }

func (f packFlag) Type() string   { return "bool" }
func (f packFlag) String() string { return strconv.FormatBool(*f.pack != nil && **f.pack) }

func (f packFlag) Set(text string) error {
	pack, err := strconv.ParseBool(text)
	*f.pack = &pack
	return err
}

func (o *submitOptions) addPackFlags(f *pflag.FlagSet) {
	f.VarPF(packFlag{&o.Pack}, "pack", "", "run tasks one after another in long-lived jobs, which is much quicker for short ones").NoOptDefVal = "true"
	f.IntVar(&o.Workers, "workers", 0, "like --pack, with at most this `NUMBER` of such jobs")
}

// describeWorkers sums up the live workers, or returns "" if there are none.
func describeWorkers(workers []task.Worker) string {
	counts, done := task.Counts{}, 0
	for _, w := range workers {
		counts[w.State]++
		done += w.Done
	}
	if done == 0 {
		return tally(counts, task.Unfinished()...)
	}
	return tally(counts, task.Unfinished()...) + "; they have run " + count(done, "task")
}

// suggestPack mentions --pack after many short tasks have each had a job. It
// judges by a sample, and says nothing if it cannot get one.
func (c *call) suggestPack(ctx context.Context, sel task.Selection, counts task.Counts) {
	if c.direct || counts[task.Succeeded] < manyTasks {
		return
	}
	sel.States = []task.State{task.Succeeded}
	page, err := c.queue.List(ctx, task.Filter{Selection: sel, Newest: true, Limit: manyTasks})
	short := slices.DeleteFunc(page.Tasks, func(t task.Task) bool {
		return t.Pack != nil || t.Last().EndedAt.Sub(t.Last().StartedAt) >= shortTask
	})
	if err == nil && len(short) >= manyTasks*3/4 {
		c.note("Most of these tasks ran for less than %v, and each waited for a job of its own. With submit --pack they share jobs, and finish much sooner.", shortTask)
	}
}
