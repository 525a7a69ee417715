package standalone_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// wouldQueue returns the requests that submit makes of its arguments.
func (s *Suite) wouldQueue(c *check.C, args string) (requests []task.Request) {
	for line := range strings.Lines(s.ok(c, "submit --dry-run --json "+args)) {
		var r task.Request
		c.Assert(json.Unmarshal([]byte(line), &r), check.IsNil)
		requests = append(requests, r)
	}
	return requests
}

func (s *Suite) TestEachRowOfASheetRuns(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "samples.csv", "\ufeffRun 7\r\n\r\nSample ;Text;Needs\r\na b;\"it's \"\"$(touch hit)\"\" *\";\r\n5%J;\"x;\r\ny\";do.a b\r\n")
	r := s.exits(c, 0, `submit --wait --each samples.csv -J 'do.{sample}' --after '{needs}' -e 'TEXT={text}' -o 'logs/{sample}.log' -- `+
		`'printf "%s|" {text} "{text}" "$TEXT" >{sample}.out; echo {sample} done'`)
	testkit.Has(c, r.stderr, `^Note: samples.csv: line 3 is the header`, `line 4 is the first with an empty cell, under Needs`)
	c.Check(s.read("a b.out"), check.Equals, strings.Repeat(`it's "$(touch hit)" *|`, 3))
	c.Check(s.read("5%J.out"), check.Equals, strings.Repeat("x;\ny|", 3))
	testkit.Has(c, s.read("logs/5%J.log"), `^5%J done$`)
	c.Check(s.tasks(c, "--name 'do.5%J'")[0].After, check.DeepEquals, []string{s.tasks(c, "--name 'do.a b'")[0].ID})

	// A bad row, however late, queues nothing.
	s.write(c, "bad.csv", "n\n1\nmany\n-1\n")
	testkit.Has(c, s.exits(c, 1, "submit --each bad.csv -n '{n}' -- true").stderr, `nothing was queued from bad.csv`, `line 3: --cpus: "many" is not a whole number`)
	c.Check(s.tasks(c, "--all"), check.HasLen, 2)
}

func (s *Suite) TestPlaceholdersAndKeysReachEveryField(c *check.C) {
	s.write(c, "s.tsv", "s\tn\tsize\tnone\nx y\t2\t3\t\n")
	s.write(c, "s.jsonl", `{"command": ["echo", "x y"], "name": "x y", "tags": "t.x y", "queue": "q2", "image": "~/2.sif", "dir": "~/x y", "cpus": 2,`+
		`"per_host": 2, "gpus": 2, "retries": 2, "priority": -2, "memory": "3G", "scratch": "3M", "time": "2:00", "project": "p2", "user_group": "g2",`+
		`"app": "a2", "resources": "rusage[lic=2]", "bsub_args": ["-m", "h2", "-x"], "input": "~/x y", "output": "x y.%J", "error": "e2", "overwrite": true}`)
	const common = "-t all -R 'select[a]' "
	want := []task.Request{{
		Command: []string{"echo", "x y"}, Name: "x y", Tags: []string{"all", "t.x y"}, Queue: "q2", Image: s.home + "/2.sif", Dir: task.Text(s.home + "/x y"),
		CPUs: 2, GPUs: 2, Retries: 2, Priority: -2, Memory: 3 << 30, Scratch: 3 << 20, TimeLimit: 7200,
		Options: task.Options{
			Project: "p2", UserGroup: "g2", App: "a2", PerHost: 2, Resources: []string{"select[a]", "rusage[lic=2]"}, BsubArgs: []string{"-m", "h2", "-x"},
		},
		Files: task.Files{InputFile: task.Text(s.home + "/x y"), OutputFile: "x y.%J", ErrorFile: "e2", OverwriteOutput: true, OverwriteError: true},
	}}
	c.Check(s.wouldQueue(c, common+"--file s.jsonl"), check.DeepEquals, want)
	c.Check(s.wouldQueue(c, common+`--each - -J {s} -t t.{s} -t {none} -q q{n} --image='~/{n}.sif' --dir='~/{s}' -n {n} --per-host {n} --gpus {n} `+
		`--retries {n} --priority=-{n} -M {size}G --scratch {size}M -W {n}:00 -P p{n} -G g{n} --app a{n} -R 'rusage[lic={n}]' --bsub-arg=-m --bsub-arg=h{n} `+
		`--bsub-arg=-x -i '~/{s}' -o {s}.%J --error e{n} --overwrite -- echo {s} <s.tsv`), check.DeepEquals, want)
	c.Check(s.wouldQueue(c, "-J {s} -- echo {s}"), check.DeepEquals, []task.Request{{Name: "{s}", Command: []string{"echo", "{s}"}}})
}

