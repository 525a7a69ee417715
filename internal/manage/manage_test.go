package manage_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct {
	service *managetest.Service
	opts    manage.Options
	log     *test.Hook
	server  *manage.Server
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(*check.C) { s.start(managetest.Busy(25)) }

func (s *Suite) start(w managetest.World) {
	s.service = managetest.New(w)
	s.opts, s.log = s.service.Options()
	s.server = manage.New(s.opts)
}

func (s *Suite) reconfigure(change func(*manage.Options)) {
	change(&s.opts)
	s.server = manage.New(s.opts)
}

// send makes a request with the given Authorization header, if any.
func (s *Suite) send(method, target, authorization string) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest(method, target, strings.NewReader(map[string]string{http.MethodPut: "{}"}[method])), httptest.NewRecorder()
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	s.server.Handler().ServeHTTP(reply, req)
	return reply
}

const bearer = "Bearer " + managetest.Token

func (s *Suite) get(target string) *httptest.ResponseRecorder {
	return s.send(http.MethodGet, target, bearer)
}

func (s *Suite) post(target string) *httptest.ResponseRecorder {
	return s.send(http.MethodPost, target, bearer)
}

func checkReply(c *check.C, reply *httptest.ResponseRecorder, status int, body string) {
	c.Check(reply.Code, check.Equals, status)
	c.Check(reply.Body.String(), check.Equals, body)
}

func checkError(c *check.C, reply *httptest.ResponseRecorder, cause manage.Cause, pattern string) {
	got := decode[manage.Error](c, reply)
	c.Check(reply.Code, check.Equals, manage.HTTPStatus[cause])
	c.Check(got.Cause, check.Equals, cause)
	c.Check(got.Message, check.Matches, pattern)
}

func decode[T any](c *check.C, reply *httptest.ResponseRecorder) (v T) {
	c.Assert(reply.Header().Get("Content-Type"), check.Equals, "application/json", check.Commentf("%s", reply.Body))
	c.Assert(json.Unmarshal(reply.Body.Bytes(), &v), check.IsNil)
	return v
}

// example turns a route's path into one that exists in the busy world.
var example = strings.NewReplacer(
	":container", managetest.ID(0), ":host", "node13",
	"dispatch/container", "dispatch/container?container_uuid="+managetest.ID(0),
).Replace

func inBubble(body func()) { testkit.InBubble(rootT, func(context.Context) { body() }) }
