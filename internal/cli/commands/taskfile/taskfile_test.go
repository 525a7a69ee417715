package taskfile

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli/commands/textfile"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

const bom = "\ufeff"

func read(text string) ([]Task, error) { return Read(strings.NewReader(text)) }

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
	} {
		tasks, err := read(line + "\n# not continued \\\ntrue\n")
		c.Check(err, check.IsNil)
		c.Check(tasks, check.DeepEquals, []Task{{Line: 1, Shell: line}, {Line: 3 + strings.Count(line, "\n"), Shell: "true"}})
	}
}

func (*Suite) TestJSONLines(c *check.C) {
	tasks, err := read(`{"command": ["bwa", "a b"], "name": "n", "dir": "d", "queue": "q", "image": "i", "env": {"A": "1"},` +
		`"tags": "t", "after": ["x", "y"], "cpus": "4", "gpus": 1.0, "retries": 0, "priority": 7, "memory": "8G", "scratch": "1k", "time": "1:30"}
		{ "command": "a | b", "memory": null } # a note`)
	c.Assert(err, check.IsNil)
	c.Check(tasks, check.DeepEquals, []Task{{
		Line: 1, Argv: []string{"bwa", "a b"}, Name: "n", Dir: "d", Queue: "q", Image: "i", Env: map[string]string{"A": "1"},
		Tags: []string{"t"}, After: []string{"x", "y"}, CPUs: new(4), GPUs: new(1), Retries: new(0), Priority: new(7),
		Memory: new(int64(8 << 30)), Scratch: new(int64(1024)), Time: new(90 * time.Minute),
	}, {Line: 2, Shell: "a | b"}})
}

func (*Suite) TestBadLines(c *check.C) {
	const ok = `{"command": "true"}` + "\n"
	for text, want := range map[string]string{
		"true\necho 'a\n":                       `line 2: unfinished command .*quote.*`,
		"for f in *; do\n":                      `line 1: unfinished command .*`,
		strings.Repeat("$(", 2000):              `line 1: unfinished command .*`,
		"rm a\u00a0b":                           `line 1: a no-break space.*`,
		"bwa \\ \nmem":                          `line 1: a space follows.*`,
		"sort a |\nuniq\n":                      `line 1: unfinished command .*`,
		"#!/bin/sh\n#BSUB -n 4\ntrue":           `line 2: #BSUB marks a job script.*`,
		"true\n" + ok:                           `line 2: JSON after shell commands.*`,
		ok + `"command": "rm x"}`:               `line 2: not a JSON object.*`,
		`[{"command": "true"}]`:                 `line 1: a task takes one line.*`,
		"{\n\"a\": '\n}\n":                      `line 1: a task takes one line.*`,
		`{'command': 'true'}`:                   `line 1: invalid JSON.*`,
		`{ command: "true" }`:                   `line 1: invalid JSON.*`,
		`{"command": "true"`:                    `line 1: invalid JSON: the object does not end on this line`,
		`{"command": "true"},`:                  `line 1: "," follows the object.*`,
		`{"command": "a", "command": "b"}`:      `line 1: "command" is given twice`,
		`{"command": "a", "mem": "1G"}`:         `line 1: unknown key "mem"; did you mean "memory"\?`,
		`{"cmd": "a"}`:                          `line 1: unknown key "cmd"; the keys are after, command, .*`,
		`{"command": "a", "memory": 8000}`:      `line 1: memory: the size 8000 needs a unit.*`,
		`{"command": "a", "cpus": 1.5}`:         `line 1: cpus: "1.5" is not a whole number`,
		`{"command": "a", "env": ["KEY=hush"]}`: `line 1: env: must be an object of strings`,
		"{\"command\": \"\xe9\"}":               `line 1: JSON must be saved as UTF-8`,
		"{}\n" + ok + "{}":                      "line 1: no \"command\"\nline 3: no \"command\"",
		strings.Repeat("{}\n", 50):              "(line .*\n){10}and more after these",
		"true\nt\x00r\x00":                      `line 2: a NUL byte.*`,
		"\xff\xfet":                             `line 1: the file starts as UTF-16.*`,
		strings.Repeat("x", MaxShellLine+1):     `line 1: a shell command may have 131071 bytes.*`,
		strings.Repeat("x", textfile.MaxLine+1): `line 1: longer than 1048576 bytes`,
	} {
		tasks, err := read(text)
		c.Check(err, check.ErrorMatches, want)
		c.Check(tasks, check.IsNil)
	}
}

func (*Suite) TestTasksComeBeforeTheFileEnds(c *check.C) {
	file := strings.NewReader(strings.Repeat("echo a\n", 100_000))
	for task, err := range Tasks(file) {
		c.Check(err, check.IsNil)
		c.Check(task.Shell, check.Equals, "echo a")
		break
	}
	c.Check(file.Len() > 500_000, check.Equals, true, check.Commentf("only %d bytes are unread", file.Len()))
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"a \\\n b\r\n# c\n", `{"command":["a"],"memory":"1G","tags":"t"}`, "\xff\xfea\x00", "{ a; }"} {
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