func (s *Suite) TestMisuseOfSubmit(c *check.C) {
	s.write(c, "s.csv", "sample,reads\na,1\n,2\n")
	s.write(c, "head.csv", "sample\n")
	for args, want := range map[string]string{
		"--each s.csv":                        `--each needs a command`,
		"--each s.csv echo {sample}":          `put -- before the command`,
		"--each none.csv -- echo {sample}":    `cannot read the sheet: .*none.csv`,
		"--each head.csv -- echo {sample}":    `head.csv holds no tasks`,
		"--each s.csv -- echo {sample}":       `line 3: every cell that a placeholder names is empty`,
		"--each s.csv -- 'echo ${sample}'":    `no \{placeholder\} names a column.* line 1 are sample, reads`,
		"--each s.csv -- echo {smaple}":       `in the command: \{smaple\} names no column; did you mean \{sample\}`,
		"--each s.csv -J {read} -- a {reads}": `in --name: \{read\} names no column`,
		"--each s.csv -M {reads} -- a":        `line 2: --memory: the size 1 needs a unit`,
		"-w 'done(a)' -- a":                   `for bsub's -w 'done\(ID\)', say --after ID`,
		"-M {reads} -- a":                     `--memory "\{reads\}": a placeholder needs --each`,
	} {
		testkit.Has(c, s.exits(c, 1, "submit --dry-run "+args).stderr, want)
	}
	s.write(c, "web.csv", "reads\na\u00a0b\n")
	testkit.Has(c, s.exits(c, 0, "submit --dry-run --each web.csv -- a {reads} {genome}").stderr, `stay as they are: \{genome\}`, `line 2 has U\+00A0`)
}

func (s *Suite) TestPipefail(c *check.C) {
	const notice = "a failure earlier in it will not count"
	s.startSite(c, fakelsf.Options{})
	s.write(c, "tasks", "true || echo 'a|b'\n(exit 3) | cat\nfalse | cat\n")
	c.Check(strings.Count(s.exits(c, 0, "submit --wait --file tasks").stderr, notice), check.Equals, 1)
	testkit.Has(c, s.exits(c, 0, "submit --dry-run -- sh -c 'a | b'").stderr, notice+".* -o pipefail")
	for _, args := range []string{
		`-- "a || b '|'"`, "-- a '|' b", "--pipefail --file tasks", "--pipefail=false --file tasks", "--shell 'bash -o pipefail' --file tasks", "-- 'set -o pipefail; a | b'",
	} {
		c.Check(s.exits(c, 0, "submit --dry-run "+args).stderr, check.Not(check.Matches), `(?s).*Note.*`)
	}
	s.exits(c, 3, "submit --wait --pipefail -- '(exit 3) | cat'")
	s.exits(c, 3, "submit --wait --pipefail --shell sh -- '(exit 3) | cat'")
	testkit.Has(c, s.exits(c, 1, "submit --pipefail --shell tcsh -- 'a | b'").stderr, `--pipefail needs a shell such as bash`)

	// The service's setting counts for a submit that is given no settings.
	settings := s.read("settings.yml")
	s.killService(c)
	s.write(c, "settings.yml", settings+"Standalone: {Pipefail: true}\n")
	s.serve(c)
	s.exits(c, 3, "submit --wait -- '(exit 3) | cat'")
	s.exits(c, 0, "submit --wait --pipefail=false -- '(exit 3) | cat'")
	s.killService(c)
	s.write(c, "settings.yml", settings)
	s.serve(c)
	s.exits(c, 0, "submit --wait -- '(exit 3) | cat'")
}

