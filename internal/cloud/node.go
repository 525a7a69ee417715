package cloud

import "time"

// Reason says why a node is as it is.
type Reason string

// The reasons. docs/cloud.md gives the rule for each.
const (
	Booting     Reason = "booting"
	Busy        Reason = "busy"
	Wanted      Reason = "wanted"
	Minimum     Reason = "minimum"
	Idle        Reason = "idle"
	Unused      Reason = "unused"
	Asked       Reason = "asked"
	Closed      Reason = "closed"
	Unreachable Reason = "unreachable"
	NeverJoined Reason = "never_joined"
	Lost        Reason = "lost"
)

// Action is what is to be done to a node.
type Action string

// The actions.
const (
	wait      Action = ""
	join      Action = "join"
	closeHost Action = "close"
	reopen    Action = "reopen"
	terminate Action = "terminate"
	remove    Action = "remove"
	forget    Action = "forget"
)

const (
	// quickestBoot is less than a new instance needs to take over a lost one's
	// address, join under its name and start a job.
	quickestBoot = 40 * time.Second
	// deadHostLag is how long LSF may take to notice that a host is dead.
	deadHostLag = 150 * time.Second
	// lossPatience is how long a lost node waits for its host to look dead, or
	// for the dispatcher to hear of it.
	lossPatience = 10 * time.Minute
	// repeatPolls is how many polls a join or a termination has to show.
	repeatPolls = 6
	// demandLagPolls is how many polls the dispatcher may go on counting a job
	// as waiting once it has started.
	demandLagPolls = 3
)

// node is an instance, its host, and what this process has seen of both.
type node struct {
	Instance
	host      Host
	inCluster bool
	unlisted  bool // The last list lacked it.

	sawBooting bool // This process has waited for it to join.
	joined     bool // Its host has been ready.
	sawOpen    bool // Its host has been ready and open.
	used       bool // It has had a job.
	heir       bool // The jobs on its host may be a forerunner's.
	// These clocks run only from one good look to the next, so an outage of the
	// cloud or the cluster counts for nothing.
	readyFor, unreadyFor time.Duration
	idleFor              time.Duration
	unusedFor            time.Duration // Idle while work that it could hold waited.
	goneFor              time.Duration

	lastListed time.Time // When the cloud last listed it as not gone.
	lastEmpty  time.Time // When it last had no job.

	leaving      Reason    // Why we are removing it, if we are.
	joinedAt     time.Time // When Join last worked, or may have.
	joinFailed   bool
	closedAt     time.Time // When our Close was confirmed, if no Open has followed.
	terminateAt  time.Time // When Terminate was last tried. It is never reopened then.
	terminated   bool      // That try worked.
	lossReported bool      // The dispatcher knows that its jobs are dead.
	judged       bool      // Its boot has been counted as good or failed.
	reason       Reason    // From the last decision.
}

// circumstances is what decides a node's fate besides the node itself.
type circumstances struct {
	now time.Time
	// lookBegan is when the cluster was asked for the hosts that we go by.
	lookBegan time.Time
	wanted    bool // Waiting work is counted on it.
	minimum   bool // Its pool needs it for MinNodes.
	// nameShared is set if a gone node and a living one have one host name.
	nameShared bool
	// namesUnknown is set while the cloud has yet to tell some living node's name.
	namesUnknown bool
}

// decideNode is the policy for one node.
func decideNode(n *node, c circumstances, s *Settings) (Action, Reason) {
	action, reason := decideByPhase(n, c, s)
	if action == terminate && n.unlisted {
		return wait, reason // Only the list shows that it still bears our tag.
	}
	return action, reason
}

