package task

// Defaults is what the service's settings ask of those who submit.
type Defaults struct {
	// Pipefail is set if shell commands are to run with pipefail, unless the user says otherwise.
	Pipefail bool `json:"pipefail"`
}
