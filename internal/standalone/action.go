package standalone

import (
	"context"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

// This file puts on a task's timeline what was done to it with a token, and
// whose token that was. What the owner does through the state directory has no name.

// maxActions is how many actions a task keeps: the first, and the latest.
const maxActions = 50

// signature says whose token made a call, and when.
type signature struct {
	By   string    `json:"by"`
	Time time.Time `json:"time"`
}

// action is one thing that the bearer of a token did to a task.
type action struct {
	signature
	Verb verb `json:"verb"`
	// State is the task's just after it.
	State dispatch.State `json:"state"`
}

// verb is the kind of a call, as it fits "asked to ... it".
type verb string

func (c *call) verb() verb {
	switch {
	case c.Submit != nil:
		return "run"
	case c.Cancel != nil:
		return "cancel"
	case c.Retry != nil:
		return "retry"
	case c.Pause != nil && c.Pause.Paused:
		return "pause"
	case c.Pause != nil:
		return "resume"
	}
	return "change"
}

// signed returns a decide that signs its call, if ctx is that of a token's request.
func signed(ctx context.Context, decide func(*tx) (*call, error)) func(*tx) (*call, error) {
	name := httpapi.CallerOf(ctx).Name
	return func(t *tx) (*call, error) {
		c, err := decide(t)
		if c != nil && name != "" {
			c.Signature = &signature{name, now()}
		}
		return c, err
	}
}

// noteAction adds the call that is being applied, if any, to a record that it changes.
func (t *tx) noteAction(r *record) {
	c := t.applying
	if c == nil || c.Signature == nil {
		return
	}
	if len(r.Actions) >= maxActions {
		r.Actions = slices.Delete(r.Actions, 1, 2)
	}
	r.Actions = append(r.Actions, action{*c.Signature, c.verb(), r.container().State})
}

// withActions adds the record's actions to its timeline.
func (r *record) withActions(events []dispatch.Event) []dispatch.Event {
	if len(r.Actions) == 0 {
		return events
	}
	for _, a := range r.Actions {
		reason := dispatch.ReasonInLine
		if a.Verb == "cancel" {
			reason = dispatch.ReasonNotWanted
		}
		events = append(events, dispatch.Event{Time: a.Time, State: a.State, Explanation: because(reason, "%s asked to %s it.", a.By, a.Verb)})
	}
	slices.SortStableFunc(events, func(a, b dispatch.Event) int { return a.Time.Compare(b.Time) })
	return events
}
