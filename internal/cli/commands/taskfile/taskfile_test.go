package taskfile

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/shellparse"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const bom = "\ufeff"

func read(text string) ([]Task, error) {
	tasks, _, err := readWithNotes(text)
	return tasks, err
}

func readWithNotes(text string) (tasks []Task, notes []string, err error) {
	for task, err := range Tasks(strings.NewReader(text), func(note string) { notes = append(notes, note) }) {
		if err != nil {
			return nil, notes, err
		}
		tasks = append(tasks, task)
	}
	return tasks, notes, nil
}

func (*Suite) TestFilesAsPeopleSaveThem(c *check.C) {
	const clean = "# samples\necho é\n\n  sort a > b # sorted\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		c.Assert(err, check.IsNil)
		return text
	}
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM":             bom + clean,
		"joined, BOMs":    bom + strings.Replace(clean, "echo", bom+"echo", 1),
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CRLF twice":      strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"CR, then one LF": strings.ReplaceAll(strings.TrimSpace(clean), "\n", "\r") + "\n",
		"LF, then one CR": strings.TrimSpace(clean) + "\r",
		"spaces at ends":  strings.ReplaceAll(clean, "\n", " \t\n"),
		"no last newline": strings.TrimSpace(clean),
		"Markdown":        strings.Replace(clean, "# samples", "```sh", 1) + "```\n",
		"slashes":         strings.Replace(clean, "#", "//", 1),
		"Ctrl-Z":          clean + "\x1a",
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
	} {
		tasks, err := read(text)
		c.Check(err, check.IsNil)
		c.Check(tasks, check.DeepEquals, []Task{{Line: 2, Shell: "echo é"}, {Line: 4, Shell: "sort a > b # sorted"}}, check.Commentf(name))
	}
}

func (*Suite) TestShellLinesStayAsTheyAre(c *check.C) {
	for _, line := range []string{
		`{ echo a; echo b; } > out`, `{ "$TOOL" run; }`, `{ :; }`, `[ -f a ] || touch a`, `[[ -f a ]] && rm a`,
		`diff <(sort a) <(sort b)`, `for i in 1 2; do echo "$i"; done`, `awk '{print $1}' a`, `echo a\\`,
		"cat caf\xe9.txt", "cat 'a\u00a0b' \"c\u00a0d\"", "//bin/true", "bwa mem \\\n  ref.fa \\\n  reads.fq", `echo it\'s # isn't`, `ls *(.)`,
		"sed 's/\r//' a | tr -d \"\r\"", `a & b & wait`, `server & client; kill $!`, `{ a & b & } | sort`, `echo "$(a &)"`, `a >log 2>&1`, `a &>log`,
		`echo a \&`, `curl 'h/?a&'`, `a && b`, `a # &`, `sh -c 'a & wait'`, `for i in 1 2; do a & done; wait`, `setsid a`,
		`cd d && make`, `cd d; make; cd ..`, `A=1 make`, `export A=1; echo $A`, `module load x && x`, `module list`, `ulimit -a`, `conda run a`, `(cd d)`,
		`mkdir d`, strings.Repeat(`a "$(`, 200) + "b" + strings.Repeat(`)"`, 200), "a " + strings.Repeat("$((", 200) + "1" + strings.Repeat("))", 200), `>marker`, `exit 3`, `exec a`, `cat <<<word`, `echo $((1<<2))`, "cut -d'\t' -f1", "echo 'a\t{\"cpus\": 1}'", "xargs -I{} echo\t{}", "cp a\t{\"b\",\"c\"}",
		`curl -d '{"name": "a"}'`, `a # {"name": "a"}`, `echo '“a”' John’s "–v"`, "a \\\n b # note",
	} {
		tasks, err := read(line + "\n# not continued \\\ntrue\n")
		c.Check(err, check.IsNil)
		c.Check(tasks, check.DeepEquals, []Task{{Line: 1, Shell: line}, {Line: 3 + strings.Count(line, "\n"), Shell: "true"}})
	}
}

func (*Suite) TestJSONLines(c *check.C) {
	tasks, err := read(`{"command": ["bwa", "a b"], "name": "n", "dir": "d", "queue": "q", "image": "i", "env": {"A": "1"},` +
		`"tags": "t", "after": ["x", "y"], "cpus": "4", "gpus": 1.0, "retries": 0, "priority": 0.7E+01, "memory": "8G", "scratch": "1k", "time": "1:30"}
		{ "command": "a | b", "memory": null } # a note`)
	c.Assert(err, check.IsNil)
	c.Check(tasks, check.DeepEquals, []Task{{
		Line: 1, Argv: []string{"bwa", "a b"}, Name: "n", Dir: "d", Queue: "q", Image: "i", Env: map[string]string{"A": "1"},
		Tags: []string{"t"}, After: []string{"x", "y"}, MilliCPUs: new(4000), GPUs: new(1), Retries: new(0), Priority: new(7),
		Memory: new(int64(8 << 30)), Scratch: new(int64(1024)), Time: new(90 * time.Minute),
	}, {Line: 2, Shell: "a | b"}})
}

