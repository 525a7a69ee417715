package kubecli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

func Test(t *testing.T) { check.TestingT(t) }

type ProgramSuite struct{}

var _ = check.Suite(&ProgramSuite{})

// backend makes the back end for some settings. It is never connected.
func backend(c *check.C, settings string) (service.Backend, error) {
	cfg, err := config.Parse("site.yml", []byte(settings))
	c.Assert(err, check.IsNil)
	cfg.Kubernetes.Kubeconfig = filepath.Join(c.MkDir(), "kubeconfig")
	c.Assert(os.WriteFile(cfg.Kubernetes.Kubeconfig, []byte(`
current-context: c
clusters: [{name: c, cluster: {server: "https://cluster.invalid"}}]
contexts: [{name: c, context: {cluster: c}}]`), 0o600), check.IsNil)
	return Program().NewBackend(service.BackendOptions{Config: cfg})
}

func (*ProgramSuite) TestAbilitiesAreVisible(c *check.C) {
	b, err := backend(c, "PollInterval: 1s")
	c.Assert(err, check.IsNil)
	c.Check(b.Jobs, check.Implements, new(interface {
		dispatch.Sizer
		dispatch.Releaser
		dispatch.Watcher
	}))
}

func (*ProgramSuite) TestBadTemplateIsNamedWithItsLine(c *check.C) {
	_, err := backend(c, "Kubernetes:\n  JobTemplate:\n    spec: {backoffLimit: 2}\n")
	c.Check(err, check.ErrorMatches, `site.yml:\d: Kubernetes.JobTemplate: leave out spec.backoffLimit: .*`)
}

func (*ProgramSuite) TestDocumentedTemplateIsAccepted(c *check.C) {
	page, err := os.ReadFile("../../../docs/kubernetes.md")
	c.Assert(err, check.IsNil)
	_, example, found := strings.Cut(string(page), "```yaml\n")
	c.Assert(found, check.Equals, true)
	example, _, _ = strings.Cut(example, "```")
	_, err = backend(c, example)
	c.Check(err, check.IsNil)
}

func (*ProgramSuite) TestAdmit(c *check.C) {
	b, err := backend(c, "Kubernetes: {DefaultImage: debian}")
	c.Assert(err, check.IsNil)
	request := task.Request{Command: []string{"true"}}
	c.Check(b.Admit(&request), check.IsNil)
	c.Check(request.Image, check.Equals, "debian")
	var refusal *task.Error
	c.Assert(errors.As(b.Admit(&task.Request{Command: []string{"true"}, Queue: "a/b"}), &refusal), check.Equals, true)
	c.Check(refusal.Field, check.Equals, "queue")

	b, err = backend(c, "PollInterval: 1s")
	c.Assert(err, check.IsNil)
	c.Check(b.Admit(&task.Request{Command: []string{"true"}}), check.ErrorMatches, ".* needs an image.*")
}

func (*ProgramSuite) TestOnlyThisProgramLinksKubernetes(c *check.C) {
	links := func(program, prefix string) bool {
		out, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "../../../cmd/"+program).Output()
		c.Assert(err, check.IsNil)
		return strings.Contains(string(out), prefix)
	}
	c.Check(links("lsf-dispatch", "k8s.io/"), check.Equals, false)
	c.Check(links("kube-dispatch", "k8s.io/"), check.Equals, true)
	// It would bring in every API group.
	c.Check(links("kube-dispatch", "k8s.io/client-go/kubernetes"), check.Equals, false)
}
