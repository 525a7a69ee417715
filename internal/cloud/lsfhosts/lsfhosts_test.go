package lsfhosts

import (
	"context"
	"fmt"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/cloud"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

var (
	ctx      = context.Background()
	instance = cloud.Instance{ID: "i-1", Name: "other", Address: "10.0.0.7"}
	both     = []cloud.Instance{instance, {ID: "i-2"}}
)

func open(lsf *fakelsf.Cluster, user string, keys cloud.LSF) (*Cluster, error) {
	settings := cloud.DefaultSettings()
	settings.LSF = &keys
	return New(settings, func(ctx context.Context, argv []string) (string, string, error) {
		switch argv[0] {
		case "add":
			return "", "", lsf.AddHost(fakelsf.Host{Name: argv[1], CPUs: 2})
		case "drop":
			return "", "", lsf.RemoveHost(argv[1])
		}
		r := lsf.Run(ctx, fakelsf.Command{User: user, Args: argv})
		if r.Exit != 0 {
			return r.Stdout, r.Stderr, fmt.Errorf("exit status %d", r.Exit)
		}
		return r.Stdout, r.Stderr, nil
	})
}

func (*Suite) TestANodesLife(c *check.C) {
	for _, dialect := range []fakelsf.Dialect{fakelsf.IBM, fakelsf.Volclava} {
		lsf := fakelsf.New(fakelsf.Options{Dialect: dialect, Admins: []string{"admin"}, Hosts: []fakelsf.Host{{Name: "head"}}})
		defer lsf.Close()
		keys := cloud.LSF{HostName: "n-{{dashes .Address}}", Join: []string{"add", "{{.Host}}"}, Leave: []string{"drop", "{{.Host}}"}}
		cluster, err := open(lsf, "admin", keys)
		c.Assert(err, check.IsNil)
		const name = "n-10-0-0-7"
		shows := func(want ...cloud.Host) {
			hosts, err := cluster.Hosts(ctx, both)
			c.Assert(err, check.IsNil)
			c.Assert(hosts, check.HasLen, len(want))
			for _, host := range want {
				c.Check(hosts["i-1"], check.Equals, host)
			}
		}
		shows()
		c.Check(cluster.Join(ctx, instance), check.IsNil)
		shows(cloud.Host{Name: name, Ready: true})
		c.Check(cluster.Close(ctx, []string{name}), check.IsNil)
		shows(cloud.Host{Name: name, Ready: true, Closed: true})
		c.Check(cluster.Open(ctx, []string{name}), check.IsNil)

		for _, cpus := range []string{"2", "1"} {
			c.Check(lsf.Run(ctx, fakelsf.Command{User: "stranger", Args: []string{"bsub", "-n", cpus, "sleep", "9"}}).Exit, check.Equals, 0)
		}
		shows(cloud.Host{Name: name, Ready: true, Jobs: 2})
		c.Check(lsf.SetHost(name, fakelsf.HostDown), check.IsNil)
		shows(cloud.Host{Name: name, Jobs: 2})

		user, _ := open(lsf, "user", keys)
		c.Check(user.Remove(ctx, instance, name), check.ErrorMatches, `badmin said "User permission denied".*`)
		c.Check(cluster.Remove(ctx, instance, name), check.IsNil)
		shows()
		c.Check(lsf.Jobs()[0].Status.Finished(), check.Equals, true)
		c.Check(lsf.Jobs()[1].Status.Finished(), check.Equals, false)
	}
}

func (*Suite) TestDoubtIsAnError(c *check.C) {
	const top, row = "HOST_NAME STATUS JL/U MAX NJOBS RUN SSUSP USUSP RSV\n", " ok - 4 0 0 0 0 0\n"
	for listing, want := range map[string]string{
		"":                                      "bhosts listed no host .*",
		top:                                     "bhosts listed no host .*",
		"HOST STATUS\nother ok\n":               "bhosts listed no host .*",
		top + "head" + row + "other ok -":       "cannot read this line .*",
		top + "other ok - 4 - 0 0 0 0\n":        "cannot read NJOBS .*",
		top + "other.a" + row + "other.b" + row: "both other.a and other.b could be i-1; .*",
		"Welcome\n" + top + "OTHER.example.org" + row: "",
	} {
		settings := cloud.DefaultSettings()
		settings.LSF = &cloud.LSF{}
		cluster, _ := New(settings, func(context.Context, []string) (string, string, error) { return listing, "", nil })
		hosts, err := cluster.Hosts(ctx, both)
		if want == "" {
			c.Check(hosts, check.DeepEquals, map[string]cloud.Host{"i-1": {Name: "OTHER.example.org", Ready: true}})
		} else {
			c.Check(err, check.ErrorMatches, want)
		}
	}
}

func (*Suite) TestBadTemplates(c *check.C) {
	_, err := open(nil, "", cloud.LSF{Join: []string{"add", "{{.Hots}}"}})
	c.Check(err, check.ErrorMatches, `LSF.Join: .*Hots.*; use .*`)
	_, err = open(nil, "", cloud.LSF{HostName: "head"})
	c.Check(err, check.ErrorMatches, `LSF.HostName: gives every node the same name; .*`)
}
