package fakelsf_test

import (
	"context"
	"strings"
	"time"

	"gopkg.in/check.v1"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

func (*Suite) TestRefusals(c *check.C) {
	opts := Options{Queues: []Queue{{Name: "normal", MaxCPUs: 8, MaxMemoryMiB: 1024}, {Name: "vip", Users: []string{"bob"}}}}
	deep := strings.Repeat("(", 200)
	for dialect, cases := range map[Dialect]map[string]string{
		IBM: {
			"-n 9":                    "Too many processors requested",
			"-n 0":                    "Bad argument for option -n",
			"-M 2GB":                  "MEMLIMIT: Cannot exceed queue's hard limit(s)",
			"-q vip":                  "vip: User cannot use the queue",
			"-m moon":                 "moon: Bad host name, host group name or cluster name",
			"-sp 5":                   "Job priority control undefined",
			"-R select[mem>":          "Bad resource requirement syntax",
			"-R select[mem>]":         "Error in select section: Expected a value",
			"-R select[a&b]":          `Error in select section: Unknown resource "a"`,
			"-R select[" + deep + "]": "Error in select section: Nested too deeply",
			"-R rusage[mem=lots]":     "Error in rusage section: mem=lots",
			"-gpu num=x":              "num=x: GPU requirement is not valid",
			"-w done(7)":              "Dependency condition invalid or never satisfied",
			"-J a[0-5]":               "Bad job name",
			"-J a[1-1001]":            "Job array index too large",
			"-Is":                     "fakelsf does not simulate -Is",
		},
		Volclava: {
			"-D 1574MB":                 "1574MB: DATALIMIT value should be a positive integer",
			"-M 100MB":                  "100MB: MEMLIMT value should be a positive integer",
			"-R rusage[mem=1MB]":        "Bad resource requirement syntax",
			"-R mem>1 -R select[mem>2]": "Invalid syntax; the -R option was used more than once.\n",
			"-n 0":                      "The number of processors must be a positive integer",
			"-n x":                      "Bad argument for option -n",
			"-We 5":                     "e: Bad RUNLIMIT specification",
		},
	} {
		opts.Dialect = dialect
		withCluster(c, opts, func(r *rig) {
			for args, why := range cases {
				c.Check(r.run("bsub "+args), check.Equals, Result{Stderr: why + ". Job not submitted.\n", Exit: 255})
			}
			r.stdin = "\n"
			c.Check(r.run("bsub").Stderr, check.Equals, "No command is specified. Job not submitted.\n")
			r.expect("")
		})
	}
}

func (*Suite) TestVolclavaLacksOptions(c *check.C) {
	withCluster(c, volclava, func(r *rig) {
		for command, want := range map[string]string{
			"bsub -rn":        "bsub: option cannot have an argument -- r\n",
			"bsub -gpu num=1": "bsub: illegal option -- gpu\n",
			"bparams -a":      "(?s)bparams: invalid option -- 'a'\nUsage.*",
			"lshosts -gpu":    "(?s)lshosts: invalid option -- 'g'\nUsage.*",
		} {
			c.Check(r.run(command).Stderr, check.Matches, want)
		}
		c.Check(r.run("bjobs").Exit, check.Equals, 254)
		r.ok("bsub -env all")
		c.Check(r.job(1).Script, check.Equals, "all")
		c.Check(r.run("bjobs -json -o jobid"), check.Equals, Result{Exit: 139})
		r.stdin = strings.Repeat("x", 5119) + "#BSUB -J smuggled\n"
		r.ok("bsub")
		c.Check(r.job(2).Name, check.Equals, "smuggled")
	})
}

func (*Suite) TestDirectivesCountAnywhereButLoseToTheCommandLine(c *check.C) {
	withCluster(c, Options{}, func(r *rig) {
		r.stdin = "#!/bin/sh\n#BSUB -J 'two words' -n 2 # note\r\ncat <<END\n#BSUB -W 1:30\nEND\n"
		r.ok("bsub -n3")
		j := r.job(1)
		c.Check([]any{j.Name, j.CPUs, j.RunLimit, j.Script}, check.DeepEquals, []any{"two words", 3, 90 * time.Minute, r.stdin})
	})
}

func (*Suite) TestEnvironmentAndSudo(c *check.C) {
	seen := make(chan string, 1)
	body := func(_ context.Context, p *Process) int {
		seen <- strings.Join([]string{p.Getenv("A"), p.Getenv("SECRET"), p.Getenv("USER"), p.Getenv("LSB_JOBNAME")}, "|")
		return 0
	}
	withCluster(c, Options{Body: body}, func(r *rig) {
		r.env = []string{"A=it's\n$x", "SECRET=s", "USER=ada"}
		for command, want := range map[string]string{
			"bsub":                          "it's\n$x|s|ada|work",
			"bsub -env all,~SECRET":         "it's\n$x||ada|work",
			"bsub -env SECRET,A=1":          "1|s|ada|work",
			"bsub -env none -J n":           "||ada|n",
			"sudo -E -u crunch /bin/bsub":   "it's\n$x|s|crunch|work",
			"sudo -n -u crunch A=2 bsub go": "2||crunch|go",
		} {
			r.ok(command)
			c.Check(<-seen, check.Equals, want, check.Commentf("%s", command))
		}
		c.Check(r.run("sudo ls"), check.Equals, Result{Stderr: "sudo: ls: command not found\n", Exit: 1})
		r.Inject("bsub", 1, Fault{Kind: SudoDenied})
		c.Check(r.run("sudo bsub"), check.Equals, Result{Stderr: "sudo: a password is required\n", Exit: 1})
	})
}

func (*Suite) TestPendingLimitRetriesUntilThereIsRoom(c *check.C) {
	withCluster(c, Options{Hosts: oneHost(1), MaxPending: 1}, func(r *rig) {
		r.add(Job{}, Job{User: "bob"})
		time.AfterFunc(30*time.Second, func() { c.Check(r.End(1, 0, ""), check.IsNil) })
		c.Check(r.run("bsub"), check.Equals, Result{
			Stdout: "Job <3> is submitted to default queue <normal>.\n",
			Stderr: "System: Pending job threshold reached. Retrying in 60 seconds...\n",
		})
	})
}

func (*Suite) TestInvalidOptions(c *check.C) {
	for want, opts := range map[string]Options{
		`each host needs a name of its own, not "a"`:      {Hosts: []Host{{Name: "a"}, {Name: "a"}}},
		`queue q names host "moon", which does not exist`: {Queues: []Queue{{Name: "q", Hosts: []string{"moon"}}}},
		`"mb" is none of .*`:                              {Unit: "mb"},
		`the first job id, 5, is not from 1 to 4`:         {FirstJobID: 5, MaxJobID: 4},
	} {
		c.Check(opts.Validate(), check.ErrorMatches, want)
		c.Check(func() { New(opts) }, check.PanicMatches, "fakelsf: "+want)
	}
}
