package standalone

import (
	"context"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// as returns the context of a token's request, a moment after the last.
func as(name string) context.Context {
	time.Sleep(time.Second)
	return httpapi.WithCaller(ctx, httpapi.Caller{Name: name, Role: httpapi.Run})
}

// actions returns the lines of a task's timeline that name a token.
func (f *fixture) actions(id string) (lines []string) {
	detail, err := f.View(noDispatcher{}).Explain(ctx, id)
	f.ok(err)
	for _, event := range detail.Timeline {
		if strings.Contains(event.Sentence, " asked to ") {
			lines = append(lines, event.Sentence)
		}
	}
	return lines
}

func (*Suite) TestATimelineNamesWhoActed(c *check.C) {
	for _, stepSize := range []int{0, 1} { // With 1 every call is a big one.
		withStore(c, Options{StepSize: stepSize}, func(f *fixture) {
			receipt, err := f.Submit(as("ci"), batchOf(task.Request{Name: "first"}, task.Request{}, after("", "first")))
			f.ok(err)
			both := task.Selection{IDs: receipt.IDs[:2]}
			f.ok(second(f.Modify(as("tuner"), task.Modify{Selection: both, Settings: task.Settings{Memory: gib}})))
			f.ok(second(f.CancelTasks(as("night-shift"), both)))
			f.ok(second(f.CancelTasks(as("too-late"), both)))
			f.ok(second(f.Retry(as("day-shift"), task.Retry{Selection: both})))
			f.cancel(receipt.IDs[0]) // As the owner.
			f.stop()
			f.open()
			for _, id := range both.IDs {
				f.is(f.actions(id))([]string{"ci asked to run it.", "tuner asked to change it.", "night-shift asked to cancel it.", "day-shift asked to retry it."})
			}
			f.is(f.actions(receipt.IDs[2]))([]string{"ci asked to run it."})
		})
	}
}

func (*Suite) TestATimelineKeepsTheFirstActionAndTheLatest(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		receipt, err := f.Submit(as("ci"), batchOf(task.Request{}))
		f.ok(err)
		for range maxActions {
			f.ok(second(f.CancelTasks(as("a"), task.Selection{All: true})))
			f.ok(second(f.Retry(as("b"), task.Retry{Selection: task.Selection{All: true}})))
		}
		lines := f.actions(receipt.IDs[0])
		f.is(len(lines), lines[0], lines[len(lines)-1])(maxActions, "ci asked to run it.", "b asked to retry it.")
	})
}
