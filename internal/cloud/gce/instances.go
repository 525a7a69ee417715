package gce

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// callsAtOnce bounds the calls that take one instance each.
const callsAtOnce = 16

type instance struct {
	Name        string             `json:"name"`
	Zone        string             `json:"zone"`
	MachineType string             `json:"machineType"`
	Status      string             `json:"status"`
	Created     time.Time          `json:"creationTimestamp"`
	Labels      map[string]string  `json:"labels"`
	Scheduling  scheduling         `json:"scheduling"`
	Interfaces  []networkInterface `json:"networkInterfaces"`
}

// GCE's word for stopped is TERMINATED. A suspended instance's jobs are not dead.
var phases = map[string]cloud.Phase{
	"PENDING_STOP": cloud.Stopping, "STOPPING": cloud.Stopping, "DEPROVISIONING": cloud.Stopping,
	"STOPPED": cloud.Stopped, "TERMINATED": cloud.Stopped,
}

func (in instance) convert() cloud.Instance {
	out := cloud.Instance{
		ID: in.Name, Name: in.Name, Marks: cloud.MarksOf(in.Labels), Launched: in.Created, Phase: cmp.Or(phases[in.Status], cloud.Alive),
		Market: cloud.Market{Type: path.Base(in.MachineType), Zone: path.Base(in.Zone), Spot: in.Scheduling.Model == "SPOT"},
	}
	if len(in.Interfaces) > 0 {
		out.Address = in.Interfaces[0].Address
		for _, access := range in.Interfaces[0].Access {
			out.PublicAddress = access.Address
		}
	}
	return out
}

// List implements [cloud.Cloud]. It looks in all zones, so that one which has
// left the settings hides nothing.
func (a *Account) List(ctx context.Context) (all []cloud.Instance, err error) {
	query := url.Values{"filter": {fmt.Sprintf("labels.%s = %q", cloud.ClusterTag, a.cluster)}}
	for {
		var page struct {
			Items map[string]struct {
				Instances []instance `json:"instances"`
			} `json:"items"`
			Unreachable []string `json:"unreachables"`
			Next        string   `json:"nextPageToken"`
		}
		if err := a.call(ctx, http.MethodGet, a.project+"/aggregated/instances?"+query.Encode(), nil, &page); err != nil {
			return nil, classify(err)
		}
		if len(page.Unreachable) > 0 {
			return nil, fmt.Errorf("GCE cannot reach %s", page.Unreachable[0])
		}
		for _, zone := range page.Items {
			for _, in := range zone.Instances {
				if in.Labels[cloud.ClusterTag] == a.cluster {
					all = append(all, in.convert())
				}
			}
		}
		if page.Next == "" {
			slices.SortFunc(all, func(x, y cloud.Instance) int { return cmp.Compare(x.ID, y.ID) })
			return all, nil
		}
		query.Set("pageToken", page.Next)
	}
}

// each calls do with the path of every instance, and returns the first error.
func (a *Account) each(instances []cloud.Instance, do func(i cloud.Instance, path string) error) error {
	var group errgroup.Group
	group.SetLimit(callsAtOnce)
	for _, i := range instances {
		group.Go(func() error { return classify(do(i, a.project+"/zones/"+i.Market.Zone+"/instances/"+i.ID)) })
	}
	return group.Wait()
}

// Confirm implements [cloud.Cloud]. A node that shuts itself down only stops, so
// a spot node that has vanished is taken as reclaimed.
func (a *Account) Confirm(ctx context.Context, unlisted []cloud.Instance) (settled []cloud.Instance, err error) {
	var mu sync.Mutex
	err = a.each(unlisted, func(i cloud.Instance, path string) error {
		var found instance
		switch err := a.call(ctx, http.MethodGet, path, nil, &found); {
		case hasStatus(err, http.StatusNotFound):
			i.Phase, i.Reclaimed = cloud.Gone, i.Market.Spot && i.Phase != cloud.Stopped
		case err != nil || found.Labels[cloud.ClusterTag] == a.cluster:
			return err
		default:
			i.Phase = cloud.Disowned
		}
		mu.Lock()
		defer mu.Unlock()
		settled = append(settled, i)
		return nil
	})
	return settled, err
}

// Terminate implements [cloud.Cloud]. It does not wait: later lists tell the rest.
func (a *Account) Terminate(ctx context.Context, instances []cloud.Instance) error {
	return a.each(instances, func(_ cloud.Instance, path string) error {
		var op operation
		if err := a.call(ctx, http.MethodDelete, path, nil, &op); err != nil && !hasStatus(err, http.StatusNotFound) {
			return err
		}
		return op.failure()
	})
}
