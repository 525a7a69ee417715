package dispatch

import "unique"

// An entry is all that the loop knows of one container. None of it is needed
// after a restart. There may be half a million, so what few need is behind pointers.
type entry struct {
	Container // Its State is empty until the upstream has been asked.
	currency
	attempt
	request
	progress
	bookkeeping
	timeline timeline

	waitingSince moment // When its wait for a start began, if it waits.
	lockedAt     moment
	setbacks     *setbacks // Nil until something goes wrong, and again once it starts.
}

// An attempt is what the loop knows of a container's jobs since its last lock.
type attempt struct {
	presence
	pendingTimer pendingTimer
	note         noteState
	verdict      unique.Handle[Explanation] // Why we last asked the upstream to end it.

	submittedAt moment
	promotedAt  moment

	withdrawn    bool // We gave it back while its job pended.
	unlockedByUs bool // We gave it back, and not its job.
	sampled      bool // The search for a deadlock wants its spec.

	started      bool // The container itself began to run.
	hostCredited bool // Its host has been noted as one that works.
	lost         bool // It was cancelled while Locked, and neither by us nor by its user.
	deathJudged  bool // Its job's early death has been counted.
	deathExcused bool // That death may well be the site's fault.
}

// A request is what a container asks for.
type request struct {
	spec   *Spec
	route  string // The queue that spec leads to.
	origin origin // It outlasts spec.
}

// progress is where an entry is on its way through the workers.
type progress struct {
	retryAt     moment
	specFor     int32  // The attempt whose spec is loaded.
	want        action // What the last decision asked for.
	doing       action // The one action in flight, or wait.
	failedCalls uint8  // To the upstream, in a row.
	lockInDoubt bool   // A lock of ours failed, and may yet take effect.
}

// bookkeeping is an entry's place in the loop's lists and sums.
type bookkeeping struct {
	recheckAt moment // See decision.recheckAt.
	retiredAt moment // Set while it is kept only for its timeline.
	share     share  // What it adds to the totals.
	listedAs  uint32 // Its place among the entries, by when a job of each was first listed.

	inLine, inDirty, inRechecks, inSeekers, inRetries, inNotes, inClears bool

	forgotten bool // It is no longer its container's entry.
}

// setbacks is what has gone wrong on a container's way to its start.
type setbacks struct {
	failedAt   moment   // When it was last refused, or its job last died.
	refusal    *refusal // Nil once a job is accepted, and in each new attempt.
	deaths     deathRecord
	keptOff    []string // The hosts that its latest job was told to keep off.
	releasedAt moment   // When its kept jobs were last released.
	lostJob    string   // The id of its job whose host a scaler says is gone.
}

// readSetbacks returns a copy of the entry's setbacks.
func (e *entry) readSetbacks() setbacks {
	if e.setbacks == nil {
		return setbacks{}
	}
	return *e.setbacks
}

// editSetbacks returns them to be changed.
func (e *entry) editSetbacks() *setbacks {
	if e.setbacks == nil {
		e.setbacks = &setbacks{}
	}
	return e.setbacks
}

// beginAttempt forgets the jobs of the last attempt.
func (e *entry) beginAttempt(next attempt) {
	e.attempt = next
	if e.setbacks != nil {
		e.setbacks.refusal, e.setbacks.keptOff = nil, nil
	}
}

func (e *entry) cancelledByUs() bool { return e.State == Cancelled && e.verdict != noVerdict }

func (e *entry) submittal() submittal {
	s := submittal{container: e.ID, route: e.route, began: e.submittedAt, shape: shape{origin: e.origin}}
	if e.spec != nil {
		s.shape = shapeOf(e.spec, e.origin)
	}
	return s
}

// dropLaunch frees the bulky and secret part of a spec, once it has a job.
func (e *entry) dropLaunch() {
	if s := e.spec; s != nil {
		s.Command, s.Env, s.SubmitterEnv = nil, nil, nil
		s.Report, s.Dir, s.User, s.Image = "", "", "", ""
	}
}
