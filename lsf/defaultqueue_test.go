package lsf_test

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/survey"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

func (*Suite) TestTheDefaultQueueIsTheOneThatBsubWouldUse(c *check.C) {
	for _, tc := range []struct{ variable, bparams, want string }{
		{"", "\tDEFAULT_QUEUE = normal short\n", "normal"},
		{"", "Default Queues:  normal short\n", "normal"},
		{"", "\tDEFAULT_QUEUE = \n\tMAX_JOBID = 9\n", ""},
		{"", "", ""},
		{"long", "\tDEFAULT_QUEUE = normal\n", "long"},
		{"long night", "\tDEFAULT_QUEUE = normal\n", "long"},
		{"long", "", "long"},
	} {
		b := mustNew(lsf.Options{
			Settings: named, User: "svc", Env: []string{"LSB_DEFAULTQUEUE=" + tc.variable}, Runner: always(reply{stdout: tc.bparams}).run,
		})
		comment := check.Commentf("%q", tc)
		c.Check(b.DefaultQueue(ctx), check.Equals, tc.want, comment)
		surveyed := b.Survey().(survey.LSF).Parameters(ctx).DefaultQueues
		c.Check(append(surveyed, "")[0], check.Equals, tc.want, comment)
	}
}
