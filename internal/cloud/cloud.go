// Package cloud grows a cluster with a cloud's instances while work waits, and
// shrinks it when they are idle. Each pass looks at both, makes one pure
// decision, and carries it out. It knows no particular [Cloud] or [Cluster].
//
// It promises that no instance is leaked, launched twice or terminated under a
// job, that no cap is passed, and that nothing without our tags is touched.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
)

// ListingLag is how long a cloud may take to list a new instance and its address.
const ListingLag = 5 * time.Minute

// Cloud is one cluster's part of a cloud account. Its methods see and touch only
// what bears that cluster's tag.
type Cloud interface {
	// List returns all our instances or an error, never a part. It may lack
	// those younger than ListingLag, and may hold some that are gone.
	List(ctx context.Context) ([]Instance, error)
	// Confirm returns those of the instances that surely are Gone or Disowned.
	Confirm(ctx context.Context, unlisted []Instance) ([]Instance, error)
	// Launch starts from one to r.Count instances, and returns how many. With a
	// token used before it starts none. Any error but a [*Refusal] leaves the
	// outcome unknown.
	Launch(ctx context.Context, r Request) (int, error)
	// Terminate ends instances, with their disks. To repeat it is no error.
	Terminate(ctx context.Context, instances []Instance) error
}

// Account is a Cloud with what the commands need besides the scaler's calls.
type Account interface {
	Cloud
	// DryRun says why the request would be refused, if so. It starts nothing.
	DryRun(ctx context.Context, r Request) error
	// MakeGroup makes the cluster's security group, in which its members reach
	// each other and the given address ranges reach SSH. To repeat it is no error.
	MakeGroup(ctx context.Context, zone string, sshFrom []string) error
	// Groups names the security groups or firewall rules that MakeGroup made.
	Groups(ctx context.Context) ([]string, error)
	// DeleteGroups deletes them. It may fail while an instance is in one.
	DeleteGroups(ctx context.Context) error
}

// Cluster is the scheduler whose hosts the instances become.
type Cluster interface {
	// Hosts returns the host of each instance that has one, by instance id, as
	// things stand after the call began. Any doubt must be an error.
	Hosts(ctx context.Context, instances []Instance) (map[string]Host, error)
	// Join does the cluster's part, if it has one, in admitting a new instance.
	Join(ctx context.Context, instance Instance) error
	// Close stops new jobs from starting on the hosts, and Open undoes that.
	Close(ctx context.Context, hosts []string) error
	Open(ctx context.Context, hosts []string) error
	// Remove ends the jobs of a host whose instance is gone, and drops the host
	// or, if it cannot, leaves it closed.
	Remove(ctx context.Context, instance Instance, host string) error
}

// Dispatcher knows what work waits.
type Dispatcher interface {
	Demand(ctx context.Context) (capacity.Demand, error)
	Report(ctx context.Context, supply capacity.Supply) error
}

// Host is what the cluster says of one host.
type Host struct {
	Name          string
	Ready, Closed bool
	// Jobs is above zero if anyone has a job there.
	Jobs int
}

// Phase is where an instance is in its life.
type Phase string

// An instance counts against the caps until it is Gone.
const (
	Alive    Phase = "alive"    // Starting or running.
	Stopping Phase = "stopping" // On its way to Stopped or Gone.
	Stopped  Phase = "stopped"  // Nothing runs, but it exists and its disk costs.
	Gone     Phase = "gone"
	// Disowned is an instance whose tag was removed. It is no longer ours.
	Disowned Phase = "disowned"
)

// Market is where and how an instance is bought. Each runs short by itself.
type Market struct {
	Type string `json:"type"`
	// Zone is a zone or, on EC2, a subnet.
	Zone string `json:"zone"`
	Spot bool   `json:"spot"`
}

func (m Market) String() string {
	if m.Spot {
		return fmt.Sprintf("%s (spot) in %s", m.Type, m.Zone)
	}
	return fmt.Sprintf("%s in %s", m.Type, m.Zone)
}

