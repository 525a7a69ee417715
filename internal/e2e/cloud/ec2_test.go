//go:build cloud

package cloud

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/cloudtest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/ec2"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var _ = check.Suite(&cloudtest.Suite{With: func(c *check.C, body func(cloudtest.Site)) {
	front, server := startEC2(c)
	defer server.Close()
	ctx := context.Background()
	hands := sdk.New(sdk.Options{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")})
	body(cloudtest.Site{
		Open: func(s *cloud.Settings) cloud.Account {
			s.EC2 = &cloud.EC2{Region: "us-east-1", Endpoint: server.URL}
			account, err := ec2.New(ctx, s)
			c.Assert(err, check.IsNil)
			return account
		},
		Market: cloud.Market{Type: "m5.large", Zone: "us-east-1a"}, Image: "ami-12c6146b", MissingImage: "ami-00000000",
		Spoil: front.spoil,
		Stop: func(i cloud.Instance) {
			_, err := hands.StopInstances(ctx, &sdk.StopInstancesInput{InstanceIds: []string{i.ID}})
			c.Assert(err, check.IsNil)
		},
		Untag: func(i cloud.Instance) {
			_, err := hands.DeleteTags(ctx, &sdk.DeleteTagsInput{Resources: []string{i.ID}, Tags: []types.Tag{{Key: aws.String(cloud.ClusterTag)}}})
			c.Assert(err, check.IsNil)
		},
		UserData: func(i cloud.Instance) string {
			out, err := hands.DescribeInstanceAttribute(ctx, &sdk.DescribeInstanceAttributeInput{InstanceId: &i.ID, Attribute: types.InstanceAttributeNameUserData})
			c.Assert(err, check.IsNil)
			script, _ := base64.StdEncoding.DecodeString(aws.ToString(out.UserData.Value))
			return string(script)
		},
	})
}})

const ec2Settings = `Name: %[1]s
EC2: {Region: us-east-1, Endpoint: "%[2]s"}
LSF: {}
Dispatcher: {URL: "%[3]s", Token: dummy}
Management: {Listen: "127.0.0.1:0", Token: operator}
JoinDetails: [echo, join-secret]
Pools:
  main:
    Types: {m5.large: {CPUs: 2, Memory: 7G, Price: 0.1, SpotPrice: 0.04}}
    Zones: [us-east-1a, us-east-1b]
    Markets: [spot, on-demand]
    MaxNodes: 3
    Machine: &machine {Image: ami-12c6146b, Disk: 20G, UserData: node.sh, Tags: {owner: lab}}
Leader: {Type: m5.large, Zone: us-east-1a, SSHFrom: [192.0.2.0/24], Machine: *machine}
PollInterval: 1s
StateDir: %[1]s
Log: {Format: json, Level: debug}
`

// moto runs no user data, so these scripts play LSF. A host is a file of its status.
const (
	bhosts = `#!/bin/sh
echo HOST_NAME STATUS JL/U MAX NJOBS RUN SSUSP USUSP RSV; echo head ok - 1 0 0 0 0 0
cd; for host in ip-*; do [ ! -e $host ] || echo $host $(cat $host) - 2 0 0 0 0 0; done`
	badmin = "#!/bin/sh\ncd; echo closed_Adm >new && mv new $4"
)

