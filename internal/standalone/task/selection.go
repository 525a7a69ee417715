package task

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
)

// Selection picks the tasks that match all of its fields.
type Selection struct {
	// IDs holds ids or unique prefixes. One that names no task is an error.
	IDs []string `json:"ids,omitempty"`
	// Tags must all be on a task.
	Tags  []string `json:"tags,omitempty"`
	Batch int64    `json:"batch,omitempty"`
	Run   string   `json:"run,omitempty"`
	// States defaults to all, but for Retired unless there are IDs.
	States     []State `json:"states,omitempty"`
	Name       string  `json:"name,omitempty"`
	NamePrefix string  `json:"name_prefix,omitempty"`
	// All must be set to cancel or retry with an otherwise empty selection.
	All bool `json:"all,omitempty"`

	// TagKeys each need a tag that begins with the key and "=".
	TagKeys []string `json:"-"`
	// Documents picks only tasks that carry a document.
	Documents bool `json:"-"`
}

// Values returns the selection as the API's query parameters.
func (s Selection) Values() url.Values {
	v := url.Values{"tag": s.Tags}
	if len(s.IDs) > 0 {
		v.Set("id", strings.Join(s.IDs, ",")) // Servers bound the number of parameters.
	}
	for _, state := range s.States {
		v.Add("state", string(state))
	}
	if s.Batch != 0 {
		v.Set("batch", strconv.FormatInt(s.Batch, 10))
	}
	if s.Run != "" {
		v.Set("run", s.Run)
	}
	if s.Name != "" {
		v.Set("name", s.Name)
	}
	if s.NamePrefix != "" {
		v.Set("name_prefix", s.NamePrefix)
	}
	return v
}

// IsEmpty reports whether it has no field that narrows it.
func (s Selection) IsEmpty() bool {
	return len(s.IDs)+len(s.Tags)+len(s.TagKeys)+len(s.States) == 0 && s.Batch == 0 && s.Run+s.Name+s.NamePrefix == ""
}

// Filter asks for one page of a selection, in order of submission.
type Filter struct {
	Selection
	Search Search
	// Newest reverses the order.
	Newest bool
	// After is the Next of the page before.
	After string
	// Limit defaults to DefaultPage, and is at most MaxPage.
	Limit int
}

// Page is a stretch of a listing.
type Page struct {
	Tasks []Task `json:"tasks"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Counts is how many tasks of a selection are in each state.
type Counts map[State]int

// Sum adds up the given states, or all if none is given.
func (c Counts) Sum(states ...State) int {
	if len(states) == 0 {
		states = States()
	}
	n := 0
	for _, state := range states {
		n += c[state]
	}
	return n
}

// Progress is what someone who waits for a selection needs to know.
type Progress struct {
	Counts Counts `json:"counts"`
	// Problems are the troubles, such as a site-wide refusal, that hold up all tasks.
	Problems []dispatch.Explanation `json:"problems"`
	// Waits tells of a pause or a limit that holds back some of the selection.
	Waits []dispatch.Explanation `json:"waits,omitempty"`
	// Version changes when the rest does.
	Version string `json:"version"`
}

// Done reports whether every task of the selection is finished.
func (p Progress) Done() bool { return p.Counts.Sum(Unfinished()...) == 0 }

// Retry asks for the unsuccessful tasks of a selection to run again.
type Retry struct {
	Selection
	// Settings replace what the selected tasks asked for.
	Settings
	// Succeeded retries those that succeeded too, and starts over all that comes after.
	Succeeded bool `json:"succeeded,omitempty"`
	// Replaced also retries those that newer tasks of the same name have replaced.
	Replaced bool `json:"replaced,omitempty"`
}

// Change is the result of a call on a selection, such as a cancel or a retry.
type Change struct {
	// Matched counts the selection, and Changed those that the action applied to.
	Matched int `json:"matched"`
	Changed int `json:"changed"`
	// Dependents counts other tasks that were skipped or revived as a result.
	Dependents int `json:"dependents"`
	// Replaced counts those that a retry left alone, since newer tasks have replaced them.
	Replaced int `json:"replaced,omitempty"`
	// Of the changed tasks whose pending jobs a modify had to take back, Withdrawn
	// counts those where it did, and Started those that had just started, and run on.
	Withdrawn int `json:"withdrawn,omitempty"`
	Started   int `json:"started,omitempty"`
}