func (*Suite) TestOptionsAndFiles(c *check.C) {
	tasks, err := read(`{"command": "a", "project": "p", "user_group": "g", "app": "x", "resources": "select[a]", "bsub_args": ["-m", "h1 h2"],` +
		`"per_host": 2, "input": "i", "output": "o.%J", "error": "e", "overwrite": true}`)
	c.Assert(err, check.IsNil)
	c.Check(tasks, check.DeepEquals, []Task{{
		Line: 1, Shell: "a", Project: "p", UserGroup: "g", App: "x", Resources: []string{"select[a]"}, BsubArgs: []string{"-m", "h1 h2"},
		PerHost: new(2), Input: "i", Output: "o.%J", Error: "e", Overwrite: new(true),
	}})
}

func (*Suite) TestStraySpaceInNamesIsDropped(c *check.C) {
	tasks, err := read(`{"command": "\ud83d\ude00 \\udce9", "name": " a\u00a0b\r", "tags": ["t\u200b"], "after": "x ", "queue": "q\n", "env": {"A ": " 1 "}, "cpus": " 2"}`)
	c.Assert(err, check.IsNil)
	c.Check(tasks, check.DeepEquals, []Task{{
		Line: 1, Shell: `😀 \udce9`, Name: "a b", Tags: []string{"t"}, After: []string{"x"}, Queue: "q", Env: map[string]string{"A": " 1 "}, MilliCPUs: new(2000),
	}})
}

func (*Suite) TestOptionsAfterATab(c *check.C) {
	tasks, err := read("a >out\t{\"memory\":\"2G\",\"cpus\":2}\nb\nc\td \t{}\n")
	c.Assert(err, check.IsNil)
	c.Check(tasks, check.DeepEquals, []Task{{Line: 1, Shell: "a >out", Memory: new(int64(2 << 30)), MilliCPUs: new(2000)}, {Line: 2, Shell: "b"}, {Line: 3, Shell: "c\td"}})
}

func (*Suite) TestWorkInTheBackgroundIsRefused(c *check.C) {
	for _, line := range []string{
		`a &`, `a& `, `nohup a >log 2>&1 &`, `a & # go`, `a & disown`, `a & echo $! >pid`, `a & pid=$!`, `a & sleep 1`, `(a &)`, `{ a & }`, `a | b &`,
		`a & b &`, `a & wait; b &`, `cd d && a &`, `for i in 1 2; do a; b & done`, `if a; then b & fi`, `bash -c 'a &'`, `nohup sh -ec "a &"`, `coproc a`,
		`setsid -f a`, `ls *(.) &!`, "cat caf\xe9 &", "a \\\n &", "a &\t{\"cpus\": 1}", `{"command": "a &"}`, `{"command": ["sh", "-c", "a &"]}`,
	} {
		_, err := read("\n" + line + "\n")
		c.Check(err, check.ErrorMatches, `line 2: the command leaves its work in the background.*remove the &.*`, check.Commentf("%s", line))
	}
}

func (*Suite) TestStateDoesNotCarryOver(c *check.C) {
	for _, line := range []string{
		`cd d`, `cd d || exit 1`, `cd d || { echo no; exit 1; }`, `mkdir -p d && cd d`, `pushd d >/dev/null`, `export A=1`, `A=1`, `A=$HOME; B=2`, `A=(1 2)`,
		`module load bwa`, `module -s purge; ml bwa`, `[ -d d ] && cd d`, `if [[ -d d ]]; then cd d; fi`, `f() { . rc; }`, `conda activate e`,
		`set -euo pipefail`, `umask 002`, `ulimit -s unlimited`, `f() { a; }`, `exec >log 2>&1`, `trap a EXIT`, `wait`, `unset A`,
	} {
		_, err := read("#!/bin/bash\n" + line + "\n# c\nwork\n")
		c.Check(err, check.ErrorMatches, `line 2: it only prepares its own shell.*--script`, check.Commentf("%s", line))
	}
	for _, line := range []string{`source run1.sh`, `cd d && . run1.sh`, `if [[ -f rc ]]; then . rc; fi`, `eval "$(conda shell.bash hook)"`, `A=$(work)`} {
		tasks, notes, err := readWithNotes(line + "\nwork\n")
		c.Check(err, check.IsNil)
		c.Check(tasks, check.HasLen, 2)
		c.Check(strings.Join(notes, "\n"), check.Matches, `line 1 may only prepare its own shell.*--script`, check.Commentf("%s", line))
	}
	tasks, err := read("source job1.sh\nsource job2.sh\n")
	c.Check(err, check.IsNil)
	c.Check(tasks, check.HasLen, 2)
}

