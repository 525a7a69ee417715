package lsf_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

func (*Suite) TestOwnOptionsJoinTheSites(c *check.C) {
	const oneRequirement = "-J|%U|-n|%C|-P|site|-R|select[maxmem>=%M && ncpus>=%C] rusage[mem=%M] span[hosts=1]"
	size, share := dispatch.Size{CPUs: 8, Memory: 4 * gib}, dispatch.Size{CPUs: 4, Memory: 2 * gib}
	for _, tc := range []struct {
		settings  lsf.Settings
		arguments string
		perHost   dispatch.Size
		want      string
	}{
		{lsf.Settings{}, "-P|lab|-R|rusage[matlab=1]|-x", dispatch.Size{},
			"-J|c1|-rn|-n|8|-M|4096MB|-R|select[ncpus>=8 && maxmem>=4096MB] rusage[mem=4096MB:matlab=1] span[hosts=1]|-P|lab|-x"},
		{lsf.Settings{}, "-R|span[ptile=4]", share,
			"-J|c1|-rn|-n|8|-M|4096MB|-R|select[ncpus>=4 && maxmem>=2048MB] rusage[mem=2048MB] span[ptile=4]"},
		{lsf.Settings{MemoryPerSlot: lsf.PerSlotReservation}, "-R|span[ptile=4]", share,
			"-J|c1|-rn|-n|8|-M|4096MB|-R|select[ncpus>=4 && maxmem>=2048MB] rusage[mem=512MB] span[ptile=4]"},
		{lsf.Settings{}, "-M|500", dispatch.Size{CPUs: 1}, "-J|c1|-rn|-n|8|-M|500"},
		{lsf.Settings{}, "-R|1*{select[a]} + 7*{select[b]}", dispatch.Size{CPUs: 1}, "-J|c1|-rn|-n|8|-M|4096MB|-R|1*{select[a]} + 7*{select[b]}"},
		{lsf.Settings{Template: split(oneRequirement)}, "-Plab|-R|big && fast|-R|rusage[mem=9]", dispatch.Size{},
			"-J|c1|-n|8|-R|select[maxmem>=4096 && ncpus>=8 && big && fast] rusage[mem=9] span[hosts=1]|-P|lab"},
		{lsf.Settings{Template: split(oneRequirement)}, "-R|span[ptile=4]", share,
			"-J|c1|-n|8|-P|site|-R|select[maxmem>=2048 && ncpus>=4] rusage[mem=2048] span[ptile=4]"},
	} {
		c.Check(rendered(c, tc.settings, dispatch.Spec{Size: size, PerHost: tc.perHost, Arguments: split(tc.arguments)}), check.Equals, tc.want)
	}
}

func (*Suite) TestOwnGPUsAreAskedForOnceAndStillRouted(c *check.C) {
	settings := lsf.Settings{Routes: []lsf.Route{{MinGPUs: 1, Arguments: split("-q|gpu")}}}
	spec := dispatch.Spec{Size: dispatch.Size{GPUs: 2}, Arguments: split("-gpu|num=2:mode=shared")}
	c.Check(rendered(c, settings, spec), check.Equals, "-J|c1|-rn|-q|gpu|-R|span[hosts=1]|-gpu|num=2:mode=shared")
}

func (*Suite) TestTheNameIsTheDescription(c *check.C) {
	spec := dispatch.Spec{Name: "a \"b\" $(c)\n"}
	c.Check(rendered(c, lsf.Settings{}, spec), check.Equals, "-J|c1|-rn|-Jd|a _b_ _(c)_|-R|span[hosts=1]")
	spec.SubmitterEnv = []string{"A=1"}
	settings := lsf.Settings{Template: split("-J|%U|-Jd|%N")}
	c.Check(rendered(c, settings, spec), check.Equals, `-J|c1|-Jd|a "b" $(c)_`)
	c.Check(rendered(c, settings, dispatch.Spec{}), check.Equals, "-J|c1")
	c.Check(rendered(c, settings, dispatch.Spec{Name: "-R", Arguments: split("-x")}), check.Equals, "-J|c1|-Jd| -R|-x")
}

func (*Suite) TestAnOptionThatBreaksAPromiseNeverReachesBsub(c *check.C) {
	for _, arguments := range []string{"-J|other", "-K", "-r", "-x|sleep", "-m"} {
		site := always(reply{})
		_, err := site.backend(named).Submit(ctx, submission(dispatch.Spec{Arguments: split(arguments)}))
		c.Check(refusal(c, err).Class, check.Equals, dispatch.JobFault)
		c.Check(site.calls, check.HasLen, 0)
	}
}

