package tes_test

import (
	"fmt"
	"net/http"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// WiringSuite has a stand-in for Apptainer.
type WiringSuite struct{ site }

var _ = check.Suite(&WiringSuite{})

func (s *WiringSuite) TestTasksAreTheQueuesOwn(c *check.C) {
	s.open(c, "/bin", fmt.Sprintf("{Program: %q}", absolute(c, "../../node/executor/testdata/apptainer")), "")
	for _, path := range []string{"/ga4gh/tes/v1/service-info", "/ga4gh/tes/v1/tasks", "/v1/tasks"} {
		for bearer, want := range map[string]int{token: 200, "management-token": 401, "": 401} {
			c.Check(call(c, "GET", s.url+path, bearer, "", nil), check.Equals, want)
		}
	}
	response, err := http.Get("http://anyone:" + token + "@" + s.url[len("http://"):] + "/v1/tasks")
	c.Assert(err, check.IsNil)
	c.Check(response.Body.Close(), check.IsNil)
	c.Check(response.StatusCode, check.Equals, 200)

	id := s.create(c, document.Task{
		Name: "greeting", Tags: map[string]string{"run": "7"},
		Executors: []document.Executor{shell("debian", `echo hello; echo result >"$ROOT/out/file"`)},
		Outputs:   []document.Output{{Path: "/out/file", URL: s.data + "/file"}},
	})
	c.Check(s.await(c, id, "COMPLETE").Logs[0].Logs[0].Stdout, check.Equals, "hello\n")
	c.Check(read(s.data, "file"), check.Equals, "result\n")
	c.Check(s.sh(c, "lsf-dispatch list --tag run=7"), check.Matches, "(?s).*succeeded.*greeting.*")
	c.Check(s.sh(c, "lsf-dispatch explain "+id), check.Matches, "(?s).*Image +debian\n.*")
	c.Check(s.sh(c, "lsf-dispatch logs "+id+" 2>/dev/null"), check.Equals, "hello\n")
}

func (s *WiringSuite) TestPackedTasksKeepTheirLogsApart(c *check.C) {
	s.open(c, "/bin", fmt.Sprintf("{Program: %q}", absolute(c, "../../node/executor/testdata/apptainer")), "")
	for _, word := range []string{"one", "two"} {
		id := s.create(c, document.Task{
			Resources: document.Resources{BackendParameters: map[string]string{"pack": "true"}},
			Executors: []document.Executor{shell("debian", "echo "+word+`; echo `+word+` >"$ROOT/out/file"`)},
			Outputs:   []document.Output{{Path: "/out/file", URL: s.data + "/" + word}},
		})
		c.Check(s.await(c, id, "COMPLETE").Logs[0].Logs[0].Stdout, check.Equals, word+"\n")
		c.Check(read(s.data, word), check.Equals, word+"\n")
		c.Check(s.sh(c, "lsf-dispatch explain "+id), check.Matches, "(?s).*Worker +worker-.*")
	}
}
