package jobscript

import (
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func read(text string, overridden ...string) (Script, Job, error) {
	script, err := Read(strings.NewReader(text))
	if err != nil {
		return script, Job{}, err
	}
	job, err := script.Job(Context{Overridden: overridden, Unit: func() int64 { return 1 << 20 }})
	return script, job, err
}

func (*Suite) TestWhatEachOptionBecomes(c *check.C) {
	for options, want := range map[string]string{
		"-J x -q long -P lab -G team -app a": `"name":"x","queue":"long","project":"lab","user_group":"team","app":"a"`,
		"-n 1 -W 90 -rn -env all":            `"cpus":1,"time_limit":5400`,
		"-n 4 -W 100:05":                     `"cpus":4,"time_limit":360300,"spread":true`,
		"-n 1,8 -W 1/hostA":                  `"cpus":1,"time_limit":60,"spread":true,"bsub_args":["-n","1,8","-W","1/hostA"]`,
		"-M 2 -R a -R b":                     `"memory":2097152,"resources":["a","b"],"bsub_args":["-M","2"]`,
		"-gpu num=2:mode=shared":             `"gpus":2,"bsub_args":["-gpu","num=2:mode=shared"]`,
		"-q 'a b' -x -w ended(7)":            `"bsub_args":["-q","a b","-x","-w","ended(7)"]`,
		"-oo o.%J -e e -i in -cwd sub":       `"dir":"sub","input_file":"in","output_file":"o.%J","error_file":"e","overwrite_output":true`,
		"-env 'all, A=1'":                    `"env":["A=1"]`,
	} {
		_, job, err := read("#BSUB " + options + "\ntrue")
		c.Assert(err, check.IsNil)
		data, err := json.Marshal(job.Request)
		c.Assert(err, check.IsNil)
		c.Check(strings.Replace(string(data), `"command":[],`, "", 1), check.Equals, "{"+want+"}")
	}
}

func (*Suite) TestWhatCannotBeHonouredIsRefusedByLine(c *check.C) {
	for options, want := range map[string]string{
		"-K": "use --wait", "-Is": "not interactive", "-r": "use --retries", "-env none": "only \"all\"", "-env 'all, ~A'": "only \"all\"",
		"-n many": "not a number of slots", "-n 0": "not a number of slots", "-n 999999999": "cpus: must be from",
		"-W 1:30:00": "not a time", "-W 2h": "not a time", "-M lots": "not a size", "-J x[0-9]": "start at 1", "-J x[1-": "not an index",
		"-o $HOME/out": "no variable is expanded", "-cwd /s/%J": "fixed when it is queued", "-o ''": "needs a path",
		"-w exit(a)": "cannot be honoured", "-q -x": "not the name of a queue", "-n 2 cores": "neither an option",
	} {
		_, _, err := read("#!/bin/sh\ntrue\n#BSUB " + options)
		c.Check(err, check.ErrorMatches, "line 3: .*"+want+".*", check.Commentf("%s", options))
	}
	_, _, err := read("#BSUB -w exit(a) -oo $HOME/out\ntrue", "-w", "-o")
	c.Check(err, check.IsNil) // Flags have replaced them.

	for text, want := range map[string]string{
		"#!/bin/sh\n#BSUB -n 2\n": "the script holds no command",
		"true\n\x00":              "line 2: a NUL byte.*",
		strings.Repeat("#BSUB -x\n", MaxDirectives+1):   "line 1001: a script may give 1000 options",
		strings.Repeat("true; :\n", task.MaxScript/8+1): "a script may have 4 MiB.*",
	} {
		_, _, err := read(text)
		c.Check(err, check.ErrorMatches, want)
	}
}

func (*Suite) TestLinesThatMisleadAreNoted(c *check.C) {
	for text, want := range map[string]string{
		"#BSUB -n 2\n#BSUB -n 3": "lines 1 and 2 both give -n, and the later one counts",
		"#bsub -n 2":             "line 1 is not read as options.*",
		"#BSUB n 2":              "line 1 is not read as options.*",
		"#SBATCH -n 2":           "line 1 is for another scheduler.*",
		"#BSUB -n 2\n#BSUB -n 2\n##BSUB -x\n#SBATCH -n 2\n# BSUB options": "",
	} {
		script, _, err := read(text + "\ntrue")
		c.Check(err, check.IsNil)
		c.Check(strings.Join(script.Notes, "\n"), check.Matches, want)
	}
}

func (*Suite) TestAScriptReadsTheSameHoweverItWasSaved(c *check.C) {
	const clean = "#!/bin/sh\n#BSUB -J é[1-2]\n\ncat <<END \\\n  -\n\ttext \nEND\n"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	c.Assert(err, check.IsNil)
	mac := strings.ReplaceAll(clean, "\n", "\r")
	for _, saved := range []string{clean, windows, "\ufeff" + windows, wide, mac, mac[:len(mac)-1] + "\n", clean[:len(clean)-1]} {
		script, job, err := read(saved)
		c.Check([]any{script.Text, job.Name, len(job.Array.Elements), err}, check.DeepEquals, []any{clean, "é", 2, nil}, check.Commentf("%q", saved))
	}
	const own = "#!/bin/sh\ntr -d '\r' <caf\xe9\n"
	script, _, _ := read(own)
	c.Check(script.Text, check.Equals, own)
}

func FuzzScript(f *testing.F) {
	f.Add("#!/bin/sh\r\n#BSUB -J x[1-3]%2 -n 2,4 -M 4G -W 1:00\n#BSUB -w done(a) -oo o -env 'all, A=1'\ntrue")
	f.Fuzz(func(t *testing.T, text string) {
		script, job, err := read(text)
		if err != nil {
			return
		}
		job.Command, job.Dir = task.Strings{"job.sh"}, ""
		batch := task.Batch{Common: task.Common{Script: task.Text(script.Text), AtOnce: job.Array.AtOnce}, Tasks: []task.Request{job.Request}}
		if err := batch.Validate(); err != nil {
			t.Errorf("%q is read, and then refused with no line: %v", text, err)
		}
	})
}
