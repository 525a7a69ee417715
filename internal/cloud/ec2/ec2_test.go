package ec2

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// The contract needs moto, so it is run by internal/e2e/cloud.
func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

var dummy = credentials.NewStaticCredentialsProvider("dummy", "dummy", "")

func (*Suite) TestTheMetadataIsOffUnlessTheSettingsAsk(c *check.C) {
	for asked, want := range map[bool]imds.ClientEnableState{false: imds.ClientDisabled, true: imds.ClientDefaultEnableState} {
		var options config.LoadOptions
		c.Assert(loadOptions(&cloud.EC2{InstanceCredentials: asked})(&options), check.IsNil)
		c.Check(options.EC2IMDSClientEnableState, check.Equals, want)
	}
	c.Check(asksMetadata(aws.NewCredentialsCache(&ec2rolecreds.Provider{})), check.Equals, true)
	c.Check(asksMetadata(aws.NewCredentialsCache(dummy)), check.Equals, false)
}

func answering(status int, body string) (account *Account, stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}))
	return &Account{api: sdk.New(sdk.Options{Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: dummy, Retryer: aws.NopRetryer{}})}, server.Close
}

func (*Suite) TestAYoungInstanceThatIsDeniedIsNotGone(c *check.C) {
	account, stop := answering(http.StatusOK, "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>")
	defer stop()
	settled, err := account.Confirm(context.Background(), []cloud.Instance{{ID: "young", Launched: time.Now()}, {ID: "old"}})
	c.Check(err, check.IsNil)
	c.Check(settled, check.DeepEquals, []cloud.Instance{{ID: "old", Phase: cloud.Gone}})
}

func (*Suite) TestAnOutageProvesNothingAndBlamesNoSetting(c *check.C) {
	account, stop := answering(http.StatusServiceUnavailable, "")
	defer stop()
	settled, err := account.Confirm(context.Background(), []cloud.Instance{{ID: "old"}})
	c.Check(err, check.NotNil)
	c.Check(settled, check.HasLen, 0)
	_, err = account.Launch(context.Background(), cloud.Request{})
	c.Check(cloud.ClassOf(err), check.Equals, cloud.Throttled)
}
