package ec2

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const maxUserData = 16 << 10

func rejectf(format string, args ...any) error {
	return &cloud.Refusal{Class: cloud.Rejected, Text: fmt.Sprintf(format, args...)}
}

// Launch implements [cloud.Cloud].
func (a *Account) Launch(ctx context.Context, r cloud.Request) (int, error) {
	input, err := a.runInput(ctx, r)
	if err != nil && cloud.ClassOf(err) == "" { // A look-up got no answer, which may pass.
		err = &cloud.Refusal{Class: cloud.Throttled, Text: err.Error()}
	}
	if err != nil {
		return 0, err
	}
	out, err := a.api.RunInstances(ctx, input)
	if err != nil {
		return 0, classify(err)
	}
	return len(out.Instances), nil
}

// DryRun implements [cloud.Account].
func (a *Account) DryRun(ctx context.Context, r cloud.Request) error {
	input, err := a.runInput(ctx, r)
	if err != nil {
		return err
	}
	input.DryRun = aws.Bool(true)
	if _, err = a.api.RunInstances(ctx, input); codeOf(err) == "DryRunOperation" {
		return nil
	}
	return classify(err)
}

func isSubnet(zone string) bool { return strings.HasPrefix(zone, "subnet-") }

func (a *Account) runInput(ctx context.Context, r cloud.Request) (*sdk.RunInstancesInput, error) {
	if len(r.UserData) > maxUserData {
		return nil, rejectf("the user data has %d bytes, and EC2 takes %d", len(r.UserData), maxUserData)
	}
	disk, err := a.rootDisk(ctx, r.Machine)
	if err != nil {
		return nil, err
	}
	groups, err := a.Groups(ctx)
	if err != nil {
		return nil, err
	}
	tags := r.Tags(a.cluster)
	tags["Name"] = cmp.Or(tags["Name"], a.cluster+"-"+r.Marks.Pool)
	network := types.InstanceNetworkInterfaceSpecification{
		DeviceIndex: aws.Int32(0), DeleteOnTermination: aws.Bool(true),
		AssociatePublicIpAddress: &r.Machine.PublicAddress, Groups: append(groups, r.Machine.SecurityGroups...),
	}
	input := &sdk.RunInstancesInput{
		ClientToken: &r.Marks.Token, MinCount: aws.Int32(1), MaxCount: aws.Int32(int32(r.Count)),
		ImageId: &r.Machine.Image, InstanceType: types.InstanceType(r.Market.Type),
		UserData:            aws.String(base64.StdEncoding.EncodeToString([]byte(r.UserData))),
		BlockDeviceMappings: []types.BlockDeviceMapping{disk},
		TagSpecifications:   tagsFor(tags, types.ResourceTypeInstance, types.ResourceTypeVolume),
		MetadataOptions:     &types.InstanceMetadataOptionsRequest{HttpTokens: types.HttpTokensStateRequired},
	}
	if r.Marks.Pool != cloud.LeaderPool { // A leader that is shut down keeps its disk.
		input.InstanceInitiatedShutdownBehavior = types.ShutdownBehaviorTerminate
	}
	if isSubnet(r.Market.Zone) {
		network.SubnetId = &r.Market.Zone
	} else {
		input.Placement = &types.Placement{AvailabilityZone: &r.Market.Zone}
	}
	input.NetworkInterfaces = []types.InstanceNetworkInterfaceSpecification{network}
	if r.Market.Spot {
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot, SpotOptions: &types.SpotMarketOptions{
			MaxPrice: aws.String(r.Marks.Price.String()), SpotInstanceType: types.SpotInstanceTypeOneTime,
			InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
		}}
	}
	if r.Machine.SSHKey != "" {
		input.KeyName = &r.Machine.SSHKey
	}
	switch identity := r.Machine.Identity; {
	case strings.HasPrefix(identity, "arn:"):
		input.IamInstanceProfile = &types.IamInstanceProfileSpecification{Arn: &identity}
	case identity != "":
		input.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &identity}
	}
	return input, nil
}

