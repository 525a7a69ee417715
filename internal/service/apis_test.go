package service

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"

	"github.com/sirupsen/logrus/hooks/test"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// APISuite has every API of the built-in queue, joined as a service joins them.
type APISuite struct {
	apis    apis
	store   *standalone.Store
	keyring *access.Keyring
	log     *test.Hook
	// tokens holds a secret for each kind of caller.
	tokens map[string]string
}

var _ = check.Suite(&APISuite{})

func (s *APISuite) SetUpTest(c *check.C) {
	cfg := parse(c, "{Management: {Token: m}, Standalone: {Token: q, Remote: true}}")
	cfg.StateDir = c.MkDir()
	logger, log := test.NewNullLogger()
	serving := &service{
		opts:    Options{Program: Program{Name: "lsf-dispatch", Launch: ThroughRunner{}, NewBackend: NewLSF}},
		started: cfg, log: logger.WithFields(nil), metrics: newMetrics(func() error { return nil }),
	}
	var err error
	s.store, err = standalone.Open(standalone.Options{StateDir: cfg.StateDir, Launcher: standalone.ThroughRunner{Command: []string{"run"}}, Volatile: true})
	c.Assert(err, check.IsNil)
	c.Assert(serving.openBackend(s.store.Upstream().Owns), check.IsNil)
	c.Assert(serving.openDispatcher(dispatch.Options{Upstream: s.store.Upstream()}, queuePauseFile(cfg)), check.IsNil)
	s.keyring, err = access.Open(cfg.StateDir)
	c.Assert(err, check.IsNil)
	s.apis, err = serving.openAPIs(s.store, s.keyring, &pagePort{port: 9009})
	c.Assert(err, check.IsNil)

	s.log, s.tokens = log, map[string]string{"none": "", "unknown": "lsfd_A_B", "management": "m", "queue": "q"}
	for name, role := range map[string]httpapi.Role{"view": httpapi.View, "manage": httpapi.Manage, "run": httpapi.Run, "revoked": httpapi.Run} {
		grant, err := s.keyring.Create(httpapi.Caller{Name: name + "-token", Role: role}, "")
		c.Assert(err, check.IsNil)
		s.tokens[name] = grant.Secret
	}
	c.Assert(s.keyring.Revoke("revoked-token"), check.IsNil)
}

func (s *APISuite) TearDownTest(c *check.C) { c.Check(s.store.Close(), check.IsNil) }

func (s *APISuite) routes() (all []httpapi.Route) {
	for _, m := range s.apis {
		all = append(all, m.router.Routes()...)
	}
	return all
}

func send(ctx context.Context, handler http.Handler, token, method, path, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)), httptest.NewRecorder()
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	handler.ServeHTTP(w, r)
	return w
}

// leastRoles is the policy, stated apart from the routers. A route that is not
// here must be a GET, for the role view.
var leastRoles = map[httpapi.Role][]string{
	httpapi.View: {"POST /manage/v1/sign-in", "POST /manage/v1/sign-in-links"},
	httpapi.Manage: {
		"POST /manage/v1/pause", "POST /manage/v1/resume", "POST /manage/v1/containers/:container/cancel",
		"POST /manage/v1/avoided-hosts/:host/release", "PUT /manage/v1/supply",
		"POST /manage/v1/page/cancel", "POST /manage/v1/page/retry",
		"POST /queue/v1/pause", "POST /queue/v1/resume", "POST /queue/v1/limits", "POST /queue/v1/modify",
		"POST /queue/v1/cancel", "POST /queue/v1/retry", "POST /ga4gh/tes/v1/tasks/:id", "POST /v1/tasks/:id",
	},
	httpapi.Run: {
		"POST /queue/v1/tasks", "POST /queue/v1/dry-run", "POST /queue/v1/forget",
		"POST /queue/v1/images/pull", "POST /ga4gh/tes/v1/tasks", "POST /v1/tasks",
	},
	httpapi.Owner: {"GET /queue/v1/backup", "GET /manage/v1/tokens", "POST /manage/v1/tokens", "POST /manage/v1/tokens/:name/revoke"},
}

