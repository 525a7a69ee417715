package tes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func Test(t *testing.T) {
	// Temporary directories stand for paths in a container, which may not be in /dev/shm.
	t.Setenv("TMPDIR", "/tmp")
	check.TestingT(t)
}

var ctx = context.Background()

// Suite has a real store, and plays its dispatcher and its runners.
type Suite struct {
	c       *check.C
	store   *standalone.Store
	handler http.Handler
	data    string
	live    map[string]dispatch.Summary
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) {
	store, err := standalone.Open(standalone.Options{StateDir: c.MkDir(), Launcher: standalone.ThroughRunner{Command: []string{"run"}}})
	c.Assert(err, check.IsNil)
	*s = Suite{store: store, data: c.MkDir(), live: map[string]dispatch.Summary{}}
	s.handler = Handler(Options{Queue: store.View(s), AllowedDirectories: []string{s.data}, Name: "lsf-dispatch", Version: "1.2.3", Scheduler: "LSF"})
}

func (s *Suite) TearDownTest(c *check.C) { c.Check(s.store.Close(), check.IsNil) }

func (s *Suite) Status() dispatch.Status { return dispatch.Status{} }

func (s *Suite) Containers(context.Context, dispatch.Filter) ([]dispatch.Summary, error) {
	return nil, nil
}

func (s *Suite) Explain(_ context.Context, id string) (dispatch.Detail, error) {
	return dispatch.Detail{Summary: s.live[id]}, nil
}

// call takes DATA for the allowed directory, both ways.
func (s *Suite) call(method, path, body string) (int, string) {
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(strings.ReplaceAll(body, "DATA", s.data))))
	s.c.Check(w.Header().Get("Content-Type"), check.Equals, "application/json")
	return w.Code, strings.TrimSpace(strings.ReplaceAll(w.Body.String(), s.data, "DATA"))
}

func get[T any](s *Suite, path string) (v T) {
	code, body := s.call("GET", path, "")
	s.c.Assert(code, check.Equals, 200, check.Commentf("%s", body))
	s.c.Assert(json.Unmarshal([]byte(body), &v), check.IsNil)
	return v
}

const oneExecutor = `"executors": [{"image": "debian", "command": ["true"]}]`

// taskWith returns a task with more fields, each followed by a comma.
func taskWith(fields string) string { return "{" + fields + oneExecutor + "}" }

func (s *Suite) create(body string) string {
	code, reply := s.call("POST", Prefix+"tasks", body)
	s.c.Assert(code, check.Equals, 200, check.Commentf("%s", reply))
	var created struct{ ID string }
	s.c.Assert(json.Unmarshal([]byte(reply), &created), check.IsNil)
	return created.ID
}

func (s *Suite) container(id string) dispatch.Container {
	found, err := s.store.Upstream().Get(ctx, []string{id})
	s.c.Assert(err, check.IsNil)
	return found[0]
}

func (s *Suite) lock(id string) {
	_, err := s.store.Upstream().Lock(ctx, s.container(id))
	s.c.Assert(err, check.IsNil)
}

func (s *Suite) start(id string) *runner.Attempt {
	s.lock(id)
	specs, err := s.store.Upstream().Load(ctx, []dispatch.Container{{ID: id}})
	s.c.Assert(err, check.IsNil)
	a, err := runner.Claim(specs[id].Command[1], runner.Options{Host: "node1", JobID: "7"})
	s.c.Assert(err, check.IsNil)
	s.c.Assert(s.container(id).State, check.Equals, dispatch.Running)
	return a
}

// run takes a task through an attempt whose job ends for the given cause.
func (s *Suite) run(id string, result runner.Result, report document.Report, job queue.Job) {
	var err error
	result.Document, err = json.Marshal(report)
	s.c.Assert(err, check.IsNil)
	s.c.Assert(s.start(id).Finish(result), check.IsNil)
	_, err = s.store.Upstream().Finish(ctx, s.container(id), dispatch.Outcome{Job: job})
	s.c.Assert(err, check.IsNil)
}

func (s *Suite) ids(prefix, query string) (ids []string) {
	for _, t := range get[page](s, prefix+"tasks?"+query).Tasks {
		ids = append(ids, t.ID)
	}
	return ids
}

