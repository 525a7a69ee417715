package standalone

import (
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A task that the dispatcher holds cannot be retired or started over at once: its
// job must be gone first. So it is stopped just as a cancel stops it, and what is
// to follow is stored with it. That happens in the transaction that ends the attempt.

// sequel is what becomes of a held task once its job is gone.
type sequel string

const (
	thenRetire    sequel = "retire"
	thenStartOver sequel = "start_over"
	thenQueue     sequel = "queue" // Its job never started, and it keeps its allowances.
)

// account says why an attempt was ended.
func (s sequel) account() string {
	switch s {
	case thenRetire:
		return "It was stopped, since the task was replaced or pruned."
	case thenStartOver:
		return "It was stopped, since a task before it runs again."
	}
	return "Its job was taken back before the command started."
}

// superseded is the part of a task's progress that concerns its retiring or starting over.
type superseded struct {
	Then sequel `json:"then,omitempty"`
	// Successor is the id of the task that has replaced it in its run. Predecessor is
	// that of one which it replaces, and whose job it had to wait for.
	Successor   string `json:"successor,omitempty"`
	Predecessor string `json:"predecessor,omitempty"`
	// Outcome is the state that a retired task had come to.
	Outcome task.State `json:"outcome,omitempty"`
	// Revision counts the changes to its request.
	Revision int32 `json:"revision,omitempty"`
	// namesake is the id of the task that has replaced it outside runs, unless it has
	// been retried despite that one.
	namesake       string
	RetriedDespite string `json:"retried_despite,omitempty"`
}

// stopThen stops a task's job, if it may have one, and leaves the rest to save.
func (r *record) stopThen(then sequel) {
	r.Then, r.Cancelling = then, held(r.state)
}

// beginSequel is called before a record is stored.
func (t *tx) beginSequel(r *record) error {
	then := r.Then
	if then == "" || held(r.state) {
		return nil
	}
	r.Then, r.Cancelling = "", false
	if held(r.stored) && !r.givenBack && r.attempt().Cause == queue.CauseUnwanted {
		r.attempt().Sentence = then.account()
	}
	if then != thenRetire {
		spent := r.Spent
		r.reopen()
		if then == thenQueue {
			r.Spent = spent
		}
		return t.placeBehindLinks(r)
	}
	if !r.state.Finished() {
		r.end(task.Cancelled, dispatch.Explanation{})
	}
	r.Outcome, r.state = r.state, task.Retired
	return nil
}

// explainSequel is for a task that is retired, or has a sequel.
func (r *record) explainSequel() dispatch.Explanation {
	fate := "was left out of its run"
	if r.Successor != "" {
		fate = "was replaced by task " + r.Successor
	}
	switch {
	case r.Then == thenStartOver:
		return because(dispatch.ReasonNotWanted, "It is to start over, and its present job is being ended.")
	case r.Then == thenQueue:
		return because(dispatch.ReasonWithdrawn, "Its pending job is being taken back.")
	case r.Then == thenRetire:
		return because(dispatch.ReasonNotWanted, "It %s, and its job is being ended.", fate)
	case r.Outcome == task.Succeeded || r.Outcome == task.Failed:
		return because(dispatch.ReasonCancelled, "It %s after it had %s.", fate, r.Outcome)
	}
	return because(dispatch.ReasonCancelled, "It %s.", fate)
}