// Instance is one of our machines in the cloud.
type Instance struct {
	// ID is never used again. A name or an address may be, at once.
	ID string `json:"id"`
	// Name is its short host name. It and Address may be empty for a while.
	Name          string    `json:"name"`
	Address       string    `json:"address"`
	PublicAddress string    `json:"public_address,omitempty"`
	Market        Market    `json:"market"`
	Marks         Marks     `json:"marks"`
	Launched      time.Time `json:"launched"`
	Phase         Phase     `json:"phase"`
	// Reclaimed is set if the cloud took a spot instance back.
	Reclaimed bool `json:"reclaimed,omitempty"`
}

// Marks is what an instance's tags say. They are set by the launch itself.
type Marks struct {
	// Pool is LeaderPool for a cluster's leader, which the scaler leaves alone.
	Pool  string `json:"pool"`
	Token string `json:"token"`
	Price Price  `json:"price_millionths"`
}

// LeaderPool is the pool of a leader. No pool in the settings may have its name.
const LeaderPool = "leader"

// The names of our tags. Both they and their values suit every cloud.
const (
	TagPrefix  = "cloud-nodes-"
	ClusterTag = TagPrefix + "cluster"
	poolTag    = TagPrefix + "pool"
	tokenTag   = TagPrefix + "token"
	priceTag   = TagPrefix + "price"
)

// MarksOf reads an instance's tags.
func MarksOf(tags map[string]string) Marks {
	price, _ := strconv.ParseInt(tags[priceTag], 10, 64) // A spoilt tag is no reason to lose sight of it.
	return Marks{Pool: tags[poolTag], Token: tags[tokenTag], Price: Price(max(price, 0))}
}

// Request asks for instances that are all alike.
type Request struct {
	Marks   Marks
	Market  Market
	Count   int
	Machine Machine
	HasGPUs bool
	// UserData is the start-up script. It may hold secrets.
	UserData string

	joinDetails string
}

// Tags returns the site's tags and ours, for the named cluster.
func (r Request) Tags(cluster string) map[string]string {
	tags := map[string]string{
		ClusterTag: cluster, poolTag: r.Marks.Pool, tokenTag: r.Marks.Token,
		priceTag: strconv.FormatInt(int64(r.Marks.Price), 10),
	}
	for name, value := range r.Machine.Tags {
		tags[name] = value
	}
	return tags
}

// Price is an hour's cost in millionths of the account's currency. Whole numbers
// keep sums exact.
type Price int64

// PriceOf converts a price in the settings.
func PriceOf(amount float64) Price { return Price(math.Round(amount * 1e6)) }

// Amount undoes PriceOf.
func (p Price) Amount() float64 { return float64(p) / 1e6 }

func (p Price) String() string { return strconv.FormatFloat(p.Amount(), 'f', -1, 64) }

// RefusalClass says what may help after a refusal.
type RefusalClass string

// The classes of refusal.
const (
	Shortage  RefusalClass = "shortage"  // Another zone, type or market may do.
	Quota     RefusalClass = "quota"     // Another type or market may do.
	Throttled RefusalClass = "throttled" // Any call must wait a little.
	Rejected  RefusalClass = "rejected"  // The settings or the rights are wrong.
)

// Refusal is a call that surely did nothing.
type Refusal struct {
	Class RefusalClass
	// Text is the cloud's own words.
	Text string
}

func (r *Refusal) Error() string { return r.Text }

// ClassOf returns the class of a refusal, or "" for any other error.
func ClassOf(err error) RefusalClass {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Class
	}
	return ""
}

// NothingDone makes a refusal of any error that came before the call that acts.
func NothingDone(err error) error {
	if err == nil || ClassOf(err) != "" {
		return err
	}
	return &Refusal{Class: Rejected, Text: err.Error()}
}
