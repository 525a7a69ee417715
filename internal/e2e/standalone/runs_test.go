package standalone_test

import (
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func (s *Suite) TestAChangedTaskIsStoppedBeforeItsSuccessorStarts(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	old := s.ok(c, `submit --run r -J a -- 'echo $$ >pid; echo started; exec sleep 600'`)
	testkit.Eventually(c, "it has started", func() bool { return s.ok(c, "logs "+old) == "started" })
	s.ok(c, `submit --run r -J tidy --after-any 'a*' -- 'echo tidy >>log'`)

	r := s.exits(c, 0, `submit --run r -J a --wait -- 'kill -0 $(cat pid) || echo alone >>log'`)
	testkit.Has(c, r.stderr, `^Run r: queued 2 tasks \(1 changed, 1 after those\)\.$`, `^All 2 tasks succeeded\.$`)
	c.Check(s.read("log"), check.Equals, "alone\ntidy\n")
	testkit.Has(c, s.exits(c, 1, "wait "+old).stderr, `is retired: It was replaced by task `+strings.TrimSpace(r.stdout))
	testkit.Has(c, s.ok(c, "explain --run r --name a"), `^`+strings.TrimSpace(r.stdout)+`: succeeded`)
	testkit.Has(c, s.exits(c, 1, "explain --run r").stderr, `several tasks match; .* list --run r$`)
	testkit.Has(c, s.ok(c, "retry "+old), `^Queued again: 0 tasks`)
	c.Check(s.ok(c, "forget --run r"), check.Equals, "Forgot 3 tasks.")
	c.Check(s.ok(c, "runs"), check.Equals, "")
}

func (s *Suite) TestARunOfSeveralSubmitsAndItsBadInput(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "samples.csv", "s\n1\n2\n")
	const calls = `submit --run r --each samples.csv -J 'call.{s}' --tag call --wait -- test {s} = 1`
	s.exits(c, 1, calls)
	s.exits(c, 1, `submit --run r -J merge --after-tag call --wait -- true`)
	before := s.ok(c, "list --json")
	for args, want := range map[string]string{
		`--run r --each samples.csv -J x -- echo {s}`: `line 3: name: an earlier task is named "x" too`,
		`--run r -J x --after 'cal.*' -- true`:        `after: "cal.\*" matches the name of no other task of this run`,
		`--run r -J call.1 --after merge -- true`:     `circle: call.1 after merge \(of an earlier submit\) after call.1$`,
		`--after-tag cal -- true`:                     `after_tag: no other task has the tag "cal"`,
		`--prune -- true`:                             `--prune needs --run NAME`,
		`--run '' -- true`:                            `--run must not be empty`,
	} {
		testkit.Has(c, s.exits(c, 1, "submit "+args).stderr, want)
	}
	c.Check(s.ok(c, "list --json"), check.Equals, before)

	s.write(c, "samples.csv", "s\n1\n")
	testkit.Has(c, s.exits(c, 0, calls).stderr, `nothing to do\. Others: 1 unchanged, 2 left out\.$`, `left out, 2 did not succeed`)
	testkit.Has(c, s.exits(c, 0, strings.Replace(calls, "--wait", "--prune", 1)).stderr, `1 unchanged, 2 pruned\.$`)
	s.ok(c, "wait --tag call")
}

func (s *Suite) TestAMendedTaskIsNotRetriedOutsideRuns(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.exits(c, 3, `submit -J a --tag t --wait -- ': >result; exit 3'`)
	s.ok(c, `submit -J a --tag t --wait -- 'echo good >result'`)
	summary := s.exits(c, 1, "wait --tag t").stderr
	testkit.Has(c, summary, `since replaced`, `forget --tag t --state failed$`)
	c.Check(summary, check.Not(check.Matches), `(?s).*lsf-dispatch retry.*`)
	testkit.Has(c, s.exits(c, 0, "retry --tag t").stderr, `^Not retried: 1 task `)
	s.ok(c, "forget --tag t --state failed")
	s.ok(c, "wait --tag t")
	c.Check(s.read("result"), check.Equals, "good\n")
}

func (s *Suite) TestModifyTakesAPendingJobBack(c *check.C) {
	s.startSite(c, fakelsf.Options{Hosts: []fakelsf.Host{{Name: "node", CPUs: 2, MemoryMiB: 1 << 12}}})
	running := s.ok(c, "submit -- sleep 600")
	s.awaitState(c, running, task.Running)
	pending := s.ok(c, "submit --cpus 2 -- 'echo $LSB_DJOB_NUMPROC >>slots'")
	testkit.Eventually(c, "its job pends", func() bool { return s.tasks(c, pending)[0].Last().JobID != "" })

	testkit.Has(c, s.exits(c, 1, "modify --all --per-host 3").stderr, `per_host: is 3, but .* \(task `+pending)
	r := s.exits(c, 0, "modify --all --cpus 1 --project other")
	testkit.Has(c, r.stdout+r.stderr, `^Changed 1 task\. Left alone: 1 `, `taken back, to be submitted anew: 1\.$`)
	s.ok(c, "wait "+pending)
	done := s.tasks(c, pending)[0]
	c.Check([]any{s.read("slots"), done.Project, done.Attempts[0].Sentence, s.tasks(c, running)[0].State}, check.DeepEquals,
		[]any{"1\n", "other", "Its job was taken back before the command started.", task.Running})
	s.ok(c, "cancel --all")
}

// The dispatcher has read what a queued task asks for by the time that it is modified.
func (s *Suite) TestModifyReachesATaskAtTheHeadOfTheLine(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.killService(c)
	s.write(c, "settings.yml", s.read("settings.yml")+"Limits: {Supervisors: 1}\n")
	s.serve(c)
	first := s.ok(c, "submit --supervisor -- sleep 600")
	s.awaitState(c, first, task.Running)
	next := s.ok(c, "submit --supervisor -- 'echo $LSB_DJOB_NUMPROC >slots'")
	testkit.Eventually(c, "it is held back as a supervisor", func() bool { return strings.Contains(string(s.tasks(c, next)[0].Reason), "supervisor") })
	s.ok(c, "modify --cpus 2 "+next)
	s.ok(c, "cancel "+first)
	s.ok(c, "wait "+next)
	c.Check(s.read("slots"), check.Equals, "2\n")
}
