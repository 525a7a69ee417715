// Package task holds the types that the built-in queue, its HTTP API and its
// client share, and the rules that a request must keep. It does no I/O.
package task

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// State is where a task is in its life.
type State string

// The states of a task. The last four are final, until a retry.
const (
	Waiting   State = "waiting"   // For the tasks that it comes after, for a place within a limit, or to be resumed.
	Queued    State = "queued"    // For its turn to be given to the scheduler.
	Submitted State = "submitted" // The dispatcher holds it, and it has not started.
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped" // A task that it comes after did not succeed.
)

// Retired is the state of a task that was replaced in its run, or pruned. It is
// final for good, and is not among [States], so that no wait or retry has it.
const Retired State = "retired"

// States returns every state, in the order of a task's life.
func States() []State {
	return []State{Waiting, Queued, Submitted, Running, Succeeded, Failed, Cancelled, Skipped}
}

// Unfinished returns the states that are not final.
func Unfinished() []State { return []State{Waiting, Queued, Submitted, Running} }

// Unsuccessful returns the final states that a retry applies to.
func Unsuccessful() []State { return []State{Failed, Cancelled, Skipped} }

// Finished reports whether the state is final.
func (s State) Finished() bool { return !slices.Contains(Unfinished(), s) }

// Seconds is a length of time in JSON.
type Seconds int64

// SecondsOf rounds d up to whole seconds.
func SecondsOf(d time.Duration) Seconds { return Seconds((d + time.Second - 1) / time.Second) }

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

// Request is what a user asks for. A zero field is not asked for.
type Request struct {
	Name string `json:"name,omitempty"`
	// Command is the program and its arguments. No shell reads them.
	Command Strings `json:"command"`
	// Dir is an absolute path. It defaults to the batch's.
	Dir Text `json:"dir,omitempty"`
	// Env holds NAME=value pairs, which win over the batch's. It is never shown.
	Env  Strings `json:"env,omitempty"`
	CPUs int     `json:"cpus,omitempty"`
	// MilliCPUs asks for a fraction, in thousandths. CPUs is then that rounded
	// up, which is what LSF gets.
	MilliCPUs int `json:"milli_cpus,omitempty"`
	// Memory and Scratch are in bytes.
	Memory    int64   `json:"memory,omitempty"`
	Scratch   int64   `json:"scratch,omitempty"`
	GPUs      int     `json:"gpus,omitempty"`
	TimeLimit Seconds `json:"time_limit,omitempty"`
	Queue     string  `json:"queue,omitempty"`
	// Priority lies between -MaxPriority and MaxPriority. Higher goes first.
	Priority int      `json:"priority,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// Limits names the limits within which it needs a place: NAME=N, which also
	// sets the limit, or the NAME of one that is set. In a Task it holds only names.
	Limits []string `json:"limits,omitempty"`
	// Retries is how often a failure is tried again. Attempts with more memory
	// or time, and those that never started, do not count.
	Retries int `json:"retries,omitempty"`
	// After lists what must succeed first: the name of tasks in the same batch
	// or run (all that bear it), in which * stands for any text, or the id or id
	// prefix of a stored task. In a Task it holds whole ids.
	After []string `json:"after,omitempty"`
	// AfterAny is After for tasks that need only end, in whatever way.
	AfterAny []string `json:"after_any,omitempty"`
	// AfterTag lists tags whose tasks must succeed first. In a Task they are in After.
	AfterTag []string `json:"after_tag,omitempty"`
	Image    string   `json:"image,omitempty"`
	// Supervisor marks a workflow runner, which waits for other tasks.
	Supervisor bool `json:"supervisor,omitempty"`
	// Preemptible lets it use spot nodes, and run again if its node is lost.
	Preemptible bool `json:"preemptible,omitempty"`
	// Pack has it run in a worker: a job that runs many tasks in turn. Without
	// it, the service's settings decide. Workers, if set, caps those of its batch.
	Pack    *bool `json:"pack,omitempty"`
	Workers int   `json:"workers,omitempty"`
	// Index is the task's place in an array, from 1. It becomes LSB_JOBINDEX.
	Index int `json:"index,omitempty"`
	Options
	Files
	// Document is for the runner's executor, which then runs it in place of
	// Command. The HTTP API neither takes nor shows it.
	Document json.RawMessage `json:"-"`
}

// Batch is one call of submit. All of it is queued, or none.
type Batch struct {
	// Key makes it safe to send the batch again: the same key gives the same receipt.
	Key string `json:"key,omitempty"`
	// Run, if set, names the run that the tasks belong to. Only those are queued then
	// that are new, changed or unsuccessful, or that come after such a one. Prune
	// retires the run's tasks that the batch leaves out.
	Run   string `json:"run,omitempty"`
	Prune bool   `json:"prune,omitempty"`
	// Dir and Env hold for every task, and are stored once.
	Dir Text    `json:"dir,omitempty"`
	Env Strings `json:"env,omitempty"`
	// CommonEnv counts as the start of every task's own Env, and is stored once.
	CommonEnv Strings `json:"common_env,omitempty"`
	// OnDone is a shell command for the service's host, to run when the batch or its run has ended.
	OnDone Text `json:"on_done,omitempty"`
	Common
	Tasks []Request `json:"tasks"`
}

// Receipt says that a batch is safely stored.
type Receipt struct {
	// Batch is zero if a run needed no new task.
	Batch int64 `json:"batch"`
	// IDs are in the order of the batch's tasks. In a run, some may be of earlier batches.
	IDs []string `json:"ids"`
	// Repeat is set if the key was known, so that nothing new was queued.
	Repeat bool `json:"repeat,omitempty"`
	// Change is set for a run.
	Change *RunChange `json:"change,omitempty"`
}

// Task is a request and what has become of it.
type Task struct {
	// ID is also the name of the task's jobs.
	ID    string `json:"id"`
	Batch int64  `json:"batch"`
	Run   string `json:"run,omitempty"`
	// ReplacedBy is the id of a retired task's successor or, for an unsuccessful task
	// outside runs, of a newer one with the same name.
	ReplacedBy string `json:"replaced_by,omitempty"`
	Request
	State State `json:"state"`
	// Cancelling is set from a cancel until the task's job is gone.
	Cancelling bool `json:"cancelling,omitempty"`
	// Paused is set from a pause of this task until its resume. No new attempt begins meanwhile.
	Paused bool `json:"paused,omitempty"`
	// Explanation says why the task waits, or how it ended.
	dispatch.Explanation
	// ExitCode is the last attempt's, once the task is finished.
	ExitCode  *int      `json:"exit_code,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Attempts  []Attempt `json:"attempts"`
}