// fields returns the names of all the fields in some JSON.
func fields(path string, v any, into map[string]bool) map[string]bool {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			fields(path+"."+key, member, into)
		}
	case []any:
		for _, item := range v {
			fields(path, item, into)
		}
	default:
		into[path[1:]] = true
	}
	return into
}

const everything = `{
	"name": "n", "description": "d", "volumes": ["/v"], "tags": {"a": "b"},
	"inputs": [{"name": "n", "description": "d", "path": "/in", "content": "<text>", "type": "FILE"}, {"url": "DATA/x", "path": "/x", "type": "DIRECTORY", "streamable": true}],
	"outputs": [{"name": "n", "description": "d", "url": "file://DATA/out", "path": "/out/*", "path_prefix": "/out", "type": "FILE"}],
	"resources": {"cpu_cores": 2, "preemptible": true, "ram_gb": 1.5, "disk_gb": 10, "zones": ["z"], "backend_parameters_strict": true,
		"backend_parameters": {"Queue": "long", "TIME_LIMIT": "90m", "priority": "-5", "gpus": "1", "retries": "2"}},
	"executors": [{"image": "debian", "command": ["a", ""], "workdir": "/w", "stdin": "/in", "stdout": "/o", "stderr": "/e", "env": {"A": "b"}, "ignore_error": true}]
}`

func (s *Suite) TestViews(c *check.C) {
	s.c = c
	id := s.create(everything)
	s.run(id, runner.Result{}, document.Report{
		Executors: []document.ExecutorLog{{Stdout: "out", Stderr: "err"}}, Outputs: []document.OutputLog{{URL: "u", Path: "/p", SizeBytes: 1 << 40}},
	}, queue.Job{})
	in := func(prefix, view string) map[string]any {
		one := get[map[string]any](s, prefix+"tasks/"+id+"?view="+view)
		c.Check(get[map[string]any](s, prefix+"tasks?view="+view), check.DeepEquals, map[string]any{"tasks": []any{one}})
		return one
	}
	whole := in(Prefix, "FULL")
	lacks := func(v map[string]any) []string {
		all, has := fields("", whole, map[string]bool{}), fields("", v, map[string]bool{})
		return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return has[name] })
	}

	var sent map[string]any
	c.Assert(json.Unmarshal([]byte(everything), &sent), check.IsNil)
	for key, value := range sent {
		c.Check(whole[key], check.DeepEquals, value)
	}
	c.Check(lacks(sent), check.DeepEquals, strings.Fields(`creation_time id logs.end_time
		logs.logs.end_time logs.logs.exit_code logs.logs.start_time logs.logs.stderr logs.logs.stdout
		logs.metadata.attempt logs.metadata.host logs.metadata.job_id logs.metadata.reason
		logs.outputs.path logs.outputs.size_bytes logs.outputs.url logs.start_time logs.system_logs state`))
	c.Check(fmt.Sprintf("%#v", whole["logs"]), check.Matches, `.*"size_bytes":"1099511627776".*`)
	c.Check(lacks(in(Prefix, "BASIC")), check.DeepEquals, strings.Fields("inputs.content logs.logs.stderr logs.logs.stdout logs.system_logs"))
	for _, view := range []string{"", "MINIMAL"} {
		c.Check(in(Prefix, view), check.DeepEquals, map[string]any{"id": id, "state": "COMPLETE"})
	}
	c.Check(strings.Join(lacks(in(OldPrefix, "FULL")), " "), check.Matches,
		`executors.ignore_error inputs.streamable outputs.path_prefix (resources.backend_parameters\.\w+ ){5}resources.backend_parameters_strict`)

	_, again := s.call("GET", Prefix+"tasks/"+id+"?view=FULL", "")
	c.Check(s.create(again), check.Not(check.Equals), id)
}

func (s *Suite) TestTheQueuesTask(c *check.C) {
	s.c = c
	t, err := s.store.Get(ctx, s.create("\ufeff"+everything))
	c.Assert(err, check.IsNil)
	c.Check(t.Request, check.DeepEquals, task.Request{
		Name: "n", Command: task.Strings{"a", ""}, Image: "debian", Tags: []string{"a=b"},
		CPUs: 2, Memory: 3 << 29, Scratch: 10 << 30, GPUs: 1, TimeLimit: 5400, Queue: "long", Priority: -5, Retries: 2, Preemptible: true,
	})
}

