package arvadostest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"gopkg.in/check.v1"
)

// exchange is one recording of a real Arvados 3.2.1.
type exchange struct {
	Name    string
	Request struct {
		Method, Path, Websocket string
		Query, Form, Headers    map[string]string
		JSON                    json.RawMessage
		Sent                    []json.RawMessage
	}
	Status   int
	Response any
}

func recordings(c *check.C) (all []exchange) {
	text, err := os.ReadFile("testdata/exchanges.jsonl")
	c.Assert(err, check.IsNil)
	tokens := strings.NewReplacer("{ROOT}", RootToken, "{OTHER_ADMIN}", OtherToken, "{USER}", UserToken)
	for line := range strings.Lines(tokens.Replace(string(text))) {
		var e exchange
		c.Assert(unmarshal([]byte(line), &e), check.IsNil)
		all = append(all, e)
	}
	return all
}

// stage sets up the preconditions of recordings.
type stage struct {
	*Server
	c   *check.C
	all []exchange
}

func (s *stage) reset(o Options) { s.Server = New(o) }

// recorded returns each field of a container as the recordings first show it.
func (s *stage) recorded(uuid string) object {
	fields := object{}
	for _, e := range slices.Backward(s.all) {
		body, _ := e.Response.(object)
		items, _ := body["items"].([]any)
		for _, item := range append(items, body) {
			if record := item.(object); record["uuid"] == uuid {
				for name, v := range record {
					fields[name] = v
				}
			}
		}
	}
	return fields
}

// put adds containers with their recorded priorities, times and demands.
func (s *stage) put(state State, tails ...string) (last *row) {
	for _, tail := range tails {
		uuid := "zzzzz-dz642-" + tail
		fields, demands := s.recorded(uuid), map[string]json.RawMessage{}
		for _, name := range []string{"mounts", "runtime_constraints", "scheduling_parameters"} {
			if fields[name] != nil {
				demands[name] = marshal(fields[name])
			}
		}
		last = s.rows[s.Add(Request{UUID: uuid, State: state, Tmp: 1 << 30, Record: demands})]
		s.unindex(last)
		for name, into := range map[string]*int64{"priority": &last.Priority, "created_at": &last.created, "modified_at": &last.modified} {
			if fields[name] != nil {
				v, err := columns[name].parse(fields[name], false)
				s.c.Assert(err, check.IsNil)
				*into = v.number
			}
		}
		s.index(last)
	}
	return last
}

func (s *stage) row(tail string) *row { return s.rows["zzzzz-dz642-"+tail] }

