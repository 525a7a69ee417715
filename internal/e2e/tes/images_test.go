package tes_test

import (
	"encoding/json"
	"fmt"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

// Each of the stand-in's images takes about 15 bytes.
func (s *WiringSuite) TestImagesArePulledByTasksOfTheirOwn(c *check.C) {
	s.open(c, "/bin", fmt.Sprintf("{Program: %q, CacheSize: 35B, PullMemory: 3G}", absolute(c, "../../node/executor/testdata/apptainer")), "")
	small := func(image string) string {
		return s.create(c, document.Task{Resources: document.Resources{RAMGB: 0.25}, Executors: []document.Executor{shell(image, "true")}})
	}
	s.sh(c, "lsf-dispatch pause")
	first, second, missing := small("first"), small("first"), small("missing")
	var waiting reply
	call(c, "GET", s.url+"/v1/tasks/"+first+"?view=FULL", token, "", &waiting)
	c.Check(waiting.State+" "+waiting.Logs[0].SystemLogs[0], check.Matches, "QUEUED Task .* pulls the image docker://first: .*")
	s.sh(c, "lsf-dispatch resume")
	s.await(c, first, "COMPLETE")
	s.await(c, second, "COMPLETE")
	c.Check(s.await(c, missing, "SYSTEM_ERROR").Logs[0].SystemLogs[0], check.Matches, ".*cannot get the image docker://missing: .*manifest unknown.*")
	s.await(c, small("first"), "COMPLETE")
	c.Check(s.sh(c, "lsf-dispatch logs "+first+" 2>&1"), check.Not(check.Matches), "(?s).*Pulling.*")

	var all task.Page
	call(c, "GET", s.url+"/queue/v1/tasks", token, "", &all)
	var megabytes []string
	for _, t := range all.Tasks {
		megabytes = append(megabytes, fmt.Sprint(t.Name, " ", t.Memory>>20))
	}
	c.Check(megabytes, check.DeepEquals, []string{"pull docker://first 3072", " 256", " 256", "pull docker://missing 3072", " 256", " 256"})

	kept := func() (sources []string) {
		for line := range strings.Lines(s.sh(c, "lsf-dispatch images --json")) {
			var image task.Image
			c.Assert(json.Unmarshal([]byte(line), &image), check.IsNil)
			sources = append(sources, image.Source)
		}
		return sources
	}
	for _, image := range []string{"second", "first", "third"} {
		s.sh(c, "lsf-dispatch wait $(lsf-dispatch images refresh "+image+")")
	}
	c.Check(kept(), check.DeepEquals, []string{"docker://third", "docker://first"})
	c.Check(s.sh(c, "lsf-dispatch images"), check.Matches, "(?s)IMAGE +SIZE +PULLED +USED\ndocker://third .*They take .*")
	c.Check(call(c, "GET", s.url+"/queue/v1/images", "", "", nil), check.Equals, 401)
}
