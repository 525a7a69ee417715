package standalone_test

import (
	"fmt"
	"strings"
	"syscall"
	"unicode/utf8"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// untilGo is a shell command that lasts until the test writes the file "go".
const untilGo = "until [ -e go ]; do sleep 0.05; done"

func (s *Suite) TestArgumentsDirectoryAndEnvironment(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	r := s.exits(c, 0, `submit --follow -- printf '[%s]' 'a b' '' '$HOME' "it's" -config "$(printf '\377\n\033x')"`)
	c.Check(r.stdout, check.Equals, "[a b][][$HOME][it's][-config][\xff\n\x1bx]")
	table := s.ok(c, "list") + s.ok(c, "explain "+s.ok(c, "list --last -q"))
	c.Check(utf8.ValidString(table) && !strings.Contains(table, "\x1b"), check.Equals, true)

	s.write(c, "sub dir/marker", "")
	r = s.sh(c, `cd 'sub dir' && SECRET=hush lsf-dispatch submit --follow -e EXTRA=more -- 'echo $SECRET $EXTRA; ls; echo oops >&2'`)
	c.Check(r.stdout, check.Equals, "hush more\nmarker\n")
	testkit.Has(c, r.stderr, `^oops$`)
	shown := s.ok(c, "list --json") + s.ok(c, "explain --json "+s.ok(c, "list --last -q")) + s.service.stderr.String()
	c.Check(strings.Contains(shown, "hush"), check.Equals, false)

	testkit.Has(c, s.exits(c, 125, "submit --wait --dir gone -- true").stderr, `failed: .*gone`)
	testkit.Has(c, s.exits(c, 127, "submit --wait -- no-such-program").stderr, `no-such-program`)
}

func (s *Suite) TestSettingsReachLSF(c *check.C) {
	s.startSite(c, fakelsf.Options{Queues: []fakelsf.Queue{{Name: "normal"}, {Name: "long"}}})
	s.write(c, "tasks", `{"command": "true", "cpus": 3, "tags": "own"}`)
	s.ok(c, "submit -f tasks -w -n 2 -M 8gb -W 1:30 --scratch 1G --gpus 1 -q long -J n -t run7 --priority -5 --retries 2")
	r := s.tasks(c, "--tag run7 --tag own")[0].Request
	c.Check(fmt.Sprint(r.Scratch, r.GPUs, r.Priority, r.Retries, r.Name), check.Equals, "1073741824 1 -5 2n")
	job := s.cluster.Jobs()[0]
	c.Check(fmt.Sprintf("%d %d %v %s", job.CPUs, job.MemoryLimitMiB, job.RunLimit, job.Queue), check.Equals, "3 8192 1h30m0s long")
}

func (s *Suite) TestBadInputQueuesNothing(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "quote", "true\r\n\r\necho 'a\r\n")
	s.write(c, "range", "# first\n"+`{"command": "true"}`+"\n"+`{"command": "true", "cpus": -1}`)
	s.write(c, "after", `{"command": "true"}`+"\n"+`{"command": "true", "after": "nothing"}`)
	s.write(c, "empty", "# nothing\n")
	for args, want := range map[string]string{
		"submit":                     "nothing to submit",
		"submit echo hi":             "put -- before the command",
		"submit ls -l":               "put -- before the command.* -- ls ...",
		"submit quote":               "say submit --file quote",
		"submit --mem 8G -- true":    "did you mean --memory",
		"submit -m mine -- true":     "--bsub-arg=-m",
		"list --failed":              "did you mean --state failed",
		"explain":                    "one id, or --last",
		"cancel --name '*'":          "must not be empty",
		"submit -M 8000 -- true":     "say 8000M, 8000G or 8000T",
		"submit -W 90 -- true":       "say 90m",
		"submit --cpus -1 -- true":   "cpus: must be from 0",
		"submit -e UNSET -- true":    "--env UNSET: that variable is not set",
		"submit -f quote -- true":    "not both",
		"submit -f missing":          "missing: no such file",
		"submit -f empty":            "empty holds no tasks",
		"submit - <quote":            "from standard input:\n  line 3: unfinished command",
		"submit -f range":            "line 3: cpus: must be from 0",
		"submit -f after":            "line 2: after: .*nothing",
		"cancel":                     "say which tasks",
		"cancel ''":                  "must not be empty",
		"cancel --tag ''":            "must not be empty",
		"cancel --name '' --all":     "must not be empty",
		"cancel --tag typo":          "no task matches",
		"wait --tag typo":            "no task matches",
		"logs --last":                "no task matches",
		"retry zzz":                  "zzz",
		"explain zzz":                "zzz",
		"list --state done":          "not one of .*succeeded",
		"avoided-hosts release node": "node",
	} {
		r := s.sh(c, "lsf-dispatch "+args)
		c.Check(r.status != 0 && r.stdout == "", check.Equals, true, check.Commentf("%s: %+v", args, r))
		testkit.Has(c, r.stderr, want)
	}
	testkit.Has(c, s.ok(c, "submit --dry-run -M 2G -- echo 'a b'"), `^2 GiB +echo 'a b'$`)
	c.Check(s.tasks(c, ""), check.HasLen, 0)
}

