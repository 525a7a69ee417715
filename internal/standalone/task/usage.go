package task

// The ways in which a [UsageReport] can tell kinds of task apart.
const (
	ByKind    = "kind"    // The start of the name, as align is of align.S1; without a name, the program.
	ByName    = "name"    // The whole name; without one, the program.
	ByProgram = "program" // The command's first word.
)

// UsageReport says what the tasks of a selection asked for and what they used.
type UsageReport struct {
	// Kinds are in the order in which each was first submitted.
	Kinds []Usage `json:"kinds"`
	Total Usage   `json:"total"`
}

// Usage sums up one kind of task. Sizes are in bytes, and times in seconds.
type Usage struct {
	Kind   string `json:"kind,omitempty"`
	Tasks  int    `json:"tasks"`
	Counts Counts `json:"counts"`
	// Attempts counts those whose command started.
	Attempts int `json:"attempts"`
	// Waited is from a task's submit to its first start, and Pending from when an
	// attempt was given to the scheduler to its start.
	Waited  *Spread `json:"waited,omitempty"`
	Pending *Spread `json:"pending,omitempty"`
	// The rest are of one attempt for each task: its last that has ended. A kind's
	// failures count only if none of its tasks has succeeded.
	Ran         *Spread `json:"ran,omitempty"`
	TimeAsked   *Spread `json:"time_asked,omitempty"`
	MemoryAsked *Spread `json:"memory_asked,omitempty"`
	MemoryUsed  *Spread `json:"memory_used,omitempty"`
	CPUsAsked   *Spread `json:"cpus_asked,omitempty"`
	CPUsUsed    *Spread `json:"cpus_used,omitempty"`

	CoreHours CoreHours `json:"core_hours"`
	// NextMemory and NextTimeLimit are what to ask for next time, or zero if nothing tells.
	NextMemory    int64   `json:"next_memory,omitempty"`
	NextTimeLimit Seconds `json:"next_time_limit,omitempty"`
}

// Spread sums up some values. There is none of no values.
type Spread struct {
	Median float64 `json:"median"`
	Max    float64 `json:"max"`
}

// CoreHours accounts for the CPUs that all attempts held while they ran.
type CoreHours struct {
	// Held is Used and Wasted together.
	Held float64 `json:"held"`
	// Used is the processor time of the attempts that succeeded. Where that is not
	// measured, or not yet, all that they held counts.
	Used float64 `json:"used"`
	// Wasted is the next three together.
	Wasted float64 `json:"wasted"`
	// Failed was held by attempts that did not succeed, Replaced by tasks that a run
	// has retired, and Idle by attempts that succeeded without using it.
	Failed   float64 `json:"failed"`
	Replaced float64 `json:"replaced"`
	Idle     float64 `json:"idle"`
}
