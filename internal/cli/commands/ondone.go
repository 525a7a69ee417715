package commands

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	// onDonePatience is how long a wait goes on for an on-done command. It must be
	// short, since that command may itself be waiting for the same tasks.
	onDonePatience = 3 * time.Second
	onDonePause    = 100 * time.Millisecond
	// onDoneMemory is how long status shows an on-done command's failure.
	onDoneMemory = 7 * 24 * time.Hour
)

// onDoneOf returns the on-done command of a selection's run or batch, or nil. A
// failure to find it must not spoil what the caller has to show.
func (c *call) onDoneOf(ctx context.Context, sel task.Selection) *task.OnDone {
	if sel.Run != "" {
		sel.Batch = 0
	} else if sel.Batch == 0 { // Tasks that are picked otherwise go by the latest of them.
		page, _ := c.queue.List(ctx, task.Filter{Selection: sel, Newest: true, Limit: 1})
		if len(page.Tasks) == 0 {
			return nil
		}
		sel.Batch = page.Tasks[0].Batch
	}
	found, _ := c.queue.OnDone(ctx, sel.Run, sel.Batch)
	if len(found) == 0 {
		return nil
	}
	return &found[0]
}

// tellOfOnDone says so if the on-done command of finished tasks fails, or takes long.
func (c *call) tellOfOnDone(ctx context.Context, sel task.Selection) {
	o := c.onDoneOf(ctx, sel)
	if o == nil {
		return
	}
	if p, err := c.queue.Progress(ctx, o.Selection(), ""); err != nil || !p.Done() {
		return // It waits for more than this selection.
	}
	for deadline := time.Now().Add(onDonePatience); o != nil && !o.State.Finished() && time.Now().Before(deadline); {
		time.Sleep(onDonePause)
		o = c.onDoneOf(ctx, o.Selection())
	}
	switch {
	case o == nil || o.State == task.Succeeded:
	case o.State == task.Failed:
		c.note("%s", onDoneFailure(*o))
	default:
		c.note("The on-done command has not ended yet. If it fails, %s will show that.", c.again("status"))
	}
}

// recentOnDoneFailures returns the failures that status shows, the latest first.
func (c *call) recentOnDoneFailures(ctx context.Context) (recent []task.OnDone) {
	failed, _ := c.queue.OnDone(ctx, "", 0) // An older service has no such route.
	for _, o := range failed {
		if time.Since(o.EndedAt) < onDoneMemory {
			recent = append(recent, o)
		}
	}
	return recent
}

// onDoneFailure words a failure, with the last lines that the command printed.
func onDoneFailure(o task.OnDone) string {
	owner := "batch " + strconv.FormatInt(o.Batch, 10)
	if o.Run != "" {
		owner = "run " + terminal.Harmless(o.Run)
	}
	text := fmt.Sprintf("The on-done command of %s did not succeed (%s). %s", owner, clock(o.EndedAt), terminal.Harmless(o.Sentence))
	lines := strings.FieldsFunc(o.Output, func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[max(0, len(lines)-tailLines):] {
		text += "\n    | " + clip(terminal.Harmless(line), lineWidth)
	}
	return text
}

// onDoneLine is what explain says of a command.
func onDoneLine(o *task.OnDone) string {
	if o == nil {
		return ""
	}
	state := string(o.State)
	if o.State.Finished() {
		state = o.Sentence
	}
	return fmt.Sprintf("%s (%s)", o.Command, state)
}