// rootDisk asks the image for its root device, whose name differs between images.
// Its size is the image's, unless the settings give one.
func (a *Account) rootDisk(ctx context.Context, m cloud.Machine) (types.BlockDeviceMapping, error) {
	disk := types.BlockDeviceMapping{Ebs: &types.EbsBlockDevice{DeleteOnTermination: aws.Bool(true)}}
	images, err := a.api.DescribeImages(ctx, &sdk.DescribeImagesInput{ImageIds: []string{m.Image}})
	if err != nil {
		return disk, classify(err)
	}
	if len(images.Images) == 0 {
		return disk, rejectf("there is no image %s", m.Image)
	}
	disk.DeviceName = images.Images[0].RootDeviceName
	for _, own := range images.Images[0].BlockDeviceMappings {
		if own.Ebs != nil && aws.ToString(own.DeviceName) == aws.ToString(disk.DeviceName) {
			disk.Ebs.VolumeSize = own.Ebs.VolumeSize
		}
	}
	if m.Disk > 0 {
		disk.Ebs.VolumeSize = aws.Int32(int32((m.Disk + units.GiB - 1) / units.GiB))
	}
	return disk, nil
}

func tagsFor(tags map[string]string, kinds ...types.ResourceType) (specs []types.TagSpecification) {
	var list []types.Tag
	for _, name := range slices.Sorted(maps.Keys(tags)) { // A repeat must be the same request.
		list = append(list, types.Tag{Key: &name, Value: aws.String(tags[name])})
	}
	for _, kind := range kinds {
		specs = append(specs, types.TagSpecification{ResourceType: kind, Tags: list})
	}
	return specs
}

// Groups implements [cloud.Account].
func (a *Account) Groups(ctx context.Context) (ids []string, err error) {
	out, err := a.api.DescribeSecurityGroups(ctx, &sdk.DescribeSecurityGroupsInput{Filters: a.ours()})
	if err != nil {
		return nil, classify(err)
	}
	for _, group := range out.SecurityGroups {
		ids = append(ids, aws.ToString(group.GroupId))
	}
	return ids, nil
}

// MakeGroup implements [cloud.Account].
func (a *Account) MakeGroup(ctx context.Context, zone string, sshFrom []string) error {
	id, err := a.findOrCreateGroup(ctx, zone)
	if err != nil {
		return err
	}
	rules := []types.IpPermission{{IpProtocol: aws.String("-1"), UserIdGroupPairs: []types.UserIdGroupPair{{GroupId: &id}}}}
	for _, cidr := range sshFrom {
		rules = append(rules, types.IpPermission{IpProtocol: aws.String("tcp"), FromPort: aws.Int32(22), ToPort: aws.Int32(22), IpRanges: []types.IpRange{{CidrIp: &cidr}}})
	}
	for i := range rules { // One at a time, since a rule that exists would fail the others.
		_, err := a.api.AuthorizeSecurityGroupIngress(ctx, &sdk.AuthorizeSecurityGroupIngressInput{GroupId: &id, IpPermissions: rules[i : i+1]})
		if err != nil && codeOf(err) != "InvalidPermission.Duplicate" {
			return classify(err)
		}
	}
	return nil
}

func (a *Account) findOrCreateGroup(ctx context.Context, zone string) (string, error) {
	switch ids, err := a.Groups(ctx); {
	case err != nil:
		return "", err
	case len(ids) > 0:
		return ids[0], nil
	}
	input := &sdk.CreateSecurityGroupInput{
		GroupName: aws.String(cloud.TagPrefix + a.cluster), Description: aws.String("Members of cluster " + a.cluster),
		TagSpecifications: tagsFor(map[string]string{cloud.ClusterTag: a.cluster}, types.ResourceTypeSecurityGroup),
	}
	if isSubnet(zone) {
		out, err := a.api.DescribeSubnets(ctx, &sdk.DescribeSubnetsInput{SubnetIds: []string{zone}})
		if err != nil {
			return "", classify(err)
		}
		for _, subnet := range out.Subnets {
			input.VpcId = subnet.VpcId
		}
	}
	group, err := a.api.CreateSecurityGroup(ctx, input)
	if err != nil {
		return "", classify(err)
	}
	return aws.ToString(group.GroupId), nil
}

// DeleteGroups implements [cloud.Account].
func (a *Account) DeleteGroups(ctx context.Context) error {
	ids, err := a.Groups(ctx)
	for _, id := range ids {
		_, failure := a.api.DeleteSecurityGroup(ctx, &sdk.DeleteSecurityGroupInput{GroupId: &id})
		err = cmp.Or(err, classify(failure))
	}
	return err
}
