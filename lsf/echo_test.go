package lsf_test

import (
	"fmt"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// lookAlikes are texts that a user may choose, and that LSF itself prints.
var lookAlikes = []string{
	"timeout", "TimeOut", "xdr", "esub", "queue", "submitted", "later", "busy", "maintenance", "sudo", "usage", "RUNLIMIT",
	"internal error", "connection reset", "LSF is down", "try later", "rate limit", "queue is closed", "command not found",
	"User permission denied", "please wait, please wait", "processing your request", "bad configuration environment",
	"error while loading shared libraries", "Too many tasks", "not submitted", "Job <77> is submitted to queue <q>.",
}

// outcome submits once, and sums up all that the dispatcher would act on.
func outcome(c *check.C, settings lsf.Settings, spec dispatch.Spec, said reply) string {
	site := always(said)
	id, err := site.backend(settings).Submit(ctx, submission(spec))
	if err == nil {
		return "job " + id
	}
	e := refusal(c, err)
	return fmt.Sprintf("%s, everywhere %t, after %d bsubs: %s", e.Class, e.Everywhere, len(site.calls), e.Help)
}

func (*Suite) TestAUsersTextIsNotTakenForLSFs(c *check.C) {
	const esub = "\nRequest aborted by esub. Job not submitted."
	options := func(args ...string) func(string) dispatch.Spec {
		return func(text string) dispatch.Spec {
			return dispatch.Spec{Arguments: []string{args[0], fmt.Sprintf(args[1], text)}, SubmitterEnv: []string{"A=b"}}
		}
	}
	inQueue := func(text string) dispatch.Spec { return dispatch.Spec{Queue: text} }
	inVariable := func(text string) dispatch.Spec {
		return dispatch.Spec{SubmitterEnv: []string{"LSB_DEFAULTPROJECT=" + text}}
	}
	inCommand := func(text string) dispatch.Spec { return dispatch.Spec{Command: []string{"echo", text}} }
	inPath := func(text string) dispatch.Spec { return dispatch.Spec{Report: "/data/" + text + "/out"} }
	for _, tc := range []struct {
		spec     func(text string) dispatch.Spec
		said     string
		wordOnly bool
	}{
		{inQueue, "%s: No such queue. Job not submitted.", true},
		{inQueue, "%s: Queue has been closed. Job not submitted.", true},
		{inQueue, "%s: User cannot use the queue. Job not submitted.", true},
		{options("-P", "%s"), "There is no project %s." + esub, false},
		{options("-P", "%s"), "%s: Bad project name. Job not submitted.", false},
		{options("-P", "%s"), "Project <%s> is spent. Job not submitted.", false},
		{options("-G", "%s"), "Group <%s>: Pending job threshold reached. Job not submitted.", false},
		{options("-R", "select[%s>1]"), "%s cannot be used in the resource requirement section. Job not submitted.", true},
		{options("-R", "select[a && %s]"), `Error near "%s" : incorrect syntax. Job not submitted.`, false},
		{options("-Jd", "%s"), "Description: %s\nJob <5> is submitted to queue <q>.", false},
		{inVariable, "There is no project %s." + esub, false},
		{inCommand, "Checking the command echo %s" + esub, false},
		{inPath, "Cannot write /data/%s/out. Job not submitted.", false},
	} {
		with := func(text string) string {
			return outcome(c, lsf.Settings{}, tc.spec(text), refused(fmt.Sprintf(tc.said, text)))
		}
		for _, text := range lookAlikes {
			if !tc.wordOnly || !strings.Contains(text, " ") {
				c.Check(with(text), check.Equals, with("zebra"), check.Commentf(tc.said, text))
			}
		}
	}
}

// Taking LSF's words for an echo must never make a lost reply look like a refusal.
func (*Suite) TestALostReplyStaysUnknownWhateverTheUserWrote(c *check.C) {
	for _, said := range []string{
		"Failed in an LSF library call: Communication time out",
		"Failed in an LSF library call: Failed in sending/receiving a message: Connection refused",
		"XDR encode/decode error",
	} {
		for _, text := range append([]string{"sending/receiving", "Communication time out", "XDR encode/decode error"}, lookAlikes...) {
			spec := dispatch.Spec{Arguments: []string{"-Jd", text}}
			got := outcome(c, lsf.Settings{}, spec, refused(said+". Job not submitted."))
			c.Check(got, check.Matches, "unknown, .*", check.Commentf("%s with %q", said, text))
		}
	}
}

func (*Suite) TestNamesInAPendingReasonDoNotChangeItsKind(c *check.C) {
	for _, reason := range []string{
		"Job requirements for reserving resource (%s) not satisfied;",
		"Resource limit defined on project has been reached (Resource: slots, Limit Name: %s, Limit Value: 4);",
		"Job's resource requirements not satisfied (Resource: %s);",
		"Job dependency condition not satisfied (done(a) && done(%s));",
		"Not enough job slot(s) for <%s>;",
	} {
		for _, name := range []string{"suspended", "closed", "slot", "dependency", "lost_and_found", "no longer satisfies", "a;b"} {
			c.Check(pending(c, fmt.Sprintf(reason, name)).Wait, check.Equals, pending(c, fmt.Sprintf(reason, "zebra")).Wait, check.Commentf(reason, name))
		}
	}
}
