// Package cloudtest is the contract of [cloud.Account] as a test suite, which
// every cloud runs:
//
//	var _ = check.Suite(&cloudtest.Suite{With: withSite})
package cloudtest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

// Fault is a way in which a launch goes wrong. A Site puts it in its cloud's words.
type Fault string

// The faults.
const (
	NoCapacity    Fault = "no capacity"
	OverQuota     Fault = "over quota"
	TooManyCalls  Fault = "too many calls"
	Forbidden     Fault = "forbidden"
	InternalError Fault = "internal error"
	RoomForOne    Fault = "room for one"
	// LostReply is a launch that works, and whose connection then breaks.
	LostReply Fault = "lost reply"
)

// Site is a cloud, and the hands of others who use it.
type Site struct {
	// Open returns the account that has the settings' Name.
	Open func(*cloud.Settings) cloud.Account
	// Market and Image can be launched, and MissingImage cannot.
	Market              cloud.Market
	Image, MissingImage string
	// Spoil makes the next launch go wrong.
	Spoil func(Fault)
	// Stop stops an instance without ending it, and Untag removes its tags.
	Stop, Untag func(cloud.Instance)
	// UserData returns the script that an instance was given.
	UserData func(cloud.Instance) string
}

// Suite is the contract.
type Suite struct {
	// With calls body with a Site. The tests may share one.
	With func(c *check.C, body func(Site))
}

var ctx = context.Background()

// cluster is an account under a name that no test has used.
type cluster struct {
	cloud.Account
	c        *check.C
	site     Site
	settings *cloud.Settings
}

func newCluster(c *check.C, site Site) cluster {
	settings := cloud.DefaultSettings()
	settings.Name, settings.PollInterval = "c"+uuid.NewString()[:8], 10*time.Millisecond
	return cluster{site.Open(settings), c, site, settings}
}

func (s *Suite) with(c *check.C, body func(cluster)) {
	s.With(c, func(site Site) { body(newCluster(c, site)) })
}

func (k cluster) request(count int) cloud.Request {
	return cloud.Request{
		Marks: cloud.Marks{Pool: "main", Token: uuid.NewString(), Price: cloud.PriceOf(0.25)}, Market: k.site.Market, Count: count,
		Machine:  cloud.Machine{Image: k.site.Image, Disk: 20 << 30, Tags: map[string]string{"owner": "lab"}},
		UserData: "#!/bin/sh\necho 'é & <b>' \"$1\"+\n",
	}
}

func (k cluster) living() []cloud.Instance {
	instances, err := cloud.Living(ctx, k)
	k.c.Assert(err, check.IsNil)
	return instances
}

// launch starts all that a request asks for, and returns those instances.
func (k cluster) launch(r cloud.Request) []cloud.Instance {
	started, err := k.Launch(ctx, r)
	k.c.Assert(err, check.IsNil)
	k.c.Assert(started, check.Equals, r.Count)
	instances := slices.DeleteFunc(k.living(), func(i cloud.Instance) bool { return i.Marks.Token != r.Marks.Token })
	k.c.Assert(instances, check.HasLen, r.Count)
	return instances
}

func (k cluster) groups() []string {
	groups, err := k.Groups(ctx)
	k.c.Assert(err, check.IsNil)
	return groups
}

func (s *Suite) TestTheListTellsAllThatARestartNeeds(c *check.C) {
	s.with(c, func(k cluster) {
		ids := map[string]bool{}
		for _, spot := range []bool{false, true} {
			r := k.request(3)
			r.Market.Spot, r.Machine.PublicAddress = spot, spot
			for _, i := range k.launch(r) {
				ids[i.ID] = true
				c.Check(i.Marks, check.Equals, r.Marks)
				c.Check(i.Market, check.Equals, r.Market)
				c.Check(i.Phase, check.Equals, cloud.Alive)
				c.Check(i.Name, check.Matches, `[^.]+`)
				c.Check(i.Address, check.Matches, `[\d.]+`)
				c.Check(time.Since(i.Launched).Abs() < time.Hour, check.Equals, true)
				c.Check(k.site.UserData(i), check.Equals, r.UserData)
				if spot {
					c.Check(i.PublicAddress, check.Matches, `[\d.]+`)
				}
			}
		}
		c.Check(ids, check.HasLen, 6)
	})
}

func (s *Suite) TestALaunchWhoseReplyIsLostCanBeRepeated(c *check.C) {
	s.with(c, func(k cluster) {
		r := k.request(2)
		k.site.Spoil(LostReply)
		_, err := k.Launch(ctx, r)
		c.Check(err, check.NotNil)
		c.Check(cloud.ClassOf(err), check.Equals, cloud.RefusalClass(""))
		k.launch(r)

		// Fresh join details make a different request. It may fail, but it must not
		// pass for proof that nothing was started.
		r.UserData += "# again\n"
		_, err = k.Launch(ctx, r)
		c.Check(cloud.ClassOf(err), check.Equals, cloud.RefusalClass(""))
		c.Check(k.living(), check.HasLen, 2)
	})
}

