package mutants

const (
	trueVerdicts  = "True verdicts"
	nothingIsLost = "Nothing acknowledged is lost"
)

var verdictStorms = runs{"TestVerdicts", 1000} // One for every five.

// verdictMutants are bugs in the runner and in the built-in queue.
var verdictMutants = []mutant{
	{"runner does not linger for a signal", trueVerdicts, verdictStorms,
		in("internal/node/runner/signals.go", "step >= leastLingerStep; i++ {", "SAME\nif BUG { break }")},
	{"runner runs an attempt that is taken", trueVerdicts, verdictStorms,
		in("internal/node/runner/claim.go", "case errors.Is(err, fs.ErrExist):", "case BUG && errors.Is(err, fs.ErrExist):\nSAME")},
	{"verdict believes exit 0 after a signal", trueVerdicts, verdictStorms,
		in("internal/standalone/verdict.go", "|| r.Interrupted {", "|| r.Interrupted && !BUG {")},
	{"verdict awaits a result only for the settle time", trueVerdicts, verdictStorms,
		in("internal/standalone/verdict.go", "case e.jobDone(), e.job.Cause", "case BUG:\nSAME")},
	{"verdict retries what a person killed", trueVerdicts, verdictStorms,
		in("internal/standalone/verdict.go", "case v.cause == queue.CauseOwner,", "case v.cause == queue.CauseOwner && !BUG,")},
	{"verdict charges for a requeue", trueVerdicts, verdictStorms,
		in("internal/standalone/verdict.go", "queue.CausePreempted && !e.inPod", "SAME && !BUG")},
	{"verdict forgets an attempt's job", trueVerdicts, verdictStorms,
		in("internal/standalone/record.go", "c.State, c.JobID = dispatch.Locked, r.attempt().JobID", `SAME; if BUG { c.JobID = "" }`)},
	{"verdict takes a purged attempt for unstarted", trueVerdicts, verdictStorms,
		in("internal/standalone/launcher.go", "} else if gone {", "} else if gone && !BUG {")},
	{"store serves an old database", nothingIsLost, verdictStorms, []edit{
		{"internal/standalone/startcheck.go", "h.session < m.Session", "SAME && !BUG"},
		{"internal/standalone/startcheck.go", "> f.database.Revision", "SAME && !BUG"},
	}},
}
