package lsf_test

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// amongOddNames lists our jobs, which have others of these names between them.
// It checks that ours are seen as they are, and returns the number of bjobs run.
func amongOddNames(c *check.C, opts fakelsf.Options, names ...string) int {
	cluster := fakelsf.New(opts)
	defer cluster.Close()
	var ours, all []queue.Job
	calls := 0
	add := func(name string) queue.Job {
		id, err := cluster.Add(fakelsf.Job{Name: name, User: "svc", Status: fakelsf.Held})
		c.Assert(err, check.IsNil)
		all = append(all, queue.Job{ID: strconv.Itoa(id), Container: name})
		return all[len(all)-1]
	}
	for i, name := range names {
		ours = append(ours, add("ours-"+strconv.Itoa(i)))
		add(name)
	}
	backend := mustNew(lsf.Options{Settings: named, User: "svc", Env: []string{},
		Runner: func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
			calls++
			return cluster.Runner("svc")(ctx, argv, env, stdin, stdout, stderr)
		}})
	verify := func(jobs []queue.Job, err error) {
		about := check.Commentf("%q gave %+v", names, jobs)
		c.Assert(err, check.IsNil, about)
		for _, want := range ours {
			found := slices.DeleteFunc(slices.Clone(jobs), func(j queue.Job) bool { return j.ID != want.ID && j.Container != want.Container })
			c.Assert(found, check.HasLen, 1, about)
			c.Assert([]any{found[0].ID, found[0].Container, found[0].Wait}, check.DeepEquals, []any{want.ID, want.Container, queue.WaitHeld}, about)
		}
	}
	listed, err := backend.List(ctx)
	verify(listed, err)
	for _, job := range listed {
		c.Assert(slices.ContainsFunc(all, func(j queue.Job) bool { return j.ID == job.ID }), check.Equals, true, check.Commentf("%q made up %+v", names, job))
	}
	forList := calls
	verify(backend.Inspect(ctx, all))
	return forList
}

var (
	unescaped = fakelsf.Options{Quirks: fakelsf.Quirks{UnescapedJSON: true}}

	// oddNames are such as people give, or as a command gives a job that has no name.
	oddNames = []string{
		`echo "step one"`, `"`, `\`, `ends in \`, `a\d`, `\u12`, "two\nlines", "tab\tand\x01\xff", `awk '{print "a","b"}'`, `{"a":"b"}`,
		`x["a"]}`, "LIM is down; try later", "No unfinished job found", "Job <1> is not found", `x","ERROR":"Internal error`,
		`ours-0","STAT":"DONE`, `x","JOB_NAME":"ours-0`,
	}
	forgeries = []string{
		`x"},{"JOBID":"1","STAT":"DONE","JOB_NAME":"ours-0`, `x"},{"JOBID":"900","STAT":"RUN","JOB_NAME":"ours-0`,
		"x\"\n    },\n    {\n      \"JOBID\":\"1\",\n      \"STAT\":\"EXIT\",\n      \"JOB_NAME\":\"ours-0",
		`x","JOBID":"1","STAT":"DONE","JOB_NAME":"ours-0`, `x"},{"JOBID":"1","ERROR":"Internal error"},{"JOBID":"9","STAT":"RUN","JOB_NAME":"y`,
		`x"}]}`, `x"}]`, `x"}]}{"JOBS":0,"RECORDS":[]}`, `x"},{"a":"b`, `{"JOBS":1,"RECORDS":[{"JOBID":"1","STAT":"DONE"}]}`,
		// This makes up the count of four, and ends the list before the real jobs.
		`x"},{"JOBID":"7","STAT":"RUN","JOB_NAME":"y"},{"JOBID":"8","STAT":"RUN","JOB_NAME":"z"}]}`,
	}
)

func (*Suite) TestAnotherJobsOddNameCostsNothing(c *check.C) {
	for _, name := range oddNames {
		c.Check(amongOddNames(c, unescaped, name, "plain", name), check.Equals, 1, check.Commentf("%q", name))
	}
	c.Check(amongOddNames(c, fakelsf.Options{}, slices.Concat(oddNames, forgeries)...), check.Equals, 1)
}

func (*Suite) TestAnotherJobsNameCannotForgeARecord(c *check.C) {
	tabs := fakelsf.Options{Quirks: unescaped.Quirks, Dialect: fakelsf.Volclava}
	for _, name := range forgeries {
		amongOddNames(c, unescaped, name, "plain")
		amongOddNames(c, unescaped, "plain", name)
		amongOddNames(c, tabs, name, name)
	}
	// The list that the forger ends early is longer than any banner may be.
	many := append([]string{forgeries[5]}, slices.Repeat([]string{strings.Repeat("n", 4000)}, 300)...)
	c.Check(amongOddNames(c, unescaped, many...) < 30, check.Equals, true)
}

func (*Suite) TestNamesMadeOfPiecesOfJSON(c *check.C) {
	pieces := []string{`"`, `"`, `\`, `,`, `:`, `{`, `}`, `[`, `]`, "\n", `x`, `"},{`, `"}]}`, `","`, `":"`,
		`"JOBID":"1"`, `"STAT":"DONE"`, `"JOB_NAME":"y"`, `"ERROR":"e"`, `"QUEUE":"`, `"RECORDS":[`, `"JOBS":1`, `"USER":"`}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		names := make([]string, 1+random.IntN(3))
		for i := range names {
			for range 1 + random.IntN(8) {
				names[i] += pieces[random.IntN(len(pieces))]
			}
		}
		amongOddNames(c, unescaped, names...)
	}
}
