package dispatch

import (
	"slices"
	"unique"
)

// timelineLength bounds a timeline. The oldest events make room.
const timelineLength = 16

// A timeline is a container's recent states and reasons, oldest first.
type timeline []event

// An event is a compact Event. Many containers share what it says.
type event struct {
	at   moment
	says unique.Handle[standing]
}

// A standing is a state, and why a container is in it.
type standing struct {
	state State
	why   Explanation
}

// latest returns the present explanation, and since when it has held.
func (t timeline) latest() (Explanation, moment) {
	if len(t) == 0 {
		return Explanation{}, 0
	}
	return t[len(t)-1].says.Value().why, t[len(t)-1].at
}

// reasonIn returns the present explanation, if it was given in that state.
func (t timeline) reasonIn(state State) Explanation {
	if len(t) == 0 || t[len(t)-1].says.Value().state != state {
		return Explanation{}
	}
	return t[len(t)-1].says.Value().why
}

// record adds an event and reports whether it is news. A reason that only
// changes its wording, as counts of hosts do, is updated in place.
func (t *timeline) record(now moment, state State, why Explanation) bool {
	if was := t.reasonIn(state); was.Reason != "" && was.Reason == why.Reason {
		if was != why {
			(*t)[len(*t)-1].says = unique.Make(standing{state, why})
		}
		return false
	}
	if len(*t) == timelineLength {
		*t = slices.Delete(*t, 0, 1)
	}
	*t = append(*t, event{now, unique.Make(standing{state, why})})
	return true
}