func (s *Suite) TestDirectivesAreNeverDroppedInSilence(c *check.C) {
	const script = "#!/bin/sh\r\n#BSUB -n 4\r\nwork\r\n"
	for _, name := range []string{"job.sh", "sub/inner.sh", "bin/onpath"} {
		s.write(c, name, script)
	}
	s.path = s.home + "/bin:" + s.path
	s.write(c, "plain.sh", "#!/bin/sh\necho '#BSUB -n 4'\n")
	s.write(c, "tasks", "true\n./job.sh 1\n./job.sh 2\n")
	s.write(c, "s.csv", "s\njob\n")
	for _, args := range []string{
		"-- ./job.sh", "-- bash -e job.sh a", "-- env A=1 sh job.sh", "-- onpath", "--dir sub -- ./inner.sh", "-- 'cd sub && ./inner.sh >log'", "-- 'sh <job.sh'",
		"--pipefail -- 'cat job.sh | bash'", "-- sh -c '. ~/job.sh'", `-- "$(cat job.sh)"`, `-- sh -c "$(cat job.sh)"`, "-- bash <job.sh", "--file tasks", "--each s.csv -- ./{s}.sh",
	} {
		c.Check(s.exits(c, 0, "submit --dry-run "+args).stderr, check.Matches, `Note: [^\n]*#BSUB lines[^\n]* will not count[^\n]*--script[^\n]*\n[^#]*`, check.Commentf(args))
	}
	for _, args := range []string{"--file job.sh", "- <job.sh", "<job.sh", "job.sh"} {
		testkit.Has(c, s.exits(c, 1, "submit --dry-run "+args).stderr, `#BSUB.*--script`)
	}
	for _, args := range []string{"-- ./plain.sh", "-- wc job.sh", "-- 'bsub -K <job.sh'", "-- sh /dev/stdin"} {
		c.Check(s.exits(c, 0, "submit --dry-run "+args).stderr, check.Not(check.Matches), `(?s).*Note.*`)
	}
	testkit.Has(c, s.exits(c, 0, "submit --dry-run -- 'nohup work &'").stderr, `^Note: the command leaves its work in the background`)
}

func (s *Suite) TestPageForPeopleFromBsub(c *check.C) {
	r := s.underFakeLSF(c, examples(c, "docs/from-bsub.md"))
	c.Assert(r.status, check.Equals, 0, check.Commentf("%s%s", r.stdout, r.stderr))
	c.Check(r.stderr, check.Not(check.Matches), `(?s).*Note:.*`)
	testkit.Has(c, r.stdout, `^part 3 on 2 CPUs$`, `^prep failed`, `^summed up$`)
	for name, want := range map[string]string{
		"part4.sam":   "bwa mem ref.fa part4.fq\n",
		"brain.sam":   "bwa mem ref.fa reads/Ann's brain (2).fq\n",
		"liver.stats": "samtools stats liver.sam\n",
		"report.txt":  "multiqc liver.stats\n",
	} {
		c.Check(s.read(name), check.Equals, want)
	}
	_, err := os.Stat(filepath.Join(s.home, "logs/brain.log"))
	c.Check(err, check.IsNil)
}

// examples returns the sh blocks of a page of the manual, as one script.
func examples(c *check.C, name string) string {
	page, err := os.ReadFile(filepath.Join(repository, name))
	c.Assert(err, check.IsNil)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	return script.String()
}
