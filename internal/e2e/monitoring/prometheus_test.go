//go:build prometheus

package monitoring

import (
	"encoding/json"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"gopkg.in/check.v1"
)

func promtool(c *check.C, stdin string, args ...string) {
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	c.Check(err, check.IsNil, check.Commentf("promtool %s:\n%s", args, out))
}

func (s *Suite) TestPromtoolPassesTheLiveMetrics(c *check.C) {
	promtool(c, s.metrics, "check", "metrics")
}

func (s *Suite) TestPromtoolPassesTheRules(c *check.C) {
	promtool(c, "", "check", "rules", shipped+"alerts.yml")
	promtool(c, "", "test", "rules", shipped+"alerts_test.yml")
}

// startPrometheus scrapes the service with the configuration that is shipped.
func (s *Suite) startPrometheus(c *check.C) (address string, stop func()) {
	dir := c.MkDir()
	config := strings.Replace(read(c, shipped+"prometheus.yml"), "localhost:9009", strings.TrimPrefix(s.url, "http://"), 1)
	for name, text := range map[string]string{
		"prometheus.yml":     config + "global: {scrape_interval: 1s}\n",
		"alerts.yml":         read(c, shipped+"alerts.yml"),
		"lsf-dispatch.token": s.token + "\n",
	} {
		c.Assert(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600), check.IsNil)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	address = listener.Addr().String()
	c.Assert(listener.Close(), check.IsNil)
	return address, start(c, "prometheus", "--config.file", filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
}

func (s *Suite) TestPrometheusAnswersEveryPanel(c *check.C) {
	address, stop := s.startPrometheus(c)
	defer stop()
	// A healthy service shows nothing where a panel hides zeros, so those filters go.
	variables := strings.NewReplacer("$job", "lsf-dispatch", "$__rate_interval", "1m", " > 0", "")
	series := func(query string) (int, error) {
		body, err := get("http://"+address+"/api/v1/query?query="+url.QueryEscape(variables.Replace(query)), "")
		if err != nil {
			return 0, err
		}
		var reply struct {
			Data struct{ Result []json.RawMessage }
		}
		err = json.Unmarshal([]byte(body), &reply)
		return len(reply.Data.Result), err
	}
	eventually(c, "two scrapes", func() bool {
		n, _ := series("count_over_time(lsf_dispatch_healthy[1m]) >= 2")
		return n == 1
	})

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	c.Assert(json.Unmarshal([]byte(read(c, shipped+"dashboard.json")), &dashboard), check.IsNil)
	c.Assert(dashboard.Panels, check.Not(check.HasLen), 0)
	for _, panel := range dashboard.Panels {
		c.Check(panel.Targets, check.Not(check.HasLen), 0, check.Commentf(panel.Title))
		for _, target := range panel.Targets {
			n, err := series(target.Expr)
			c.Check(n > 0, check.Equals, true, check.Commentf("%s: %s gives nothing (error: %v)", panel.Title, target.Expr, err))
		}
	}
}
