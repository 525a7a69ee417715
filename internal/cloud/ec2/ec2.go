// Package ec2 is Amazon's EC2 as a [cloud.Account]. It is the only package that
// imports the AWS SDK, which takes minutes to compile.
package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// Limits of one call.
const maxFilterValues, maxInstanceIDs = 200, 1000

// Account is one cluster's part of an account, in one region.
type Account struct {
	api     *sdk.Client
	cluster string
}

// New finds the credentials where the AWS tools do. It asks the instance's
// metadata only if the settings say so.
func New(ctx context.Context, settings *cloud.Settings) (*Account, error) {
	keys := settings.EC2
	cfg, err := config.LoadDefaultConfig(ctx, loadOptions(keys))
	if err != nil {
		return nil, settings.Errorf("EC2.Profile", "%w", err).Fix("name a profile of ~/.aws/config, or leave the key out")
	}
	if !keys.InstanceCredentials && asksMetadata(cfg.Credentials) {
		return nil, settings.Errorf("EC2", "found no credentials").
			Fix("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or EC2.Profile, or EC2.InstanceCredentials")
	}
	api := sdk.NewFromConfig(cfg, func(o *sdk.Options) {
		// After a lost reply, a retry's refusal would pass for proof that nothing was done.
		o.Retryer = aws.NopRetryer{}
		if keys.Endpoint != "" {
			o.BaseEndpoint = &keys.Endpoint
		}
	})
	return &Account{api, settings.Name}, nil
}

func loadOptions(keys *cloud.EC2) func(*config.LoadOptions) error {
	return func(o *config.LoadOptions) error {
		o.Region, o.SharedConfigProfile = keys.Region, keys.Profile
		if !keys.InstanceCredentials {
			o.EC2IMDSClientEnableState = imds.ClientDisabled
			o.DefaultsModeOptions.Mode = aws.DefaultsModeStandard // "auto" would ask the metadata for the region.
		}
		return nil
	}
}

func asksMetadata(provider aws.CredentialsProvider) bool {
	return aws.IsCredentialsProvider(provider, (*ec2rolecreds.Provider)(nil)) || aws.IsCredentialsProvider(provider, (*endpointcreds.Provider)(nil))
}

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

func (a *Account) ours() []types.Filter { return filter("tag:"+cloud.ClusterTag, a.cluster) }

// List implements [cloud.Cloud].
func (a *Account) List(ctx context.Context) ([]cloud.Instance, error) {
	instances, err := a.describe(ctx, a.ours())
	return slices.DeleteFunc(instances, func(i cloud.Instance) bool { return i.Phase == cloud.Disowned }), err
}

func (a *Account) describe(ctx context.Context, filters []types.Filter) (instances []cloud.Instance, err error) {
	pages := sdk.NewDescribeInstancesPaginator(a.api, &sdk.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classify(err)
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				instances = append(instances, a.convert(instance))
			}
		}
	}
	return instances, nil
}

var phases = map[types.InstanceStateName]cloud.Phase{
	types.InstanceStateNameShuttingDown: cloud.Stopping, types.InstanceStateNameStopping: cloud.Stopping,
	types.InstanceStateNameStopped: cloud.Stopped, types.InstanceStateNameTerminated: cloud.Gone,
}