// before holds what happened between recordings, by the name of the next.
var before = map[string]func(*stage){
	"get-queued-full": func(s *stage) {
		s.put(Queued, "lmc2uced7h1hkp5", "di9t5yqhwsrok1c", "ezsp8q78bnekw5e", "1lfxectuqnf8zt8", "4uikyrwbxgg9e8a", "vbhbhrw4qzp1suv")
		s.put(Locked, "3knl9k04ccuwqvo")
	},
	"priority-change-before": func(s *stage) { s.put(Running, "y3njm0gn05aoi37") },
	"priority-change-after":  func(s *stage) { s.Hold(s.row("y3njm0gn05aoi37").UUID) },
	"hold-release-after":     func(s *stage) { s.setPriority(s.row("vbhbhrw4qzp1suv"), 11257200889886180) },
	"children-inherit-priority": func(s *stage) {
		s.put(Running, "fputckww59jcpu5").children = []*row{s.put(Queued, "9nmufmpccd7xgdq"), s.put(Locked, "gc524n2gwl70aiv")}
	},
	"children-after-parent-priority-0": func(s *stage) { s.Hold(s.row("fputckww59jcpu5").UUID) },
	"children-after-parent-cancelled":  func(s *stage) { s.c.Check(s.Cancel(s.row("fputckww59jcpu5").UUID), check.IsNil) },
	"unlock-queued":                    func(s *stage) { s.put(Queued, "5edijycj3fpl4g0") },
	"guarded-cancel-running": func(s *stage) {
		s.put(Running, "wwrw7v0n8ucokps")
		s.put(Locked, "ymafzvfnjzvqnb4")
		s.put(Queued, "bm0delc0ko6hm4i", "e31ai33b0tr7ai7", "0wa7ynepvtq7673")
		s.c.Check(s.LockAsOther(s.put(Queued, "u93hc30hk2wf9rs").UUID), check.IsNil)
		s.Hold(s.put(Queued, "4p4e02hb6avo3uu").UUID)
		s.Hold(s.put(Locked, "7nt9bxcgv9xg2lq").UUID)
	},
	"unlock-exhausts-attempts": func(s *stage) {
		s.reset(Options{ContainerCountMax: 3})
		r := s.put(Locked, "pcraod8moyozj4c")
		r.LockCount, r.RuntimeStatus = 10, `{"warning":"w"}`
	},
	"get-retry-container": func(s *stage) {
		s.c.Assert(s.order, check.HasLen, 2)
		replacement := s.order[1]
		replacement.UUID = "zzzzz-dz642-ay0xdpazskkzvo3"
		s.rows[replacement.UUID] = replacement
		s.put(Queued, "e31ai33b0tr7ai7", "0wa7ynepvtq7673")
	},
	"list-short-page": func(s *stage) {
		s.reset(Options{MaxIndexDatabaseRead: 30000, MaxConcurrentRequests: 1, MaxQueuedRequests: 1})
		for _, tail := range []string{"jv7hcfo9inlrkux", "ycjgtudr85tr0dh", "6chbeqhhoxiiw5m", "w36pwsy5btp5b97", "87lj0b3jb7fjbbp"} {
			r := s.put(Queued, tail)
			r.fields["mounts"] = append(r.fields["mounts"], bytes.Repeat([]byte(" "), 12000)...)
		}
	},
	"lock-503-after-queue-wait": func(s *stage) { s.running <- struct{}{} },
	"list-503-queue-full":       func(s *stage) { s.addWaiting(1) },
	"get-after-503-lock":        func(s *stage) { s.addWaiting(-1); <-s.running },
}

// notImitated are recordings of calls that a dispatcher does not need, and of
// two updates under way at once: in the fake each is atomic.
var notImitated = []string{
	"exported-config", "auth-held-by-other", "request-after-unlock-priority-0", "request-retried-after-exhaustion",
	"guarded-cancel-racing-complete", "get-after-race",
}

func (e exchange) send(c *check.C, s *Server) (int, any) {
	encode := func(m map[string]string) string {
		values := url.Values{}
		for name, v := range m {
			values.Set(name, v)
		}
		return values.Encode()
	}
	r := e.Request
	req, err := http.NewRequest(r.Method, "https://api"+r.Path+"?"+encode(r.Query), strings.NewReader(encode(r.Form)+string(r.JSON)))
	c.Assert(err, check.IsNil)
	for name, v := range r.Headers {
		req.Header.Set(name, v)
	}
	resp, err := s.RoundTrip(req)
	c.Assert(err, check.IsNil)
	text, err := io.ReadAll(resp.Body)
	c.Assert(err, check.IsNil)
	var body any = ""
	if len(text) > 0 {
		c.Assert(unmarshal(text, &body), check.IsNil)
	}
	return resp.StatusCode, body
}

// blur takes out of a reply what differs between any two servers.
func blur(v any) {
	record, _ := v.(object)
	delete(record, "etag")
	if record["auth_uuid"] != nil {
		record["auth_uuid"] = "set"
	}
	if record["state"] == "Cancelled" {
		delete(record, "modified_at") // When this test cancelled it.
	}
	items, _ := record["items"].([]any)
	for _, item := range items {
		blur(item)
	}
}

func (*Suite) TestAnswersAsTheRealServerDid(c *check.C) {
	inBubble(func(context.Context) {
		s := &stage{New(Options{}), c, recordings(c)}
		var replayed int
		for _, e := range recordings(c) {
			if e.Request.Websocket != "" || slices.Contains(notImitated, e.Name) {
				continue
			}
			if prepare := before[e.Name]; prepare != nil {
				prepare(s)
			}
			status, got := e.send(c, s.Server)
			replayed++
			if c.Check(status, check.Equals, e.Status, check.Commentf("%s: %v", e.Name, got)) {
				compare(c, e, got)
			}
		}
		c.Check(replayed, check.Equals, 114)
	})
}