func (s *Suite) TestNoService(c *check.C) {
	testkit.Has(c, s.exits(c, 1, "submit -- true").stderr, "none is running.*serve --standalone")
}

func (s *Suite) TestASuspendedServiceIsNamed(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	c.Assert(s.service.cmd.Process.Signal(syscall.SIGSTOP), check.IsNil)
	defer func() { c.Check(s.service.cmd.Process.Signal(syscall.SIGCONT), check.IsNil) }()
	testkit.Has(c, s.exits(c, 1, "status").stderr, "suspended.*kill -CONT")
}

func (s *Suite) TestKeyAndPrefixes(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	id := s.ok(c, "submit --key once -- 'echo x >>ran'")
	c.Check(s.ok(c, "submit --key once --wait -- 'echo x >>ran'"), check.Equals, id)
	c.Check(s.read("ran"), check.Equals, "x\n")
	c.Check(s.ok(c, "list -q "+id[:len(id)-1]), check.Equals, id)
	testkit.Has(c, s.ok(c, "__complete logs "+id[:3]), `^`+id+`\tsucceeded: echo x >>ran$`)

	s.ok(c, "submit --tag run7 -- true")
	testkit.Has(c, s.ok(c, "__complete wait --tag r"), `^run7$`)
}

func (s *Suite) TestFailuresAndRetry(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "tasks", `{"name": "good", "command": "echo x >>good"}
		{"name": "bad", "command": "cat input || exit 3"}
		{"name": "next", "command": "echo next", "after": "bad"}`)
	testkit.Has(c, s.exits(c, 1, "submit -f tasks -t run7 --wait").stderr,
		`^1 task failed \(exit 3\):\n  \S+  bad\n    \| cat: .*input`, `^1 task skipped`,
		`^3 tasks: 1 succeeded, 1 failed, 1 skipped\.$`, `lsf-dispatch retry --batch 1$`, `A retry runs .* as stored`)
	testkit.Has(c, s.ok(c, "list --state failed"), `^ID +STATE +REASON`, ` failed +exit 3 +bad `)
	testkit.Has(c, s.ok(c, "retry --help"), `stored copy`)
	s.exits(c, 3, "wait --name bad")
	testkit.Has(c, s.ok(c, "logs --name bad --stderr"), `^cat: .*input`)
	testkit.Has(c, s.exits(c, 0, "logs --name next").stderr, `\(skipped\) has no output`)
	testkit.Has(c, s.ok(c, "explain --last"), `^Name +next$`)
	testkit.Has(c, s.exits(c, 0, "retry --name next").stderr, `is still skipped: .* before it failed`)
	testkit.Has(c, s.exits(c, 1, "retry --name ba").stderr, "no task matches")
	c.Check(s.tasks(c, "--name 'ba*'"), check.HasLen, 1)

	s.write(c, "input", "mended\n")
	testkit.Has(c, s.ok(c, "retry --name bad --memory 2G --wait"), `Queued again: 1 task\. Dependent tasks queued again: 1\.`)
	c.Check(s.ok(c, "wait --tag run7 --json"), check.Equals, `{"succeeded":3,"failed":0,"cancelled":0,"skipped":0}`)
	c.Check(s.ok(c, "logs --tag run7"), check.Equals, "mended\nnext")
	testkit.Has(c, s.ok(c, "logs --name bad --attempt 1 --stderr"), `^cat: `)
	testkit.Has(c, s.ok(c, "explain "+s.ok(c, "list -q --name bad")), `^1 .* 3 +exit_code$`, `^2 .* 2 GiB +0 `)
	c.Check(s.read("good"), check.Equals, "x\n")
}

func (s *Suite) TestCancel(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	id := s.ok(c, "submit -- sleep 600")
	next := s.ok(c, "submit --after "+id+" -- true")
	s.awaitState(c, id, task.Running)
	s.cluster.Inject("bkill", 1, fakelsf.Fault{Kind: fakelsf.Lie})
	testkit.Has(c, s.ok(c, "cancel "+id), `^Cancelled 1 task\.`)
	r := s.sh(c, "lsf-dispatch wait "+id)
	c.Check(r.status, check.Not(check.Equals), 0)
	testkit.Has(c, r.stderr, id+" cancelled")
	s.awaitState(c, next, task.Skipped)
	testkit.Eventually(c, "the job is gone", func() bool { return !s.cluster.Jobs()[0].Alive })
	testkit.Has(c, s.ok(c, "cancel "+id), `^Cancelled 0 tasks\. Left alone: 1 `)
}

