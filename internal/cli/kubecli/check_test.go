package kubecli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/check.v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/cli"
)

// apiThatDenies answers the probes, and allows all but one "VERB RESOURCE".
func apiThatDenies(denied *string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/version":
			fmt.Fprint(w, `{"gitVersion": "v1.37.0"}`)
		case strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews"):
			var review authorizationv1.SelfSubjectAccessReview
			_ = json.NewDecoder(r.Body).Decode(&review)
			asked := review.Spec.ResourceAttributes
			review.Status.Allowed = asked.Verb+" "+asked.Resource != *denied
			_ = json.NewEncoder(w).Encode(review)
		case r.URL.Query().Has("dryRun"):
			fmt.Fprint(w, `{"apiVersion": "batch/v1", "kind": "Job"}`)
		default:
			http.NotFound(w, r)
		}
	}
}

func (*ProgramSuite) TestCheck(c *check.C) {
	var denied string
	server := httptest.NewServer(apiThatDenies(&denied))
	defer server.Close()
	dir := c.MkDir()
	write := func(name, text string) string {
		c.Assert(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600), check.IsNil)
		return filepath.Join(dir, name)
	}
	write("good", "current-context: c\nclusters: [{name: c, cluster: {server: '"+server.URL+"'}}]\ncontexts: [{name: c, context: {cluster: c}}]")
	for _, test := range []struct{ settings, denied, flag, want string }{
		{"Kubeconfig: good", "", "", `ok +API server +v1.37.0 .*ok +Dry run of a Job +accepted.*\nPassed`},
		{"Kubeconfig: good", "delete jobs", "", `FAIL +jobs.batch +may not delete\s+Fix: Grant delete on jobs.batch .*\nFAILED: 1 thing`},
		{"Kubeconfig: good", "list nodes", "", `warn +nodes +may not list, so .*\nPassed`},
		{"Kubeconfig: absent", "", "", `FAIL +Credentials .*absent.*Fix: Name a kubeconfig.*\nFAILED`},
		{"Kubeconfig: absent", "", "--offline", `\nPassed. Only the settings`},
		{"Kubeconfig: good, JobTemplate: {spec: {backoffLimit: 2}}", "", "--offline", `FAIL +Job template .*site.yml:1: .*backoffLimit.*\nFAILED`},
	} {
		denied = test.denied
		var out strings.Builder
		root := cli.Root(Program())
		root.SetOut(&out)
		root.SetArgs(append(strings.Fields("check "+test.flag),
			"--state-dir", filepath.Join(dir, "state"), "--config", write("site.yml", "Kubernetes: {"+test.settings+"}")))
		err := root.Execute()
		c.Check(out.String(), check.Matches, "(?s).*"+test.want+".*")
		c.Check(err != nil, check.Equals, strings.Contains(test.want, "FAILED"))
	}
}