func (s *Suite) TestARefusalSaysWhatMayHelp(c *check.C) {
	s.with(c, func(k cluster) {
		for fault, want := range map[Fault]cloud.RefusalClass{
			NoCapacity: cloud.Shortage, OverQuota: cloud.Quota, TooManyCalls: cloud.Throttled, Forbidden: cloud.Rejected, InternalError: "",
		} {
			k.site.Spoil(fault)
			_, err := k.Launch(ctx, k.request(1))
			c.Check(err, check.NotNil, check.Commentf("%s", fault))
			c.Check(cloud.ClassOf(err), check.Equals, want, check.Commentf("%s: %v", fault, err))
		}
		huge := k.request(1)
		huge.UserData = strings.Repeat("#", 300<<10)
		_, err := k.Launch(ctx, huge)
		c.Check(cloud.ClassOf(err), check.Equals, cloud.Rejected)
		c.Check(k.living(), check.HasLen, 0)
	})
}

func (s *Suite) TestALaunchTakesWhatThereIs(c *check.C) {
	s.with(c, func(k cluster) {
		k.site.Spoil(RoomForOne)
		started, err := k.Launch(ctx, k.request(3))
		c.Check(err, check.IsNil)
		c.Check(started, check.Equals, 1)
		c.Check(k.living(), check.HasLen, 1)
	})
}

func (s *Suite) TestTerminateEndsWhatItNames(c *check.C) {
	s.with(c, func(k cluster) {
		instances := k.launch(k.request(3))
		k.site.Stop(instances[1])
		c.Check(k.living()[1].Phase, check.Equals, cloud.Stopped)
		forgotten := cloud.Instance{ID: "i-0123456789abcdef0", Market: k.site.Market}
		for range 2 {
			c.Check(k.Terminate(ctx, []cloud.Instance{forgotten, instances[0], instances[1]}), check.IsNil)
		}
		c.Check(k.Terminate(ctx, nil), check.IsNil)
		c.Check(k.living(), check.DeepEquals, instances[2:])
	})
}

func (s *Suite) TestConfirmNamesOnlyWhatIsSurelyNotOurs(c *check.C) {
	s.with(c, func(k cluster) {
		instances := k.launch(k.request(3))
		gone, untagged := instances[0], instances[1]
		c.Assert(k.Terminate(ctx, []cloud.Instance{gone}), check.IsNil)
		k.site.Untag(untagged)
		c.Check(k.living(), check.DeepEquals, instances[2:])

		for i := range instances {
			instances[i].Launched = instances[i].Launched.Add(-2 * cloud.ListingLag)
		}
		settled, err := k.Confirm(ctx, instances)
		c.Check(err, check.IsNil)
		phases := map[string]cloud.Phase{}
		for _, i := range settled {
			phases[i.ID] = i.Phase
		}
		c.Check(phases, check.DeepEquals, map[string]cloud.Phase{gone.ID: cloud.Gone, untagged.ID: cloud.Disowned})
	})
}

func (s *Suite) TestADryRunStartsNothing(c *check.C) {
	s.with(c, func(k cluster) {
		r := k.request(1)
		c.Check(k.DryRun(ctx, r), check.IsNil)
		r.Machine.Image = k.site.MissingImage
		c.Check(k.DryRun(ctx, r), check.NotNil)
		c.Check(k.living(), check.HasLen, 0)
	})
}

func (s *Suite) TestDestroyTouchesOnlyItsOwnCluster(c *check.C) {
	s.With(c, func(site Site) {
		ours, theirs := newCluster(c, site), newCluster(c, site)
		for _, k := range []cluster{ours, theirs} {
			k.settings.Leader = &cloud.Leader{Type: site.Market.Type, Zone: site.Market.Zone, SSHFrom: []string{"192.0.2.0/24"}, Machine: cloud.Machine{Image: site.Image}}
			c.Check(k.MakeGroup(ctx, site.Market.Zone, k.settings.Leader.SSHFrom), check.IsNil) // As a launch that failed leaves it.
			site.Spoil(LostReply)
			leader, err := cloud.LaunchLeader(ctx, k, k.settings)
			c.Assert(err, check.IsNil)
			c.Check(leader.Marks.Pool, check.Equals, cloud.LeaderPool)
			_, err = cloud.LaunchLeader(ctx, k, k.settings)
			c.Check(err, check.ErrorMatches, fmt.Sprintf(".*cluster %s exists.*", k.settings.Name))
		}
		keepsake := ours.launch(ours.request(2))[0]
		shown, theirGroups := ours.living(), theirs.groups()
		c.Check(shown, check.HasLen, 3)
		c.Check(theirGroups, check.Not(check.HasLen), 0)

		site.Untag(keepsake) // While the operator is being asked.
		c.Check(cloud.Destroy(ctx, ours, ours.settings, shown), check.IsNil)
		c.Check(ours.living(), check.HasLen, 0)
		c.Check(ours.groups(), check.HasLen, 0)
		c.Check(theirs.living(), check.HasLen, 1)
		c.Check(theirs.groups(), check.DeepEquals, theirGroups)
		keepsake.Launched = time.Time{}
		settled, _ := ours.Confirm(ctx, []cloud.Instance{keepsake})
		c.Assert(settled, check.HasLen, 1)
		c.Check(settled[0].Phase, check.Equals, cloud.Disowned)
	})
}
