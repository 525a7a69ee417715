package dispatch

import (
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// Explanation is a reason as people read it.
type Explanation struct {
	Reason Reason `json:"reason"`
	// Sentence is one plain sentence.
	Sentence string `json:"sentence"`
	// Quote is the scheduler's or the upstream's own words, whole.
	Quote string `json:"quote,omitempty"`
	// Help says what would help, where that is known.
	Help string `json:"help,omitempty"`
	// NeedsPerson is set if the wait lasts until someone acts.
	NeedsPerson bool `json:"needs_person,omitempty"`
}

// String joins the sentence, the quote and the help.
func (e Explanation) String() string {
	s := e.Sentence
	if e.Quote != "" {
		s += ` ("` + e.Quote + `")`
	}
	if e.Help != "" {
		s += " " + e.Help
	}
	return s
}

// Status is the state of the whole dispatcher.
type Status struct {
	// Standby is set while Run is not running: another holds the cluster lock.
	Standby bool `json:"standby"`
	Paused  bool `json:"paused"`
	// Problems is empty when all is well.
	Problems []Explanation `json:"problems"`
	// Counts covers unfinished containers, those behind the head of the queue too.
	Counts []Count `json:"counts"`
	// Line explains the wait of every container behind the head of the queue.
	Line Explanation `json:"line,omitzero"`
	// Jobs counts the jobs alive.
	Jobs map[queue.Phase]int `json:"jobs"`
	// SnapshotAt and UpstreamAt are when the last good refresh of each view began.
	SnapshotAt time.Time `json:"snapshot_at,omitzero"`
	UpstreamAt time.Time `json:"upstream_at,omitzero"`
	// OldestWait is since when the longest wait for a start has lasted.
	OldestWait time.Time `json:"oldest_wait,omitzero"`
}

// Count is how many containers share a state and a reason.
type Count struct {
	State  State  `json:"state"`
	Reason Reason `json:"reason"`
	Count  int    `json:"count"`
}

// Summary is one container as the dispatcher sees it.
type Summary struct {
	ID    string `json:"id"`
	Name  string `json:"name,omitempty"`
	State State  `json:"state"`
	// Priority is a string in JSON, being too large for JavaScript's numbers.
	Priority int64 `json:"priority,string"`
	Attempt  int   `json:"attempt"`
	Explanation
	// Since is when the reason last changed.
	Since time.Time `json:"since,omitzero"`
	Queue string    `json:"queue,omitempty"`
	Host  string    `json:"host,omitempty"`
	JobID string    `json:"job_id,omitempty"`
}

// Detail is a Summary with the container's jobs and recent past.
type Detail struct {
	Summary
	Size     Size        `json:"size,omitzero"`
	Jobs     []queue.Job `json:"jobs"`
	Timeline []Event     `json:"timeline"`
}

// Event is one step in a container's timeline.
type Event struct {
	Time  time.Time `json:"time"`
	State State     `json:"state"`
	Explanation
}

// Filter selects containers. An empty field matches all.
type Filter struct {
	State  State
	Reason Reason
	Queue  string
	Host   string
	// Search is part of an id, name or job id.
	Search string
	// After is the last id of the page before. A Dispatcher's pages are in order of id.
	After string
	Limit int
}

// AvoidedHost is a host that new jobs are kept off for a while.
type AvoidedHost struct {
	Host string `json:"host"`
	// Deaths counts the containers whose jobs died there before they started.
	Deaths int       `json:"deaths"`
	Until  time.Time `json:"until"`
}
