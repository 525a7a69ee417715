package fakelsf_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"gopkg.in/check.v1"
)

func (r *rig) listed(args string) string {
	return strings.Join(strings.Fields(r.run("bjobs -noheader -o jobid "+args).Stdout), " ")
}

func (*Suite) TestSelectingJobs(c *check.C) {
	withCluster(c, Options{}, func(r *rig) {
		r.add(live(1, "a-x", Done), live(2, "a-y", Held), Job{Name: "a-y", User: "bob"}, live(4, "b-y", UserSuspended))
		r.ok("bsub -g /run/7")
		for args, want := range map[string]string{
			"": "4 5 2", "0": "4 5 2", "-a": "4 5 2 1", "-d": "1", "-p": "2", "-r": "5", "-s": "4 2",
			"-u all": "3 4 5 2", "-u bob": "3", "-a -J a*": "2 1", "-J *-y": "4 2", "-J a": "",
			"-g /run": "5", "-g /ru": "", "3 1": "3 1",
		} {
			c.Check(r.listed(args), check.Equals, want, check.Commentf("%s", args))
		}
		c.Check(r.ok("bjobs -o", "JobID:-3 job_name:2 stat:2 exit_code", "4"), check.Equals, "JOBID JOB_NAME STAT EXIT_CODE\n  4 *y US -\n")
	})
}

func (*Suite) TestJSONCarriesAnyName(c *check.C) {
	const name = "a\"b\\c/d\n\té"
	withCluster(c, Options{}, func(r *rig) {
		r.ok("bsub -J", name)
		var listing struct{ Records []map[string]string }
		r.must(json.Unmarshal([]byte(r.ok("bjobs -json -o job_name")), &listing))
		c.Check(listing.Records, check.DeepEquals, []map[string]string{{"JOB_NAME": name}})
	})
}

func (*Suite) TestVisibilityLag(c *check.C) {
	withCluster(c, Options{VisibilityLag: 10 * time.Second}, func(r *rig) {
		shown := func() string { return r.run("bjobs -a -noheader -o", "stat exit_code").Stdout }
		r.ok("bsub")
		r.sleep(5 * time.Second)
		r.must(r.End(1, 3, ""))
		c.Check(shown(), check.Equals, "")
		r.sleep(5 * time.Second)
		c.Check(shown(), check.Equals, "RUN -\n")
		r.sleep(5 * time.Second)
		c.Check(shown(), check.Equals, "EXIT 3\n")
	})
}

func (*Suite) TestQuirks(c *check.C) {
	for _, tc := range []struct {
		quirks  Quirks
		command string
		want    Result
	}{
		{Quirks{TextWhenEmpty: true}, "bjobs -json -o stat", Result{Stderr: "No unfinished job found\n"}},
		{Quirks{NotFoundFails: true}, "bjobs 9", Result{Stderr: "Job <9> is not found\n", Exit: 255}},
		{Quirks{OwnJobsOnly: true}, "bjobs -u all", Result{Stderr: "No unfinished job found\n"}},
		{Quirks{MissingFields: []string{"stat"}}, "bjobs -o stat 1", Result{Stderr: "<STAT> in the format string is not a valid field name.\n", Exit: 255}},
		{Quirks{RefuseRoot: true}, "sudo bsub", Result{Stderr: "User permission denied. Job not submitted.\n", Exit: 255}},
		{Quirks{NoDataLimitSuffix: true}, "bsub -D 1MB", Result{Stderr: "1MB: DATALIMIT value should be a positive integer. Job not submitted.\n", Exit: 255}},
	} {
		for _, quirks := range []Quirks{{}, tc.quirks} {
			withCluster(c, Options{Quirks: quirks}, func(r *rig) {
				r.add(Job{User: "bob"})
				got := r.run(tc.command)
				c.Check(got == tc.want, check.Equals, !reflect.ValueOf(quirks).IsZero(), check.Commentf("%+v: %+v", quirks, got))
			})
		}
	}
}

func (*Suite) TestHostSizes(c *check.C) {
	withCluster(c, Options{}, func(r *rig) {
		c.Check(r.ok("lshosts -R ncpus>4 -o", "host_name maxtmp"), check.Equals, "HOST_NAME MAXTMP\nnode3 1.5T\n")
		c.Check(r.ok("lshosts -l node1"), check.Matches, `(?s)\nHOST_NAME:  node1\n.* 16G +3.9G +400G .*Not defined\n`)
		c.Check(r.ok("lshosts -w -gpu"), check.Matches, `HOST_NAME .*\nnode3 +0 .*\n +1 .*\n`)
		c.Check(r.run("lshosts moon").Exit, check.Equals, 255)
	})
}
