package arvadostest

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func inBubble(body func(context.Context)) { testkit.InBubble(rootT, body) }

func send(ctx context.Context, s *Server, method, path string) (int, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://api/arvados/v1/"+path, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+RootToken)
	resp, err := s.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func (*Suite) TestIndexesChangeNoAnswer(c *check.C) {
	s, random := New(Options{}), rand.New(rand.NewPCG(1, 1))
	s.SetCommitLag(time.Millisecond)
	parent := s.Add(Request{})
	for range 300 {
		s.Add(Request{
			State: []State{Queued, Locked, Complete}[random.IntN(3)], Priority: 1 + random.IntN(3),
			Held: random.IntN(5) == 0, Parent: []string{"", parent}[random.IntN(2)],
		})
	}
	for range 2000 {
		pivot, op := s.order[random.IntN(len(s.order))], func() string { return []string{"<", "<=", "=", ">=", ">"}[random.IntN(5)] }
		var filters [][3]any
		for _, f := range [][3]any{
			{"locked_by_uuid", "=", s.RootUUID()}, {"priority", "=", 0}, {"state", "=", "Queued"}, {"priority", ">", 0},
			{"lock_count", ">", 0}, {"uuid", op(), pivot.UUID}, {"priority", op(), pivot.Priority},
			{"modified_at", op(), time.UnixMicro(pivot.modified)},
		} {
			if random.IntN(3) == 0 {
				filters = append(filters, f)
			}
		}
		p := params{
			"filters": string(marshal(filters)), "limit": "7", "count": []string{"exact", "none"}[random.IntN(2)],
			"order": []string{"", "uuid", "uuid desc", "priority desc,uuid", "priority", "modified_at,uuid"}[random.IntN(6)],
		}
		q, err := s.parseQuery(p)
		c.Assert(err, check.IsNil)
		want := slices.DeleteFunc(slices.Clone(s.order), func(r *row) bool {
			return slices.ContainsFunc(q.filters, func(f filter) bool { return !f.matches(r) })
		})
		sortRows(want, q.order)
		got, total := s.find(q)
		c.Assert(slices.Equal(got[:min(7, len(got))], want[:min(7, len(want))]), check.Equals, true, check.Commentf("%v", p))
		c.Assert(!q.count || total == len(want), check.Equals, true, check.Commentf("%v", p))
	}
}

func (*Suite) TestFaults(c *check.C) {
	for name, tc := range map[string]struct {
		fault       Fault
		status      int
		soon, later State
	}{
		"status":     {Fault{Status: 502}, 502, Queued, Queued},
		"drop":       {Fault{Drop: true}, 0, Queued, Queued},
		"hang":       {Fault{Hang: true}, 0, Queued, Queued},
		"lost reply": {Fault{LoseReply: true}, 0, Locked, Locked},
		"slow reply": {Fault{ReplyDelay: time.Minute}, 0, Locked, Locked},
		"slow":       {Fault{Delay: time.Millisecond}, 200, Locked, Locked},
		"lands late": {Fault{Delay: time.Minute}, 0, Queued, Locked},
	} {
		inBubble(func(ctx context.Context) {
			s := New(Options{})
			id := s.Add(Request{})
			s.SetFaults(func(call Call) Fault {
				c.Check([]any{call.Kind, call.Who, call.UUID}, check.DeepEquals, []any{KindLock, Dispatcher, id})
				return tc.fault
			})
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			status, err := send(ctx, s, http.MethodPost, "containers/"+id+"/lock")
			soon, _ := s.Container(id)
			time.Sleep(time.Hour)
			later, _ := s.Container(id)
			c.Check([]any{status, err != nil, soon.State, later.State}, check.DeepEquals,
				[]any{tc.status, tc.status == 0, tc.soon, tc.later}, check.Commentf("%s", name))
		})
	}
}

func (*Suite) TestFeedFaults(c *check.C) {
	for name, tc := range map[string]struct {
		feed                            Feed
		requests, soon, later, stayedOn int
	}{
		"none":       {Feed{}, 2, 4, 0, 1},
		"silent":     {Feed{Silent: true}, 2, 0, 0, 1},
		"lost":       {Feed{Loss: 1}, 2, 0, 0, 1},
		"late":       {Feed{Delay: time.Second}, 2, 0, 4, 1},
		"disconnect": {Feed{DisconnectAfter: 3}, 2, 3, 0, 0},
		"down":       {Feed{Down: true}, 2, 0, 0, 0},
		"backlog":    {Feed{Delay: time.Second}, 40, 0, 0, 0},
	} {
		inBubble(func(ctx context.Context) {
			s := New(Options{})
			l := listen(ctx, c, s, "/websocket?api_token="+RootToken, nil)
			c.Assert(l.conn.Write(ctx, websocket.MessageText, []byte(`{"method":"subscribe"}`)), check.IsNil)
			l.take()
			s.SetFeed(tc.feed)
			synctest.Wait()
			s.AddMany(tc.requests, Request{})
			soon := len(l.take())
			time.Sleep(2 * time.Second)
			c.Check([]int{soon, len(l.take()), s.Subscribers()}, check.DeepEquals, []int{tc.soon, tc.later, tc.stayedOn}, check.Commentf("%s", name))
		})
	}
}

func (*Suite) TestCrunchRun(c *check.C) {
	for name, tc := range map[string]struct {
		state    State
		behavior Behavior
		// Signals come a minute apart, and SIGKILL after an hour.
		signals int
		want    string
	}{
		"completes":        {Locked, Behavior{Work: time.Second, Cleanup: time.Second, ExitCode: 3}, 0, "Running Complete, ok after 2s"},
		"not locked":       {Queued, Behavior{}, 0, ", failed after 0s"},
		"second copy":      {Running, Behavior{}, 0, ", failed after 0s"},
		"cannot start":     {Locked, Behavior{Failure: FailStart}, 0, ", failed after 0s"},
		"broken node":      {Locked, Behavior{Failure: FailNode}, 0, "Queued, failed after 0s"},
		"bad mount":        {Locked, Behavior{Failure: FailMount}, 0, "Cancelled, failed after 0s"},
		"crash":            {Locked, Behavior{Failure: FailCrash}, 0, "Running, failed after 0s"},
		"cannot save":      {Locked, Behavior{Failure: FailSave}, 0, "Running Cancelled, failed after 0s"},
		"signal in set-up": {Locked, Behavior{Setup: Forever}, 1, "Queued, failed after 1m0s"},
		"second signal":    {Locked, Behavior{Work: Forever, IgnoreSignals: 1}, 2, "Running Cancelled, failed after 2m0s"},
		"killed":           {Locked, Behavior{Work: Forever}, 0, "Running, failed after 1h0m0s"},
	} {
		for _, remote := range []bool{false, true} {
			inBubble(func(ctx context.Context) {
				s, signals, began := New(Options{}), make(chan os.Signal, 2), time.Now()
				id := s.Add(Request{State: tc.state, Behavior: tc.behavior})
				for i := range tc.signals {
					time.AfterFunc(time.Duration(i+1)*time.Minute, func() { signals <- syscall.SIGINT })
				}
				ctx, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				run := s.CrunchRun
				if remote {
					run = Remote{Client: &http.Client{Transport: s}, Host: "api", Token: RootToken}.CrunchRun
				}
				result := map[bool]string{true: "ok", false: "failed"}[run(ctx, id, signals) == nil]
				var states []string
				for _, e := range s.History() {
					if e.Who == CrunchRun && e.From != e.State {
						states = append(states, string(e.State))
					}
				}
				c.Check(fmt.Sprint(strings.Join(states, " "), ", ", result, " after ", time.Since(began)), check.Equals, tc.want, check.Commentf("%s", name))
				c.Check(s.Stats().Requests, check.Equals, 0)
			})
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add(`[["priority",">","0"],["uuid","in",["a"]]]`, `["uuid"]`, "priority desc")
	f.Add(`[["runtime_status.error","like","a%"]]`, "", `["uuid"]`)
	s := New(Options{NoHistory: true})
	s.AddMany(3, Request{})
	f.Fuzz(func(t *testing.T, filters, selected, order string) {
		p := params{"filters": filters, "select": selected, "order": order}
		if answer := s.carryOut(&request{caller: s.other(), kind: KindList, params: p}); !json.Valid(answer.body) {
			t.Fatalf("not JSON: %s", answer.body)
		}
	})
}

func BenchmarkHeadOfAMillion(b *testing.B) {
	s := New(Options{NoHistory: true})
	s.AddMany(1_000_000, Request{})
	s.AddMany(500_000, Request{State: Running})
	path := "containers?" + url.Values{
		"filters": {`[["state","=","Queued"],["priority",">",0]]`}, "select": {`["uuid","priority"]`},
		"order": {"priority desc,uuid"}, "limit": {"1000"},
	}.Encode()
	for b.Loop() {
		if status, err := send(b.Context(), s, http.MethodGet, path); status != http.StatusOK {
			b.Fatal(status, err)
		}
	}
}
