package manage_test

import (
	"context"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing/synctest"

	"go.yaml.in/yaml/v3"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
)

func (s *Suite) TestEveryRouteNeedsTheToken(c *check.C) {
	refusals := map[int][]string{
		http.StatusUnauthorized: {
			"authorization required\n", "Unauthorized\n",
			`{"cause":"no_token","error":"send the management token as \"Authorization: Bearer TOKEN\""}` + "\n",
		},
		http.StatusForbidden: {
			"authorization error\n", "Forbidden\n",
			`{"cause":"wrong_token","error":"that is not the management token"}` + "\n",
		},
	}
	routes := append(s.server.Routes(), [2]string{"GET", "/"}, [2]string{"GET", "/nowhere"}, [2]string{"POST", "/ui/"})
	for _, rt := range routes {
		for authorization, want := range map[string]int{
			"":                          http.StatusUnauthorized,
			"Bearer ":                   http.StatusUnauthorized,
			managetest.Token:            http.StatusUnauthorized,
			"Basic " + managetest.Token: http.StatusUnauthorized,
			"Bearer wrong":              http.StatusForbidden,
			bearer + "x":                http.StatusForbidden,
			bearer[:len(bearer)-1]:      http.StatusForbidden,
			strings.ToUpper(bearer):     http.StatusForbidden,
		} {
			reply := s.send(rt[0], example(rt[1]), authorization)
			about := check.Commentf("%s with %q: %s", rt, authorization, reply.Body)
			c.Check(reply.Code, check.Equals, want, about)
			c.Check(slices.Contains(refusals[want], reply.Body.String()), check.Equals, true, about)
		}
	}
	c.Check(s.log.AllEntries(), check.HasLen, 0, check.Commentf("no action was tried"))

	// The same requests work with the token, so it was the token that they lacked.
	for _, rt := range s.server.Routes() {
		c.Check(s.send(rt[0], example(rt[1]), bearer).Code/100, check.Equals, 2, check.Commentf("%s", rt))
	}
}

func (s *Suite) TestWithNoTokenConfiguredEveryRouteSaysWhy(c *check.C) {
	s.reconfigure(func(o *manage.Options) { o.Token = "" })
	for _, rt := range append(s.server.Routes(), [2]string{"GET", "/ui/"}) {
		for _, authorization := range []string{"", "Bearer ", bearer} {
			checkError(c, s.send(rt[0], example(rt[1]), authorization), manage.CauseDisabled, ".*no management token is configured.*")
		}
	}
}

func (s *Suite) TestOnlyMetricsTakeTheTokenInTheURL(c *check.C) {
	for _, rt := range s.server.Routes() {
		want := http.StatusUnauthorized
		if strings.HasPrefix(rt[1], "/metrics") {
			want = http.StatusOK
			c.Check(s.send(rt[0], rt[1]+"?api_token=wrong", "").Code, check.Equals, http.StatusForbidden)
		}
		c.Check(s.send(rt[0], rt[1]+"?api_token="+managetest.Token, "").Code, check.Equals, want, check.Commentf("%s", rt))
	}
}

func (s *Suite) TestPageFilesAreOpenAndLeadNowhereElse(c *check.C) {
	err := fs.WalkDir(os.DirFS("ui"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		reply := s.send("GET", "/ui/"+strings.TrimSuffix(name, "index.html"), "")
		c.Check(reply.Code, check.Equals, http.StatusOK, check.Commentf(name))
		c.Check(reply.Header().Get("Content-Security-Policy"), check.Matches, "default-src 'none'; script-src 'self';.*")
		text := strings.ReplaceAll(reply.Body.String(), "http://www.w3.org/2000/svg", "")
		c.Check(regexp.MustCompile(`https?://|innerHTML`).FindString(text), check.Equals, "", check.Commentf(name))
		return nil
	})
	c.Assert(err, check.IsNil)
	for _, path := range []string{"/ui/../manage/v1/status", "/ui/../openapi.yaml", "/ui/%2e%2e/metrics", "/uix"} {
		c.Check(s.send("GET", path, "").Code/100, check.Equals, 4, check.Commentf(path))
	}

	req, reply := httptest.NewRequest("GET", "/", nil), httptest.NewRecorder()
	req.Header.Set("Accept", "text/html,*/*")
	s.server.Handler().ServeHTTP(reply, req)
	c.Check(reply.Header().Get("Location"), check.Equals, "./ui/")
}