func decideByPhase(n *node, c circumstances, s *Settings) (Action, Reason) {
	switch {
	case n.Phase == Gone:
		return decideGone(n, c), n.reasonOr(Lost)
	case n.Phase == Stopping:
		return wait, n.reasonOr(Lost)
	case n.terminated && c.now.Sub(n.terminateAt) < s.polls(repeatPolls):
		return wait, n.reasonOr(Lost)
	case n.Phase == Stopped:
		return terminate, n.reasonOr(Lost)
	case c.nameShared:
		return wait, Booting // The host is still its forerunner's.
	case !n.inCluster:
		return decideOutsider(n, c, s)
	case n.leaving != "":
		return decideLeaving(n, c)
	}
	return decideMember(n, c, s)
}

func (n *node) reasonOr(otherwise Reason) Reason {
	if n.leaving != "" {
		return n.leaving
	}
	return otherwise
}

// unreadyReasons says why a host that is not ready is waited for, and why it is
// given up.
func (n *node) unreadyReasons() (waiting, givingUp Reason) {
	if n.joined {
		return Unreachable, Unreachable
	}
	return Booting, NeverJoined
}

// decideGone cleans up after an instance. To remove a host ends its jobs, so it
// must be sure that the name has not passed to another machine.
func decideGone(n *node, c circumstances) Action {
	switch {
	case !n.inCluster:
		return forget
	case c.nameShared && !n.justLost(c.now):
		return forget
	case !n.hostIsDead(c.now) && n.goneFor >= lossPatience:
		return forget
	case !n.hostIsDead(c.now):
		return wait
	case c.namesUnknown && !n.justLost(c.now):
		return wait // One of those may be about to join under this name.
	case n.host.Jobs > 0 && !n.lossReported && n.goneFor < lossPatience:
		return wait // Else the dispatcher would take the jobs as killed by a person.
	}
	return remove
}

func (n *node) justLost(now time.Time) bool { return now.Sub(n.lastListed) < quickestBoot }

// hostIsDead reports whether no other machine can be behind a gone node's host.
// A scheduler may call a dead host ready for minutes.
func (n *node) hostIsDead(now time.Time) bool { return n.justLost(now) || !n.host.Ready }

// decideOutsider is for a living instance that the cluster does not know.
func decideOutsider(n *node, c circumstances, s *Settings) (Action, Reason) {
	waiting, givingUp := n.unreadyReasons()
	patience := s.BootTime
	if n.Address == "" {
		patience += ListingLag // It may be at work under a name that we cannot tell.
	}
	joinMayShow := c.now.Sub(n.joinedAt) < s.polls(repeatPolls)
	switch {
	case n.unreadyFor >= patience && !joinMayShow:
		return terminate, givingUp
	case n.unreadyFor < patience && n.Address != "" && (n.joinFailed || !joinMayShow):
		return join, waiting
	}
	return wait, waiting
}

// decideLeaving is for a host that we have begun to close. Only a look that began
// after the close can show that no job slipped in.
func decideLeaving(n *node, c circumstances) (Action, Reason) {
	switch {
	case n.reopenable() && n.host.Jobs > 0:
		return reopen, Busy
	case n.reopenable() && c.wanted:
		return reopen, Wanted
	case n.reopenable() && c.minimum:
		return reopen, Minimum
	case n.closedAt.IsZero():
		return closeHost, n.leaving
	case !c.lookBegan.After(n.closedAt):
		return wait, n.leaving
	case n.host.Ready && !n.host.Closed: // LSF does not show whether an unready host is closed.
		return closeHost, n.leaving
	case n.host.Jobs > 0:
		return wait, n.leaving
	}
	return terminate, n.leaving
}

func (n *node) reopenable() bool {
	return n.leaving == Idle && n.terminateAt.IsZero() && n.host.Ready
}