func (s *APISuite) TestEveryRouteNamesTheRoleThatThePolicyDoes(c *check.C) {
	policy := map[string]httpapi.Role{}
	for role, routes := range leastRoles {
		for _, route := range routes {
			policy[route] = role
		}
	}
	for _, route := range s.routes() {
		name := route.Method + " " + route.Path
		want := policy[name]
		if route.Method == http.MethodGet {
			want = cmp.Or(want, httpapi.View)
		}
		c.Check(route.Needs, check.Equals, want, check.Commentf("add %s to leastRoles, and to docs/sharing.md if it is of a new kind", name))
		delete(policy, name)
	}
	c.Check(policy, check.HasLen, 0, check.Commentf("no router has these"))
}

// admitted returns the kinds of caller that a route must let in.
func admitted(route httpapi.Route) []string {
	callers := map[httpapi.Role][]string{
		httpapi.View: {"view", "manage", "run"}, httpapi.Manage: {"manage", "run"}, httpapi.Run: {"run"},
	}[route.Needs]
	switch {
	case route.Needs == httpapi.Owner, route.Path == "/manage/v1/sign-in": // That takes a link's code, and no token.
		return nil
	case route.Path == "/manage/v1/sign-in-links":
		return callers
	case route.Path == "/manage/v1/page/retry" && route.Method == http.MethodPost: // The management token never could retry.
		return callers
	case strings.HasPrefix(route.Path, "/queue/") || isTES(route.Path):
		return append(callers, "queue")
	}
	return append(callers, "management")
}

func (s *APISuite) TestEveryRouteWithEveryToken(c *check.C) {
	refused := func(w *httptest.ResponseRecorder) bool {
		return w.Code == http.StatusUnauthorized || w.Code == http.StatusForbidden
	}
	ctx := context.Background()
	for _, route := range s.routes() {
		path := regexp.MustCompile(`:\w+`).ReplaceAllString(route.Path, "x")
		c.Check(slices.Contains(s.apis.at(path).router.Routes(), route), check.Equals, true, check.Commentf("%v is hidden by another API", route))
		for _, port := range []http.Handler{s.apis.forTokens(), s.apis.forOtherHosts()} {
			for caller, token := range s.tokens {
				w := send(ctx, port, token, route.Method, path, "")
				c.Check(refused(w), check.Equals, !slices.Contains(admitted(route), caller), check.Commentf("%v as %s: %d %.200s", route, caller, w.Code, w.Body))
			}
		}
		if route.Path != "/manage/v1/sign-in" {
			c.Check(refused(send(ctx, s.apis.forOwner(), "", route.Method, path, "")), check.Equals, false, check.Commentf("%v as the owner", route))
		}
	}
}

// bsub's -E runs a command, so to set it is to run one.
func (s *APISuite) TestManageCannotBringACommand(c *check.C) {
	for _, path := range []string{"/queue/v1/retry", "/queue/v1/modify"} {
		status := func(caller, body string) int {
			return send(context.Background(), s.apis.forTokens(), s.tokens[caller], "POST", path, body).Code
		}
		const harmless, command = `{"all": true, "priority": 1}`, `{"all": true, "bsub_args": ["-E", "true"]}`
		got := []int{status("manage", harmless), status("manage", command), status("run", command)}
		c.Check(got, check.DeepEquals, []int{http.StatusOK, http.StatusForbidden, http.StatusOK}, check.Commentf(path))
	}
}