func (s *Suite) TestUnsupportedParametersAreDropped(c *check.C) {
	s.c = c
	id := s.create(taskWith(`"tags": {"parent": null}, "volumes": null, "resources": {"backend_parameters": {"VmSize": "big", "queue": "q", "gpus": null}},`))
	t := get[shown](s, Prefix+"tasks/"+id+"?view=FULL")
	c.Check(t.Resources.BackendParameters, check.DeepEquals, map[string]string{"queue": "q", "gpus": ""})
	c.Check(t.Logs, check.DeepEquals, []taskLog{{
		Logs: []document.ExecutorLog{}, Outputs: []document.OutputLog{}, Metadata: map[string]string{"reason": "in_line"},
		SystemLogs: []string{
			"It waits for its turn in the queue. (reason: in_line)",
			`Ignored the backend parameters ["VmSize"]; the supported keys are gpus, lenient, outputs_after_failure, pack, priority, queue, retries, time_limit.`,
		},
	}})
}

func (s *Suite) TestStates(c *check.C) {
	s.c = c
	live := func(id string, state dispatch.State, reason dispatch.Reason) {
		s.live[id] = dispatch.Summary{State: state, Attempt: 1, Explanation: dispatch.Explanation{Reason: reason, Sentence: "Why.", Quote: "Words"}}
	}
	cancel := func(id string) {
		code, body := s.call("POST", Prefix+"tasks/"+id+":cancel", "")
		c.Check(fmt.Sprint(code, body), check.Equals, "200{}")
	}
	ends := func(result runner.Result, job queue.Job) func(string) {
		return func(id string) { s.run(id, result, document.Report{}, job) }
	}
	byState := map[string]map[state][]string{Prefix: {}, OldPrefix: {}}
	for _, tc := range []struct {
		state, old state
		logs       string
		reach      func(id string)
	}{
		{queued, queued, `Why. \(reason: cluster_busy\) LSF says: Words`, func(id string) { s.lock(id); live(id, dispatch.Locked, dispatch.ReasonClusterBusy) }},
		{initializing, initializing, ".*", func(id string) { s.lock(id); live(id, dispatch.Locked, dispatch.ReasonStarting) }},
		{running, running, ".*running on node1.*", func(id string) { s.start(id) }},
		{paused, running, ".*reason: suspended.*", func(id string) { s.start(id); live(id, dispatch.Running, dispatch.ReasonSuspended) }},
		{canceling, running, ".*being ended.*", func(id string) { s.start(id); cancel(id) }},
		{canceling, queued, ".*being ended.*", func(id string) { s.lock(id); cancel(id) }},
		{canceled, canceled, ".*reason: cancelled.*", cancel},
		{complete, complete, "It succeeded on node1.", func(id string) { ends(runner.Result{}, queue.Job{})(id); cancel(id) }},
		{executorError, executorError, `.*exit code 3. \(cause: exit_code\)`, ends(runner.Result{ExitCode: 3}, queue.Job{})},
		{executorError, executorError, ".*", ends(runner.Result{ExitCode: runner.ExitSetup}, queue.Job{})},
		{systemError, systemError, `.*no image. \(cause: other\)`, ends(runner.Result{ExitCode: runner.ExitSetup, Error: "no image", Setup: true}, queue.Job{})},
		{systemError, systemError, `.*\(cause: killed_by_admin\) LSF says: TERM_ADMIN`,
			ends(runner.Result{ExitCode: 130}, queue.Job{Cause: queue.CauseAdmin, Text: "TERM_ADMIN"})},
		{systemError, systemError, `Too big. \(reason: too_big\) LSF says: Words`, func(id string) {
			s.lock(id)
			why := dispatch.Explanation{Reason: dispatch.ReasonTooBig, Sentence: "Too big.", Quote: "Words"}
			_, err := s.store.Upstream().Cancel(ctx, s.container(id), dispatch.Outcome{Explanation: why})
			c.Check(err, check.IsNil)
		}},
	} {
		id := s.create(taskWith(""))
		tc.reach(id)
		for prefix, want := range map[string]state{Prefix: tc.state, OldPrefix: tc.old} {
			t := get[shown](s, prefix+"tasks/"+id+"?view=FULL")
			c.Check([]state{t.State, get[shown](s, prefix+"tasks/"+id).State}, check.DeepEquals, []state{want, want})
			c.Check(strings.Join(t.Logs[0].SystemLogs, " "), check.Matches, tc.logs)
			byState[prefix][want] = slices.Insert(byState[prefix][want], 0, id)
		}
	}
	for prefix, want := range byState {
		for state := range sources {
			c.Check(s.ids(prefix, "state="+string(state)), check.DeepEquals, want[state], check.Commentf("%s %s", prefix, state))
		}
	}
}