// decideMember is for a host in service.
func decideMember(n *node, c circumstances, s *Settings) (Action, Reason) {
	waiting, givingUp := n.unreadyReasons()
	switch empty := n.host.Jobs == 0; {
	case !n.host.Ready && empty && n.unreadyFor >= s.BootTime:
		return closeHost, givingUp
	case !n.host.Ready:
		return wait, waiting
	case n.inheritsClosure():
		return reopen, Booting
	case n.host.Closed && empty:
		return closeHost, Closed // Again, since an Open of an earlier process may be under way.
	case n.host.Closed:
		return wait, Closed
	case !empty:
		return wait, Busy
	case c.minimum:
		return wait, Minimum
	case n.unusedFor >= s.IdleTime+s.polls(demandLagPolls):
		return closeHost, Unused
	case c.wanted:
		return wait, Wanted
	case n.idleFor >= s.IdleTime:
		return closeHost, Idle
	}
	return wait, Idle
}

// mayBeForerunners reports whether a young node's host may only look ready. An
// earlier instance of its name leaves the host closed.
func (n *node) mayBeForerunners(host Host, now time.Time, s *Settings) bool {
	young := now.Sub(n.Launched) < min(deadHostLag, s.BootTime*3/4)
	return young && n.Phase == Alive && host.Closed && host.Jobs == 0 && !n.sawOpen && n.leaving == ""
}

// doubtJobs takes a new node as still booting while its host has the jobs of a
// gone node of the same name. Else another would be bought in its place.
func (n *node) doubtJobs(nameShared bool, now time.Time, s *Settings) {
	age := now.Sub(n.Launched)
	mayBeBooting := age < deadHostLag || !n.host.Ready && age < s.BootTime
	n.heir = (n.heir || nameShared) && n.Phase == Alive && n.host.Jobs > 0 && mayBeBooting
	if n.heir {
		n.used, n.joined = false, false
	}
}

// seemsEmpty reports whether waiting work may count on a node's room. Its jobs may
// be so new that the dispatcher still counts them as waiting.
func (n *node) seemsEmpty(now time.Time, s *Settings) bool {
	return !n.joined || now.Sub(n.lastEmpty) < s.polls(demandLagPolls)
}

// inheritsClosure reports whether a new node has found its host closed, as an
// earlier instance of the same name left it.
func (n *node) inheritsClosure() bool { return n.host.Closed && n.sawBooting && !n.sawOpen }

// staying reports whether a node is in service, or can be expected to be.
func (n *node) staying() bool {
	switch {
	case n.Phase != Alive || !n.terminateAt.IsZero():
		return false
	case n.leaving != "":
		return n.reopenable()
	case n.host.Ready:
		return !n.host.Closed || n.inheritsClosure()
	}
	return !n.joined
}

// observe takes in a good look at the cluster, elapsed after the one before.
func (n *node) observe(host Host, inCluster bool, now time.Time, elapsed time.Duration) {
	wasReady, wasEmpty, wasOpen := n.host.Ready, n.host.Jobs == 0, n.sawOpen
	n.host, n.inCluster = host, inCluster
	n.used = n.used || host.Jobs > 0
	n.joined = n.joined || host.Ready
	n.sawOpen = n.sawOpen || host.Ready && !host.Closed
	if n.isBackToBooting() {
		n.joined = false
	}

	run := func(clock *time.Duration, running bool) {
		if running {
			*clock += elapsed
		} else {
			*clock = 0
		}
	}
	run(&n.readyFor, wasReady && host.Ready)
	run(&n.unreadyFor, !wasReady && !host.Ready)
	run(&n.goneFor, n.Phase == Gone)
	// These two stand still while a host is unready. If they began again, one
	// that comes and goes would be kept for ever.
	if host.Ready || host.Jobs > 0 {
		idle := wasOpen && wasEmpty && host.Jobs == 0
		run(&n.idleFor, idle)
		run(&n.unusedFor, idle && (n.reason == Wanted || !wasReady))
	}
	if host.Jobs == 0 {
		n.lastEmpty = now
	}
}

// isBackToBooting reports whether a new node that seemed to have joined has not.
// The host that we saw may have been a forerunner's, on its way out, and LSF can
// call a host ready whose daemons have yet to start.
func (n *node) isBackToBooting() bool {
	return !n.used && n.Phase == Alive && n.leaving == "" && (!n.inCluster || !n.host.Ready && !n.judged)
}
