package task

import "cmp"

// Settings are the parts of a request that can be changed once it is stored.
// A nil or zero field stays as it is.
type Settings struct {
	Memory    int64   `json:"memory,omitempty"`
	TimeLimit Seconds `json:"time_limit,omitempty"`
	CPUs      *int    `json:"cpus,omitempty"`
	// MilliCPUs goes with CPUs, as in a Request.
	MilliCPUs int     `json:"milli_cpus,omitempty"`
	Scratch   *int64  `json:"scratch,omitempty"`
	GPUs      *int    `json:"gpus,omitempty"`
	Priority  *int    `json:"priority,omitempty"`
	Retries   *int    `json:"retries,omitempty"`
	Queue     *string `json:"queue,omitempty"`
	PerHost   *int    `json:"per_host,omitempty"`
	BsubSettings
}

// BsubSettings are the Settings that go to bsub as they are. A list replaces the task's.
type BsubSettings struct {
	Project   *string   `json:"project,omitempty"`
	UserGroup *string   `json:"user_group,omitempty"`
	App       *string   `json:"app,omitempty"`
	Resources *[]string `json:"resources,omitempty"`
	BsubArgs  *[]string `json:"bsub_args,omitempty"`
}

// Modify asks for new settings for those tasks of a selection that have not started.
type Modify struct {
	Selection
	Settings
}

// Apply returns the request with those settings.
func (s Settings) Apply(r Request) Request {
	r = r.Raised(s.Memory, s.TimeLimit)
	if s.CPUs != nil || s.MilliCPUs != 0 {
		r.CPUs, r.MilliCPUs = *cmp.Or(s.CPUs, &r.CPUs), s.MilliCPUs
	}
	r.Scratch, r.GPUs = *cmp.Or(s.Scratch, &r.Scratch), *cmp.Or(s.GPUs, &r.GPUs)
	r.Priority, r.Retries, r.Queue = *cmp.Or(s.Priority, &r.Priority), *cmp.Or(s.Retries, &r.Retries), *cmp.Or(s.Queue, &r.Queue)
	r.Project, r.UserGroup, r.App = *cmp.Or(s.Project, &r.Project), *cmp.Or(s.UserGroup, &r.UserGroup), *cmp.Or(s.App, &r.App)
	r.Resources, r.BsubArgs, r.PerHost = *cmp.Or(s.Resources, &r.Resources), *cmp.Or(s.BsubArgs, &r.BsubArgs), *cmp.Or(s.PerHost, &r.PerHost)
	return r
}

// validate refuses settings that no task could take.
func (s Settings) validate() error {
	if err := cmp.Or(checkRange("memory", s.Memory, 0, MaxBytes), checkRange("time_limit", s.TimeLimit, 0, MaxTimeLimit)); err != nil {
		return err
	}
	return s.Apply(Request{Command: Strings{"true"}, CPUs: MaxCount}).Validate()
}

// Validate returns an [*Error] for the first fault.
func (m Modify) Validate() error {
	if m.Settings == (Settings{}) {
		return Errorf(Invalid, "", "say what to change, such as the priority, the memory or the queue")
	}
	return cmp.Or(m.validate(), m.Selection.Validate())
}
