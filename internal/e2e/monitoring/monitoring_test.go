// Package monitoring checks the alert rules, the dashboard and the manual
// against the metrics of the built binary.
package monitoring

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit/binaries"
)

const (
	prefix  = "lsf_dispatch_"
	root    = "../../../"
	shipped = root + "packaging/monitoring/"
)

func TestMain(m *testing.M) { binaries.Main(m, "lsf-dispatch", "fakelsf") }

func Test(t *testing.T) { check.TestingT(t) }

// Suite shares one service, which has run a task.
type Suite struct {
	stateDir, url, token string
	stop                 func()
	metrics              string
	families             map[string]*dto.MetricFamily
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpSuite(c *check.C) {
	s.stateDir = filepath.Join(c.MkDir(), "state")
	s.stop = start(c, binaries.Path("fakelsf"), "run", "--", binaries.Path("lsf-dispatch"), "serve", "--standalone",
		"--state-dir", s.stateDir, "--listen", "127.0.0.1:0", "--poll-interval", "200ms")
	eventually(c, "the service's address", func() bool {
		url, _ := os.ReadFile(filepath.Join(s.stateDir, "url"))
		s.url = strings.TrimRight(string(url), "/\n")
		return s.url != ""
	})
	s.token = strings.TrimSpace(read(c, filepath.Join(s.stateDir, "management.token")))
	s.runTask(c)

	var err error
	s.metrics, err = get(s.url+"/metrics", s.token)
	c.Assert(err, check.IsNil)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	s.families, err = parser.TextToMetricFamilies(strings.NewReader(s.metrics))
	c.Assert(err, check.IsNil)
}

func (s *Suite) TearDownSuite(*check.C) { s.stop() }

func (s *Suite) runTask(c *check.C) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, binaries.Path("lsf-dispatch"),
		"--state-dir", s.stateDir, "submit", "--wait", "--", "true").CombinedOutput()
	c.Assert(err, check.IsNil, check.Commentf("%s", out))
}

func (s *Suite) TestEveryMetricIsDocumented(c *check.C) {
	manual := read(c, root+"docs/monitoring.md")
	for name, family := range s.families {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		row := fmt.Sprintf("| `%s` | %s | %s |", name, strings.ToLower(family.GetType().String()), strings.Join(labels, ", "))
		row = strings.ReplaceAll(row, "  ", " ")
		c.Check(strings.Contains(manual, row), check.Equals, true, check.Commentf("docs/monitoring.md lacks %s", row))
	}
}

func (s *Suite) TestEveryMetricThatIsUsedExists(c *check.C) {
	files, err := filepath.Glob(root + "docs/*.md")
	c.Assert(err, check.IsNil)
	files = append(files, shipped+"alerts.yml", shipped+"dashboard.json")
	selector, matcher := regexp.MustCompile(`(`+prefix+`\w+)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)[=!]~?=?\\?"([^"\\]*)`)
	used := 0
	for _, file := range files {
		for _, use := range selector.FindAllStringSubmatch(read(c, file), -1) {
			used++
			about := check.Commentf("%s in %s", use[0], file)
			family := s.families[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(use[1], "")]
			c.Check(family, check.NotNil, about)
			for _, m := range matcher.FindAllStringSubmatch(use[2], -1) {
				for value := range strings.SplitSeq(m[2], "|") {
					c.Check(m[1] == "job" || canHave(family, m[1], value), check.Equals, true, about)
				}
			}
		}
	}
	c.Check(used > len(files), check.Equals, true)
}

// canHave reports whether a series of the family has, or may come to have, a label.
func canHave(family *dto.MetricFamily, name, value string) bool {
	if family.GetName() == prefix+"containers" && name == "reason" {
		return slices.Contains(dispatch.Reasons(), dispatch.Reason(value))
	}
	return slices.ContainsFunc(family.GetMetric(), func(m *dto.Metric) bool {
		return slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == name && l.GetValue() == value })
	})
}

func (s *Suite) TestEveryAlertIsTestedAndDocumentedAndSaysWhatToDo(c *check.C) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert       string
				Labels      struct{ Severity string }
				Annotations struct{ Summary, Action string }
			}
		}
	}
	c.Assert(yaml.Unmarshal([]byte(read(c, shipped+"alerts.yml")), &file), check.IsNil)
	c.Assert(file.Groups, check.HasLen, 1)
	manual, tests := read(c, root+"docs/monitoring.md"), read(c, shipped+"alerts_test.yml")
	runbook := read(c, root+"docs/runbook.md")
	c.Check(file.Groups[0].Rules, check.HasLen, strings.Count(manual, "| `LSFDispatch"))
	for _, rule := range file.Groups[0].Rules {
		about := check.Commentf(rule.Alert)
		c.Check(rule.Annotations.Summary != "" && rule.Annotations.Action != "", check.Equals, true, about)
		c.Check(strings.Contains(manual, "| `"+rule.Alert+"` | "+rule.Labels.Severity+" |"), check.Equals, true, about)
		c.Check(strings.Contains(runbook, "`"+rule.Alert+"`"), check.Equals, true, about)
		c.Check(strings.Contains(tests, `alertname="`+rule.Alert+`"`), check.Equals, true, about)
	}
}

// start runs a program until the function that it returns is called.
func start(c *check.C, program string, args ...string) (stop func()) {
	var log strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr, cmd.WaitDelay = &log, time.Minute
	c.Assert(cmd.Start(), check.IsNil)
	return func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // If it has ended, Wait says how.
		if err := cmd.Wait(); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n%s", program, err, &log)
		}
	}
}

func eventually(c *check.C, what string, holds func() bool) {
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

func get(url, token string) (string, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", resp.Status, body)
	}
	return string(body), err
}

func read(c *check.C, path string) string {
	data, err := os.ReadFile(path)
	c.Assert(err, check.IsNil)
	return string(data)
}
