package fakelsf_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"gopkg.in/check.v1"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

func (*Suite) TestArrayElementsShareAnIDAndKeepTheirLimit(c *check.C) {
	withCluster(c, Options{}, func(r *rig) {
		c.Check(r.ok("bsub -J x[1,4-8:2]%2 -o out.%J.%I"), check.Equals, "Job <1> is submitted to default queue <normal>.\n")
		c.Check(r.ok("bjobs -noheader -o", "jobid jobindex job_name stat output_file pend_reason", "1[1,8]"), check.Equals,
			"1 1 x[1] RUN out.1.1 -\n1 8 x[8] PEND out.1.8 The job array has reached its running element limit;\n")
		r.expect("RUN RUN PEND PEND")
		c.Check(r.ok("btop 1[8]"), check.Equals, "")
		c.Check(r.ok("bkill 1[4]"), check.Equals, "Job <1[4]> is being terminated\n")
		r.expect("RUN EXIT RUN PEND")
		c.Check(r.run("bjobs 1[2]").Stderr, check.Equals, "Job <1[2]> is not found\n")
		c.Check(strings.Count(r.ok("bjobs -noheader -J x"), "\n"), check.Equals, 3)
		r.run("bkill 1")
		r.expect("EXIT EXIT EXIT EXIT")
		r.sleep(2 * time.Hour)
		c.Check(r.run("bjobs 1").Stderr, check.Equals, "Job <1> is not found\n")
	})
}

func (*Suite) TestArrayElementsKnowTheirIndexAndWaitInPairs(c *check.C) {
	body := func(_ context.Context, p *Process) int {
		if slices.Contains(p.Env, "LSB_JOBINDEX=3") && slices.Contains(p.Env, "LSB_JOBINDEX_END=5") && slices.Contains(p.Env, "LSB_JOBINDEX_STEP=2") {
			return 1
		}
		return 0
	}
	withCluster(c, Options{Body: body}, func(r *rig) {
		r.ok("bsub -J a[1-5:2]")
		r.ok("bsub -J b[11-13] -w done(a[*])")
		r.ok("bsub -w done(a)")
		r.ok("bsub -w done(1[1,5])")
		r.sleep(time.Second)
		r.expect("DONE EXIT DONE DONE PEND DONE PEND DONE")
	})
}

func (*Suite) TestVolclavaRunsABadArrayOnce(c *check.C) {
	withCluster(c, Options{Dialect: Volclava}, func(r *rig) {
		r.ok("bsub -J y[1-1001]")
		r.ok("bsub -J z[0-3]")
		r.expect("RUN RUN")
		c.Check(r.job(1).Index, check.Equals, 0)
	})
}

func (*Suite) TestLicencesAreSharedByTheCluster(c *check.C) {
	withCluster(c, Options{Licences: map[string]int{"ansys": 3}}, func(r *rig) {
		r.ok("bsub -R rusage[ansys=2]")
		r.ok("bsub -R rusage[mem=1:ansys=2]")
		r.expect("RUN PEND")
		c.Check(r.job(2).PendReason, check.Matches, `.*\(Resource: ansys\)`)
		r.ok("bkill 1")
		r.expect("EXIT RUN")
		c.Check(r.run("bsub -R rusage[matlab=1]").Stderr, check.Matches, "Error in rusage section.*\n")
	})
}

func (*Suite) TestVariablesStandInForOptions(c *check.C) {
	withCluster(c, Options{Queues: []Queue{{Name: "normal"}, {Name: "long"}}}, func(r *rig) {
		r.env = []string{"LSB_DEFAULTQUEUE=long", "LSB_DEFAULTPROJECT=lab", "LSB_DEFAULT_USERGROUP=team"}
		r.ok("bsub")
		r.ok("bsub -q normal -P other")
		c.Check(r.ok("bjobs -noheader -o", "queue proj_name user_group"), check.Equals, "long lab team\nnormal other team\n")
	})
}
