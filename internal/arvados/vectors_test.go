package arvados_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

type VectorSuite struct{}

var _ = check.Suite(&VectorSuite{})

// vector is a case that Arvados's own functions computed.
type vector struct {
	Name      string
	Config    json.RawMessage
	Container map[string]json.RawMessage
	Expected  struct {
		Argv      []string
		ArgvError string `json:"argv_error"`
		Script    string
		Scratch   int64 `json:"scratch_bytes"`
		Fit       string
		FitError  string `json:"fit_error"`
	}
}

func (*VectorSuite) TestBsubCommandIsArvadossOwn(c *check.C) {
	text, err := os.ReadFile("testdata/bsub-vectors.json")
	c.Assert(err, check.IsNil)
	var vectors []vector
	c.Assert(json.Unmarshal(text, &vectors), check.IsNil)
	c.Assert(vectors, check.HasLen, 43)
	for _, v := range vectors {
		v.check(c)
	}
}

// load takes the vector through the config parser, the API and the upstream.
func (v vector) load(c *check.C) (lsf.Options, dispatch.Submission) {
	cfg, err := config.Parse(v.Name, []byte(`{"Clusters": {"zzzzz": `+string(v.Config)+`}}`))
	c.Assert(err, check.IsNil)
	cfg.Cluster.Services.Controller.ExternalURL = "https://api.example.org"
	server := arvadostest.New(arvadostest.Options{Token: string(cfg.Cluster.SystemRootToken)})
	id := server.Add(arvadostest.Request{UUID: strings.Trim(string(v.Container["uuid"]), `"`), Record: v.Container})
	upstream, err := arvados.New(arvados.Options{Cluster: cfg.Cluster, Transport: server})
	c.Assert(err, check.IsNil)
	specs, err := upstream.Load(context.Background(), []dispatch.Container{{ID: id}})
	c.Assert(err, check.IsNil)
	return lsf.Options{SudoUser: cfg.LSF.SudoUser, User: "root", Settings: lsf.Settings{
		Template: cfg.LSF.BsubArguments, GPUArguments: cfg.LSF.BsubGPUArguments, MemoryPerSlot: lsf.MemoryPerSlot(cfg.LSF.MemoryPerSlot),
	}}, dispatch.Submission{Container: id, Attempt: 1, Spec: specs[id]}
}

func (v vector) check(c *check.C) {
	options, submission := v.load(c)
	name, want, spec := check.Commentf("%s", v.Name), v.Expected, submission.Spec
	c.Check(spec.Scratch, check.Equals, want.Scratch, name)
	c.Check(spec.Fits, check.Equals, want.Fit == "yes", name)
	c.Check(spec.Unrunnable, check.Equals, want.FitError, name)

	argv, script, err := lsf.Render(context.Background(), options, submission)
	if want.ArgvError != "" {
		c.Check(errors.As(err, new(*lsf.TemplateError)), check.Equals, true, name)
		return
	}
	c.Check(err, check.IsNil, name)

	// First departure: a record with only the old cuda key gets its GPUs.
	if v.Name == "cuda-only-record-has-no-gpu" {
		want.Argv[slices.Index(want.Argv, "G=0")] = "G=2"
		want.Argv = append(want.Argv, "-gpu", "num=2")
	}
	c.Check(argv, check.DeepEquals, want.Argv, name)

	// Second: the secret is in the environment. bsub's has LSB_NTRIES too,
	// which the script takes back out.
	secret := regexp.MustCompile(`GatewayAuthSecret='(\w+)' `).FindStringSubmatch(want.Script)
	c.Check(slices.Contains(spec.Env, "GatewayAuthSecret="+secret[1]), check.Equals, true, name)
	c.Check(script, check.Equals, strings.Replace(want.Script, secret[0], "unset LSB_NTRIES\n", 1), name)

	// Third: a template that does not name the job is refused at start.
	_, err = lsf.New(options)
	c.Check(err == nil, check.Equals, slices.Contains(want.Argv, "-J"), name)
}