func (s *Suite) TestPageHasATitleForEveryReason(c *check.C) {
	words := s.send("GET", "/ui/words.js", "").Body.String()
	for _, reason := range dispatch.Reasons() {
		c.Check(strings.Contains(words, "\n  "+string(reason)+`: "`), check.Equals, true, check.Commentf("add %s to ui/words.js", reason))
	}
}

func (s *Suite) TestUnknownRoutesAndMethods(c *check.C) {
	checkError(c, s.get("/manage/v1/nothing"), manage.CauseNoRoute, "no such route.*")
	reply := s.get("/manage/v1/pause")
	checkError(c, reply, manage.CauseBadMethod, "this route takes only POST")
	c.Check(reply.Header().Get("Allow"), check.Equals, "POST")
}

func (s *Suite) TestOversizeRequestsAreRefused(c *check.C) {
	checkError(c, s.get("/manage/v1/containers?search="+strings.Repeat("x", 5000)), manage.CauseTooLarge, "the URL is longer than 4096 bytes")

	reply := httptest.NewRecorder()
	s.server.SocketHandler().ServeHTTP(reply, httptest.NewRequest("POST", "/manage/v1/pause", strings.NewReader(strings.Repeat("x", 5000))))
	checkError(c, reply, manage.CauseTooLarge, "the body is longer than 4096 bytes.*")
	c.Check(s.service.Status().Paused, check.Equals, false)
}

// view can be embedded, which a type named as its own method cannot.
type view = manage.Containers

type hungCancel struct{ view }

func (hungCancel) Cancel(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func (s *Suite) TestHungRequestsAreBoundedInNumberAndTime(c *check.C) {
	inBubble(func() {
		s.reconfigure(func(o *manage.Options) { o.Containers = hungCancel{o.Containers} })
		var wg sync.WaitGroup
		for range manage.MaxRequests {
			wg.Go(func() {
				checkError(c, s.post("/manage/v1/containers/x/cancel"), manage.CauseFailed, ".*deadline exceeded")
			})
		}
		synctest.Wait()
		checkError(c, s.get("/manage/v1/status"), manage.CauseBusy, "64 requests are being answered already.*")
		c.Check(s.get("/_health/ping").Code, check.Equals, http.StatusOK)
		onSocket := httptest.NewRecorder()
		s.server.SocketHandler().ServeHTTP(onSocket, httptest.NewRequest("GET", "/manage/v1/status", nil))
		c.Check(onSocket.Code, check.Equals, http.StatusOK)
		wg.Wait()
		c.Check(s.get("/manage/v1/status").Code, check.Equals, http.StatusOK)
	})
}

func (s *Suite) TestOpenAPIAndDocsMatchTheRouter(c *check.C) {
	var spec struct {
		Paths      map[string]map[string]yaml.Node
		Components struct {
			Schemas map[string]struct {
				Properties map[string]struct{ Enum []manage.Cause }
			}
		}
	}
	c.Assert(yaml.Unmarshal(s.get("/manage/v1/openapi.yaml").Body.Bytes(), &spec), check.IsNil)
	docs, err := os.ReadFile("../../docs/management.md")
	c.Assert(err, check.IsNil)

	var described, served []string
	for path, operations := range spec.Paths {
		for method := range operations {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	for _, rt := range s.server.Routes() {
		route := rt[0] + " " + regexp.MustCompile(`:(\w+)`).ReplaceAllString(rt[1], "{$1}")
		served = append(served, route)
		c.Check(strings.Contains(string(docs), "`"+route+"`"), check.Equals, true, check.Commentf("document %s", route))
	}
	for _, rt := range (access.Server{}).Router().Routes() { // docs/sharing.md has these.
		served = append(served, rt.Method+" "+strings.ReplaceAll(rt.Path, ":name", "{name}"))
	}
	slices.Sort(described)
	slices.Sort(served)
	c.Check(described, check.DeepEquals, served)

	causes := spec.Components.Schemas["Error"].Properties["cause"].Enum
	c.Check(causes, check.HasLen, len(manage.HTTPStatus))
	for _, cause := range causes {
		c.Check(manage.HTTPStatus[cause], check.Not(check.Equals), 0, check.Commentf("%s", cause))
		c.Check(strings.Contains(string(docs), "`"+string(cause)+"`"), check.Equals, true, check.Commentf("document %s", cause))
	}
}
