package dispatch

import (
	"cmp"
	"fmt"
	"strings"
	"unique"

	"github.com/lsf-dispatch/lsf-dispatch/internal/death"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var noVerdict unique.Handle[Explanation]

// wording has each reason's usual words. An @ stands for the scheduler's name.
var wording = []Explanation{
	{Reason: ReasonInLine, Sentence: "It is waiting in line to be submitted to @."},
	{Reason: ReasonDependency, Sentence: "It is waiting for other work to finish."},
	{Reason: ReasonNamedLimit, Sentence: "As many tasks of its kind are under way as their limit allows."},
	{Reason: ReasonOnHold, Sentence: "It is on hold, since its priority is zero."},
	{Reason: ReasonPaused, Sentence: "An operator has paused the dispatcher.", Help: "The resume command ends the pause.", NeedsPerson: true},
	{Reason: ReasonPendingLimit, Sentence: "As many jobs are pending in its queue as the dispatcher allows.", Help: "The setting is Limits.PendingJobs."},
	{Reason: ReasonJobLimit, Sentence: "As many jobs are in @ as the dispatcher allows.", Help: "The setting is Limits.Jobs."},
	{Reason: ReasonRateLimit, Sentence: "Jobs are being submitted as fast as the dispatcher allows.", Help: "The setting is Limits.SubmitsPerSecond."},
	{Reason: ReasonSupervisorLimit, Sentence: "As many workflow runners are at work as the dispatcher allows.", Help: "The setting is Limits.Supervisors."},
	{Reason: ReasonBackingOff, Sentence: "It was tried a moment ago, and will be tried again shortly."},
	{Reason: ReasonEarlierJob, Sentence: "The dispatcher has just started, and holds back further attempts until any job of an earlier one has had time to show in @.", Help: "This wait comes once after each start. The setting for its length is SettleTime."},
	{Reason: ReasonSubmitting, Sentence: "It is being submitted to @."},
	{Reason: ReasonSeekingJob, Sentence: "It may have a job that @ does not show, so nothing is done until that is certain."},
	{Reason: ReasonForeign, Sentence: "Another dispatcher holds it."},

	{Reason: ReasonSchedulerDown, Sentence: "@ is not answering, so no new jobs are submitted.", Help: "Nothing is lost, and work resumes by itself."},
	{Reason: ReasonUpstreamDown, Sentence: "The queue that the work comes from is not answering, so no new jobs are submitted.", Help: "Nothing is lost, and work resumes by itself."},
	{Reason: ReasonTryLater, Sentence: "@ is not taking jobs for now, and is asked again from time to time."},
	{Reason: ReasonSiteFault, Sentence: "@ refuses jobs because of how this site is set up.", Help: "An administrator can find the cause with the check command.", NeedsPerson: true},
	{Reason: ReasonJobsDying, Sentence: "Jobs keep dying before their work starts, so only trial jobs are submitted.", Help: "An administrator should read a dead job's output, and check that the compute hosts can run its command.", NeedsPerson: true},
	{Reason: ReasonJobsVanished, Sentence: "Many jobs have vanished from @ with no record of their end, and are given extra time to show again."},
	{Reason: ReasonRival, Sentence: "Another dispatcher is at work with the same token, so this one stands back, lest work run twice.", Help: "Stop the other one, such as arvados-dispatch-lsf. This one then goes on by itself, or at once with the resume command.", NeedsPerson: true},
	{Reason: ReasonOtherUser, Sentence: "Its job belongs to another user, and can be neither watched nor killed.", Help: "Restore the earlier submit user until that user's jobs have ended. Nothing is cancelled meanwhile.", NeedsPerson: true},

	{Reason: ReasonSubmitted, Sentence: "Its job is in @, waiting for its turn."},
	{Reason: ReasonClusterBusy, Sentence: "Its job is waiting for slots or resources that are in use."},
	{Reason: ReasonSchedulerLimit, Sentence: "Its job is held back by a limit that @ sets on the user, group or queue."},
	{Reason: ReasonCondition, Sentence: "Its job is waiting for a dependency, a start time or a time window."},
	{Reason: ReasonHostsDown, Sentence: "Its job is waiting for hosts that are closed or out of service."},
	{Reason: ReasonJobHeld, Sentence: "Its job is held in @ until a person releases it.", Help: "Ask whoever suspended the job or its queue.", NeedsPerson: true},
	{Reason: ReasonNoSuitableHost, Sentence: "No host suits its job at present."},
	{Reason: ReasonDeadlock, Sentence: "It may never start, since all that runs is workflow runners, which hold their slots while they wait for work like this.", Help: "Set Limits.Supervisors to leave room, or cancel a workflow.", NeedsPerson: true},
	{Reason: ReasonPending, Sentence: "Its job is pending in @."},
	{Reason: ReasonStarting, Sentence: "Its job has a host and is getting ready."},
	{Reason: ReasonRunning, Sentence: "It is running."},
	{Reason: ReasonSuspended, Sentence: "Its job is suspended, and goes on when @ or a person resumes it."},
	{Reason: ReasonHostUnreachable, Sentence: "@ has lost contact with its host, where it may well still be running."},

	{Reason: ReasonNotWanted, Sentence: "Its user cancelled it or put it on hold, or it is no longer needed."},
	{Reason: ReasonLeftover, Sentence: "Its last job has time to clean up, and is killed if it stays."},
	{Reason: ReasonDuplicate, Sentence: "@ holds more than one job for it, so the pending copies are killed."},
	{Reason: ReasonStuck, Sentence: "Its job will get no further, and @ would never end it, so it is killed."},
	{Reason: ReasonWithdrawn, Sentence: "Its pending job is taken back, since it might start on a host that cancels containers before they start."},
	{Reason: ReasonNotFound, Sentence: "The queue that the work comes from does not know it, so any job of its is killed once that is certain."},
	{Reason: ReasonJobEnded, Sentence: "Its job is gone from @, with no record of how it ended."},
	{Reason: ReasonUnrunnable, Sentence: "It cannot be run as requested."},
	{Reason: ReasonRefused, Sentence: "@ refuses its job.", Help: "Change what it asks for.", NeedsPerson: true},
	{Reason: ReasonTooBig, Sentence: "@ finds no host that suits its job.", Help: "Ask for less, or use a queue with larger hosts."},
	{Reason: ReasonCannotStart, Sentence: "@ says that its job cannot start as submitted.", NeedsPerson: true},
	{Reason: ReasonPendingTooLong, Sentence: "Its job was pending for longer than the dispatcher allows.", Help: "The setting is Limits.PendingTime."},
	{Reason: ReasonOperator, Sentence: "An operator cancelled it."},
	{Reason: ReasonComplete, Sentence: "It ran to its end, whatever its exit code."},
	{Reason: ReasonCancelled, Sentence: "It was cancelled."},
}

// A phrasebook puts reasons into words for one scheduler.
type phrasebook struct {
	scheduler   string
	capitalized string // The same, to begin a sentence.
	usual       map[Reason]Explanation
}

func newPhrasebook(scheduler string) phrasebook {
	p := phrasebook{scheduler, strings.ToUpper(scheduler[:1]) + scheduler[1:], map[Reason]Explanation{}}
	for _, why := range wording {
		s := strings.ReplaceAll(why.Sentence, "@", scheduler)
		why.Sentence = strings.ToUpper(s[:1]) + s[1:]
		p.usual[why.Reason] = why
	}
	return p
}

func (p phrasebook) quoting(reason Reason, quote string) Explanation {
	why := p.usual[reason]
	why.Quote = quote
	return why
}

// explain puts a decision's reason into words, with what is known of the case.
func (p phrasebook) explain(e *entry, f *facts, reason Reason) Explanation {
	if f.State.finished() { // How it ended matters more than the tidying up.
		return p.ending(e)
	}
	job := f.job()
	why := p.quoting(reason, job.Text)
	if reason == waitReasons[job.Wait] {
		why = p.waiting(job)
	}
	switch reason {
	case ReasonInLine, ReasonOnHold, ReasonRunning, ReasonRival:
		why.Quote = ""
	case ReasonSeekingJob:
		if doubt := f.searches[0].doubt; doubt != nil {
			return p.unanswered(doubt, f.refusal)
		}
	case ReasonOtherUser:
		why.Sentence = fmt.Sprintf("Its job belongs to user %s, and can be neither watched nor killed.", f.otherUser())
	case ReasonWithdrawn:
		if !f.endangered && f.excluded {
			why.Sentence = "Its pending job is taken back, since it finds no host but those that it was told to keep off."
		}
	case ReasonNotWanted, ReasonLeftover, ReasonDuplicate, ReasonStuck, ReasonNotFound:
		if f.kills != nil && f.kills.denied != "" && f.mayHaveJob() {
			why.Quote, why.Help = f.kills.denied, "The last try to kill its job failed; it is repeated."
		}
	case ReasonJobEnded:
		if f.ended != nil {
			return p.death(e, *f.ended)
		}
	case ReasonJobsDying:
		why.Quote = p.death(e, job).String()
	case ReasonUnrunnable:
		why.Quote = f.spec.Unrunnable
	case ReasonRefused:
		return p.refused(reason, f.refusal.err)
	case ReasonNoSuitableHost, ReasonTooBig:
		if f.spec != nil && !f.prospect.addable {
			return p.unsuited(why, f.spec, f.hosts)
		}
	}
	return why
}

// waiting explains a pending job's wait, with the back end's advice if it has any.
func (p phrasebook) waiting(job queue.Job) Explanation {
	why := p.quoting(waitReasons[job.Wait], job.Text)
	why.Help = cmp.Or(job.Details().Help, why.Help)
	if job.Wait == queue.WaitSite {
		why.Sentence = "Jobs cannot start because of how this site is set up, and wait until that is mended."
	}
	return why
}

// unsuited says how a job's size compares with the hosts', as far as that is known.
func (p phrasebook) unsuited(why Explanation, spec *Spec, hosts *hostSizes) Explanation {
	need := spec.onOneHost()
	largest, known := hosts.largest()
	switch {
	case spec.Fits || hosts.canHold(need):
		why.Sentence = "No host suits its job at present, though the cluster has hosts that are big enough."
	case known:
		why.Sentence = fmt.Sprintf("No known host is big enough: it needs %s, and the largest has %s.", describe(need, need), describe(largest, need))
		why.Help, why.NeedsPerson = p.usual[ReasonTooBig].Help, true
	case why.Reason == ReasonTooBig:
		why.Sentence = fmt.Sprintf("It needs %s, and %s finds no host that suits it.", describe(need, need), p.scheduler)
	}
	return why
}

// unanswered explains the search that follows a submission which gave no job id.
// Once such a search has found nothing, the same words are plainly a refusal.
func (p phrasebook) unanswered(doubt *SubmitError, earlier *refusal) Explanation {
	if earlier != nil && earlier.err.lasting() && doubt.lasting() {
		return p.refused(ReasonRefused, doubt)
	}
	why := p.quoting(ReasonSeekingJob, doubt.Text)
	why.Sentence = fmt.Sprintf("%s gave it no job id, but may have queued a job all the same, so that is looked for before it is tried again.", p.capitalized)
	why.NeedsPerson = doubt.lasting()
	return why
}

// dying explains a gate that early deaths have closed, before everything or
// before one user's image.
func (p phrasebook) dying(quote string, t trouble, oneOrigin bool) Explanation {
	why := p.quoting(ReasonJobsDying, quote)
	if oneOrigin {
		why.Sentence = "Jobs of this user and image keep dying before their work starts, so only trial jobs are submitted for them."
		why.Help = "Read a dead job's output, and check the image and the user's token. If both are sound, ask an administrator to check the compute hosts."
	}
	if t == costlyDeaths {
		why.Help += " Each trial costs a container a try, so trials grow rare; after a repair, the resume command sends one at once."
	}
	return why
}

// ending says how a finished container came to its end.
func (p phrasebook) ending(e *entry) Explanation {
	switch {
	case e.cancelledByUs():
		return e.verdict.Value()
	case e.ended != nil && failed(*e.ended):
		return p.death(e, *e.ended)
	case e.State == Complete:
		return p.usual[ReasonComplete]
	case e.kills != nil && e.Priority <= 0:
		return p.usual[ReasonNotWanted]
	}
	return p.usual[ReasonCancelled]
}

func (p phrasebook) refused(reason Reason, err *SubmitError) Explanation {
	why := p.quoting(reason, err.Text)
	why.Help = cmp.Or(err.Help, why.Help)
	return why
}

func failed(job queue.Job) bool { return job.Cause != "" && job.Cause != queue.CauseUnwanted }

var deathHelp = map[queue.Cause]string{queue.CauseMemoryLimit: "Ask for more memory.", queue.CauseRunLimit: "Ask for more time."}

// death says how a job ended, naming it and its host.
func (p phrasebook) death(e *entry, job queue.Job) Explanation {
	facts := death.Facts{Cause: job.Cause, Scheduler: p.scheduler, PeakMemory: job.PeakMemory}
	if job.ExitKnown {
		facts.ExitCode = new(int(job.ExitCode))
	}
	if e.spec != nil {
		facts.Memory = e.spec.Memory
	}
	where := ""
	if job.Host != "" {
		where = " on " + job.Host
	}
	sentence := fmt.Sprintf("Its job %s%s %s.", job.ID, where, facts.Phrase())
	return Explanation{Reason: ReasonJobEnded, Sentence: sentence, Quote: job.Text, Help: cmp.Or(job.Details().Help, deathHelp[job.Cause])}
}

// describe names the known amounts in size of the things that asked wants.
func describe(size, asked Size) string {
	var parts []string
	add := func(have, want int64, words string) {
		if have != Unknown && want > 0 {
			parts = append(parts, words)
		}
	}
	add(int64(size.CPUs), int64(asked.CPUs), plural(size.CPUs, "CPU"))
	add(size.Memory, asked.Memory, units.FormatSize(size.Memory)+" of memory")
	add(size.Scratch, asked.Scratch, units.FormatSize(size.Scratch)+" of scratch")
	add(int64(size.GPUs), int64(asked.GPUs), plural(size.GPUs, "GPU"))
	return cmp.Or(strings.Join(parts, ", "), "nothing special")
}

func plural(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
