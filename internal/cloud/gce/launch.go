package gce

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

const (
	maxUserData = 256 << 10
	maxBulk     = 5000
)

type bulkInsert struct {
	Count      int                 `json:"count,string"`
	MinCount   int                 `json:"minCount,string"`
	Names      map[string]struct{} `json:"perInstanceProperties"`
	Properties properties          `json:"instanceProperties"`
}

type properties struct {
	MachineType string             `json:"machineType"`
	Labels      map[string]string  `json:"labels"`
	Tags        items[string]      `json:"tags"`
	Metadata    items[entry]       `json:"metadata"`
	Disks       []disk             `json:"disks"`
	Interfaces  []networkInterface `json:"networkInterfaces"`
	Scheduling  scheduling         `json:"scheduling"`
	Accounts    []serviceAccount   `json:"serviceAccounts,omitempty"`
}

type items[T any] struct {
	Items []T `json:"items"`
}

type entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type disk struct {
	Boot       bool       `json:"boot"`
	AutoDelete bool       `json:"autoDelete"`
	Source     diskSource `json:"initializeParams"`
}

type diskSource struct {
	Image  string            `json:"sourceImage"`
	SizeGB int64             `json:"diskSizeGb,string,omitempty"`
	Labels map[string]string `json:"labels"`
}

type networkInterface struct {
	Network    string         `json:"network,omitempty"`
	Subnetwork string         `json:"subnetwork,omitempty"`
	Address    string         `json:"networkIP,omitempty"`
	Access     []accessConfig `json:"accessConfigs,omitempty"`
}

type accessConfig struct {
	Type    string `json:"type"`
	Address string `json:"natIP,omitempty"`
}

type scheduling struct {
	Model         string `json:"provisioningModel,omitempty"`
	OnReclaim     string `json:"instanceTerminationAction,omitempty"`
	OnMaintenance string `json:"onHostMaintenance,omitempty"`
	Restart       bool   `json:"automaticRestart"`
}

type serviceAccount struct {
	Email  string   `json:"email"`
	Scopes []string `json:"scopes"`
}

// networkTag is what firewall rules know the cluster's members by.
func (a *Account) networkTag() string { return cloud.TagPrefix + a.cluster }

func (a *Account) network() string {
	name := cmp.Or(a.keys.Network, "default")
	if strings.Contains(name, "/") {
		return name
	}
	return a.project + "/global/networks/" + name
}

var labelPattern = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}=[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)

func (a *Account) bulkInsertOf(r cloud.Request) (bulkInsert, error) {
	m, labels := r.Machine, r.Tags(a.cluster)
	for name, value := range labels {
		if !labelPattern.MatchString(name + "=" + value) {
			return bulkInsert{}, fmt.Errorf("the tag %s=%s is no GCE label; use small letters, digits, - and _", name, value)
		}
	}
	if len(r.UserData) > maxUserData {
		return bulkInsert{}, fmt.Errorf("the user data has %d bytes, and GCE takes %d", len(r.UserData), maxUserData)
	}
	p := properties{
		MachineType: r.Market.Type, Labels: labels,
		Tags:       items[string]{append([]string{a.networkTag()}, m.SecurityGroups...)},
		Metadata:   items[entry]{[]entry{{"startup-script", r.UserData}}},
		Disks:      []disk{{Boot: true, AutoDelete: true, Source: diskSource{m.Image, (m.Disk + units.GiB - 1) / units.GiB, labels}}},
		Interfaces: []networkInterface{{Network: a.network(), Subnetwork: a.keys.Subnetwork}},
		Scheduling: scheduling{Restart: r.Marks.Pool == cloud.LeaderPool},
	}
	if r.Market.Spot {
		p.Scheduling.Model, p.Scheduling.OnReclaim = "SPOT", "DELETE"
	}
	if r.Market.Spot || r.HasGPUs { // Neither can be moved while it runs.
		p.Scheduling.OnMaintenance = "TERMINATE"
	}
	if m.PublicAddress {
		p.Interfaces[0].Access = []accessConfig{{Type: "ONE_TO_ONE_NAT"}}
	}
	if m.SSHKey != "" {
		p.Metadata.Items = append(p.Metadata.Items, entry{"ssh-keys", m.SSHKey})
	}
	if m.Identity != "" {
		p.Accounts = []serviceAccount{{m.Identity, []string{"https://www.googleapis.com/auth/cloud-platform"}}}
	}
	body := bulkInsert{Count: min(r.Count, maxBulk), MinCount: 1, Names: map[string]struct{}{}, Properties: p}
	for i := range body.Count {
		body.Names[fmt.Sprintf("%s-%s-%.12s-%d", a.cluster, r.Marks.Pool, strings.ReplaceAll(r.Marks.Token, "-", ""), i+1)] = struct{}{}
	}
	return body, nil
}

// Launch implements [cloud.Cloud].
func (a *Account) Launch(ctx context.Context, r cloud.Request) (int, error) {
	body, err := a.bulkInsertOf(r)
	if err != nil {
		return 0, cloud.NothingDone(err)
	}
	op, err := a.change(ctx, http.MethodPost, "zones/"+r.Market.Zone, "instances/bulkInsert?requestId="+r.Marks.Token, body)
	started := 0
	for _, location := range op.Bulk.Locations {
		started += location.Created - location.Deleted
	}
	switch {
	case op.Status == "DONE" && started > 0:
		return started, nil
	case err != nil:
		return 0, err
	}
	return body.Count, nil
}

// DryRun implements [cloud.Account]. GCE has no dry run, so this only looks up
// the type and the image.
func (a *Account) DryRun(ctx context.Context, r cloud.Request) error {
	if _, err := a.bulkInsertOf(r); err != nil {
		return err
	}
	image := r.Machine.Image
	if _, path, isURL := strings.Cut(image, "/compute/v1/"); isURL {
		image = path
	} else if strings.HasPrefix(image, "global/") {
		image = a.project + "/" + image
	}
	if !strings.HasPrefix(image, "projects/") {
		return fmt.Errorf("the image %q is no path; write projects/PROJECT/global/images/NAME", image)
	}
	for _, path := range []string{a.project + "/zones/" + r.Market.Zone + "/machineTypes/" + r.Market.Type, image} {
		if err := a.call(ctx, http.MethodGet, path, nil, &struct{}{}); err != nil {
			return classify(err)
		}
	}
	return nil
}
