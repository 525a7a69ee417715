package task

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Search narrows a listing by what no index holds. A task must match all that is set.
type Search struct {
	// Reason is a task's Reason, or its Brief.
	Reason string
	// Queue is the one that a task asks for, or the one that its latest job is or was in.
	Queue string
	// Host is that of a task's latest attempt.
	Host string
	// Text is, in any case, the name of a task's state, or part of its id, name,
	// command, latest job id or one of its tags.
	Text string
}

// Matches reports whether the search finds a task, whose job, if it has one,
// is in jobQueue.
func (s Search) Matches(t Task, jobQueue string) bool {
	last, text := t.Last(), strings.ToLower(s.Text)
	has := func(field string) bool { return strings.Contains(strings.ToLower(field), text) }
	return (s.Reason == "" || s.Reason == string(t.Reason) || s.Reason == t.Brief()) &&
		(s.Queue == "" || s.Queue == t.Queue || s.Queue == jobQueue || s.Queue == last.Queue) &&
		(s.Host == "" || s.Host == last.Host) &&
		(text == string(t.State) || has(t.ID) || has(t.FullName()) || has(last.JobID) || has(strings.Join(t.Command, " ")) ||
			slices.ContainsFunc(t.Tags, has))
}

// Brief is a word or two on why the task is where it is, or "" if its state says all.
func (t Task) Brief() string {
	last := t.Last()
	switch {
	case t.State == Failed && last.Cause == queue.CauseExitCode && last.ExitCode != nil:
		return fmt.Sprintf("exit %d", *last.ExitCode)
	case t.State == Failed && last.Cause != "" && last.Cause != queue.CauseUnwanted:
		return string(last.Cause)
	case t.State == Succeeded, string(t.Reason) == string(t.State):
		return ""
	}
	return string(t.Reason)
}