// The management token knows a task by its name, or by its command if it has none.
func (s *APISuite) TestTheManagementTokenLearnsOnlyWhatATaskIsCalled(c *check.C) {
	get := func(caller, path string) string {
		w := send(context.Background(), s.apis.forTokens(), s.tokens[caller], "GET", "/manage/v1/"+path, "")
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	const private = `"command": ["echo", "hush"], "dir": "/hush", "tags": ["hush"], "bsub_args": ["-P", "hush"]`
	receipt := send(context.Background(), s.apis.forOwner(), "", "POST", "/queue/v1/tasks", `{"dir": "/hush", "tasks": [
		{"name": "first", `+private+`}, {"name": "second", "after": ["first"], `+private+`}, {"command": ["echo", "plain"]}]}`)
	var stored struct{ IDs []string }
	c.Assert(json.Unmarshal(receipt.Body.Bytes(), &stored), check.IsNil)
	c.Assert(stored.IDs, check.HasLen, 3, check.Commentf("%s", receipt.Body))
	first, second := "page/tasks/"+stored.IDs[0], "page/tasks/"+stored.IDs[1]

	for _, path := range []string{"page/tasks", first, second, "page/cancel?name=first"} {
		c.Check(get("view", path), check.Matches, "(?s)200 .*hush.*")
		c.Check(get("management", path), check.Matches, "(?s)200 .*second.*")
		c.Check(get("management", path), check.Not(check.Matches), "(?s).*hush.*")
	}
	for _, path := range []string{"page/tasks?search=", "containers?search="} {
		c.Check(get("view", path+"hush"), check.Matches, "(?s)200 .*first.*")
		c.Check(get("management", path+"hush"), check.Not(check.Matches), "(?s).*first.*")
		c.Check(get("management", path+"plain"), check.Matches, "(?s)200 .*echo plain.*")
	}
	c.Check(get("management", first+"/output?stream=stderr"), check.Matches, "(?s)200 .*")
	for _, path := range []string{"page/tasks?tag=hush", "page/cancel?tag=hush", first + "/output?stream=report", first + "/output?attempt=1"} {
		c.Check(get("view", path), check.Matches, "(?s)200 .*")
		c.Check(get("management", path), check.Matches, "(?s)403 .*")
	}
}

func (s *APISuite) TestActionsAreLoggedByNameAndWithNoSecret(c *check.C) {
	for _, route := range s.routes() {
		// A PUT is a scaler's report, which comes every few seconds.
		if route.Method != http.MethodPost || !slices.Contains(admitted(route), "run") || route.Needs == httpapi.View {
			continue
		}
		s.log.Reset()
		send(context.Background(), s.apis.forTokens(), s.tokens["run"], route.Method, route.Path, `{"env": ["KEY=hush"], "dir": "/", "tasks": [{"command": ["true"]}]}`)
		var lines string
		for _, entry := range s.log.AllEntries() {
			line, _ := entry.String()
			lines += line
		}
		c.Check(lines, check.Matches, "(?s).*by=run-token.*", check.Commentf("%v", route))
		c.Check(lines, check.Not(check.Matches), "(?s).*(hush|lsfd_).*")
	}
}

func (s *APISuite) TestRevokingATokenCutsItsRepliesShort(c *check.C) {
	port := s.apis.forTokens()
	receipt := send(context.Background(), port, s.tokens["run"], "POST", "/queue/v1/tasks", `{"dir": "/", "tasks": [{"command": ["true"]}]}`)
	id := regexp.MustCompile(`"ids":\["(.*)"`).FindStringSubmatch(receipt.Body.String())[1]
	// The task never runs, so nothing else ends this reply.
	guard := httpapi.Guard{Keyring: s.keyring}
	following := guard.Protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.Check(s.keyring.Revoke("view-token"), check.IsNil)
		s.apis.forOwner().ServeHTTP(w, r)
	}))
	c.Check(func() {
		send(context.Background(), following, s.tokens["view"], "GET", "/queue/v1/tasks/"+id+"/output?follow=true&attempt=1", "")
	}, check.Panics, http.ErrAbortHandler)
}

func (s *APISuite) TestOnThePortForOtherHostsTheOwnerNeedsTheKey(c *check.C) {
	dir := s.store.StateDir()
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	c.Assert(err, check.IsNil)
	l, remote, err := address.ListenRemote(dir, plain)
	c.Assert(err, check.IsNil)
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: s.apis.forOtherHosts()}}
	server.Start()
	defer server.Close()
	identity, err := address.OwnIdentity(dir)
	c.Assert(err, check.IsNil)

	for want, options := range map[int]httpapi.ClientOptions{
		http.StatusOK:           {Dial: func(ctx context.Context) (net.Conn, error) { return address.DialRemote(ctx, dir, remote) }},
		http.StatusUnauthorized: {URL: "https://" + remote.Addresses()[0], TLS: address.Trusting(identity.Fingerprint(), nil)},
	} {
		client := httpapi.NewClient(options)
		reply, err := client.Send(context.Background(), "GET", "/manage/v1/tokens", nil)
		c.Assert(err, check.IsNil)
		body, _ := io.ReadAll(reply.Body)
		c.Check(reply.StatusCode, check.Equals, want, check.Commentf("%s", body))
		_ = reply.Body.Close()
		client.Close()
	}
}