func (s *Suite) TestEachAttemptHasALog(c *check.C) {
	s.c = c
	id := s.create(taskWith(`"resources": {"ram_gb": 1}, "outputs": [{"path": "/a/b", "url": "DATA/b"}, {"path": "/a/c", "url": "DATA/c"}],`))
	s.run(id, runner.Result{ExitCode: 137}, document.Report{}, queue.Job{Cause: queue.CauseMemoryLimit, Text: "TERM_MEMLIMIT"})
	s.run(id, runner.Result{}, document.Report{Directories: []string{"/a/c"}}, queue.Job{})
	t := get[shown](s, Prefix+"tasks/"+id+"?view=FULL")
	c.Assert(t.Logs, check.HasLen, 2)
	c.Check(t.Logs[0].Metadata["cause"], check.Equals, "memory_limit")
	c.Check([]string{string(t.State), t.Outputs[0].Type, t.Outputs[1].Type}, check.DeepEquals, []string{"COMPLETE", "FILE", "DIRECTORY"})

	old := get[shown](s, OldPrefix+"tasks/"+id+"?view=FULL").Logs
	c.Assert(old, check.HasLen, 1)
	c.Check(strings.Join(old[0].SystemLogs, " "), check.Matches, "It succeeded on node1. Attempt 1: .*memory limit.*TERM_MEMLIMIT")
}

func (s *Suite) TestFilters(c *check.C) {
	s.c = c
	a := s.create(taskWith(`"name": "align%", "tags": {"foo": "bar", "baz": "bat"},`))
	b := s.create(taskWith(`"name": "aligned", "tags": {"foo": ""},`))
	d := s.create(taskWith(`"tags": {"foo=bar": "x", "food": "bar"},`))
	e := s.create(taskWith(`"tags": {"foo": "bar=x"},`))
	plain, err := s.store.Submit(ctx, task.Batch{Tasks: []task.Request{{Name: "align", Command: task.Strings{"true"}}}})
	c.Assert(err, check.IsNil)
	for query, want := range map[string][]string{
		"":                                            {e, d, b, a},
		"name_prefix=align":                           {b, a},
		"name_prefix=align%25":                        {a},
		"tag_key=foo":                                 {e, b, a},
		"tag_key=foo&tag_value=":                      {e, b, a},
		"tag_key=foo&tag_value=bar":                   {a},
		"tag_key=foo&tag_value=bar%3Dx":               {e},
		"tag_key=foo%3Dbar":                           {d},
		"tag_key=foo&tag_value=bar&tag_key=baz":       {a},
		"tag_key=baz&tag_value=bar&tag_key=foo":       nil,
		"tag_key=foo&name_prefix=aligne&state=QUEUED": {b},
	} {
		c.Check(s.ids(Prefix, query), check.DeepEquals, want, check.Commentf("%s", query))
	}
	for _, id := range []string{plain.IDs[0], a[:8], "nothing", "%00"} {
		for method, suffix := range map[string]string{"GET": "", "POST": ":cancel"} {
			code, _ := s.call(method, Prefix+"tasks/"+id+suffix, "")
			c.Check(code, check.Equals, 404)
		}
	}
	code, _ := s.call("POST", Prefix+"tasks/"+a, "")
	c.Check(code, check.Equals, 404)
	for query, field := range map[string]string{
		"view=ALL": "view", "state=DONE": "state", "page_size=2048": "page_size", "page_size=-1": "page_size", "page_size=x": "page_size",
		"page_token=x": "page_token", "tag_value=x": "tag_value", "name_prefix=%zz": "query",
	} {
		code, body := s.call("GET", Prefix+"tasks?"+query, "")
		c.Check(fmt.Sprint(code, body), check.Matches, `400.*"field":"`+field+`".*`)
	}
}

