package task

import "fmt"

// maxSamples is how many kinds of task a [Preview] shows a command for.
const maxSamples = 5

// Preview says that a batch would be accepted.
type Preview struct {
	// Repeat is set if the key is known, so that nothing new would be queued.
	Repeat bool `json:"repeat,omitempty"`
	// Samples are the first task of each of the first few kinds.
	Samples []Sample `json:"samples"`
	// MoreKinds is set if some tasks are like none of the samples.
	MoreKinds bool `json:"more_kinds,omitempty"`
	// Change is set for a run, and Differences then tells of the first tasks that
	// would not stay as they are.
	Change      *RunChange   `json:"change,omitempty"`
	Differences []Difference `json:"differences,omitempty"`
}

// Sample stands for the tasks of a batch that ask the scheduler for the same.
type Sample struct {
	// Task is its index in the batch.
	Task int `json:"task"`
	// Command would submit its job. It is empty if no command does that.
	Command Strings `json:"command,omitempty"`
	// Doubt says why the command cannot be told.
	Doubt string `json:"doubt,omitempty"`

	Request Request `json:"-"`
	kind    string
}

// Add takes a batch's task i, which becomes a sample if it is of a new kind.
func (p *Preview) Add(i int, r Request) {
	if p.MoreKinds {
		return
	}
	kind := fmt.Sprintf("%v %v %q %v %#v", r.Size(), r.TimeLimit, r.Queue, r.Supervisor, r.Options)
	for _, s := range p.Samples {
		if s.kind == kind {
			return
		}
	}
	if p.MoreKinds = len(p.Samples) == maxSamples; !p.MoreKinds {
		p.Samples = append(p.Samples, Sample{Task: i, Request: r, kind: kind})
	}
}
