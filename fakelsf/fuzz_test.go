package fakelsf_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// FuzzCommand splits its input at "|" into a command line.
func FuzzCommand(f *testing.F) {
	for _, seed := range []string{
		"bsub|-J|a|-n|2|-M|1.5G!|-W|1:30|-gpu|num=1/task|-env|all, ~A, B=1", "bsub|-w|done(1) && !exit('a*')|-K",
		"bjobs|-a|-json|-o|jobid:-4 job_name:1 delimiter='^'|1|9", "bjobs|-p3", "bjobs|-l|0", "bhist|-a",
		"bkill|-s|SIGTERM|-J|*|0", "btop|2|9", "bmod|-sp|3|2", "sudo|-E|-u|x|A=1|bstop|1", "badmin|hclose|node1",
		"lshosts|-R|mem>1|-o|maxtmp", "bhosts|-o|max|-json", "bqueues|normal", "",
	} {
		f.Add(seed, "#BSUB -q 'normal' # x\nwork", false)
		f.Add(seed, "", true)
	}
	f.Fuzz(func(t *testing.T, line, stdin string, asVolclava bool) {
		args := strings.Split(line, "|")
		if slices.Contains(args, "-pack") {
			t.Skip("it would read a file")
		}
		opts := Options{MaxUserPriority: 9}
		if asVolclava {
			opts.Dialect = Volclava
		}
		synctest.Test(t, func(t *testing.T) {
			c := New(opts)
			defer c.Close()
			for _, j := range []Job{{Name: "a"}, {CPUs: 99}, {Status: Done}} {
				if _, err := c.Add(j); err != nil {
					t.Fatal(err)
				}
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			r := c.Run(ctx, Command{Args: args, Stdin: stdin})
			if r.Exit == 255 && r.Stderr+r.Stdout == "" {
				t.Errorf("%q failed without a word", args)
			}
			listing := c.Run(t.Context(), Command{Args: []string{"bjobs", "-u", "all", "-a", "-json", "-o", "stat job_name"}})
			if !json.Valid([]byte(listing.Stdout)) {
				t.Errorf("after %q, bjobs printed %q", args, listing.Stdout)
			}
		})
	})
}

func FuzzRequirement(f *testing.F) {
	f.Add("select[(mem>=1.5GB || -ut*2<1) && hname!='a-b' && !defined(ncpus)] rusage[mem=1/task:tmp=2] span[ptile=1]")
	f.Add("type==any order[mem] span[hosts=1]")
	f.Fuzz(func(t *testing.T, requirement string) {
		c := New(Options{})
		defer c.Close()
		r := c.Run(t.Context(), Command{Args: []string{"bsub", "-R", requirement, "work"}})
		j, queued := c.Job(1)
		if queued != (r.Exit == 0) || queued && (j.Status == Pending) == (j.PendReason == "") {
			t.Errorf("%q gave %+v and %+v", requirement, r, j)
		}
	})
}