func (s *Suite) TestPaging(c *check.C) {
	s.c = c
	request, err := requestFor(document.Task{Executors: []document.Executor{{Image: "debian", Command: []string{"true"}}}}, document.Rules{})
	c.Assert(err, check.IsNil)
	receipt, err := s.store.Submit(ctx, task.Batch{Tasks: slices.Repeat([]task.Request{request}, 2100)})
	c.Assert(err, check.IsNil)
	slices.Reverse(receipt.IDs)
	for size, pages := range map[string]int{"": 9, "1050": 2, "2047": 2} {
		var ids []string
		for token := ""; ; {
			p := get[page](s, Prefix+"tasks?page_size="+size+"&page_token="+token)
			for _, t := range p.Tasks {
				ids = append(ids, t.ID)
			}
			if pages, token = pages-1, p.NextPageToken; token == "" {
				break
			}
		}
		c.Check(pages, check.Equals, 0)
		c.Check(slices.Equal(ids, receipt.IDs), check.Equals, true)
	}
}

func (s *Suite) TestRefusalsNameTheField(c *check.C) {
	s.c = c
	c.Assert(os.Symlink(c.MkDir(), s.data+"/exit"), check.IsNil)
	executor := func(more string) string {
		return `{"executors": [{"image": "a", "command": ["a"]}, {"image": "a", "command": ["a"], ` + more + `}]}`
	}
	input := func(fields string) string { return taskWith(`"inputs": [{"path": "/in", ` + fields + `}],`) }
	output := func(fields string) string { return taskWith(`"outputs": [{"url": "DATA/o", ` + fields + `}],`) }
	resources := func(fields string) string { return taskWith(`"resources": {` + fields + `},`) }
	long := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for field, bodies := range map[string][]string{
		"body":        {"", "[]", "{", taskWith("") + "x", "{\"name\": \"\xff\"}", strings.Repeat("[", 1e5), taskWith(`"description": ` + long(document.MaxSize) + ",")},
		"executors":   {"{}", "null", `{"executors": {}}`, `{"executors": [{}` + strings.Repeat(",{}", document.MaxExecutors) + "]}"},
		"executor":    {taskWith(`"executor": [],`)},
		"name":        {taskWith(`"name": 1,`), taskWith(`"name": "a\nb",`), taskWith(`"name": ` + long(2000) + ",")},
		"tags":        {taskWith(`"tags": ["a"],`), taskWith(`"tags": {"a": ` + long(2000) + "},")},
		`tags["a b"]`: {taskWith(`"tags": {"a b": 1},`)},
		"volumes[0]":  {taskWith(`"volumes": ["/"],`), taskWith(`"volumes": ["/proc/x"],`)},

		"executors[0]":              {`{"executors": [null]}`},
		"executors[1].image":        {executor(`"image": ""`), executor(`"image": "--bind"`), executor(`"image": "a b"`), executor(`"image": "/etc/a.sif"`), executor(`"image": "oci-archive:///etc/a"`)},
		"executors[1].command":      {executor(`"command": []`), executor(`"command": "ls -l"`)},
		"executors[1].command[1]":   {executor(`"command": ["a", 1]`), executor(`"command": ["a", "\u0000"]`), executor(`"command": ["a", ` + long(128<<10) + "]")},
		`executors[1].env["A=B"]`:   {executor(`"env": {"A=B": ""}`)},
		"executors[1].stdout":       {executor(`"stdout": "out"`)},
		"executors[1].stdin":        {executor(`"stdin": "/a", "stdout": "/a"`)},
		"executors[1].ignore_error": {executor(`"ignore_error": "yes"`)},

		"inputs[0].url": {
			input(`"name": "x"`), input(`"url": "s3://bucket/key"`), input(`"url": "relative"`), input(`"url": "file://hostDATA/a"`), input(`"url": "http://"`),
			input(`"url": "DATA/../a"`), input(`"url": "file://DATA/%2e%2e/a"`), input(`"url": "DATA2/a"`), input(`"url": "DATA/exit/a"`),
			input(`"url": "http://127.0.0.1/", "type": "DIRECTORY"`),
		},
		"inputs[0].path":         {input(`"content": "x", "path": "/a/../b"`), input(`"content": "x", "path": ""`)},
		"inputs[0].type":         {input(`"url": "DATA/a", "type": "LINK"`), input(`"content": "x", "type": "DIRECTORY"`)},
		"inputs[0].content":      {input(`"content": ` + long(document.MaxContent+1))},
		"inputs[1].path":         {input(`"url": "DATA/a"}, {"path": "/in/", "url": "DATA/b"`)},
		"outputs[0].url":         {output(`"path": "/o", "url": "http://127.0.0.1/"`), output(`"path": "/o", "url": "DATA/exit/new/o"`)},
		"outputs[0].path":        {output(`"path": "/o/[*", "path_prefix": "/o"`), output(`"path": "/*", "path_prefix": "/"`)},
		"outputs[0].path_prefix": {output(`"path": "/o/*"`), output(`"path": "/o/*", "path_prefix": "/p"`)},

		"resources.cpu_cores":                     {resources(`"cpu_cores": -1`), resources(`"cpu_cores": 1.5`), resources(`"cpu_cores": "two"`)},
		"resources.ram_gb":                        {resources(`"ram_gb": -1`), resources(`"ram_gb": 1e300`), resources(`"ram_gb": 1e999`)},
		"resources.backend_parameters.VmSize":     {resources(`"backend_parameters": {"VmSize": "x"}, "backend_parameters_strict": true`)},
		"resources.backend_parameters.time_limit": {resources(`"backend_parameters": {"time_limit": "90"}`)},
		"resources.backend_parameters.priority":   {resources(`"backend_parameters": {"priority": "1001"}`)},
		"resources.backend_parameters.queue":      {resources(`"backend_parameters": {"queue": "-x"}`), resources(`"backend_parameters": {"queue": "a", "QUEUE": "b"}`)},
	} {
		for _, body := range bodies {
			code, reply := s.call("POST", Prefix+"tasks", body)
			var refusal struct{ Error task.Error }
			c.Check(json.Unmarshal([]byte(reply), &refusal), check.IsNil)
			c.Check(fmt.Sprint(code, refusal.Error.Field), check.Equals, "400"+field, check.Commentf("%.200s\n%s", body, reply))
		}
	}
	_, body := s.call("GET", Prefix+"tasks", "")
	c.Check(body, check.Equals, `{"tasks":[]}`)
}

