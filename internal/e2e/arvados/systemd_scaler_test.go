//go:build systemd

package arvados_test

import (
	"fmt"
	"net/http/httptest"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/gce/gcetest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

const scalerSettings = `Name: test
GCE: {Project: test, CredentialsFile: key.json, Endpoint: %q}
LSF: {}
Dispatcher: {URL: "http://127.0.0.1:9009", Token: the-dispatchers-token}
Pools:
  main:
    Types: {four: {CPUs: 4, Memory: 16G, Price: 0.2}}
    Zones: [zone-a]
    MinNodes: 2
    MaxNodes: 5
    Machine: {Image: projects/test/global/images/node, UserData: node.sh}
PollInterval: 1s
`

func (s *SystemdSuite) TestTheScalersUnit(c *check.C) {
	s.startLSF(c, fakelsf.Options{})
	write(c, s.dir+"/queue.yml", `Management: {Listen: "127.0.0.1:9009", Token: the-dispatchers-token}`)
	dispatcher := testkit.Start(c, asRoot.command("env", "PATH="+s.path, "FAKELSF_USER=root",
		"lsf-dispatch", "serve", "--standalone", "--state-dir", s.dir+"/queue", "-config", s.dir+"/queue.yml"))
	defer dispatcher.Kill()
	cloud := gcetest.New(gcetest.Options{})
	server := httptest.NewServer(cloud)
	defer server.Close()
	key, err := gcetest.KeyFile(server.URL)
	c.Assert(err, check.IsNil)
	write(c, "/etc/cloud-nodes/key.json", string(key))
	write(c, "/etc/cloud-nodes/node.sh", "true\n")
	write(c, "/etc/cloud-nodes/config.yml", fmt.Sprintf(scalerSettings, server.URL))
	write(c, s.dir+"/profile.lsf", "export FAKELSF_USER=root PATH="+s.path)
	write(c, "/etc/cloud-nodes/environment", "LSF_PROFILE="+s.dir+"/profile.lsf\n")
	write(c, "/etc/systemd/system/cloud-nodes.service.d/hurry.conf", "[Service]\nRestartSec=100ms\n")
	asRoot.run(c, "systemctl", "daemon-reload")
	u := unit{name: "cloud-nodes", manager: shell{"systemctl"}}
	u.works = func() {
		testkit.Eventually(c, "it tells of its nodes", func() bool { return strings.HasPrefix(u.show(c, "StatusText"), "2 instances") })
	}

	u.manager.run(c, "enable", "--now", u.name)
	u.works()
	nodes := cloud.VMs()
	c.Check(nodes, check.HasLen, 2)

	pid := u.show(c, "MainPID")
	u.manager.run(c, "kill", "--kill-who=main", "--signal=KILL", u.name)
	u.awaitSuccessor(c, pid)

	pid = u.show(c, "MainPID")
	installDeb(c)
	u.awaitSuccessor(c, pid)

	asRoot.run(c, "dpkg", "--no-triggers", "--remove", "lsf-dispatch")
	c.Check(u.show(c, "ActiveState"), check.Equals, "inactive")
	c.Check(cloud.VMs(), check.DeepEquals, nodes)
}