// Last returns the latest attempt, or the zero Attempt if there is none.
func (t Task) Last() Attempt {
	if len(t.Attempts) == 0 {
		return Attempt{}
	}
	return t.Attempts[len(t.Attempts)-1]
}

// Attempt is one try at running a task.
type Attempt struct {
	// Number counts from one.
	Number int `json:"number"`
	// Memory and TimeLimit are what this attempt asked for.
	Memory    int64   `json:"memory,omitempty"`
	TimeLimit Seconds `json:"time_limit,omitempty"`
	JobID     string  `json:"job_id,omitempty"`
	Host      string  `json:"host,omitempty"`
	Queue     string  `json:"queue,omitempty"`
	// Worker is the one that the attempt was given to, if the task is packed.
	Worker    string    `json:"worker,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// ExitCode is nil if unknown, and 128 plus the number after a signal.
	ExitCode *int `json:"exit_code,omitempty"`
	// PeakMemory is in bytes, for all its processes together.
	PeakMemory int64 `json:"peak_memory,omitempty"`
	// CPUSeconds is the processor time of all its processes.
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	// Cause is why the attempt failed. Sentence says so in plain words, and
	// Quote in the scheduler's.
	Cause    queue.Cause `json:"cause,omitempty"`
	Sentence string      `json:"sentence,omitempty"`
	Quote    string      `json:"quote,omitempty"`
	// Document is what the executor returned. The HTTP API does not show it.
	Document json.RawMessage `json:"-"`
}

// The streams of an attempt's output.
const (
	Stdout = "stdout"
	Stderr = "stderr"
	Report = "report" // The scheduler's report on the job.
)

// Output names a stretch of a task's output.
type Output struct {
	// Stream defaults to Stdout.
	Stream string
	// Attempt defaults to the latest.
	Attempt int
	Offset  int64
	// Follow waits for more until the attempt is over.
	Follow bool
}