func (*Suite) TestNotes(c *check.C) {
	for text, want := range map[string]string{
		"#!/usr/bin/env bash\na\nb\n":  `line 1 starts with #!, yet each command is a task.*--script`,
		"#!/bin/sh\na\n":               ``,
		"#!!! mind\na\nb\n":            ``,
		"a\necho b | bsub -q long\n":   `line 2 runs bsub.*`,
		"bsub -K a\nbsub -Is b\nbjobs": ``,
	} {
		_, notes, err := readWithNotes(text)
		c.Check(err, check.IsNil)
		c.Check(strings.Join(notes, "\n"), check.Matches, want)
	}
}

func (*Suite) TestBadLines(c *check.C) {
	const ok = `{"command": "true"}` + "\n"
	for text, want := range map[string]string{
		"true\necho 'a\n":                               `line 2: unfinished command .*quote.*`,
		"cat <<EOF >x\nit's\nEOF\n":                     `line 1: a here-document.*--script`,
		"cat <<-'EOF' | a\n":                            `line 1: a here-document.*`,
		"echo caf\xe9 'a\nb\n":                          `line 1: unfinished command .*quote.*`,
		"echo 'a\rb'\rc\r":                              `line 1: unfinished command .*quote.*`,
		"a\nsed s/\r//g\n":                              `line 2: a carriage return.*`,
		"a\rb\nc\n":                                     `line 1: a carriage return.*`,
		"tr -d '\r'\nb &\n":                             `line 2: the command leaves.*`,
		strings.Repeat("(", shellparse.MaxCommand):      `line 1: the command is nested too deeply.*`,
		"sort a\n  >b\n":                                `line 2: it goes on from the line before.*`,
		"sort a\n--unique\n":                            `line 2: it goes on from the line before.*`,
		"sort a\n  | uniq\n":                            `line 2: it goes on from the line before.*`,
		"a \\\n":                                        `line 1: the file ends after a .*`,
		"a # c \\\nb\n":                                 `line 1: a . in a comment.*`,
		"a \\\n # -x \\\n -y\n":                         `line 1: a . in a comment.*`,
		"// c \\\nb &\n":                                `line 2: the command leaves.*`,
		"grep “a b” f":                                  `line 1: "“a" starts with a word processor's.*`,
		"bwa –t 4":                                      `line 1: "–t" starts with a word processor's.*`,
		"#!/usr/bin/env python3\nprint(1)":              `line 1: "#!/usr/bin/env python3" marks a script.*--script`,
		"#!/bin/bash -eu\na\nb":                         `line 1: .* marks a script.*`,
		"#SBATCH --mem=1G\na":                           `line 1: #SBATCH marks a job script for another scheduler.*`,
		"a\t{\"rep_grp\": \"r\"}":                       `line 1: the JSON after the tab: "rep_grp" is a key of wr; say "tags"`,
		"a\t{'cpus': 1}":                                `line 1: the JSON after the tab: invalid JSON.*`,
		"a\t{\"command\": \"b\"}":                       `line 1: a command before the tab.*`,
		`a    {"memory": "2G"}`:                         `line 1: JSON follows the command after a space.*`,
		`{"command": ["cat", "f\udce9"]}`:               `line 1: command: .udce9 is a lone surrogate.*`,
		`{"command": "a", "name": "\uD83Dx"}`:           `line 1: name: .uD83D is a lone surrogate.*`,
		`{"command": "a", "cpus": "4.000"}`:             `line 1: cpus: "4.000" is not a whole number, or a fraction such as 0.5`,
		`{"command": ["rm", null]}`:                     `line 1: command: .* entry 2 is null`,
		`{"command": "a", "env": {"A": null}}`:          `line 1: env: must be an object of strings`,
		`{"command": "a", "env": {"A=B": "1"}}`:         `line 1: env: a variable's name holds =`,
		`{"command": "a", "env": {"A": "1", "A": "2"}}`: `line 1: env: "A" is given twice`,
		`{"command": "a", "dir": "d "}`:                 `line 1: dir: "d " starts or ends with white space.*`,
		`{"command": "a", "output": "$HOME/o"}`:         `line 1: output: no shell reads.*`,
		`{"command": "a", "name ": "n"}`:                `line 1: unknown key "name "; did you mean "name"\?`,
		"for f in *; do\n":                              `line 1: unfinished command .*`,
		strings.Repeat("$(", 2000):                      `line 1: unfinished command .*`,
		"rm a\u00a0b":                                   `line 1: a no-break or invisible space.*`,
		"bwa \\ \nmem":                                  `line 1: a space follows.*`,
		"sort a |\nuniq\n":                              `line 1: unfinished command .*`,
		"#!/bin/sh\n#BSUB -n 4\ntrue":                   `line 2: #BSUB marks a job script.*`,
		"true\n" + ok:                                   `line 2: JSON after shell commands.*`,
		ok + `"command": "rm x"}`:                       `line 2: not a JSON object.*`,
		`[{"command": "true"}]`:                         `line 1: a task takes one line.*`,
		"{\n\"a\": '\n}\n":                              `line 1: a task takes one line.*`,
		`{'command': 'true'}`:                           `line 1: invalid JSON.*`,
		`{ command: "true" }`:                           `line 1: invalid JSON.*`,
		`{"command": "true"`:                            `line 1: invalid JSON: the object does not end on this line`,
		`{"command": "true"},`:                          `line 1: "," follows the object.*`,
		`{"command": "a", "command": "b"}`:              `line 1: "command" is given twice`,
		`{"command": "a", "mem": "1G"}`:                 `line 1: unknown key "mem"; did you mean "memory"\?`,
		`{"run": "a"}`:                                  `line 1: unknown key "run"; the keys are after, .*app, .*`,
		`{"command": "a", "memory": 8000}`:              `line 1: memory: the size 8000 needs a unit.*`,
		`{"command": "a", "cpus": "1,5"}`:               `line 1: cpus: "1,5" is not a whole number, or a fraction such as 0.5`,
		`{"command": "a", "env": ["KEY=hush"]}`:         `line 1: env: must be an object of strings`,
		"{\"command\": \"\xe9\"}":                       `line 1: JSON must be saved as UTF-8`,
		"{}\n" + ok + "{}":                              "line 1: no \"command\"\nline 3: no \"command\"",
		strings.Repeat("{}\n", 50):                      "(line .*\n){10}and more after these",
		"true\nt\x00r\x00":                              `line 2: a NUL byte.*`,
		"\xff\xfet":                                     `line 1: the file starts as UTF-16.*`,
		strings.Repeat("x", shellparse.MaxCommand+1):    `line 1: a shell command may have 131071 bytes.*`,
		strings.Repeat("x", textfile.MaxLine+1):         `line 1: longer than 1048576 bytes`,
	} {
		tasks, err := read(text)
		c.Check(err, check.ErrorMatches, want)
		c.Check(tasks, check.IsNil)
	}
}

