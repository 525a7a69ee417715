package commands

import (
	"context"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/terminal"
)

const (
	narrationPause = 200 * time.Millisecond
	// narrationRest is how many times longer than it reads a narrator rests,
	// which bounds what a large selection costs the service.
	narrationRest = 10
)

// told is what was last said of a task.
type told struct {
	line string
	// failures counts the attempts whose end has been told.
	failures int
}

// narrate prints a line whenever it finds a task changed, until all are
// finished. A state that lasts only a moment may be missed, but no failed attempt.
func (c *call) narrate(ctx context.Context, sel task.Selection) error {
	queue := c.patientQueue()
	defer queue.Close()
	said := map[string]told{}
	for {
		began, done := time.Now(), true
		for t, err := range queue.All(ctx, task.Filter{Selection: sel}) {
			if err != nil {
				return err
			}
			said[t.ID] = c.tell(t, said[t.ID])
			done = done && t.State.Finished()
		}
		if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(narrationPause, narrationRest*time.Since(began))):
		}
	}
}

func (c *call) tell(t task.Task, before told) told {
	say := func(state, text string) {
		c.note("%s  %s  %-12s  %-10s  %s", time.Now().Format(time.TimeOnly), t.ID, clip(t.Label(), 24), state, text)
	}
	now := told{line: stateOf(t) + string(t.Reason) + number(len(t.Attempts)), failures: before.failures}
	for _, a := range t.Attempts[min(before.failures, len(t.Attempts)):] {
		if a.Sentence == "" || t.State.Finished() && a.Number == t.Last().Number {
			break
		}
		now.failures++
		say("retrying", terminal.Harmless(a.Sentence))
	}
	if now.line != before.line {
		t.Help = "" // The summary has it.
		say(stateOf(t), sentence(t.Explanation))
	}
	return now
}