func (a *Account) convert(in types.Instance) cloud.Instance {
	tags := map[string]string{}
	for _, tag := range in.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	name, _, _ := strings.Cut(aws.ToString(in.PrivateDnsName), ".")
	out := cloud.Instance{
		ID: aws.ToString(in.InstanceId), Name: name, Address: aws.ToString(in.PrivateIpAddress), PublicAddress: aws.ToString(in.PublicIpAddress),
		Market: cloud.Market{Type: string(in.InstanceType), Spot: in.InstanceLifecycle == types.InstanceLifecycleTypeSpot},
		Marks:  cloud.MarksOf(tags), Launched: aws.ToTime(in.LaunchTime), Phase: cloud.Alive,
		Reclaimed: in.StateReason != nil && aws.ToString(in.StateReason.Code) == "Server.SpotInstanceTermination",
	}
	if in.Placement != nil {
		out.Market.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	if in.State != nil && phases[in.State.Name] != "" {
		out.Phase = phases[in.State.Name]
	}
	if out.Phase != cloud.Gone && tags[cloud.ClusterTag] != a.cluster {
		out.Phase = cloud.Disowned
	}
	return out
}

func idsOf(instances []cloud.Instance) (ids []string) {
	for _, instance := range instances {
		ids = append(ids, instance.ID)
	}
	return ids
}

// Confirm implements [cloud.Cloud]. EC2 may deny a young instance, and drops an
// ended one after about an hour.
func (a *Account) Confirm(ctx context.Context, unlisted []cloud.Instance) (settled []cloud.Instance, err error) {
	for batch := range slices.Chunk(unlisted, maxFilterValues) {
		found, err := a.describe(ctx, filter("instance-id", idsOf(batch)...))
		if err != nil {
			return nil, err
		}
		for _, instance := range batch {
			young := time.Since(instance.Launched) <= cloud.ListingLag
			instance.Phase = cloud.Gone
			at := slices.IndexFunc(found, func(f cloud.Instance) bool { return f.ID == instance.ID })
			if at >= 0 {
				instance.Phase, instance.Reclaimed = found[at].Phase, found[at].Reclaimed
			}
			saidGone := at >= 0 && instance.Phase == cloud.Gone
			if saidGone || !young && (instance.Phase == cloud.Gone || instance.Phase == cloud.Disowned) {
				settled = append(settled, instance)
			}
		}
	}
	return settled, nil
}

// Terminate implements [cloud.Cloud]. One bad id fails a whole call, so after a
// rejection each instance is tried by itself.
func (a *Account) Terminate(ctx context.Context, instances []cloud.Instance) error {
	var errs []error
	for batch := range slices.Chunk(instances, maxInstanceIDs) {
		_, err := a.api.TerminateInstances(ctx, &sdk.TerminateInstancesInput{InstanceIds: idsOf(batch)})
		switch {
		case len(batch) > 1 && cloud.ClassOf(classify(err)) == cloud.Rejected:
			for i := range batch {
				errs = append(errs, a.Terminate(ctx, batch[i:i+1]))
			}
		case codeOf(err) != "InvalidInstanceID.NotFound":
			errs = append(errs, classify(err))
		}
	}
	return cmp.Or(errs...)
}

var classes = map[string]cloud.RefusalClass{
	"InsufficientInstanceCapacity": cloud.Shortage, "Unsupported": cloud.Shortage, "SpotMaxPriceTooLow": cloud.Shortage,
	"InsufficientFreeAddressesInSubnet": cloud.Shortage, "UnfulfillableCapacity": cloud.Shortage,
	"VcpuLimitExceeded": cloud.Quota, "InstanceLimitExceeded": cloud.Quota, "MaxSpotInstanceCountExceeded": cloud.Quota,
	"RequestLimitExceeded": cloud.Throttled,
}

func codeOf(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}

// classify makes a [*cloud.Refusal] of an error after which nothing was done.
func classify(err error) error {
	apiErr, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return err
	}
	code := apiErr.ErrorCode()
	text := fmt.Sprintf("%s: %.300s", code, apiErr.ErrorMessage())
	reply, _ := errors.AsType[*awshttp.ResponseError](err)
	switch {
	case classes[code] != "":
		return &cloud.Refusal{Class: classes[code], Text: text}
	case strings.HasPrefix(code, "Idempotent"): // An earlier call with this token did launch.
	case reply != nil && reply.HTTPStatusCode()/100 == 4:
		return &cloud.Refusal{Class: cloud.Rejected, Text: text}
	}
	return errors.New(text)
}
