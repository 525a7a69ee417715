package dispatch

import (
	"cmp"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/hostsize"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// facts is all that the decision on one container depends on.
type facts struct {
	rules *rules
	now   moment

	Container // Its State is empty until the upstream has been asked.
	currency
	spec      *Spec  // Nil until it is loaded.
	needsSpec bool   // Something cannot be counted or judged without it.
	inLine    bool   // It is in the part of the upstream's queue that we look at.
	retryAt   moment // Until when it backs off.
	endedByUs bool   // We asked the upstream to cancel it.

	unexplained bool // It has never been given a reason.

	jobSet
	listedAt     moment        // When the snapshot's refresh began.
	listingFresh bool          // The snapshot is recent enough to kill by its ids.
	releasedAt   moment        // When its kept jobs were last released.
	stuckFor     time.Duration // How long good snapshots have shown the job's present wait.
	sizedAfter   time.Duration // How far into that wait the hosts' sizes were last read.
	pendedFor    time.Duration // How long it has pended, outages and holds apart.

	refusal     *refusal // Why the scheduler took no job for it.
	earlyDeaths int      // Its jobs that died before it started, and not by its own fault.
	keepLock    bool     // Its job has just died so, and another may follow under the same lock.
	endangered  bool     // Its pending job may start on a host that destroys containers.
	excluded    bool     // Its job was told to keep off some hosts.
	shutOut     bool     // Some of those hosts are not avoided now.
	withdrawn   bool     // We gave it back while its job pended.

	hosts    *hostSizes
	prospect prospect // What a scaler can do for its job.
	deadlock deadlock
	starter  bool // The upstream must be told when a container starts.
	rival    bool // Another dispatcher is at work with our credentials.
}

// currency is how far our copy of a container can be trusted.
type currency struct {
	asOf      moment // The copy is no older than this.
	changedAt moment // When its State was seen to change.
	stale     bool   // It may be out of date, so nothing is done with it.
	justRead  bool   // It was read directly, for the action now due.
}

func (s State) held() bool     { return s == Locked || s == Running }
func (s State) finished() bool { return s == Complete || s == Cancelled }

func (c Container) ours() bool { return c.State.held() && !c.Foreign }

func (c Container) differs(other Container) bool {
	return c.State != other.State || c.Priority != other.Priority || c.Foreign != other.Foreign || c.Attempt != other.Attempt ||
		c.Revision != other.Revision
}

// nextAttempt is the attempt that a spec loaded now would describe.
func (c Container) nextAttempt() int {
	if c.State == Queued {
		return c.Attempt + 1
	}
	return c.Attempt
}

// onOneHost is what a single host must have to take part in the job.
func (s *Spec) onOneHost() Size { return cmp.Or(s.PerHost, s.Size) }

// leastOnOneHost is onOneHost for telling that a host is too small. A host's CPUs
// are rounded down, so a job's fraction of a CPU must be too.
func (s *Spec) leastOnOneHost() Size {
	size := s.onOneHost()
	if s.MilliCPUs > 0 {
		size.CPUs = s.MilliCPUs / 1000
	}
	return size
}

// withdrawableAt reports whether an attempt's pending job may be taken back. That
// spends the attempt, so it must leave the container two more.
func (s *Spec) withdrawableAt(attempt int) bool {
	return s != nil && s.ChecksLock && (s.MaxAttempts == 0 || attempt+2 <= s.MaxAttempts)
}

func (f *facts) supervisor() bool { return f.spec != nil && f.spec.Supervisor }

func (f *facts) killable() []queue.Job { return f.jobSet.killable(f.now, f.rules.polls(2)) }

// beyondReach reports whether its job has outlasted all ordinary kills.
func (f *facts) beyondReach() bool { return f.kills != nil && f.kills.rounds >= ordinaryKillRounds }

// awaitsStart reports whether it has a job that has not started, as far as we know.
func (f *facts) awaitsStart() bool {
	if f.State != Locked || f.Foreign || !f.mayHaveJob() {
		return false
	}
	phase := f.job().Phase
	return phase == queue.Pending || phase == queue.Accepted || phase == ""
}

// limitsNeedSpec reports whether a limit counts it by something in its spec.
func (f *facts) limitsNeedSpec() bool {
	return f.Priority > 0 && (f.rules.Supervisors > 0 && f.ours() && f.mayHaveJob() || f.rules.PendingJobs > 0 && f.awaitsStart())
}

// outgrowsHosts reports whether every host is known to be too small.
func (f *facts) outgrowsHosts() bool {
	return f.spec != nil && !f.spec.Fits && !f.prospect.addable && len(f.hosts.kinds) > 0 && f.hosts.fit(f.spec.leastOnOneHost()) == hostsize.TooSmall
}

// tooBig reports whether a job that no host suits is to be given up. A host may
// have joined while it waited, so only sizes that were read since then count.
func (f *facts) tooBig() bool {
	return f.tooBigAfter(f.stuckFor) && (f.hosts.unsupported || f.tooBigAfter(f.sizedAfter))
}

// tooBigAfter reports whether such a wait is long enough to give a job up. The
// scheduler says "no host" of a cluster that is merely busy too, so sizes decide.
func (f *facts) tooBigAfter(waited time.Duration) bool {
	// The hosts that it keeps off, or its own options, may be why none suits it.
	otherCauses := f.excluded || len(f.spec.Arguments) > 0
	switch fit := f.hosts.fit(f.spec.leastOnOneHost()); {
	case f.spec.Fits, f.prospect.addable, fit == hostsize.Fits, otherCauses && !f.outgrowsHosts():
		return false
	case fit == hostsize.MayFit:
		return waited >= max(f.rules.unknownHostGrace, f.rules.settle)
	}
	return waited >= f.rules.settle
}

var waitReasons = map[queue.Wait]Reason{
	queue.WaitTurn:      ReasonSubmitted,
	queue.WaitBusy:      ReasonClusterBusy,
	queue.WaitLimit:     ReasonSchedulerLimit,
	queue.WaitCondition: ReasonCondition,
	queue.WaitHostsDown: ReasonHostsDown,
	queue.WaitStarting:  ReasonStarting,
	queue.WaitHeld:      ReasonJobHeld,
	queue.WaitSite:      ReasonSiteFault,
	queue.WaitNoHost:    ReasonNoSuitableHost,
	queue.WaitNever:     ReasonCannotStart,
}

// jobReason says what a listed job is doing.
func (f *facts) jobReason(job queue.Job) Reason {
	switch {
	case job.Phase == queue.Suspended:
		return ReasonSuspended
	case job.Phase == queue.Unreachable:
		return ReasonHostUnreachable
	case f.State == Running && (job.Phase != queue.Pending || f.listedAt <= f.changedAt):
		return ReasonRunning
	case job.Phase != queue.Pending:
		return ReasonStarting
	case job.Wait != queue.WaitHeld && job.Wait != queue.WaitNever && f.outgrowsHosts():
		return ReasonNoSuitableHost // Whatever the scheduler says, or fails to.
	case f.deadlock.explains(job.Wait) && !f.supervisor():
		return ReasonDeadlock
	}
	return cmp.Or(waitReasons[job.Wait], ReasonPending)
}

// searchReason says why we wait for a job that is not listed.
func (f *facts) searchReason() Reason {
	switch s := f.searches[0]; {
	case f.otherUser() != "":
		return ReasonOtherUser
	case s.job.Phase != queue.Accepted || f.now.since(s.at) >= f.rules.settle:
		return ReasonSeekingJob
	case f.State == Running:
		return ReasonRunning
	}
	return ReasonSubmitted
}
