package task

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestValidateNamesTheField(c *check.C) {
	for want, spoil := range map[string]func(*Request){
		"command: must name a program":      func(r *Request) { r.Command = Strings{""} },
		"command: entry 2 holds a NUL.*":    func(r *Request) { r.Command = Strings{"a", "\x00"} },
		"command: must be at most.*":        func(r *Request) { r.Command = Strings{strings.Repeat("a", MaxStrings)} },
		"dir: must be an absolute.*":        func(r *Request) { r.Dir = "here" },
		"env: entry 1 is not NAME=value":    func(r *Request) { r.Env = Strings{"=secret"} },
		"name: .* control characters":       func(r *Request) { r.Name = "\x1b[2J" },
		"tags: must not be empty":           func(r *Request) { r.Tags = []string{""} },
		"image: .* no password.*":           func(r *Request) { r.Image = "docker://me:secret@host/a" },
		"queue: .* not the name.*":          func(r *Request) { r.Queue = "-I" },
		"memory: must be from 0 .*":         func(r *Request) { r.Memory = -1 },
		"time_limit: must be from 0 .*":     func(r *Request) { r.TimeLimit = 1 << 62 },
		"priority: .*, not -1001":           func(r *Request) { r.Priority = -1001 },
		"document: must be JSON.*":          func(r *Request) { r.Document = []byte("{") },
		"index: must be from 0 .*":          func(r *Request) { r.Index = -1 },
		"project: .* control characters":    func(r *Request) { r.Project = "a\nb" },
		"resources: must not be empty":      func(r *Request) { r.Resources = []string{" "} },
		"per_host: .* only 1 CPUs.*":        func(r *Request) { r.PerHost = 4 },
		"output_file: .* without a NUL":     func(r *Request) { r.OutputFile = "\x00" },
		"bsub_args: -K is not for a task.*": func(r *Request) { r.BsubArgs = []string{"-x", "-K"} },
		"bsub_args: -J is not for a task.*": func(r *Request) { r.BsubArgs = []string{"-Jmine"} },
		"bsub_args: -m needs a value":       func(r *Request) { r.BsubArgs = []string{"-m"} },
		`bsub_args: "rm" .* the command`:    func(r *Request) { r.BsubArgs = []string{"-x", "rm"} },
	} {
		r := Request{Command: Strings{"true"}}
		c.Check(r.Validate(), check.IsNil)
		spoil(&r)
		c.Check(r.Validate(), check.ErrorMatches, want)
	}
}

func (*Suite) TestTextIsPlainJSONWhereItCanBe(c *check.C) {
	data, err := json.Marshal(Strings{"é", "\xff"})
	c.Check([]any{string(data), err}, check.DeepEquals, []any{`["é",{"base64":"/w=="}]`, nil})
	for _, bad := range []string{"[\"\xff\"]", `[{}]`, `[{"base64":"!"}]`, `[1]`, `"a"`} {
		c.Check(json.Unmarshal([]byte(bad), new(Strings)), check.NotNil, check.Commentf("%q", bad))
	}
}

func FuzzText(f *testing.F) {
	f.Add("a\xff", `{"base64":"/w=="}`)
	f.Fuzz(func(t *testing.T, a, b string) {
		_ = json.Unmarshal([]byte(b), new(Text))
		data, err := json.Marshal(Strings{a, b})
		var back Strings
		if err != nil || json.Unmarshal(data, &back) != nil || !slices.Equal(back, Strings{a, b}) {
			t.Errorf("%q and %q come back as %q (%v)", a, b, back, err)
		}
	})
}
