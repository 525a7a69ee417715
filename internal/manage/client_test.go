package manage_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
)

var ctx = context.Background()

func (s *Suite) dial(token string) (*manage.Client, func()) {
	server := httptest.NewServer(s.server.Handler())
	service := httpapi.NewClient(httpapi.ClientOptions{URL: server.URL + "/", Token: token})
	return manage.NewClient(service), func() {
		service.Close()
		server.Close()
	}
}

func (s *Suite) TestClientPagesThroughEachMatchOnce(c *check.C) {
	client, stop := s.dial(managetest.Token)
	defer stop()
	for _, tc := range []struct {
		filter         dispatch.Filter
		matches, pages int
	}{
		{dispatch.Filter{}, 25, 1},
		{dispatch.Filter{Limit: 5}, 25, 5},
		{dispatch.Filter{Limit: 7}, 25, 4},
		{dispatch.Filter{State: dispatch.Locked, Limit: 3}, 10, 4},
		{dispatch.Filter{Reason: dispatch.ReasonJobHeld}, 5, 1},
		{dispatch.Filter{State: dispatch.Locked, Queue: "normal"}, 5, 1},
		{dispatch.Filter{Host: "node07"}, 5, 1},
		{dispatch.Filter{Search: "sample 2"}, 6, 1},
		{dispatch.Filter{Search: "a&limit=0"}, 0, 1},
	} {
		seen, pages := map[string]bool{}, 0
		for f := tc.filter; pages == 0 || f.After != ""; pages++ {
			page, err := client.Containers(ctx, f)
			c.Assert(err, check.IsNil)
			for _, summary := range page.Containers {
				c.Check(seen[summary.ID], check.Equals, false)
				seen[summary.ID] = true
			}
			f.After = page.Next
		}
		c.Check([]int{len(seen), pages}, check.DeepEquals, []int{tc.matches, tc.pages}, check.Commentf("%+v", tc.filter))
	}
}

func (s *Suite) TestClientSteersOverASocketWithNoToken(c *check.C) {
	socket := filepath.Join(c.MkDir(), "s")
	listener, err := net.Listen("unix", socket)
	c.Assert(err, check.IsNil)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: s.server.SocketHandler()}}
	server.Start()
	defer server.Close()
	dial := func(context.Context) (net.Conn, error) { return net.Dial("unix", socket) }
	client := manage.NewClient(httpapi.NewClient(httpapi.ClientOptions{Dial: dial}))

	c.Assert(client.Pause(ctx), check.IsNil)
	c.Check(s.log.LastEntry().Data["from"], check.Equals, "local socket")
	status, err := client.Status(ctx)
	c.Assert(err, check.IsNil)
	c.Check(status.Paused && status.Healthy, check.Equals, true)
	c.Check(status.About, check.Equals, s.opts.About)
	c.Check(status.Status, check.DeepEquals, withNoProblems(s.service.Status()))
	c.Assert(client.Resume(ctx), check.IsNil)
	c.Check(s.service.Status().Paused, check.Equals, false)

	c.Assert(client.Cancel(ctx, managetest.ID(1)), check.IsNil)
	got, err := client.Explain(ctx, managetest.ID(1))
	c.Assert(err, check.IsNil)
	c.Check(got.State, check.Equals, dispatch.Cancelled)
	s.service.With(func(w *managetest.World) { c.Check(got, check.DeepEquals, w.Containers[1]) })

	hosts, err := client.AvoidedHosts(ctx)
	c.Assert(err, check.IsNil)
	c.Check(hosts, check.DeepEquals, s.service.AvoidedHosts())
	c.Check(client.ReleaseHost(ctx, "node13"), check.IsNil)
	c.Check(client.ReleaseHost(ctx, "node13"), check.ErrorMatches, `cannot release "node13": it is not being avoided`)
}

func withNoProblems(st dispatch.Status) dispatch.Status {
	st.Problems = []dispatch.Explanation{}
	return st
}

func (s *Suite) TestClientErrors(c *check.C) {
	client, stop := s.dial(managetest.Token)
	for _, id := range []string{"other", "what?#%", "", "a/b", "task-000001/output", ".."} {
		_, err := client.Explain(ctx, id)
		c.Check(errors.Is(err, dispatch.ErrNotFound), check.Equals, true, check.Commentf("%q: %v", id, err))
		c.Check(errors.Is(client.Cancel(ctx, id), dispatch.ErrNotFound), check.Equals, true, check.Commentf("%q", id))
	}
	s.service.With(func(w *managetest.World) { w.Fault = dispatch.ErrStandby })
	c.Check(errors.Is(client.Cancel(ctx, managetest.ID(1)), dispatch.ErrStandby), check.Equals, true)
	stop()
	c.Check(client.Pause(ctx), check.ErrorMatches, "cannot reach the service: .*")

	client, stop = s.dial("wrong")
	defer stop()
	c.Check(client.Pause(ctx), check.DeepEquals, &manage.Error{Cause: manage.CauseWrongToken, Message: "that is not the management token"})

	// A program that says 200 to everything has not paused anything.
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	c.Check(manage.NewClient(httpapi.NewClient(httpapi.ClientOptions{URL: other.URL})).Pause(ctx), check.ErrorMatches, ".*is another program listening there\\?")
}
