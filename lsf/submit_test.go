package lsf_test

import (
	"context"
	"os/exec"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

func (*Suite) TestRefusals(c *check.C) {
	const library = "Failed in an LSF library call: "
	for want, texts := range map[string][]string{
		"unknown everywhere": {
			library + "Failed in sending/receiving a message", library + "Communication time out",
			"XDR encode/decode error", "Batch library internal error",
			"batch system daemon not responding ... still trying\nConnection refused by server",
			"Cannot connect to LSF. Please wait ...\nCannot connect to LSF. Please wait ...\nq: Queue has been closed",
		},
		"unknown": {"Words never seen before", "Notice: the queue has been closed before\nWords never seen before"},
		"try_later everywhere": {
			library + "LIM is down; try later", library + "Slave LIM configuration is not ready yet", "Connection refused by server",
			"No job Id can be used now", "System: Pending job threshold reached", "Group <g>: Pending job threshold reached",
			"LSF is down. Please wait ...\nConnection refused by server",
		},
		"try_later": {"q: Queue has been closed", "sudo: unable to resolve host x: timed out\nq: Queue has been closed"},
		"site_fault everywhere": {
			"User permission denied", "Root job submission is disabled",
			"lsb_init: " + library + "Bad configuration environment, something missing in lsf.conf?",
		},
		"site_fault": {
			"q: No such queue", "q: User cannot use the queue", "Error in select section: Expected number", "Error in rusage section",
			"x cannot be used in the resource requirement section", "Service class does not exist", "Bad resource requirement syntax",
			"h: Bad host name, host group name or cluster name", "No command is specified", "Bad job name", "Empty job",
			"1574MB: DATALIMIT value should be a positive integer", "Job priority control undefined", "Bad user priority",
			"e: Bad RUNLIMIT specification", "Invalid syntax; the -R option was used more than once.\n",
			"The number of processors must be a positive integer",
		},
		"job_suspect": {
			"Too many processors requested", "Too few processors requested", "MEMLIMIT: Cannot exceed queue's hard limit(s)",
			"CPULIMIT: Cannot exceed queue's hard limit(s)", "LSF is busy, try later\nRequest aborted by esub",
		},
	} {
		for _, text := range texts {
			got, _, _ := strings.Cut(submitted(c, always(refused(text+". Job not submitted."))), ":")
			c.Check(got, check.Equals, want, check.Commentf("%s", text))
		}
	}
}

func (*Suite) TestFailuresWithoutARefusal(c *check.C) {
	for _, tc := range []struct {
		reply reply
		want  string
	}{
		{reply{err: &exec.Error{Name: "bsub", Err: exec.ErrNotFound}}, "site_fault everywhere: .*bsub.*not found.*PATH"},
		{reply{stderr: "sudo: bsub: command not found\n", exit: 1}, "site_fault everywhere: sudo: bsub: command not found"},
		{reply{stderr: "sudo: a terminal is required to read the password\nsudo: a password is required\n", exit: 1}, "site_fault everywhere: .*"},
		{reply{stderr: "sudo: unknown user crunch\nsudo: error initializing audit plugin sudoers_audit\n", exit: 1}, "site_fault everywhere: .*"},
		{reply{stderr: "sudo: sorry, you are not allowed to preserve the environment\n", exit: 1}, "site_fault everywhere: .*"},
		{reply{stderr: "svc is not in the sudoers file.\n", exit: 1}, "site_fault everywhere: .*"},
		{refused("bsub: illegal option -- gpu\nUsage: bsub [-h]\n\t[-V]"), "site_fault: bsub: illegal option -- gpu"},
		{refused("bsub: option cannot have an argument -- r"), "site_fault: .*"},
		{refused("LSF is down. Please wait ..."), "unknown: .*"},
		{reply{stderr: "Notice: queue has been closed\n"}, "unknown: .*"},
		{reply{stderr: "Notice: queue has been closed\n", exit: 137}, "unknown: .*"},
		{reply{stderr: "Notice: queue has been closed\n", stdout: "Job <12", exit: 255}, "unknown: .*"},
		{reply{stdout: "Job <0> is submitted to queue <q>.\n"}, "unknown: .*"},
		{reply{stdout: "Job <7> is submitted to queue <q>.\n", err: context.DeadlineExceeded}, "job 7"},
		{reply{stderr: "Job <7> is submitted to queue <q>.\n", exit: 1}, "job 7"},
		{reply{stdout: strings.Repeat("x", 16*mib+1)}, "unknown everywhere: bsub: it printed more than the limit of 16 MiB"},
		{refused("first" + strings.Repeat("é", 9000) + "last"), `unknown: bsub exited 255: firsté{297}\? \.\.\. é{298}last`},
	} {
		c.Check(submitted(c, always(tc.reply)), check.Matches, tc.want)
	}
}

func (*Suite) TestOnlyItsOwnRequestIsAContainersFault(c *check.C) {
	const over = ": Cannot exceed queue's hard limit(s)"
	builtIn := lsf.Settings{}
	own := lsf.Settings{Template: split("-J|%U|-n|%C|-M|%MMB|-W|%W")}
	fixed := lsf.Settings{ExtraArguments: split("-n|99|-M|99GB|-W|99")}
	for _, tc := range []struct {
		text     string
		settings lsf.Settings
		spec     dispatch.Spec
		want     dispatch.Refusal
	}{
		{"q: No such queue", own, dispatch.Spec{Queue: "q"}, dispatch.JobFault},
		{"q: Queue has been closed", own, dispatch.Spec{Queue: "q"}, dispatch.TryLater},
		{"Too many tasks requested", own, full, dispatch.JobFault},
		{"Too many tasks requested", own, dispatch.Spec{Size: dispatch.Size{CPUs: 1}}, dispatch.JobSuspect},
		{"Too many tasks requested", fixed, full, dispatch.JobSuspect},
		{"RUNLIMIT" + over, builtIn, dispatch.Spec{RunTime: time.Hour}, dispatch.JobFault},
		{"RUNLIMIT" + over, builtIn, dispatch.Spec{}, dispatch.JobSuspect},
		{"RUNLIMIT" + over, own, full, dispatch.JobSuspect}, // It may be the site's default run time.
		{"RUNLIMIT" + over, fixed, full, dispatch.JobSuspect},
		{"MEMLIMIT" + over, builtIn, full, dispatch.JobFault},
		{"MEMLIMIT" + over, fixed, full, dispatch.JobSuspect},
	} {
		_, err := always(refused(tc.text+". Job not submitted.")).backend(tc.settings).Submit(ctx, submission(tc.spec))
		c.Check(refusal(c, err).Class, check.Equals, tc.want, check.Commentf("%+v", tc))
	}
}

func (*Suite) TestUnsendableSubmissionRunsNothing(c *check.C) {
	site := always(reply{})
	for want, spoil := range map[string]func(*dispatch.Submission){
		`"a\[1-5\]" cannot be the name of an LSF job`: func(s *dispatch.Submission) { s.Container = "a[1-5]" },
		`"-K" cannot be the name of an LSF queue`:     func(s *dispatch.Submission) { s.Spec.Queue = "-K" },
		"there is no command to run":                  func(s *dispatch.Submission) { s.Spec.Command = nil },
		"the command.* NUL character":                 func(s *dispatch.Submission) { s.Spec.Command = []string{"a\x00"} },
		".*environment.* NUL character":               func(s *dispatch.Submission) { s.Spec.Env = []string{"A=\x00"} },
	} {
		s := submission(dispatch.Spec{})
		spoil(&s)
		_, err := site.backend(named).Submit(ctx, s)
		c.Check(err, check.ErrorMatches, want)
		c.Check(refusal(c, err).Class, check.Equals, dispatch.JobFault)
	}
	c.Check(site.calls, check.HasLen, 0)
}

func (*Suite) TestSecretsGoOnlyInBsubsEnvironment(c *check.C) {
	const secret = "0123456789abcdef"
	site := always(refused("TOKEN=" + secret + " is odd\nRequest aborted by esub. Job not submitted."))
	base := []string{"A=1", "BSUB_QUIET=1", "BSUB_STDERR=y", "LSB_NTRIES=9"}
	b := mustNew(lsf.Options{Settings: named, User: "svc", Runner: site.run, Env: base})
	_, err := b.Submit(ctx, submission(dispatch.Spec{Env: []string{"TOKEN=" + secret, "LSB_NTRIES=5"}}))
	c.Check(err, check.ErrorMatches, `TOKEN=\[hidden\] is odd; .*`)
	c.Check(site.calls, check.DeepEquals, []string{"bsub -J c1"})
	c.Check(site.env, check.DeepEquals, []string{"A=1", "TOKEN=" + secret, "LSB_NTRIES=1"})
	_, _ = b.List(ctx)
	c.Check(site.env, check.DeepEquals, []string{"A=1", "BSUB_QUIET=1", "BSUB_STDERR=y", "LSB_NTRIES=9"})
}

// A service that is not root may be unable to signal sudo.
func (*Suite) TestNoSecondBsubWhileTheFirstCannotBeKilled(c *check.C) {
	ended := make(chan struct{})
	site := always(reply{err: lsf.Survivor(ended)})
	b, s := site.backend(named), submission(dispatch.Spec{})
	unknown := func() {
		_, err := b.Submit(ctx, s)
		c.Check(refusal(c, err).Class, check.Equals, dispatch.OutcomeUnknown)
		c.Check(site.calls, check.HasLen, 1)
	}
	unknown()
	site.answer = always(reply{stdout: "Job <2> is submitted to queue <q>.\n"}).answer
	unknown()
	close(ended)
	unknown()
	id, err := b.Submit(ctx, s)
	c.Check(err, check.IsNil)
	c.Check(id, check.Equals, "2")
}
