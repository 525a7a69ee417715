package probes

import (
	"context"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	report "github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

type ArvadosSuite struct{}

var _ = check.Suite(&ArvadosSuite{})

func clusterWith(c *check.C, services string) *config.Config {
	cfg, err := config.Parse("config.yml", []byte("Clusters: {zzzzz: {SystemRootToken: "+arvadostest.RootToken+
		", Services: {Controller: {ExternalURL: 'https://api.example.org'}, "+services+"}}}"))
	c.Assert(err, check.IsNil)
	return cfg
}

func summary(f report.Finding) string { return string(f.Level) + ": " + f.Text + " => " + f.Fix }

func (*ArvadosSuite) TestA401ThatPassesIsNoFailure(c *check.C) {
	for confused, want := range map[time.Duration]string{
		0:               `ok: .*as its root token => `,
		8 * time.Second: `ok: .*after refusing it at first.*`,
		time.Hour:       `failure: .*401 Unauthorized.* => Check that SystemRootToken .*database has only just restarted.`,
	} {
		testkit.InBubble(rootT, func(ctx context.Context) {
			cfg, server := clusterWith(c, ""), arvadostest.New(arvadostest.Options{})
			upstream, err := arvados.New(arvados.Options{Cluster: cfg.Cluster, Transport: server})
			c.Assert(err, check.IsNil)
			server.RestartDatabase(0, confused)
			c.Check(summary(tryAPI(ctx, cfg, upstream, 10*time.Second)), check.Matches, want)
		})
	}
}

func (*ArvadosSuite) TestEveryDispatcherMustBeListedForWorkbench(c *check.C) {
	const two = "DispatchLSF: {InternalURLs: {'http://a:9009': {}, 'http://b:9009/': {}}}, "
	for _, tc := range []struct{ cloud, listen, want string }{
		{"", "", `warning: .* add "http://a:9009": \{\}, "http://b:9009": \{\} to Services.DispatchCloud.*`},
		{"'http://a:9009/': {}", "", `warning: .* add "http://b:9009": \{\} to .*`},
		{"'http://a:9009': {}, 'http://b:9009': null", "", `warning: .* add "http://b:9009": \{\} to .*`},
		{"'http://a:9009/': {}, 'http://b:9009': {}", "", `ok: .*`},
		{"'http://submit:9100': {}", ":9100", `ok: .*`},
		{"'http://a:9009': {}", ":9100", `warning: .*:9100.*`},
	} {
		cfg := clusterWith(c, two+"DispatchCloud: {InternalURLs: {"+tc.cloud+"}}")
		cfg.Management.Listen = tc.listen
		endpoints, err := endpoint.All(cfg)
		c.Assert(err, check.IsNil)
		c.Check(summary(judgeWorkbench(cfg, endpoints)), check.Matches, tc.want)
	}
}
