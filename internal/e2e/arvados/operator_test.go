package arvados_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

const (
	busy          = "Not enough job slot(s)"
	workbenchPath = "/arvados/v1/dispatch/container?container_uuid="
	unknownUUID   = "zzzzz-dz642-000000000000000"
)

func (s *Suite) TestManagementPortWithTheRightAWrongAndNoToken(c *check.C) {
	base := "http://" + s.start(c).Address(c)
	for _, path := range []string{"/_health/ping", "/metrics", "/metrics.json", "/manage/v1/status"} {
		for token, want := range map[string]int{
			managementToken: http.StatusOK, "wrong": http.StatusForbidden, arvadostest.RootToken: http.StatusForbidden, "": http.StatusUnauthorized,
		} {
			status, _ := testkit.Get(c, base+path, token)
			c.Check(status, check.Equals, want, check.Commentf("%s with %q", path, token))
		}
	}
}

func gatewaySecret(uuid string) string {
	mac := hmac.New(sha256.New, []byte(arvadostest.RootToken))
	mac.Write([]byte(uuid))
	return hex.EncodeToString(mac.Sum(nil))
}

func (s *Suite) TestDebugLoggingHoldsNoSecret(c *check.C) {
	// Once, a site's hook refuses a job and prints its environment.
	var refused atomic.Bool
	s.startLSF(c, fakelsf.Options{Hook: func(cmd fakelsf.Command) fakelsf.Fault {
		if !is(cmd, "bsub") || refused.Swap(true) {
			return fakelsf.Fault{}
		}
		last := cmd.Env[len(cmd.Env)-5:] // All of it would be cut short.
		return fakelsf.Fault{Kind: fakelsf.Esub, Text: strings.Join(last, " ")}
	}})
	p := s.serve(c)
	uuids := s.addRunning(c, 3)
	s.arvados.Hold(uuids[0])
	s.checkWorkGoesOn(c, uuids[1], uuids[2])

	public := map[string]string{}
	secrets := []string{arvadostest.RootToken, managementToken}
	for _, job := range s.lsf.Jobs() {
		secrets = append(secrets, gatewaySecret(job.Name))
		testkit.Has(c, strings.Join(job.Env, "\n"), "^GatewayAuthSecret="+gatewaySecret(job.Name)+"$")
		public["the job of "+job.Name] = job.Script + strings.Join(job.Args, " ")
		public["the timeline of "+job.Name] = s.run(c, 0, "explain", "--json", job.Name)
	}
	for _, e := range s.arvados.History() {
		public["what Arvados was told"] += e.Text + e.RuntimeStatus
	}
	public["the metrics"] = metrics(c, p)
	p.Stop(c)
	public["the log"] = p.Log()
	testkit.Has(c, p.Log(), `GatewayAuthSecret=\[hidden\]`)
	for where, text := range public {
		for _, secret := range secrets {
			c.Check(strings.Contains(text, secret), check.Equals, false, check.Commentf("%s has %s", where, secret))
		}
	}
}

func (s *Suite) TestWorkbenchLearnsWhyAContainerWaits(c *check.C) {
	p := s.start(c)
	uuid := s.addPending(c, quick, busy)
	var reply struct {
		Container struct{ UUID, State string }
		Status    string `json:"scheduling_status"`
	}
	c.Assert(json.Unmarshal([]byte(awaitReply(c, p, workbenchPath+uuid, busy)), &reply), check.IsNil)
	c.Check(reply.Container, check.Equals, struct{ UUID, State string }{uuid, "Locked"})
	testkit.Has(c, reply.Status, "waiting for slots")
	testkit.Eventually(c, "runtime_status says so too", func() bool { return strings.Contains(s.container(uuid).RuntimeStatus, busy) })

	// After a 404, the controller asks the next dispatcher.
	for _, url := range []string{p.Address(c) + workbenchPath + unknownUUID, s.serve(c).Address(c) + workbenchPath + uuid} {
		status, _ := testkit.Get(c, "http://"+url, managementToken)
		c.Check(status, check.Equals, http.StatusNotFound)
	}
}

func (s *Suite) TestStatusListExplainAndCancel(c *check.C) {
	p := s.start(c)
	runs, pends := s.addRunning(c, 1)[0], s.addPending(c, arvadostest.Request{VCPUs: 2}, busy)
	awaitReason(c, p, runs, "running")
	awaitReason(c, p, pends, "cluster_busy")
	testkit.Has(c, s.awaitStatus(c, 0), `^Healthy`, `^Upstream +arvados`, `^Jobs +1 pending, 1 running$`, `^1 +locked +cluster_busy$`, `^1 +running +running$`)
	testkit.Has(c, s.run(c, 0, "list"), runs+` +running +running .* 1 +normal +node1`, pends+` +locked +cluster_busy .* 2 +normal`)
	c.Check(s.run(c, 0, "list", "--quiet", "--reason", "cluster_busy"), check.Equals, pends+"\n")
	testkit.Has(c, s.run(c, 0, "explain", pends), pends+": locked", `> Not enough job slot\(s\)`, `^Asks for +2 CPUs`, `^2 +pending +normal`)
	for _, command := range []string{"explain", "cancel"} {
		testkit.Has(c, s.run(c, 1, command, unknownUUID), "no such container")
	}

	testkit.Has(c, s.run(c, 0, "cancel", runs, pends), "^Cancelled "+runs, "^Cancelled "+pends, "cancel its container request")
	testkit.Has(c, s.container(runs).RuntimeStatus, `"error":.*An operator cancelled it`)
	s.checkKilled(c, died, runs)
	s.checkKilled(c, givenUp, pends)

	s.lsf.Inject("bjobs", -1, fakelsf.Fault{Kind: fakelsf.Refuse})
	awaitReply(c, p, "/_health/ping", "LIM is down")
	testkit.Has(c, s.run(c, 1, "status"), "^NOT HEALTHY", "LSF is not answering", "LIM is down")
	s.lsf.ClearFaults()
	s.awaitStatus(c, 0)
	p.Stop(c)
	testkit.Has(c, s.run(c, 1, "status"), p.Address(c))
}

// awaitStatus runs status until it exits so. On a loaded machine, health may flicker.
func (s *site) awaitStatus(c *check.C, want int) (out string) {
	testkit.Eventually(c, "status exits as it should", func() bool {
		var status int
		out, status = s.try("status")
		return status == want
	})
	return out
}

func (s *Suite) TestPauseOutlastsARestart(c *check.C) {
	p := s.start(c)
	runs := s.addRunning(c, 1)[0]
	testkit.Has(c, s.run(c, 0, "pause"), "^Paused.*resume.*config.yml")
	waits := s.arvados.Add(quick)
	awaitReason(c, p, waits, "paused")
	p.Kill()

	p = s.restart(c)
	awaitReason(c, p, waits, "paused")
	testkit.Has(c, s.awaitStatus(c, 0), "^Paused", `^1 +queued +paused$`)
	s.arvados.Hold(runs)
	s.checkKilled(c, stopped, runs)
	s.awaitCalm(c)
	s.checkStory(c, "", waits)

	s.run(c, 0, "resume")
	s.await(c, complete, waits)
	p.Stop(c)
	s.restart(c)
	s.runOne(c)
}