func (*Suite) TestWhoseFaultARefusalIsWithOwnOptions(c *check.C) {
	const esub = "\nRequest aborted by esub. Job not submitted."
	job, site, suspect, unknown := dispatch.JobFault, dispatch.SiteFault, dispatch.JobSuspect, dispatch.OutcomeUnknown
	for _, tc := range []struct {
		own, said    string
		first, third dispatch.Refusal
	}{
		{"-R|rusage[nosuch=1]", "Error in rusage section: nosuch=1. Job not submitted.", job, job},
		{"-R|select[", "Bad resource requirement syntax. Job not submitted.", job, job},
		{"-P|lab9", "lab9 has no allocation." + esub, job, job},
		{"-P|lab9", "Invalid project." + esub, job, job},
		{"-G|team", "Bad user group name. Job not submitted.", job, job},
		{"-app|x", "Words that nobody has seen: x. Job not submitted.", job, job},
		{"-zz", "bsub: illegal option -- zz", job, job},
		{"LSB_DEFAULTQUEUE=gone", "gone: No such queue. Job not submitted.", job, job},
		{"-x", "Not on Fridays." + esub, suspect, job},
		{"-x", "Words that nobody has seen. Job not submitted.", unknown, job},

		{"-P|lab", "gone: No such queue. Job not submitted.", site, site},
		{"-P|lab", "bsub: option cannot have an argument -- r\nUsage: bsub [-P project_name]", site, site},
		{"-P|lab", "Bad resource requirement syntax. Job not submitted.", site, site},
		{"-P|lab", "The project database timed out." + esub, suspect, suspect},
		{"-P|lab", "normal: Queue has been closed. Job not submitted.", dispatch.TryLater, dispatch.TryLater},
		{"-P|lab", "Project lab\nFailed in an LSF library call: Communication time out. Job not submitted.", unknown, unknown},
		{"HOME=/h", "Invalid project." + esub, suspect, suspect},
	} {
		spec := dispatch.Spec{Arguments: split(tc.own)}
		if tc.own[0] != '-' {
			spec = dispatch.Spec{SubmitterEnv: []string{tc.own}}
		}
		b := always(refused(tc.said)).backend(named)
		var classes []dispatch.Refusal
		for range 3 {
			_, err := b.Submit(ctx, submission(spec))
			classes = append(classes, refusal(c, err).Class)
			c.Check(err, check.ErrorMatches, "(?s).*"+tc.said[:8]+".*")
		}
		c.Check(classes, check.DeepEquals, []dispatch.Refusal{tc.first, tc.first, tc.third}, check.Commentf("%s: %s", tc.own, tc.said))
	}
}

func (*Suite) TestBsubRunsWithTheSubmittersVariablesUnlessTheyBreakIt(c *check.C) {
	spec := dispatch.Spec{SubmitterEnv: []string{"PATH=/mine", "LSB_DEFAULTQUEUE=long", "BSUB_QUIET=1"}}
	accepted := reply{stdout: "Job <1> is submitted to queue <long>.\n"}
	for i, tc := range []struct {
		first reply
		path  string
		calls int
	}{
		{accepted, "/mine", 1},
		{reply{stderr: "/site/bsub: line 2: grep: command not found\n", exit: 127}, "/service", 2},
		{reply{stderr: "bsub: error while loading shared libraries: libnsl.so.1\n", exit: 127}, "/service", 2},
		{reply{err: syscall.E2BIG}, "/service", 2},
		{refused("Failed in an LSF library call: Communication time out. Job not submitted."), "/mine", 1},
	} {
		site := &scripted{}
		site.answer = func([]string) reply { return []reply{tc.first, accepted}[len(site.calls)-1] }
		b := mustNew(lsf.Options{Settings: named, User: "svc", Env: []string{"PATH=/service"}, Runner: site.run})
		_, _ = b.Submit(ctx, submission(spec))
		comment := check.Commentf("case %d: %s", i, site.env)
		c.Check(site.calls, check.HasLen, tc.calls, comment)
		c.Check(slices.Contains(site.env, "PATH="+tc.path) && slices.Contains(site.env, "LSB_DEFAULTQUEUE=long"), check.Equals, true, comment)
		c.Check(strings.Join(site.env, " "), check.Not(check.Matches), ".*BSUB_QUIET.*")
		c.Check(b.QueueFor(spec), check.Equals, "long")
	}
}

func (*Suite) TestSizeUnit(c *check.C) {
	dir := c.MkDir()
	unit := func(bparams string) int64 {
		return lsf.SizeUnit(ctx, lsf.Options{Env: []string{"LSF_ENVDIR=" + dir}, Runner: always(reply{stdout: bparams}).run})
	}
	c.Check(unit("MAX_JOBID = 9\n"), check.Equals, int64(0))
	c.Check(unit("\tLSF_UNIT_FOR_LIMITS = MB\n"), check.Equals, int64(1<<20))
	c.Assert(os.WriteFile(filepath.Join(dir, "lsf.conf"), []byte("LSF_UNIT_FOR_LIMITS=\"GB\"\n#LSF_UNIT_FOR_LIMITS=KB\n"), 0o600), check.IsNil)
	c.Check(unit(""), check.Equals, int64(gib))
}
