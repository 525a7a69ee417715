//go:build kube

package kubecli

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// longOutput prints 13 MB between two lines, each part once it is let go on.
const longOutput = `echo first; until [ -e print ]; do sleep 0.2; done
yes $(printf %0999d 0) | head -n 13000; until [ -e end ]; do sleep 0.2; done; echo last`

// awaitRotation waits until the node has rotated the log of a task's pod.
func (s *ClusterSuite) awaitRotation(id string) {
	s.await("the log to be rotated", func() bool {
		rotated, _ := filepath.Glob("/var/log/pods/" + s.namespace + "_" + id + "-*/main/0.log.*")
		return len(rotated) > 0
	})
}

func (s *ClusterSuite) TestALongLogIsKeptWholeOrSaysThatItIsNot(c *check.C) {
	s.serve(c, site{})
	id := s.submit(longOutput, "--dir", s.shared)
	s.await("output while it runs", func() bool { return s.task(id).State == task.Running && s.run("logs", id) == "first" })
	s.touch("print")
	s.awaitRotation(id)
	s.touch("end")
	s.reach(id, task.Succeeded)
	out, err := s.command("logs", id).Output()
	c.Assert(err, check.IsNil)
	want := "first\n" + strings.Repeat(strings.Repeat("0", 999)+"\n", 13000) + "last\n"
	c.Check(string(out) == want, check.Equals, true, check.Commentf("%d bytes, ending in %q", len(out), out[max(len(out)-300, 0):]))

	// The same, with the service stopped meanwhile.
	c.Assert(os.Remove(filepath.Join(s.shared, "print")), check.IsNil)
	c.Assert(os.Remove(filepath.Join(s.shared, "end")), check.IsNil)
	id = s.submit(longOutput, "--dir", s.shared)
	s.await("output while it runs", func() bool { return s.task(id).State == task.Running && s.run("logs", id) == "first" })
	s.kill()
	s.touch("print")
	s.awaitRotation(id)
	s.touch("end")
	s.start()
	s.reach(id, task.Succeeded)
	out, err = s.command("logs", id).CombinedOutput()
	c.Assert(err, check.IsNil)
	c.Check(strings.ReplaceAll(string(out), "0", ""), check.Matches, "(?s)first\n+last\n.*Some of the output may be missing.*")
}

// The pods are held back until the service is dead, and end before it is back.
func (s *ClusterSuite) TestTimesAndLimitsHoldWhileTheServiceIsDown(c *check.C) {
	s.serve(c, site{pod: "schedulingGates: [{name: test/held}]"})
	slow := s.submit("sleep 12")
	limited := s.submit("[ -e again ] && exit; touch again; trap 'exit 0' TERM; sleep 600 & wait", "--time", "5s", "--dir", s.shared)
	var pods []string
	s.await("both pods", func() bool {
		pods = strings.Fields(s.kubectl("get", "pods", "-o", "name"))
		return len(pods) == 2
	})
	s.kill()
	s.kubectl(append([]string{"patch", "-p", `{"spec": {"schedulingGates": null}}`}, pods...)...)
	s.kubectl("wait", "--for=condition=Complete", "--timeout=2m", "jobs", "--all")
	s.configure(s.settings(site{}))
	s.start()

	a := s.reach(slow, task.Succeeded).Last()
	c.Check(a.EndedAt.Sub(a.StartedAt) >= 11*time.Second, check.Equals, true, check.Commentf("%+v", a))
	a = s.reach(limited, task.Succeeded).Attempts[0]
	c.Check(a.Cause, check.Equals, queue.CauseRunLimit)
	c.Check(a.EndedAt.Sub(a.StartedAt) >= 5*time.Second, check.Equals, true, check.Commentf("%+v", a))
}

func (s *ClusterSuite) TestOnlyAPreemptibleTaskOutlivesAnEvictionForFree(c *check.C) {
	s.serve(c, site{})
	const script = "[ -e $NAME ] && exit; touch $NAME; echo so far; sleep 600"
	spot := s.submit(script, "--dir", s.shared, "--env", "NAME=spot", "--preemptible")
	plain := s.submit(script, "--dir", s.shared, "--env", "NAME=plain")
	for _, id := range []string{spot, plain} {
		s.await("its output", func() bool { return s.task(id).State == task.Running && s.run("logs", id) == "so far" })
		pod := s.kubectl("get", "pods", "-l", "kube-dispatch/job="+id+"-1", "-o", "jsonpath={.items[0].metadata.name}")
		body := filepath.Join(s.dir, "eviction")
		s.must(os.WriteFile(body, []byte(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "`+pod+`"}}`), 0o600))
		s.kubectl("create", "--raw", "/api/v1/namespaces/"+s.namespace+"/pods/"+pod+"/eviction", "-f", body)
	}
	c.Check(s.reach(spot, task.Succeeded).Attempts[0].Cause, check.Equals, queue.CausePreempted)
	c.Check(s.reach(plain, task.Failed).Last().Cause, check.Equals, queue.CausePreempted)
	c.Check(s.run("logs", plain), check.Equals, "so far")
}

func (s *ClusterSuite) TestRunsLimitsSheetsAndReports(c *check.C) {
	s.serve(c, site{})
	sheet := filepath.Join(s.dir, "samples.csv")
	s.must(os.WriteFile(sheet, []byte("sample,cpus\na,0.1\nb,0.2\n"), 0o600))
	s.run("limit", "db=1")
	s.run("pause")
	ids := strings.Fields(s.submit("mkdir held && sleep 2 && echo {sample} && rmdir held",
		"--each", sheet, "--run", "seven", "--name", "{sample}", "--cpus", "{cpus}", "--limit", "db", "--dir", s.shared))
	last := s.submit("true", "--run", "seven", "--after", ids[1])
	s.run("modify", last, "--cpus", "0.3")
	s.run("resume")
	s.run("wait", "--run", "seven")
	c.Check(s.run("logs", ids[1]), check.Equals, "b")
	c.Check(s.task(last).MilliCPUs, check.Equals, 300)
	c.Check(s.run("report", "--run", "seven"), check.Matches, `(?s).*SUCCEEDED.*\(all\) +3 +3 .*`)
}

func (s *ClusterSuite) TestWhatCannotWorkIsRefusedByName(c *check.C) {
	s.serve(c, site{})
	for flag, name := range map[string]string{
		"--dir=/nowhere": "dir", "--queue=long": "queue", "--project=p": "project", "--output=o": "output", "--pack": "pack",
	} {
		c.Check(s.refusal("submit", flag, "--", "true"), check.Matches, "(?s).*nothing was queued: "+name+": .*")
	}
}
