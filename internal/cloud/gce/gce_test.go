package gce

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/uuid"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/cloudtest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud/gce/gcetest"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var (
	_ = check.Suite(&Suite{})
	_ = check.Suite(&cloudtest.Suite{With: func(c *check.C, body func(cloudtest.Site)) {
		withFake(c, func(_ *gcetest.Cloud, site cloudtest.Site) { body(site) })
	}})
)

var ctx = context.Background()

// watch stands between every test and its fake. With the build tag "cloud", it
// holds all that passes against Google's schemas.
var watch = func(_ *check.C, fake http.Handler) http.Handler { return fake }

var faults = map[cloudtest.Fault]gcetest.Fault{
	cloudtest.NoCapacity:    {Status: 503, Code: "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"},
	cloudtest.OverQuota:     {Status: 403, Code: "QUOTA_EXCEEDED"},
	cloudtest.TooManyCalls:  {Status: 403, Reason: "rateLimitExceeded"},
	cloudtest.Forbidden:     {Status: 403, Reason: "forbidden"},
	cloudtest.InternalError: {Status: 503, Code: "INTERNAL_ERROR"},
	cloudtest.RoomForOne:    {Status: 503, Code: "ZONE_RESOURCE_POOL_EXHAUSTED", Room: 1},
	cloudtest.LostReply:     {LoseReply: true},
}

func withFake(c *check.C, body func(*gcetest.Cloud, cloudtest.Site)) {
	fake := gcetest.New(gcetest.Options{PageSize: 2})
	server := httptest.NewServer(watch(c, fake))
	defer server.Close()
	key, err := gcetest.KeyFile(server.URL)
	c.Assert(err, check.IsNil)
	keyFile := filepath.Join(c.MkDir(), "key.json")
	c.Assert(os.WriteFile(keyFile, key, 0o600), check.IsNil)
	body(fake, cloudtest.Site{
		Open: func(s *cloud.Settings) cloud.Account {
			s.GCE = &cloud.GCE{Project: "lab-project", Subnetwork: "regions/europe-west1/subnetworks/lab", CredentialsFile: keyFile, Endpoint: server.URL}
			account, err := New(s)
			c.Assert(err, check.IsNil)
			return account
		},
		Market: cloud.Market{Type: "n2-standard-4", Zone: "europe-west1-b"},
		Image:  "projects/images/global/images/family/node", MissingImage: "projects/images/global/images/missing",
		Spoil:    func(f cloudtest.Fault) { fake.Spoil(faults[f]) },
		Stop:     func(i cloud.Instance) { fake.SetStatus(i.ID, "TERMINATED") },
		Untag:    func(i cloud.Instance) { fake.Unlabel(i.ID) },
		UserData: func(i cloud.Instance) string { return fake.VMs()[i.ID].Script },
	})
}

// fullRequest has the longest names, and every setting.
func fullRequest(site cloudtest.Site) (cloud.Account, cloud.Request) {
	const longest = "a2345678901234567890"
	settings := cloud.DefaultSettings()
	settings.Name = longest
	return site.Open(settings), cloud.Request{
		Marks: cloud.Marks{Pool: longest, Token: uuid.NewString()}, Market: site.Market, Count: 1, HasGPUs: true,
		Machine: cloud.Machine{Image: site.Image, SecurityGroups: []string{"nfs"}, Identity: "node@example.org", SSHKey: "me:ssh-ed25519 AAAA"},
	}
}

func (*Suite) TestEachStatusHasItsPhase(c *check.C) {
	withFake(c, func(fake *gcetest.Cloud, site cloudtest.Site) {
		account, request := fullRequest(site)
		_, err := account.Launch(ctx, request)
		c.Assert(err, check.IsNil)
		for status, want := range map[string]cloud.Phase{
			"PROVISIONING": cloud.Alive, "STAGING": cloud.Alive, "REPAIRING": cloud.Alive, "SUSPENDED": cloud.Alive,
			"PENDING_STOP": cloud.Stopping, "STOPPING": cloud.Stopping, "DEPROVISIONING": cloud.Stopping, "STOPPED": cloud.Stopped,
		} {
			for name := range fake.VMs() {
				fake.SetStatus(name, status)
			}
			instances, _ := account.List(ctx)
			c.Assert(instances, check.HasLen, 1)
			c.Check(instances[0].Phase, check.Equals, want, check.Commentf("%s", status))
		}
	})
}

func (*Suite) TestADryRunTakesWhatALaunchDoes(c *check.C) {
	withFake(c, func(_ *gcetest.Cloud, site cloudtest.Site) {
		account, request := fullRequest(site)
		for _, image := range []string{"global/images/node", "https://www.googleapis.com/compute/v1/projects/images/global/images/node"} {
			request.Machine.Image = image
			c.Check(account.DryRun(ctx, request), check.IsNil)
		}
		request.Machine.Image = "node"
		c.Check(account.DryRun(ctx, request), check.ErrorMatches, `the image "node" is no path; .*`)
		request.Machine.Tags = map[string]string{"Owner": "Me"}
		c.Check(account.DryRun(ctx, request), check.ErrorMatches, `the tag Owner=Me is no GCE label; .*`)
	})
}

func (*Suite) TestAProxysPageProvesNothing(c *check.C) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	account := &Account{http: proxy.Client(), root: proxy.URL + "/"}
	settled, err := account.Confirm(ctx, []cloud.Instance{{ID: "node", Market: cloud.Market{Zone: "a"}}})
	c.Check(settled, check.HasLen, 0)
	c.Check(err, check.ErrorMatches, "HTTP 404, not in the API's form")
}
