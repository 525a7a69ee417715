//go:build tes

package tes_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// cromwell is the URL of a Cromwell server's workflows.
type cromwell string

func (s *RealSuite) startCromwell(c *check.C) cromwell {
	address := freeAddress(c)
	s.start(c, fmt.Sprintf("TES_URL=%s TES_TOKEN=%s TES_DATA=%s CROMWELL_PORT=%s exec java -Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir=$TMPDIR -Dconfig.file=%s -jar %s/share/cromwell/cromwell.jar server >cromwell.log 2>&1",
		s.url, token, s.data, strings.TrimPrefix(address, "127.0.0.1:"), absolute(c, "testdata/cromwell.conf"), s.tools))
	s.cleanups = append(s.cleanups, func() {
		if c.Failed() {
			c.Log(read(s.home, "cromwell.log"))
		}
	})
	eventually(c, "Cromwell listens", func() bool {
		log := read(s.home, "cromwell.log")
		c.Assert(strings.Contains(log, "Exception in thread"), check.Equals, false)
		return strings.Contains(log, "service started on")
	})
	return cromwell("http://" + address + "/api/workflows/v1")
}

func (server cromwell) submit(c *check.C, wdl, backend string, inputs map[string]string) string {
	encoded, err := json.Marshal(inputs)
	c.Assert(err, check.IsNil)
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, value := range map[string]string{
		"workflowSource": read("testdata", wdl), "workflowInputs": string(encoded), "workflowOptions": `{"backend": "` + backend + `"}`,
	} {
		c.Assert(form.WriteField(name, value), check.IsNil)
	}
	c.Assert(form.Close(), check.IsNil)
	response, err := http.Post(string(server), form.FormDataContentType(), &body)
	c.Assert(err, check.IsNil)
	defer func() { _ = response.Body.Close() }()
	var workflow struct{ ID string }
	c.Assert(response.StatusCode, check.Equals, http.StatusCreated)
	c.Assert(json.NewDecoder(response.Body).Decode(&workflow), check.IsNil)
	return string(server) + "/" + workflow.ID
}

type workflow struct {
	Status   string
	Outputs  map[string][]string
	Failures json.RawMessage
}

func outcome(c *check.C, url, status string) (w workflow) {
	eventually(c, url+" ends", func() bool {
		if call(c, "GET", url+"/status", "", "", nil) == http.StatusOK {
			call(c, "GET", url+"/metadata", "", "", &w)
		}
		return w.Status == "Succeeded" || w.Status == "Aborted" || w.Status == "Failed" && len(w.Failures) > 0
	})
	c.Check(w.Status, check.Equals, status, check.Commentf("%s", w.Failures))
	return w
}

// One server runs all the workflows at once, since it is slow to start.
func (s *RealSuite) TestCromwell(c *check.C) {
	s.begin(c, "")
	server := s.startCromwell(c)
	write(c, s.data, "heading", "squares\n")
	one := func(script, memory string) string {
		return server.submit(c, "one.wdl", "TES", map[string]string{"one.image": s.image, "one.script": script, "one.memory": memory})
	}
	inputs := map[string]string{"squares.image": s.image, "squares.heading": s.data + "/heading"}
	scatters := []string{server.submit(c, "scatter.wdl", "TES", inputs), server.submit(c, "scatter.wdl", "Granular", inputs)}
	optional, failing, tooBig := one("true", "1 GB"), one("echo no such sample >&2; exit 3", "1 GB"), one("true", "4000 GB")
	aborted := one("sleep 600", "3 GB")

	for _, url := range scatters {
		var lines []string
		eventually(c, "the outputs show, which Cromwell may record after the status", func() bool {
			lines = outcome(c, url, "Succeeded").Outputs["squares.lines"]
			return len(lines) >= 4
		})
		c.Check(lines, check.DeepEquals, []string{"squares", "1", "4", "9"})
	}
	outcome(c, optional, "Succeeded")
	c.Check(string(outcome(c, failing, "Failed").Failures), check.Matches, "(?s).*exited with return code 3.*")
	c.Check(s.sh(c, "cat "+s.data+"/*/one/"+path.Base(failing)+"/call-step/execution/stderr"), check.Equals, "no such sample\n")
	c.Check(string(outcome(c, tooBig, "Failed").Failures), check.Matches, `(?s).*reason: too_big.*LSF says: .*`)

	var running task.Page
	eventually(c, "one task runs", func() bool {
		call(c, "GET", s.url+"/queue/v1/tasks?state=running", token, "", &running)
		return len(running.Tasks) == 1
	})
	c.Check(running.Tasks[0].Memory, check.Equals, int64(3<<30))
	c.Check(call(c, "POST", aborted+"/abort", "", "", nil), check.Equals, http.StatusOK)
	outcome(c, aborted, "Aborted")
	s.await(c, running.Tasks[0].ID, "CANCELED")
	c.Check(s.sh(c, "lsf-dispatch list --json"), check.Matches, `(?s).*"time_limit":1800.*`)
	c.Check(s.pulls.Load(), check.Equals, int32(1))
}
