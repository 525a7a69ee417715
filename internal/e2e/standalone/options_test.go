package standalone_test

import (
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestAnArrayKeepsItsLimitAcrossACrash(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "job.sh", "#!/bin/sh\nmkdir running.$LSB_JOBINDEX; ls -d running.* | wc -l >>counts\n"+
		"until [ -e go ]; do sleep 0.1; done; echo $LSB_JOBINDEX >>ran; rmdir running.$LSB_JOBINDEX\n")
	ids := strings.Fields(s.ok(c, "submit --array 1-11:2%2 -J x -P lab1 -R 'rusage[matlab=1]' -- ./job.sh"))
	s.awaitState(c, ids[0], task.Running)
	s.awaitState(c, ids[1], task.Running)
	s.killService(c)
	s.serve(c)
	c.Check(s.tasks(c, ids[2])[0].Reason, check.Equals, dispatch.ReasonNamedLimit)
	c.Check(s.tasks(c, "--reason named_limit"), check.HasLen, 4)
	testkit.Has(c, s.ok(c, "list"), `x\[11\]`)
	testkit.Has(c, s.sh(c, `bjobs -noheader -o 'job_description proj_name combined_resreq'`).stdout, `^x\[3\] lab1 .*matlab=1`)
	c.Check(s.cluster.Jobs(), check.HasLen, 2)

	s.write(c, "go", "")
	s.ok(c, "wait --all")
	c.Check(slices.Sorted(strings.FieldsSeq(s.read("ran"))), check.DeepEquals, strings.Fields("1 11 3 5 7 9"))
	c.Check(slices.Max(strings.Fields(s.read("counts"))), check.Equals, "2")
}

func (s *Suite) TestABadOptionFailsItsTaskAloneInLSFsWords(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	for submit, words := range map[string]string{
		"lsf-dispatch submit -R 'rusage[nosuch=1]'":            "Error in rusage section",
		"lsf-dispatch submit -R 'select['":                     "Bad resource requirement syntax",
		"lsf-dispatch submit --bsub-arg='-m nohost'":           "nohost: Bad host name",
		"lsf-dispatch submit --bsub-arg=-zz":                   "illegal option -- zz",
		"LSB_DEFAULTQUEUE=nowhere lsf-dispatch submit --dir .": "nowhere: No such queue",
	} {
		r := s.sh(c, submit+" --wait -- true")
		c.Check(r.status, check.Equals, 1)
		t := s.tasks(c, r.stdout)[0]
		c.Check([]any{t.State, t.Reason, strings.Contains(t.Quote, words)}, check.DeepEquals, []any{task.Failed, dispatch.ReasonRefused, true}, check.Commentf("%+v", t))
		s.ok(c, "status")
	}
	c.Check(s.ok(c, "submit -n 20 --per-host 4 --memory 5G --dry-run -- true"), check.Matches, `(?s).*rusage\[mem=1024MB\] span\[ptile=4\].*`)
	c.Check(s.ok(c, "submit -n 12 --per-host 4 --memory 40G --follow -- 'echo $LSB_MCPU_HOSTS'"), check.Equals, "node1 4 node2 4 node3 4")
}

func (s *Suite) TestAFailureIsShownThoughItsOutputWentToAFile(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	testkit.Has(c, s.exits(c, 3, "submit -o logs/out --wait -- 'echo oops >&2; exit 3'").stderr, `\| oops`)
	c.Check(s.read("logs/out"), check.Equals, "oops\n")
}

func (s *Suite) TestADryRunRefusesAllThatSubmitDoesWithOrWithoutAService(c *check.C) {
	s.write(c, "circle", `{"name": "a", "command": "x", "after": "b"}`+"\n"+`{"name": "b", "command": "x", "after": "a"}`)
	s.write(c, "job.sh", "#!/bin/sh\n#BSUB -n 2\n#BSUB -Is\n#BSUB -w 'ended(a)'\ntrue\n")
	refusals := map[string]string{
		"-f circle":                    "line 1: after: .* circle",
		"--after nothing -- true":      `"nothing" is neither.*give its id.*--run`,
		"--script job.sh -w 'done(a)'": "-w is short for --wait.*--after ID",
		"-w 'ended(a)' -- true":        "-w is short for --wait.*--after-any ID",
		"--script job.sh":              "line 3: -Is is not for a task.*\n  line 4: -w: .*ended",
		"--bsub-arg=-K -- true":        "-K is not for a task",
		"-J 'x[1-100]%5' -- true":      "say --array '?1-100%5'? -J x",
		"--array 1-2 -f circle":        "does not go with --file",
		"--script job.sh -f circle":    "only one of",
		"-oo out -- true":              "say -o FILE --overwrite",
		"-e job.err -- true":           "--error FILE",
		"--per-host 4 -n 2 -- true":    "only 2 CPUs",
	}
	for args, want := range refusals {
		r := s.exits(c, 1, "submit --dry-run "+args)
		testkit.Has(c, r.stderr, want)
		c.Check(r.stdout, check.Equals, "")
	}
	testkit.Has(c, s.ok(c, "submit --dry-run -P lab -J 'a b' -- true"), `^bsub -J ID -rn -Jd 'a b' -o REPORT -R 'span\[hosts=1\]' -P lab$`)

	s.startSite(c, fakelsf.Options{}, "--bsub-arg=-G --bsub-arg=site")
	s.ok(c, "submit --key k -- true")
	refusals["--key k -- false"], refusals["--after zzzzzzzz -- true"] = "was used for other tasks", "is neither"
	for args, want := range refusals {
		dry := s.exits(c, 1, "submit --dry-run "+args).stderr
		testkit.Has(c, dry, want)
		c.Check(s.exits(c, 1, "submit "+args).stderr, check.Equals, dry)
	}
	testkit.Has(c, s.ok(c, "submit --dry-run -P lab -- true"), `^bsub .* -G site .* -P lab$`)
	c.Check(s.tasks(c, "--all"), check.HasLen, 1)
}
