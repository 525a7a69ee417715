package tes

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes/document"
)

func (*Suite) TestLSFOptionsCountOnlyWhereTheSiteAllowsThem(c *check.C) {
	request := func(resources string, allowed ...string) (task.Request, error) {
		t, err := document.Parse([]byte("{" + oneExecutor + `, "tags": {"dispatch_app": "a"}, "resources": {` + resources + "}}"))
		c.Assert(err, check.IsNil)
		return requestFor(t, document.Rules{}, allowed...)
	}
	const all = `"cpu_cores": 4, "backend_parameters": {"Project": "lab", "per_host": "2", "resources": "rusage[lic=1]", "bsub_args": "-m 'a b' -x"}`

	r, err := request(all)
	c.Check([]any{r.Options, err}, check.DeepEquals, []any{task.Options{}, nil})
	c.Check(string(r.Document), check.Matches, `(?s).*Ignored the backend parameters.*AllowedOptions.*The tag dispatch_app has no effect.*`)

	r, err = request(all, "project")
	c.Check([]any{r.Options, err}, check.DeepEquals, []any{task.Options{Project: "lab"}, nil})
	_, err = request(all+`, "backend_parameters_strict": true`, "project")
	c.Check(err, check.ErrorMatches, "resources.backend_parameters.bsub_args: .*Standalone.TES.AllowedOptions.*")

	r, err = request(all, parameterSet(lsfOptions).names()...)
	c.Check([]any{r.Options, err}, check.DeepEquals, []any{
		task.Options{Project: "lab", App: "a", PerHost: 2, Resources: []string{"rusage[lic=1]"}, BsubArgs: []string{"-m", "a b", "-x"}}, nil,
	})
	_, err = request(`"backend_parameters": {"bsub_args": "-K"}`, "bsub_args")
	c.Check(err, check.ErrorMatches, "resources.backend_parameters.bsub_args: -K is not for a task.*")
}

func (*Suite) TestPreemptibleReachesTheSpec(c *check.C) {
	for text, want := range map[string]bool{`"preemptible": true`: true, `"preemptible": false`: false, "": false} {
		t, err := document.Parse([]byte("{" + oneExecutor + `, "resources": {` + text + "}}"))
		c.Assert(err, check.IsNil)
		r, err := requestFor(t, document.Rules{})
		c.Check([]any{standalone.SpecOf(r).Preemptible, err}, check.DeepEquals, []any{want, nil})
	}
}
