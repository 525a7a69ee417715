package dispatch

import (
	"slices"
	"unique"
)

// timelineLength bounds a timeline. The oldest events make room.
const timelineLength = 16

// A timeline is a container's recent states and reasons, oldest first.
type timeline []event

// An event is a compact Event. Most explanations are shared by many.
type event struct {
	at    moment
	state State
	why   unique.Handle[Explanation]
}

// latest returns the present explanation, and since when it has held.
func (t timeline) latest() (Explanation, moment) {
	if len(t) == 0 {
		return Explanation{}, 0
	}
	return t[len(t)-1].why.Value(), t[len(t)-1].at
}

// reasonIn returns the present explanation, if it was given in that state.
func (t timeline) reasonIn(state State) Explanation {
	if len(t) == 0 || t[len(t)-1].state != state {
		return Explanation{}
	}
	return t[len(t)-1].why.Value()
}

// record adds an event and reports whether it is news. A reason that only
// changes its wording, as counts of hosts do, is updated in place.
func (t *timeline) record(now moment, state State, why Explanation) bool {
	if was := t.reasonIn(state); was.Reason != "" && was.Reason == why.Reason {
		if was != why {
			(*t)[len(*t)-1].why = unique.Make(why)
		}
		return false
	}
	if len(*t) == timelineLength {
		*t = slices.Delete(*t, 0, 1)
	}
	*t = append(*t, event{now, state, unique.Make(why)})
	return true
}