func (s *Suite) TestFromLaunchToDestroy(c *check.C) {
	front, server := startEC2(c)
	defer server.Close()
	for _, cluster := range []string{"lab", "other"} {
		s.write(c, cluster+".yml", fmt.Sprintf(ec2Settings, cluster, server.URL, s.dispatcher.URL))
	}
	s.write(c, "node.sh", "join {{.JoinDetails}}")
	s.write(c, "bhosts", bhosts)
	s.write(c, "badmin", badmin)
	s.write(c, "bkill", "#!/bin/sh")
	listShows := func(word string, times int) {
		testkit.Eventually(c, fmt.Sprint(times, " are ", word), func() bool { return strings.Count(s.works(c, "lab", "list"), word) == times })
	}

	testkit.Has(c, s.works(c, "lab", "check"), `ok +pool main +m5.large \(spot\) in us-east-1a`, `ok +leader`)
	testkit.Has(c, s.works(c, "lab", "list"), "no instances")
	testkit.Has(c, s.works(c, "lab", "launch"), `The leader of lab is i-`)
	testkit.Has(c, s.fails(c, "lab", "launch"), `cluster lab exists`)
	s.works(c, "other", "launch")
	s.waiting.Store(2)
	testkit.Has(c, s.works(c, "lab", "plan"), `Would launch 2 of m5.large in us-east-1a`)

	front.spoil(cloudtest.NoCapacity)
	service := testkit.Start(c, s.command("lab", "serve"))
	defer service.Kill()
	api := "http://" + service.Address(c)
	listShows("m5.large in us-east-1b", 2)
	testkit.Has(c, s.fails(c, "lab", "add", "main", "--spot", "--count", "2"), `started 1 of 2: pool main is at its cap of 3 nodes`)
	listShows("(spot)", 1)
	status, _ := testkit.Get(c, api+"/metrics", "")
	c.Check(status, check.Equals, http.StatusUnauthorized)
	_, health := testkit.Get(c, api+"/_health/ping", "operator")
	testkit.Has(c, health, `"OK"`)
	_, metrics := testkit.Get(c, api+"/metrics", "operator")
	testkit.Has(c, metrics, `^cloud_nodes_price_per_hour 0.24$`, `^cloud_nodes_healthy 1$`, `^cloud_nodes_refused_launches_total{class="shortage"} 1$`)
	checkAlerts(c, metrics)

	s.waiting.Store(0)
	var listed cloud.Status
	c.Assert(json.Unmarshal([]byte(s.works(c, "lab", "list", "--json")), &listed), check.IsNil)
	leader, node := listed.Nodes[0].Instance, listed.Nodes[1].Instance
	s.write(c, "new", "ok")
	c.Assert(os.Rename(filepath.Join(s.dir, "new"), filepath.Join(s.dir, node.Name)), check.IsNil)
	listShows(" ready ", 1)
	testkit.Has(c, s.fails(c, "lab", "drain", leader.ID), "no such node")
	s.works(c, "lab", "drain", node.Name)
	listShows(node.ID, 0)

	testkit.Has(c, s.fails(c, "lab", "destroy", "--yes"), "another cloud-nodes is at work")
	service.Stop(c)
	c.Check(service.Log(), check.Not(check.Matches), `(?s).*join-secret.*`)
	testkit.Has(c, s.fails(c, "lab", "destroy"), leader.ID, `security group sg-`, "nothing was destroyed")
	destroy := s.command("lab", "destroy")
	destroy.Stdin = strings.NewReader("lab\n")
	out, err := destroy.CombinedOutput()
	c.Check(err, check.IsNil)
	testkit.Has(c, string(out), "All of it is gone")
	testkit.Has(c, s.works(c, "lab", "destroy", "--yes"), "Nothing bears the tag")
	testkit.Has(c, s.works(c, "other", "list"), `leader +m5.large`)
}

// checkAlerts has promtool judge the metrics and the rules, which must name only
// metrics that exist.
func checkAlerts(c *check.C, metrics string) {
	rules, err := os.ReadFile(examples + "alerts.yml")
	c.Assert(err, check.IsNil)
	for _, name := range regexp.MustCompile(`cloud_nodes_\w+`).FindAllString(string(rules), -1) {
		testkit.Has(c, metrics, "^"+name+`\b`)
	}
	for _, args := range [][]string{{"check", "metrics"}, {"test", "rules", "testdata/alerts_test.yml"}} {
		promtool := exec.Command("promtool", args...)
		promtool.Stdin = strings.NewReader(metrics)
		out, err := promtool.CombinedOutput()
		c.Check(err, check.IsNil, check.Commentf("%s", out))
	}
}
