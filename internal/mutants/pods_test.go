package mutants

var podOrdeals = runs{"TestPods", 1500} // One for every fifty.

// podMutants are bugs in what the core does for Kubernetes.
var podMutants = []mutant{
	{"pod that is stuck is never killed", noLeftovers, podOrdeals,
		in("dispatch/decide.go", "if job.Stuck", "SAME && !BUG")},
	{"pod that is stuck is killed only if it has started", noLeftovers, podOrdeals,
		in("dispatch/decide.go", "return killJobs(f, []queue.Job{job}, ReasonStuck)", "if !BUG || job.Phase != queue.Pending { SAME }")},
	{"pod is killed and not counted", alwaysAReason, podOrdeals,
		in("dispatch/kill.go", "l.metrics.acted(kill)", "if !BUG || t.reason != ReasonStuck { SAME }")},
	{"pod killed at its memory limit is taken for unwanted", alwaysAReason, podOrdeals,
		in("dispatch/presence.go", "job.Cause != queue.CauseMemoryLimit", "(SAME || BUG)")},
	{"pod's wait for the site counts as pending time", outagesAreFree, podOrdeals,
		in("dispatch/watch.go", "job.Wait != queue.WaitSite", "(SAME || BUG)")},
	{"pod's wait for the site leaves health green", alwaysAReason, podOrdeals,
		in("dispatch/jobs.go", "job.Wait == queue.WaitSite", "SAME && !BUG")},
	{"pod's wait for the site is not explained", alwaysAReason, podOrdeals,
		in("dispatch/facts.go", "return cmp.Or(waitReasons[job.Wait], ReasonPending)", "if BUG { return ReasonPending }\nSAME")},
	{"pod is too big by old sizes", noFalseDeaths, podOrdeals,
		in("dispatch/facts.go", "f.hosts.unsupported ||", "SAME BUG ||")},
}