func (s *Suite) TestWaitingOutlastsTheService(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	id := s.ok(c, "submit -- 'echo before; "+untilGo+"; echo after; exit 7'")
	waiter, follower := s.start(c, "lsf-dispatch wait -v "+id), s.start(c, "lsf-dispatch logs -f "+id)
	impatient := s.start(c, "exec lsf-dispatch wait -v "+id)
	follower.stdout.await(c, "before")
	waiter.stderr.await(c, "running")
	impatient.stderr.await(c, "running")
	c.Assert(impatient.cmd.Process.Signal(syscall.SIGINT), check.IsNil)
	c.Check(impatient.result().status, check.Equals, 130)
	testkit.Has(c, s.exits(c, 124, "wait --timeout 1s "+id).stderr, "the work goes on")

	s.killService(c)
	s.write(c, "go", "")
	waiter.stderr.await(c, "Waiting for the service to come back")
	s.serve(c)
	c.Check(waiter.result().status, check.Equals, 7)
	c.Check(follower.result(), check.Equals, result{stdout: "before\nafter\n"})
}

func (s *Suite) TestSiteWideRefusalIsShown(c *check.C) {
	s.startSite(c, fakelsf.Options{}, "--bsub-arg=-q --bsub-arg=nowhere")
	waiter := s.start(c, "lsf-dispatch submit --wait -- true")
	waiter.stderr.await(c, "No such queue")
	testkit.Has(c, s.exits(c, 1, "status").stdout, "^NOT HEALTHY", "nowhere")
	testkit.Has(c, s.exits(c, 0, "submit -- true").stderr, "^Warning: .*nowhere")

	s.killService(c)
	s.serve(c)
	c.Check(waiter.result().status, check.Equals, 0)
}

func (s *Suite) TestPauseAndList(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.ok(c, "pause")
	var file strings.Builder
	for i := range 1100 {
		fmt.Fprintf(&file, "echo task-%d.\n", i)
	}
	s.write(c, "tasks", file.String())
	r := s.exits(c, 0, "submit -f tasks")
	testkit.Has(c, r.stderr, "^Queued 1,100 tasks as batch 1", "paused")
	c.Check(s.ok(c, "list --quiet")+"\n", check.Equals, r.stdout)
	r = s.exits(c, 0, "list")
	c.Check(r.stdout, check.Matches, `ID .*\n.*task-1050\.\n(.*\n){48}.*task-1099\.\n`)
	testkit.Has(c, r.stderr, "Only 50 are shown")
	c.Check(s.tasks(c, "--search task-7."), check.HasLen, 1)
	c.Check(s.tasks(c, "--search TASK-7."), check.HasLen, 1)

	s.killService(c)
	s.serve(c)
	testkit.Has(c, s.ok(c, "status"), "^Paused", "^Tasks +1,100 queued$")
	testkit.Has(c, s.ok(c, "cancel --state queued"), "^Cancelled 1,100 tasks")
	waiter := s.start(c, "lsf-dispatch submit --wait -- true")
	waiter.stderr.await(c, "paused")
	c.Check(s.cluster.Jobs(), check.HasLen, 0)
	s.ok(c, "resume")
	c.Check(waiter.result().status, check.Equals, 0)
}

func (s *Suite) TestAnElementIsSelectedByTheNameThatListShows(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	ids := strings.Fields(s.ok(c, "submit -J align --array 3,13 --wait -- 'echo part $LSB_JOBINDEX'"))
	c.Check(s.ok(c, "logs --name 'align[3]'"), check.Equals, "part 3")
	testkit.Has(c, s.ok(c, "explain --name 'align[13]'"), `^`+ids[1]+`: succeeded`)
	for _, args := range []string{"--name 'align[4]'", "--name 'align[3]' " + ids[1], "--name 'align[3]' --tag other"} {
		testkit.Has(c, s.exits(c, 1, "cancel "+args).stderr, "no task matches")
	}
	testkit.Has(c, s.exits(c, 1, "logs align").stderr, `no task has an id .*--name align$`)
	testkit.Has(c, s.exits(c, 1, "explain 'align[3]'").stderr, `--name 'align\[3\]'$`)

	literal := s.ok(c, "submit -J 'align[3]' -- true")
	c.Check(s.ok(c, "list -q --name 'align[3]'"), check.Equals, literal)
	c.Check(s.ok(c, "list -q --batch 1 --name 'align[3]'"), check.Equals, ids[0])
}

func (s *Suite) TestExplainLeadsToAFailedTasksOutput(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	id := strings.TrimSpace(s.exits(c, 1, "submit --array 7 -o %J.%I.out --error %J.err --wait -- false").stdout)
	job := s.tasks(c, id)[0].Last().JobID
	testkit.Has(c, s.ok(c, "explain "+id), `with exit code 1\.$`, `^  To see its output: lsf-dispatch logs `+id+`$`,
		`^Output +`+job+`\.7\.out$`, `^Errors +`+job+`\.err$`)
}

func (s *Suite) TestARetrySoonAfterTheStartSaysWhyItWaits(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	id := strings.TrimSpace(s.exits(c, 1, "submit --wait -- false").stdout)
	s.killService(c)
	s.write(c, "settings.yml", "PollInterval: 250ms\nSettleTime: 10m\nCommandTimeout: 1m\n")
	s.serve(c)
	s.ok(c, "retry "+id)
	testkit.Eventually(c, "it waits", func() bool { return strings.Contains(s.ok(c, "explain "+id), "(earlier_job)") })
	testkit.Has(c, s.ok(c, "explain "+id), "has just started", "SettleTime")
}