func compare(c *check.C, e exchange, reply any) {
	name := check.Commentf("%s", e.Name)
	got, _ := reply.(object)
	want, _ := e.Response.(object)
	switch {
	case e.Status == http.StatusServiceUnavailable:
		c.Check(reply, check.Equals, "", name)
		return
	case e.Status != http.StatusOK:
		text, _, _ := strings.Cut(fmt.Sprint(got["errors"].([]any)[0]), " (req-")
		c.Check(strings.Contains(fmt.Sprint(want["errors"]), text), check.Equals, true, check.Commentf("%s: %s", e.Name, text))
		return
	case !strings.Contains(e.Request.Path, "/containers"):
		// Of other objects the fake gives only some fields.
		for field := range want {
			if _, given := got[field]; !given {
				delete(want, field)
			}
		}
	}
	blur(got)
	blur(want)
	c.Check(string(marshal(got)), check.Equals, string(marshal(want)), name)
}

// gist is what a dispatcher can learn from frames.
func gist(c *check.C, frames []byte) (all []string) {
	var events []struct {
		feedEvent
		Status int
	}
	c.Assert(json.Unmarshal(frames, &events), check.IsNil)
	for _, e := range events {
		all = append(all, fmt.Sprint(e.Status, e.MsgID, e.Type, e.ObjectKind, cmp.Or(e.Properties.Old, &attributes{}), e.Properties.New))
	}
	return all
}

// listener collects the frames of one connection.
type listener struct {
	conn   *websocket.Conn
	frames chan json.RawMessage
}

func listen(ctx context.Context, c *check.C, s *Server, path string, header http.Header) *listener {
	conn, _, err := websocket.Dial(ctx, "wss://ws"+path, &websocket.DialOptions{HTTPClient: &http.Client{Transport: s}, HTTPHeader: header})
	c.Assert(err, check.IsNil)
	l := &listener{conn, make(chan json.RawMessage, 1000)}
	go func() {
		defer func() { _ = conn.CloseNow() }()
		for _, frame, err := conn.Read(ctx); err == nil; _, frame, err = conn.Read(ctx) {
			l.frames <- frame
		}
	}()
	return l
}

func (l *listener) take() (frames []json.RawMessage) {
	synctest.Wait()
	for len(l.frames) > 0 {
		frames = append(frames, <-l.frames)
	}
	return frames
}

func (*Suite) TestSendsEventsAsTheRealServerDid(c *check.C) {
	inBubble(func(ctx context.Context) {
		s := New(Options{})
		var id string
		var l *listener
		add := func() error { id = s.Add(Request{}); return nil }
		note := func() error { return s.SetRuntimeStatus(id, `{"activity":"x"}`) }
		steps := map[string]func() error{
			"ws-request-committed": add,
			"ws-lock": func() error {
				return s.write(id, func(r *row) error { return s.lock(r, caller{Dispatcher, s.RootUUID()}) })
			},
			"ws-running":               func() error { return s.SetState(id, Running) },
			"ws-runtime-status":        note,
			"ws-update-without-change": note,
			"ws-priority-0":            func() error { s.Hold(id); return nil },
			"ws-cancelled":             func() error { return s.SetState(id, Cancelled) },
			"ws-subscribe":             nil, "ws-unknown-method": nil, "ws-unsubscribe": nil,
			"ws-subscribe-bad-token": nil, "ws-subscribe-token-in-header": nil, "ws-token-in-header-is-silent": add,
		}
		for _, e := range recordings(c) {
			step, imitated := steps[e.Name]
			if !imitated {
				continue
			}
			delete(steps, e.Name)
			if strings.HasPrefix(e.Name, "ws-subscribe") {
				l = listen(ctx, c, s, e.Request.Websocket, http.Header{"Authorization": {e.Request.Headers["Authorization"]}})
			}
			for _, frame := range e.Request.Sent {
				c.Assert(l.conn.Write(ctx, websocket.MessageText, frame), check.IsNil)
			}
			if step != nil {
				c.Assert(step(), check.IsNil)
			}
			c.Check(gist(c, marshal(l.take())), check.DeepEquals, gist(c, marshal(e.Response)), check.Commentf("%s", e.Name))
		}
		c.Check(steps, check.HasLen, 0)
		time.Sleep(feedIdle)
		c.Check(string(marshal(l.take())), check.Equals, "[{}]")
	})
}
