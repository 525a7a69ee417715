package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct {
	store   *standalone.Store
	handler http.Handler
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) {
	var err error
	s.store, err = standalone.Open(standalone.Options{StateDir: c.MkDir(), Launcher: standalone.InPod{}, Volatile: true})
	c.Assert(err, check.IsNil)
	s.handler = Handler(s.store.View(dispatch.New(dispatch.Options{Upstream: s.store.Upstream()})))
}

func (s *Suite) TearDownTest(c *check.C) { c.Check(s.store.Close(), check.IsNil) }

func send(h http.Handler, method, path, body, authorization string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, Prefix+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", authorization)
	h.ServeHTTP(w, r)
	return w
}

func (s *Suite) TestSubmitAndRepeatShowNoEnvironment(c *check.C) {
	const body = `{"key": "k", "env": ["A=hush"], "tasks": [{"command": ["echo", {"base64": "/w=="}], "env": ["B=hush"]}]}`
	c.Check(send(s.handler, "POST", "tasks", body, "").Code, check.Equals, http.StatusCreated)
	c.Check(send(s.handler, "POST", "tasks", body, "").Code, check.Equals, http.StatusOK)
	listing := send(s.handler, "GET", "tasks", "", "").Body.String()
	c.Check(strings.Count(listing, `"command":["echo",{"base64":"/w=="}]`), check.Equals, 1)
	c.Check(strings.Contains(listing, "hush"), check.Equals, false)
}

func (s *Suite) TestRefusalsNameTheField(c *check.C) {
	for _, tc := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"POST", "tasks", `{"tasks": [{"command": ["a"]}, {"command": ["a"], "memory": "8G"}]}`, 400, `tasks\[1\].memory: cannot be a JSON string`},
		{"POST", "tasks", `{"tasks": [{"command": "a"}]}`, 400, `tasks\[0\].command: cannot be a JSON string`},
		{"POST", "tasks", `{"tasks": [{"command": ["a"], "document": {}}]}`, 400, `tasks\[0\].document: there is no such field`},
		{"POST", "tasks", `{"tasks": [null]}`, 400, `tasks\[0\].command: must name a program`},
		{"POST", "tasks", `{"dir": 1, "tasks": []}`, 400, `dir: cannot be a JSON number`},
		{"POST", "tasks", `{"tasks": [{"command": ["a"]}], "directory": "/"}`, 400, `directory: there is no such field`},
		{"POST", "tasks", `{"tasks": [{"command": ["a"]}`, 400, `cannot read the body as JSON: .*`},
		{"POST", "tasks", `{"tasks": [{"command": ["a"]} {"command": ["a"]}]}`, 400, `tasks\[1\]: cannot read the body as JSON: .*`},
		{"POST", "tasks", `{"tasks": [{}, {"name": "` + strings.Repeat("x", task.MaxRequestSize) + `"}]}`, 413, `tasks\[1\]: a task, .* at most .*`},
		{"POST", "tasks", `{"tasks": [` + strings.Repeat("0,", task.MaxBatch) + `0]}`, 413, `tasks: a batch holds at most .*`},
		{"POST", "tasks", `{}`, 400, `tasks: must be a list of tasks`},
		{"POST", "tasks", `{"tasks": []} {}`, 400, `the body must be one JSON object.*`},
		{"POST", "tasks", strings.Repeat("[", 100_000), 400, `cannot read the body as JSON: .*`},
		{"POST", "cancel", `{}`, 400, `ids: name some tasks .*`},
		{"POST", "cancel", `{"tag": "a", "all": true}`, 400, `tag: there is no such field`},
		{"POST", "cancel", strings.Repeat(" ", maxSelectionSize+1), 413, `the body must be at most .*`},
		{"POST", "retry", `{"all": true, "memory": -1}`, 400, `memory: must be from 0 .*`},
		{"POST", "tasks", `{"on_done": " ", "tasks": [{"command": ["a"]}]}`, 400, `on_done: must be a shell command .*`},
		{"GET", "report?by=host", "", 400, `by: "host" is not one of .*`},
		{"POST", "pause", `{}`, 400, `ids: name some tasks .*`},
		{"POST", "limits", `{"set": {"db": 0}}`, 400, `set: "db=0": a limit of 0 .*`},
		{"POST", "limits", `{"set": {"a=1": 2}}`, 400, `set: .*`},
		{"GET", "tasks?tags=a", "", 400, `tags: this route has no such parameter`},
		{"GET", "tasks?state=done", "", 400, `state: "done" is not one of .*`},
		{"GET", "tasks?limit=1001", "", 400, `limit: must be from 1 to 1000, not 1001`},
		{"GET", "tasks?after=x", "", 400, `after: .*`},
		{"GET", "progress?batch=x", "", 400, `batch: "x" is not a whole number`},
		{"GET", "tasks/abc/output?stream=../x", "", 400, `stream: .*`},
		{"GET", "tasks/abc", "", 404, `no task has an id that begins with "abc"`},
		{"GET", "nothing", "", 404, `there is no route .*`},
		{"GET", "cancel", "", 405, `this route does not take GET`},
	} {
		w := send(s.handler, tc.method, tc.path, tc.body, "")
		var got errorReply
		c.Assert(json.Unmarshal(w.Body.Bytes(), &got), check.IsNil)
		c.Check(got.Error, check.ErrorMatches, tc.want)
		c.Check(w.Code, check.Equals, tc.status, check.Commentf("%s", tc.want))
	}
	counts, err := s.store.Count(context.Background(), task.Selection{})
	c.Check([]any{counts.Sum(), err}, check.DeepEquals, []any{0, nil})
}