func (s *Suite) TestServiceInfo(c *check.C) {
	s.c = c
	for _, prefix := range []string{Prefix, OldPrefix} {
		c.Check(get[serviceInfo](s, prefix+"service-info"), check.DeepEquals, serviceInfo{
			ID: "lsf-dispatch", Name: "lsf-dispatch", Description: "Runs tasks in containers, as LSF jobs.", Version: "1.2.3",
			Type: serviceType{"org.ga4gh", "tes", "1.1.0"}, Organization: organization{"example.com", "http://example.com"},
			Storage: []string{"file://DATA"}, Parameters: []string{"gpus", "lenient", "outputs_after_failure", "pack", "priority", "queue", "retries", "time_limit"},
		})
	}
	c.Check(slices.Sorted(maps.Keys(get[map[string]any](s, OldPrefix+"tasks/service-info"))), check.DeepEquals, []string{"doc", "name", "storage"})
}

// FuzzCreate checks that a body is refused by its field, or stored as a task
// that would be accepted again.
func FuzzCreate(f *testing.F) {
	f.Add(everything)
	f.Add(taskWith(`"tags": {"a": null},`))
	f.Fuzz(func(t *testing.T, body string) {
		parsed, err := document.Parse([]byte(body))
		var request task.Request
		if err == nil {
			request, err = requestFor(parsed, document.Rules{})
		}
		if refusal, ok := errors.AsType[*task.Error](err); ok && refusal.Field != "" {
			return
		}
		var stored struct{ Task json.RawMessage }
		if err = cmp.Or(err, json.Unmarshal(request.Document, &stored)); err == nil {
			_, err = document.Parse(stored.Task)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
