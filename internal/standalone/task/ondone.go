package task

import (
	"strings"
	"time"
)

// MaxOnDone is the most bytes of a batch's OnDone.
const MaxOnDone = 64 << 10

// OnDone is a command that runs when a batch or a run has ended, and what became of it.
type OnDone struct {
	// Either Run or Batch is set.
	Run     string `json:"run,omitempty"`
	Batch   int64  `json:"batch,omitempty"`
	Command Text   `json:"command"`
	// State is Waiting until the tasks have ended, and then Running, Succeeded or Failed.
	State State `json:"state"`
	// The rest tells of the latest time that it ran.
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	ExitCode  *int      `json:"exit_code,omitempty"`
	// Sentence says how it ended, and Output is the end of what it printed.
	Sentence string `json:"sentence,omitempty"`
	Output   string `json:"output,omitempty"`
}

// Selection picks the tasks whose end the command is for.
func (o OnDone) Selection() Selection { return Selection{Run: o.Run, Batch: o.Batch} }

// OnDones is a list of such commands, the latest first.
type OnDones struct {
	Commands []OnDone `json:"commands"`
}

// Summary is what an on-done command is told of its tasks.
type Summary struct {
	Run   string `json:"run,omitempty"`
	Batch int64  `json:"batch,omitempty"`
	// Result is Succeeded if all did, and otherwise Failed.
	Result State  `json:"result"`
	Counts Counts `json:"counts"`
	// Text says it all in words. Chat services take a field of that name as the message.
	Text string `json:"text"`
}

func checkOnDone(command Text) *Error {
	if command != "" && (strings.TrimSpace(string(command)) == "" || len(command) > MaxOnDone || strings.Contains(string(command), "\x00")) {
		return Errorf(Invalid, "on_done", "must be a shell command of at most %d bytes, without a NUL", MaxOnDone)
	}
	return nil
}