func (*Suite) TestTasksComeBeforeTheFileEnds(c *check.C) {
	file := strings.NewReader(strings.Repeat("echo a\n", 100_000))
	for task, err := range Tasks(file, nil) {
		c.Check(err, check.IsNil)
		c.Check(task.Shell, check.Equals, "echo a")
		break
	}
	c.Check(file.Len() > 500_000, check.Equals, true, check.Commentf("only %d bytes are unread", file.Len()))
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a \\\n b\r\n# c\n", `{"command":["a"],"memory":"1G","tags":"t"}`, "\xff\xfea\x00", "{ a; }", "cd d\ra '\r' & wait\t{\"cpus\":1}\n", "#!/bin/env -S sh\nsh -oc 'a &' <<E"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tasks, err := read(text)
		if err != nil && tasks != nil {
			t.Error("both tasks and an error")
		}
		last := 0
		for _, task := range tasks {
			if task.Line <= last || (task.Shell == "") == (len(task.Argv) == 0) {
				t.Errorf("bad task %+v after line %d", task, last)
			}
			last = task.Line
		}
	})
}

func BenchmarkTasks(b *testing.B) {
	for name, line := range map[string]string{
		"shell": "bwa mem ref.fa reads/s1.fq | samtools sort >s1.bam\n",
		"JSON":  `{"name": "s1", "memory": "2G", "command": "bwa mem ref.fa reads/s1.fq >s1.sam"}` + "\n",
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for _, err := range Tasks(strings.NewReader(strings.Repeat(line, min(b.N, MaxTasks))), nil) {
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