func (s *Suite) TestEveryRouteNeedsTheToken(c *check.C) {
	guarded := RequireToken("sesame", nil, s.handler)
	for _, rt := range routes {
		for _, wrong := range []string{"", "Bearer ", "Bearer sesam", "sesame", "Basic c2VzYW1lOg=="} {
			c.Check(send(guarded, rt.method, rt.path, "", wrong).Code, check.Equals, http.StatusUnauthorized)
		}
		c.Check(send(RequireToken("", nil, s.handler), rt.method, rt.path, "", "Bearer ").Code, check.Equals, http.StatusUnauthorized)
	}
	for _, right := range []string{"Bearer sesame", "bearer sesame", "Basic bWU6c2VzYW1l"} {
		c.Check(send(guarded, "GET", "tasks", "", right).Code, check.Equals, http.StatusOK)
	}
	c.Check(send(guarded, "GET", "backup", "", "Bearer sesame").Code, check.Equals, http.StatusUnauthorized)
}

type schema struct {
	Ref        string `yaml:"$ref"`
	Properties map[string]yaml.Node
	AllOf      []schema `yaml:"allOf"`
}

func (s *Suite) TestOpenAPIHasEveryField(c *check.C) {
	var file struct {
		Components struct{ Schemas map[string]schema }
	}
	c.Assert(yaml.Unmarshal(send(s.handler, "GET", "openapi.yaml", "", "").Body.Bytes(), &file), check.IsNil)

	var properties func(schema) []string
	properties = func(s schema) []string {
		if name, ok := strings.CutPrefix(s.Ref, "#/components/schemas/"); ok {
			s = file.Components.Schemas[name]
		}
		names := slices.Collect(maps.Keys(s.Properties))
		for _, part := range s.AllOf {
			names = append(names, properties(part)...)
		}
		return slices.Sorted(slices.Values(names))
	}
	for _, v := range []any{
		task.UsageReport{}, task.Usage{}, task.Spread{}, task.CoreHours{}, task.OnDones{}, task.OnDone{},
		task.Limits{}, task.Limit{}, task.LimitChange{}, task.Images{}, task.Image{}, task.Pull{}, task.Pulling{},
		task.Batch{}, task.Receipt{}, task.Task{}, task.Attempt{}, task.Page{}, task.Progress{},
		task.Selection{}, task.Retry{}, task.Change{}, task.Error{}, task.Run{}, task.Modify{}, task.RunChange{}, task.Difference{}, task.Preview{},
		task.RunPage{},
	} {
		t := reflect.TypeOf(v)
		var fields []string
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				fields = append(fields, name)
			}
		}
		c.Check(properties(file.Components.Schemas[t.Name()]), check.DeepEquals, slices.Sorted(slices.Values(fields)))
	}
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add([]byte(`{"key":"k","env":["A=b"],"tasks":[{"command":["a",{"base64":"/w=="}],"after":["x"],"cpus":2}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		batch, tasks, err := decodeBatch(io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))))
		if err == nil {
			err = batch.Check(tasks, func(int, task.Request) error { return nil })
		}
		if err == nil && !json.Valid(body) {
			t.Errorf("%q is taken for JSON", body)
		}
		if _, refusal := errors.AsType[*task.Error](err); err != nil && !refusal {
			t.Errorf("%q gives an error that is no refusal: %v", body, err)
		}
	})
}
