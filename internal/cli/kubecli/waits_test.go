//go:build kube

package kubecli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// These cases are on tasks that cannot start.

// manage returns the body of a GET of the management API.
func (s *ClusterSuite) manage(path string) string {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(s.dir, "state", name))
		s.must(err)
		return strings.TrimSpace(string(text))
	}
	request, err := http.NewRequest("GET", read("url")+path, nil)
	s.must(err)
	request.Header.Set("Authorization", "Bearer "+read("management.token"))
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	s.must(err)
	return string(body)
}

func (s *ClusterSuite) healthy() bool {
	return strings.Contains(s.manage("/_health/ping"), `"OK"`)
}

// The task that no node suits is the clock: it comes later, and runs out of time.
func (s *ClusterSuite) TestANodeThatIsNotReadyFailsNothing(c *check.C) {
	s.serve(c, site{pod: ownNodes(c), limits: "{PendingTime: 8s}"})
	s.kill() // The service learns the nodes' sizes at its start.
	s.addNode("down", 4, "False", "")
	s.addNode("foreign", 16, "True", "{key: team, effect: NoSchedule}")
	s.start()
	id := s.submit("true", "--cpus", "1")
	s.waitsAs(id, dispatch.ReasonHostsDown)
	c.Check(s.reach(s.submit("true", "--cpus", "8"), task.Failed).Reason, check.Equals, dispatch.ReasonPendingTooLong)
	s.waitsAs(id, dispatch.ReasonHostsDown)
	s.run("cancel", id)
}

func (s *ClusterSuite) TestANodeWithAForeignTaintDoesNotSuit(c *check.C) {
	s.serve(c, site{pod: ownNodes(c)})
	s.kill() // The service learns the nodes' sizes at its start.
	s.addNode("small", 2, "True", "")
	s.addNode("big", 16, "True", "{key: team, value: b, effect: NoSchedule}")
	s.start()
	id := s.submit("true", "--cpus", "8")
	s.await("the taint to be named", func() bool {
		return strings.Contains(s.waitsAs(id, dispatch.ReasonNoSuitableHost).Help, "team=b:NoSchedule")
	})
	s.run("cancel", id)
}

func (s *ClusterSuite) TestANodeThatADaemonSetHoldsPartOfDoesNotSuit(c *check.C) {
	s.serve(c, site{pod: ownNodes(c)})
	s.kill()
	s.addNode("big", 16, "True", "")
	s.apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {%s, containers: [{name: agent, image: agent, resources: {requests: {cpu: 100m}}}]}}}}`, ownNodes(c))
	s.kubectl("wait", "--timeout=2m", "--for=jsonpath={.status.currentNumberScheduled}=1", "daemonset/agent")
	s.kubectl("wait", "--timeout=2m", "--for=condition=PodScheduled", "pods", "--all")
	s.start()
	t := s.reach(s.submit("true", "--cpus", "16"), task.Failed)
	c.Check(t.Reason, check.Equals, dispatch.ReasonTooBig)
	c.Check(t.Sentence, check.Matches, ".*needs 16 CPUs, and the largest has 15 CPUs.*")
}

func (s *ClusterSuite) TestAMissingSecretIsTheSitesFault(c *check.C) {
	s.serve(c, site{container: "envFrom: [{secretRef: {name: absent}}]", limits: "{PendingTime: 1m}"})
	id := s.submit("true")
	s.await("the Secret to be named", func() bool {
		return strings.HasSuffix(s.waitsAs(id, dispatch.ReasonSiteFault).Quote, `secret "absent" not found`)
	})
	// By the time that this has failed, so would the first have.
	s.reach(s.submit("true", "--image", "127.0.0.1:5000/missing:1"), task.Failed)
	s.waitsAs(id, dispatch.ReasonSiteFault)
	c.Check(s.healthy(), check.Equals, false)

	s.kubectl("create", "secret", "generic", "absent")
	c.Check(s.reach(id, task.Succeeded).Attempts, check.HasLen, 1)
	s.await("health", s.healthy)
}

func (s *ClusterSuite) TestACorrectedTemplateReplacesJobsThatCannotStart(c *check.C) {
	s.serve(c, site{container: "envFrom: [{configMapRef: {name: mistyped}}]"})
	id := s.submit("true")
	s.waitsAs(id, dispatch.ReasonSiteFault)
	s.kill()
	s.configure(s.settings(site{}))
	s.start()
	c.Check(s.reach(id, task.Succeeded).Attempts[0].Quote, check.Matches, "Withdrawn .*template has changed")
	metrics := s.manage("/metrics")
	c.Check(regexp.MustCompile(`actions_total{action="kill"} [1-9]`).MatchString(metrics), check.Equals, true)
}

func (s *ClusterSuite) TestAQuotaThatDemandsCPUsSaysSo(c *check.C) {
	s.serve(c, site{})
	s.kubectl("create", "quota", "q", "--hard=requests.cpu=4")
	s.kubectl("wait", "--timeout=2m", "quota/q", "--for=jsonpath={.status.used}")
	without, with := s.submit("echo hello", "--memory", "1G"), s.submit("echo hello", "--cpus", "0.1")
	c.Check(s.waitsAs(without, dispatch.ReasonSchedulerLimit).Help, check.Matches, "Give --cpus, .*")
	c.Check(s.run("check", "--config", filepath.Join(s.dir, "config.yml"), "--namespace", s.namespace),
		check.Matches, `(?s).*warn +Quotas .*requests.cpu.*Give --cpus,.*`)
	c.Check(s.reach(without, task.Failed).Help, check.Matches, "Give --cpus, .*")
	s.reach(with, task.Succeeded)
}

func (s *ClusterSuite) TestDeletingAWaitingJobEndsItsTask(c *check.C) {
	s.serve(c, site{pod: ownNodes(c)})
	s.addNode("down", 4, "False", "")
	id := s.submit("true", "--retries", "2")
	s.waitsAs(id, dispatch.ReasonHostsDown)
	s.kubectl("delete", "job", id+"-1")
	t := s.reach(id, task.Failed)
	c.Assert(t.Attempts, check.HasLen, 1)
	c.Check(t.Last().Cause, check.Equals, queue.CauseAdmin)
	c.Check(t.Sentence+t.Help, check.Matches, `.*killed by an administrator\.`)
}

func (s *ClusterSuite) TestPendingJobsAreBoundedByDefault(c *check.C) {
	s.serve(c, site{pod: ownNodes(c)})
	submit := s.command("submit", "--tag", "many", "-")
	submit.Stdin = strings.NewReader(strings.Repeat("true\n", 400))
	ids := strings.Fields(s.output(submit))
	s.waitsAs(ids[99], dispatch.ReasonNoSuitableHost)
	s.waitsAs(ids[100], dispatch.ReasonPendingLimit)
	c.Check(strings.Fields(s.kubectl("get", "jobs", "-o", "name")), check.HasLen, 100)
	s.run("cancel", "--tag", "many")
}

func (s *ClusterSuite) TestARegistryThatAnswers401FailsTheTaskAtOnce(c *check.C) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer registry.Close()
	s.serve(c, site{})
	s.kill()
	s.configure(strings.Replace(s.settings(site{}), "Grace: 3s", "Grace: 1h", 1))
	s.start()
	t := s.reach(s.submit("true", "--image", registry.Listener.Addr().String()+"/mistyped:1"), task.Failed)
	c.Check(t.Quote, check.Matches, ".*401 Unauthorized.*")
	c.Check(t.Help, check.Matches, "The registry has no such repository, .*")
}
