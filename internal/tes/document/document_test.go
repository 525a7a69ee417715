package document

import (
	"runtime"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestProtobufSpelling(c *check.C) {
	got, err := Parse([]byte(`{"creationTime": "then", "logs": [{"a": [1]}],
		"resources": {"cpuCores": "2", "ramGb": 1.5, "diskGb": "3", "backendParameters": {"time_limit": "1h", "vmSize": "x"}, "backendParametersStrict": true},
		"inputs": [{"url": "/a", "path": "/a", "type": 1}], "outputs": [{"url": "/o", "path": "/o/*", "pathPrefix": "/o", "type": 0}],
		"executors": [{"image": "a", "command": ["a"], "ignoreError": true}]}`))
	c.Assert(err, check.IsNil)
	c.Check(got, check.DeepEquals, Task{
		Resources: Resources{CPUCores: 2, RAMGB: 1.5, DiskGB: 3, BackendParameters: map[string]string{"time_limit": "1h", "vmSize": "x"}, BackendParametersStrict: true},
		Inputs:    []Input{{URL: "/a", Path: "/a", Type: Directory}}, Outputs: []Output{{URL: "/o", Path: "/o/*", PathPrefix: "/o", Type: File}},
		Executors: []Executor{{Image: "a", Command: []string{"a"}, IgnoreError: true}},
	})
	for body, want := range map[string]string{
		`{"resources": {"ramGb": "NaN"}}`: "resources.ramGb: must be a number",
		`{"resources": {"CPUCores": 1}}`:  "resources.CPUCores: TES 1.1 has no such field.*",
		`{"inputs": [{"type": 2}]}`:       `inputs\[0\].type: must be FILE or DIRECTORY`,
	} {
		_, err := Parse([]byte(body))
		c.Check(err, check.ErrorMatches, want)
	}
}

func (*Suite) TestTooManyAreRefusedUnread(c *check.C) {
	for _, list := range []string{"executors", "inputs", "outputs"} {
		body := []byte(`{"` + list + `": [` + strings.Repeat("{},", 2_000_000) + "{}]}")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse(body)
		runtime.ReadMemStats(&after)
		c.Check(err, check.ErrorMatches, list+": must have at most .*")
		c.Check(after.TotalAlloc-before.TotalAlloc < 20<<20, check.Equals, true, check.Commentf("%d bytes", after.TotalAlloc-before.TotalAlloc))
	}
	_, err := Parse([]byte(`{"resources": {"zones": [` + strings.Repeat(`"",`, 2_000_000) + `""]}}`))
	c.Check(err, check.ErrorMatches, ".*at most 500000 values in all")
}

func (*Suite) TestAsPattern(c *check.C) {
	for _, tc := range []struct{ path, url, prefix, dir string }{
		{"/work/a.{x,y}", "/runs/1/a.{x,y}", "/work/", "/runs/1"},
		{"/work/sub/[ab]/c", "s3://b/1/sub/[ab]/c", "/work/sub/", "s3://b/1/sub"},
		{"/work/{a,b}", "file:///runs/%7Ba,b%7D", "/work/", "file:///runs"},
		{path: "/work/{a,b}", url: "/runs/other"},
		{path: "/work/plain", url: "/runs/plain"},
		{path: "/work/open[", url: "/runs/open["},
		{path: "/{a,b}", url: "/runs/{a,b}"},
	} {
		wild, ok := Output{Path: tc.path, URL: tc.url}.AsPattern()
		if c.Check(ok, check.Equals, tc.dir != "", check.Commentf("%s", tc.path)); ok {
			c.Check(wild, check.Equals, Output{Path: tc.path, PathPrefix: tc.prefix, URL: tc.dir})
		}
	}
}
