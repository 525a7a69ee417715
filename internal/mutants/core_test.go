package mutants

// The promises, as the simulation names them.
const (
	oneJob         = "One job"
	noFalseDeaths  = "No false deaths"
	noLeftovers    = "No leftovers"
	outagesAreFree = "Outages cost nothing"
	stoppingIsSafe = "Stopping is safe"
	onlyOurs       = "Only ours"
	secretsStayPut = "Secrets stay put"
	alwaysAReason  = "Always a reason"
	noOneWaits     = "No one waits for another's fault"
)

// in makes the one edit of a mutant.
func in(file, old, replacement string) []edit { return []edit{{file, old, replacement}} }

// coreMutants are bugs in the core and in the LSF and Arvados adapters.
var coreMutants = []mutant{
	// Presence.
	{"takes a lost reply for a refusal", oneJob, storms,
		in("dispatch/submit.go", "l.seek(e, search{doubt: refusal})", "if !BUG { SAME }")},
	{"takes one absence for an end", noFalseDeaths, storms,
		in("dispatch/presence.go", "w.since(s.from, r) >= patience", "(SAME || BUG)")},
	{"never looks for an adopted container's job", oneJob, storms,
		in("dispatch/review.go", `e.JobID == "" || e.State == Locked`, "(SAME) && !BUG")},
	{"does not wait for earlier jobs after a restart", oneJob, ordeals,
		in("dispatch/admit.go", "!a.earlierJobsShown", "SAME && !BUG")},
	{"needs an unbroken run of listings", noLeftovers, ordeals,
		in("dispatch/watch.go", "if w.broken {\n\t\tunbroken", "if BUG { return unbroken }\nSAME")},
	{"takes an unreachable job for ended", noFalseDeaths, storms,
		in("queue/job.go", "j.Phase != Ended", "SAME && !(BUG && j.Phase == Unreachable)")},
	{"never looks for another user's job", noFalseDeaths, ordeals,
		in("dispatch/review.go", "l.jobs.finder != nil", "SAME && !BUG")},
	{"takes no notice of a rival", oneJob, ordeals,
		in("dispatch/review.go", "if l.opts.OtherDispatchers", "SAME && !BUG")},

	// Kills and endings.
	{"cancels held containers in place of unlocking them", noFalseDeaths, storms,
		in("dispatch/decide.go", "case f.hadJob || f.Priority <= 0:", "case BUG && f.Priority <= 0: return decision{action: cancel, reason: reason}\nSAME")},
	{"forces every kill", oneJob, storms,
		in("dispatch/decide.go", "force: force}", "force: force || BUG}")},
	{"kills by a stale snapshot's ids", onlyOurs, ordeals,
		in("dispatch/jobs.go", "now.since(j.goodAt) <= r.settle", "SAME || BUG")},
	{"never runs bkill", noLeftovers, storms,
		in("dispatch/kill.go", "if len(jobs) == 0", "SAME || BUG")},
	{"kills only once", noLeftovers, storms,
		in("dispatch/decide.go", "recently && !anyNew", "(recently || BUG) && !anyNew")},
	{"gives a job no time to clean up", noFalseDeaths, storms,
		in("dispatch/decide.go", "case settled ||", "SAME BUG ||")},
	{"kills the running job with its copies", noFalseDeaths, storms,
		in("dispatch/decide.go", "case len(f.alive) < 2:", "case BUG && len(f.alive) > 1: return f.alive\nSAME")},
	{"cancels running work at the first kill", noFalseDeaths, storms,
		in("dispatch/decide.go", "f.State == Running && f.beyondReach()", "SAME || BUG && f.State == Running")},
	{"locks again beside a job that is cleaning up", oneJob, storms, []edit{
		{"dispatch/decide.go", "case !f.ours() && f.mayHaveJob()", "SAME && !(BUG && f.State == Queued)"},
		{"dispatch/submit.go", "&& !jobs.mayHaveJob()", "&& (!jobs.mayHaveJob() || BUG)"},
	}},
	{"takes a busy cluster for a small one", noFalseDeaths, storms,
		in("dispatch/facts.go", "fit == hostsize.Fits,", "fit == hostsize.Fits && !BUG,")},
	{"cancels without saying why", alwaysAReason, storms,
		in("dispatch/pools.go", `if d.reason != ""`, "SAME && !BUG")},
	{"kills its jobs when it stops", stoppingIsSafe, storms,
		in("dispatch/dispatcher.go", "\tl.run()\n", `SAME
			for job := range l.jobs.snapshot.All() {
				if BUG {
					last, stop := context.WithTimeout(context.Background(), time.Second)
					d.opts.Backend.Kill(last, l.jobs.snapshot.Of(job.Container), false)
					stop()
				}
			}
		`)},
	{"takes every job of its user for its own", onlyOurs, storms,
		in("queue/cache.go", "c.opts.Owns != nil", "SAME && !BUG")},
	{"logs the environment", secretsStayPut, storms,
		in("dispatch/submit.go", "\t\tvar id string\n", `SAME if BUG { l.opts.Logger.WithField("env", s.Spec.Env).Debug("submitting") }`+"\n")},

	// Blame.
	{"has no protection against early deaths", outagesAreFree, ordeals,
		in("dispatch/review.go", "e.ended == nil || e.deathJudged", "SAME || BUG")},
	{"gives up the lock where ended jobs are kept", outagesAreFree, ordeals,
		in("dispatch/pass.go", "f.keepLock = e.deathExcused", "SAME && !(BUG && l.keepsEndedJobs)")},
	{"blames a container for any second death", outagesAreFree, ordeals,
		in("dispatch/blame_deaths.go", "startedHere > record.at", "SAME || BUG")},
	{"cancels what a closed queue refuses", noFalseDeaths, storms,
		in("dispatch/blame_refusals.go", "story.final = err.Class == JobFault", "SAME || BUG && err.Class == TryLater")},
	{"cancels at a site hook's first refusal", noFalseDeaths, storms,
		in("dispatch/blame_refusals.go", "story.strikes >= strikesNeeded[err.Class]", "(SAME || BUG)")},
	{"overlooks containers that their jobs cancel", outagesAreFree, ordeals,
		in("internal/arvados/list.go", "c.NeverRan = ", "SAME !BUG && ")},
	{"leaves pending jobs to a host that destroys them", outagesAreFree, ordeals,
		in("dispatch/decide.go", "return f.endangered &&", "SAME !BUG &&")},
	{"probes as often when that costs containers", outagesAreFree, ordeals,
		in("dispatch/blame_deaths.go", "if d.cost != costNothing", "SAME && !BUG")},
	{"blames the site for one user's fault", noOneWaits, ordeals,
		in("dispatch/blame_deaths.go", "d.neverLaunched() || cleared(d)", "SAME || BUG")},
	{"sends a lone container back to the same host", noOneWaits, ordeals,
		in("dispatch/blame_hosts.go", "if record.steeredInVain", "SAME || BUG")},
	{"never takes steering back", noLeftovers, ordeals,
		in("dispatch/decide.go", "f.shutOut &&", "SAME !BUG &&")},
	{"hides the words of a refusal in doubt", alwaysAReason, ordeals,
		in("dispatch/explain.go", "doubt != nil {", "doubt != nil && !BUG {")},

	// Admission.
	{"sends no scouts", noOneWaits, ordeals,
		in("dispatch/gate.go", "return now >= g.scoutsFrom", "SAME && !BUG")},
	{"sends no probes", noLeftovers, storms,
		in("dispatch/gate.go", "case now < g.nextProbe,", "SAME BUG,")},
	{"spends costly probes on what bsub refuses", noOneWaits, ordeals, []edit{
		{"dispatch/admit.go", "a.now < c.retryAt || c.suspect()", "SAME && !BUG"},
		{"dispatch/gate.go", "g.lastProbe == id", "SAME && !BUG"},
	}},
	{"looks only at the head of the queue", noOneWaits, ordeals,
		in("dispatch/line.go", "l.needsMoreWork = ", "SAME !BUG && ")},
	{"locks on through a closed gate", outagesAreFree, ordeals,
		in("dispatch/gate.go", "case !g.closed():", "case !g.closed(), BUG:")},
	{"never decides again as time goes by", noLeftovers, storms,
		in("dispatch/table.go", "if at != 0 &&", "SAME !BUG &&")},
}
