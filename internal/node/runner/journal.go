package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// A worker is a job that runs many tasks, one after another. It begins as any
// attempt does, with an order, a claim and a record of its start. From then on
// it and the service talk by two files of JSON lines, which only ever grow: the
// service adds to the worker's inbox, and the worker to its journal.

const (
	// WorkerPrefix begins the id of every worker, and of no task.
	WorkerPrefix = "worker-"
	// WorkersGroup is the directory, among those that hold tasks, that holds workers.
	WorkersGroup = "workers"

	inboxFile   = "inbox"
	journalFile = "journal"
	// readSize is how much of either file is read at once, unless a line is longer.
	readSize = 1 << 20
)

// IsWorker reports whether an id is a worker's.
func IsWorker(id string) bool { return strings.HasPrefix(id, WorkerPrefix) }

// Shift makes an order that of a worker.
type Shift struct {
	// Length is for how long after its start the worker may begin tasks. It may
	// begin its first at any time.
	Length time.Duration `json:"length"`
	Pace   Pace          `json:"pace"`
}

// Pace is the unit of the times by which workers and the service look for each
// other's news: a quarter of a second, except in simulations.
type Pace time.Duration

// Times returns so many units.
func (p Pace) Times(n int) time.Duration { return time.Duration(p) * time.Duration(n) }

// Quickest is the least time between two looks.
func (p Pace) Quickest() time.Duration { return time.Duration(p) / 128 }

// Message is a line of an inbox. It gives the worker a task, or asks for one back.
// A repeat is harmless, so the service sends again whatever it is unsure of.
type Message struct {
	// Turn counts the tasks that this worker has been given, from one.
	Turn int `json:"turn"`
	// Order is the task. Its Captured, and the start of its Env, are in the worker's own order.
	Order     *Order        `json:"order,omitempty"`
	Priority  int           `json:"priority,omitempty"`
	TimeLimit time.Duration `json:"time_limit,omitempty"`
	Recall    Recall        `json:"recall,omitempty"`
}

// Recall is how firmly the service wants a task back.
type Recall int

// The kinds of recall, of which the greater includes the lesser.
const (
	RecallUnstarted Recall = 1 + iota // Give it back, unless it has started.
	RecallOrKill                      // If it has started, kill it.
)

// Entry is a line of a journal. It has one of Began, Start, End, Stop, Returned and Left.
type Entry struct {
	// Began repeats the worker's record in the spool, where NFS may not show it
	// until the worker has tired of waiting for tasks.
	Began *Record `json:"began,omitempty"`
	Turn  int     `json:"turn,omitempty"`
	// Ref comes with Start and End, for a queue that has lost what Turn stands for.
	Ref Ref `json:"ref,omitzero"`
	// Start is on disk before the command runs.
	Start  *Mark   `json:"start,omitempty"`
	End    *Mark   `json:"end,omitempty"`
	Result *Result `json:"result,omitempty"`
	// KilledFor comes with End if the worker itself has killed the command.
	KilledFor queue.Cause `json:"killed_for,omitempty"`
	// Stop is written as soon as the job is asked to end, and again with End.
	Stop *Stop `json:"stop,omitempty"`
	// Returned says that the task has not started, and never will in this worker.
	Returned bool `json:"returned,omitempty"`
	// Left says the same of every task whose start has not been recorded.
	Left bool `json:"left,omitempty"`
}

// Mark is a moment, and the sizes that the worker's two output files then had.
// Its tasks write to them in turn, so two marks enclose the output of one.
type Mark struct {
	At     time.Time `json:"at,omitzero"`
	Stdout int64     `json:"stdout,omitempty"`
	Stderr int64     `json:"stderr,omitempty"`
}

// Of returns the size of a stream.
func (m Mark) Of(stream string) int64 {
	if stream == task.Stderr {
		return m.Stderr
	}
	return m.Stdout
}

func (d Dir) inbox(worker string) string   { return filepath.Join(d.Task(worker), inboxFile) }
func (d Dir) journal(worker string) string { return filepath.Join(d.Task(worker), journalFile) }

// createWorkerFiles makes an empty inbox and journal. Nothing else makes those,
// so that neither side takes a new file for one that was purged.
func (d Dir) createWorkerFiles(worker string) error {
	for _, path := range []string{d.inbox(worker), d.journal(worker)} {
		if err := d.FS.Create(path, false); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Send adds to a worker's inbox. After an error, any part may have been added.
func (d Dir) Send(worker string, messages []Message) error {
	return appendLines(d.FS, d.inbox(worker), messages, false)
}

// Dismiss sees to it that a worker starts no task but those that its journal
// tells of afterwards, even if it is still alive. A worker looks at its inbox
// between recording a start and running the command, and leaves if there is none.
func (d Dir) Dismiss(worker string) error { return d.FS.Remove(d.inbox(worker)) }

// RetireWorker removes what only a live worker needs. Without an inbox, a job
// that comes late can run nothing, so the claim goes too.
func (d Dir) RetireWorker(r Ref) error {
	if err := errors.Join(d.Dismiss(r.Task), d.Retire(r)); err != nil {
		return err
	}
	return d.FS.Remove(d.File(r, claimFile))
}

// Journal returns some of the entries that follow an offset, and the offset
// after them. With over set, the worker is known to write no more.
func (d Dir) Journal(worker string, offset int64, over bool) ([]Entry, int64, error) {
	return readLines[Entry](d.FS, d.journal(worker), offset, over)
}

// appendLines begins with a line break, which ends whatever a failed write has left.
func appendLines[T any](files FS, path string, lines []T, sync bool) error {
	text := bytes.NewBufferString("\n")
	for _, line := range lines {
		if err := json.NewEncoder(text).Encode(line); err != nil {
			return err
		}
	}
	return files.Append(path, text.Bytes(), sync)
}

// readLines skips a line that a failed write has cut short, since its writer
// repeats it. It stops before zeros, unless the file is whole: NFS shows those
// where a write has yet to arrive.
func readLines[T any](files FS, path string, offset int64, whole bool) (lines []T, next int64, err error) {
	for most := int64(readSize); ; most *= 4 {
		data, err := files.ReadPart(path, offset, most)
		if err != nil {
			return nil, offset, err
		}
		if zero := bytes.IndexByte(data, 0); zero >= 0 && !whole {
			data = data[:zero]
		}
		complete := data[:bytes.LastIndexByte(data, '\n')+1]
		for text := range bytes.Lines(complete) {
			var line T
			if len(text) > 1 && json.Unmarshal(text, &line) == nil {
				lines = append(lines, line)
			}
		}
		if len(lines) > 0 || int64(len(data)) < most {
			return lines, offset + int64(len(complete)), nil
		}
	}
}
