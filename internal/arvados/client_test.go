package arvados

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

func (*Suite) TestRepeatsOnlyWhatIsSafe(c *check.C) {
	for name, tc := range map[string]struct {
		fault        fake.Fault
		reads, locks int
	}{
		"limiter":    {fake.Fault{Status: 503}, maxTries, maxTries},
		"rate limit": {fake.Fault{Status: 429}, maxTries, maxTries},
		"gateway":    {fake.Fault{Status: 504}, maxTries, 1},
		"broken":     {fake.Fault{Drop: true}, maxTries, 1},
		"bad token":  {fake.Fault{Status: 401}, maxTries, maxTries},
		"hang":       {fake.Fault{Hang: true}, 1, 1},
	} {
		atSite(c, fake.Options{}, func(s site) {
			id := s.arvados.Add(fake.Request{})
			s.failNext(100, tc.fault)
			soon := func() context.Context {
				ctx, cancel := context.WithCancel(s.ctx)
				time.AfterFunc(time.Minute, cancel)
				return ctx
			}
			_, readErr := s.Get(soon(), []string{id})
			_, lockErr := s.Lock(soon(), dispatch.Container{ID: id})
			sent := s.arvados.Stats().ByKind
			c.Check([]any{readErr != nil, lockErr != nil, sent[fake.KindList], sent[fake.KindLock]},
				check.DeepEquals, []any{true, true, tc.reads, tc.locks}, check.Commentf("%s", name))
		})
	}
}

func (*Suite) TestRetryAfterHoldsBackEveryRequest(c *check.C) {
	for asked, want := range map[time.Duration]time.Duration{time.Minute: time.Minute, 24 * time.Hour: maxRetryAfter} {
		atSite(c, fake.Options{}, func(s site) {
			began := time.Now()
			s.failNext(1, fake.Fault{Status: 429, RetryAfter: asked})
			ctx, cancel := context.WithTimeout(s.ctx, time.Second)
			defer cancel()
			c.Check(s.Probe(ctx), check.ErrorMatches, ".*asked for a pause of .*")
			s.ok(s.Probe(s.ctx))
			c.Check([]any{time.Since(began), s.arvados.Stats().Requests}, check.DeepEquals, []any{want, 2})
		})
	}
}

// canned gives one reply to every request.
type canned struct {
	status int
	body   string
}

func (a canned) RoundTrip(r *http.Request) (*http.Response, error) {
	header := http.Header{"Location": {"https://elsewhere.example.org/"}}
	return &http.Response{StatusCode: a.status, Header: header, Body: io.NopCloser(strings.NewReader(a.body)), ContentLength: -1, Request: r}, nil
}

func (*Suite) TestAnOddReplyIsNeverAnAbsence(c *check.C) {
	const id = "zzzzz-dz642-000000000000001"
	for reply, want := range map[canned]string{
		{200, `{}`}:                                                 ".*not a list of containers",
		{200, `[{"uuid":1},{"uuid":2}]`}:                            ".*cannot read the reply.*",
		{200, `{"uuid":1,"a":{"uuid":2}}`}:                          ".*not a list of containers",
		{200, `<html>Sign in</html>`}:                               ".*cannot read the reply.*",
		{200, `{"items":[`}:                                         ".*cannot read the reply.*",
		{200, strings.Repeat(" ", 2000)}:                            ".*too large",
		{200, `{"items":[{"uuid":"other"}]}`}:                       ".*none of the containers.*",
		{200, `{"items":[{"uuid":"` + id + `","state":"Paused"}]}`}: ".*makes no sense",
		{404, `<html>nginx</html>`}:                                 ".*404 Not Found",
		{302, ``}:                                                   ".*302 Found",
		{500, `{"errors":["bad ` + fake.RootToken + `"]}`}:          `.*500 Internal Server Error: bad \[token\]`,
	} {
		atSite(c, fake.Options{}, func(s site) {
			s.api.http.Transport, s.api.maxReply = reply, 1000
			_, err := s.Get(s.ctx, []string{id})
			c.Check(err, check.ErrorMatches, want)
		})
	}
}

func (*Suite) TestOverRealConnections(c *check.C) {
	ctx, arvados := context.Background(), fake.New(fake.Options{})
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(arvados)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	address := server.Listener.Addr().String()
	c.Assert(os.Setenv("ARVADOS_SERVER_ADDRESS", address), check.IsNil)
	defer func() { _ = os.Unsetenv("ARVADOS_SERVER_ADDRESS") }()

	cluster := testCluster()
	cluster.Services.Controller.ExternalURL = "https://localhost:1"
	cluster.Services.Websocket.ExternalURL = "wss://" + address + "/websocket"
	cluster.TLS.Insecure = true
	u, err := New(Options{Cluster: cluster})
	c.Assert(err, check.IsNil)
	// So many ids do not fit in a request line.
	containers, err := u.Get(ctx, arvados.AddMany(500, fake.Request{}))
	c.Assert(err, check.IsNil)
	for _, container := range containers[:20] {
		_, err := u.Lock(ctx, container)
		c.Check(err, check.IsNil)
	}
	c.Check([]int{arvados.Count(fake.Locked), int(connections.Load())}, check.DeepEquals, []int{20, 1})

	watching, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	var wakes int
	u.Watch(watching, func() {
		if wakes++; wakes == 1 {
			arvados.Hold(containers[0].ID)
		} else {
			stop()
		}
	})
	c.Check(watching.Err(), check.Equals, context.Canceled)

	cluster.TLS.Insecure = false
	u, err = New(Options{Cluster: cluster})
	c.Assert(err, check.IsNil)
	c.Check(u.Probe(ctx), check.ErrorMatches, ".*certificate.*")
}
