package dispatch

// Reason is why a container is where it is, from a fixed set.
type Reason string

// Waits of the dispatcher's and the upstream's own making.
const (
	ReasonInLine          Reason = "in_line"          // More urgent containers go first.
	ReasonDependency      Reason = "dependency"       // The upstream has it wait for other containers.
	ReasonNamedLimit      Reason = "named_limit"      // The upstream lets only so many of its kind run at once.
	ReasonOnHold          Reason = "on_hold"          // Its priority is zero.
	ReasonPaused          Reason = "paused"           // An operator paused dispatching.
	ReasonPendingLimit    Reason = "pending_limit"    // See Limits.PendingJobs.
	ReasonJobLimit        Reason = "job_limit"        // See Limits.Jobs.
	ReasonRateLimit       Reason = "rate_limit"       // See Limits.SubmitsPerSecond.
	ReasonSupervisorLimit Reason = "supervisor_limit" // See Limits.Supervisors.
	ReasonBackingOff      Reason = "backing_off"      // Its last try was too recent.
	ReasonEarlierJob      Reason = "earlier_job"      // A job of an earlier attempt may be alive.
	ReasonSubmitting      Reason = "submitting"       // It is being locked and submitted.
	ReasonSeekingJob      Reason = "seeking_job"      // It may have a job that is not listed.
	ReasonForeign         Reason = "held_by_another"  // Someone else holds its lock.
)

// Trouble, which shows both in containers and in [Status.Problems].
const (
	ReasonSchedulerDown Reason = "scheduler_down"    // The scheduler does not answer.
	ReasonUpstreamDown  Reason = "upstream_down"     // The upstream does not answer.
	ReasonTryLater      Reason = "try_later"         // The scheduler takes no jobs for now.
	ReasonSiteFault     Reason = "site_fault"        // The site's settings make it refuse jobs.
	ReasonJobsDying     Reason = "jobs_dying"        // Jobs die before their containers start.
	ReasonJobsVanished  Reason = "jobs_vanished"     // Many jobs are missing, with no end record.
	ReasonRival         Reason = "rival_dispatcher"  // Another dispatcher works with our credentials.
	ReasonOtherUser     Reason = "other_submit_user" // A held container's job is another user's.
)

// What a container's job is doing.
const (
	ReasonSubmitted       Reason = "submitted"           // Accepted; its turn has yet to come.
	ReasonClusterBusy     Reason = "cluster_busy"        // Slots or resources are in use.
	ReasonSchedulerLimit  Reason = "scheduler_limit"     // A limit on the user, group or queue.
	ReasonCondition       Reason = "scheduler_condition" // A job dependency, start time or window.
	ReasonHostsDown       Reason = "hosts_down"          // Hosts are closed or out of service.
	ReasonJobHeld         Reason = "job_held"            // Held until a person acts.
	ReasonNoSuitableHost  Reason = "no_suitable_host"    // No host suits it at present.
	ReasonDeadlock        Reason = "supervisor_deadlock" // Supervisors fill every slot.
	ReasonPending         Reason = "pending"             // For a reason that is not understood.
	ReasonStarting        Reason = "starting"            // It has a host, and is getting ready.
	ReasonRunning         Reason = "running"
	ReasonSuspended       Reason = "suspended"
	ReasonHostUnreachable Reason = "host_unreachable"
)

// Why a job is killed, or an attempt or a container ends.
const (
	ReasonNotWanted      Reason = "not_wanted"       // Its user cancelled or held it, or it is no longer needed.
	ReasonLeftover       Reason = "leftover_job"     // The job outlived its attempt.
	ReasonDuplicate      Reason = "duplicate_job"    // A pending copy of another job.
	ReasonStuck          Reason = "stuck_job"        // A job that will get no further. See [queue.Job.Stuck].
	ReasonWithdrawn      Reason = "withdrawn"        // A pending job is taken back, to be submitted for other hosts.
	ReasonNotFound       Reason = "not_found"        // The upstream knows no such container.
	ReasonJobEnded       Reason = "job_ended"        // See the job's Cause.
	ReasonUnrunnable     Reason = "unrunnable"       // See Spec.Unrunnable.
	ReasonRefused        Reason = "refused"          // The scheduler refuses this job alone.
	ReasonTooBig         Reason = "too_big"          // No host can hold it.
	ReasonCannotStart    Reason = "cannot_start"     // It can never start as submitted.
	ReasonPendingTooLong Reason = "pending_too_long" // See Limits.PendingTime.
	ReasonOperator       Reason = "operator"         // See [Dispatcher.Cancel].
	ReasonComplete       Reason = "complete"
	ReasonCancelled      Reason = "cancelled" // By someone other than the dispatcher.
)

// Reasons returns the whole set. A later release may add to it.
func Reasons() []Reason {
	all := make([]Reason, len(wording))
	for i, why := range wording {
		all[i] = why.Reason
	}
	return all
}
