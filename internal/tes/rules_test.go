package tes

import (
	"encoding/json"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

const nextflowShape = `"executors": [{"image": "a", "command": ["bash"], "workdir": "/work"}],
	"inputs": [{"url": "/r/1", "path": "/work/.command.sh"}, {"url": "/r/2", "path": "/work/.command.run"}],
	"outputs": [{"url": "/r/3", "path": "/work/.command.out"}, {"url": "/r/4", "path": "/work/.command.err"}, {"url": "/r/5", "path": "/work/.exitcode"}]`

func requestOf(c *check.C, fields string, site document.Rules) (task.Request, error) {
	t, err := document.Parse([]byte("{" + fields + "}"))
	c.Assert(err, check.IsNil)
	return requestFor(t, site)
}

func (*Suite) TestRules(c *check.C) {
	strict, lenient, all := document.Rules{}, document.Rules{Lenient: true}, document.Rules{Lenient: true, OutputsAfterFailure: true}
	for _, tc := range []struct {
		fields     string
		site, want document.Rules
	}{
		{oneExecutor, strict, strict},
		{oneExecutor, all, all},
		{nextflowShape, strict, lenient},
		{strings.Replace(nextflowShape, ".command.run", "run", 1), strict, strict},
		{strings.Replace(nextflowShape, ".exitcode", "rc", 1), strict, strict},
		{nextflowShape + `, "tags": {"dispatch_lenient": "false"}`, strict, strict},
		{oneExecutor + `, "tags": {"lenient": "true"}`, strict, strict},
		{oneExecutor + `, "resources": {"backend_parameters": {"Lenient": "true", "outputs_after_failure": "true"}}`, strict, all},
		{oneExecutor + `, "resources": {"backend_parameters": {"outputs_after_failure": "false"}}`, all, lenient},
	} {
		r, err := requestOf(c, tc.fields, tc.site)
		c.Assert(err, check.IsNil)
		var stored document.Stored
		c.Assert(json.Unmarshal(r.Document, &stored), check.IsNil)
		c.Check(stored.Rules, check.Equals, tc.want, check.Commentf("%s", tc.fields))
	}
}

func (*Suite) TestTagsStandForParameters(c *check.C) {
	r, err := requestOf(c, oneExecutor+`, "tags": {"dispatch_time_limit": "4h", "dispatch_queue": "short", "priority": "high"},
		"resources": {"backend_parameters": {"queue": "long"}}`, document.Rules{})
	c.Assert(err, check.IsNil)
	c.Check([]any{r.TimeLimit, r.Queue, r.Priority}, check.DeepEquals, []any{task.Seconds(4 * 3600), "long", 0})
	_, err = requestOf(c, oneExecutor+`, "tags": {"dispatch_time_limit": "4"}`, document.Rules{})
	c.Check(err, check.ErrorMatches, "tags.dispatch_time_limit: .*")
}
