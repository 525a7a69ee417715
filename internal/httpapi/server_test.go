package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// pipes is a listener in memory, so that its tests can run on a fake clock.
type pipes struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}

	mu   sync.Mutex
	held map[net.Conn]bool // The server's ends that it has not closed.
}

type serverEnd struct {
	net.Conn
	l *pipes
}

func (e serverEnd) Close() error {
	e.l.mu.Lock()
	defer e.l.mu.Unlock()
	delete(e.l.held, e.Conn)
	return e.Conn.Close()
}

func (l *pipes) Addr() net.Addr { return l.addr }
func (l *pipes) Close() error   { close(l.closed); return nil }

func (l *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipes) dial() net.Conn {
	client, server := net.Pipe()
	l.mu.Lock()
	l.held[server] = true
	l.mu.Unlock()
	l.conns <- serverEnd{server, l}
	return client
}

func (l *pipes) holding() int {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held)
}

const withToken = "Authorization: Bearer sesame\r\n"

// answer reads the body and tells its size, but for the paths that it names.
func answer(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/ignore" {
		return
	}
	n, err := io.Copy(io.Discard, r.Body)
	if err != nil {
		return
	}
	switch r.URL.Path {
	case "/large":
		_, _ = w.Write(make([]byte, 100*paceBytes))
	case "/hang":
		<-r.Context().Done()
	case "/follow":
		for out := NewStream(w, "text/plain"); n < 3 && r.Context().Err() == nil; n++ {
			time.Sleep(time.Hour)
			_, _ = fmt.Fprint(out, n)
		}
	default:
		_, _ = fmt.Fprint(w, n)
	}
}

// serving runs test against a guarded server, in a bubble.
func serving(c *check.C, addr net.Addr, test func(l *pipes)) {
	testkit.InBubble(rootT, func(ctx context.Context) {
		l := &pipes{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{}), held: map[net.Conn]bool{}}
		guard := Guard{
			Tokens: []Token{{Secret: "sesame", Role: Manage}},
			Refuse: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, err.Error(), http.StatusUnauthorized)
			},
		}
		ctx, stop := context.WithCancel(ctx)
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop()
		wg.Go(func() {
			c.Check(Serve(ctx, l, guard.Protect(http.HandlerFunc(answer)), logrus.NewEntry(logrus.New())), check.IsNil)
		})
		test(l)
	})
}

func get(path, header string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: x\r\n" + header + "\r\n"
}

func post(path, header string, size int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n", path, header, size)
}

// reply returns the body of the next reply, or the error that came in its place.
func reply(conn io.Reader) string {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func ask(conn net.Conn, request string) string {
	_, _ = io.WriteString(conn, request)
	return reply(conn)
}

func (s *Suite) TestNoClientHoldsAConnectionForEver(c *check.C) {
	const chunked = "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n"
	for name, tc := range map[string]struct {
		first, eachSecond string
		unread            bool
		within            time.Duration
	}{
		"silence":                   {within: strangerTime},
		"trickled headers":          {first: "GET / HTTP/1.1\r\nX: ", eachSecond: "x", within: strangerTime},
		"stalled body":              {first: post("/", "", 10), within: strangerTime},
		"trickled body":             {first: post("/", "", 1000), eachSecond: "x", within: strangerTime},
		"endless chunks":            {first: chunked + "\r\n", eachSecond: "1\r\nx\r\n", within: strangerTime},
		"idle":                      {first: get("/", "")},
		"request upon request":      {eachSecond: get("/", "")},
		"OPTIONS upon OPTIONS":      {eachSecond: "OPTIONS * HTTP/1.1\r\nHost: x\r\n\r\n"},
		"unread reply":              {first: get("/", ""), unread: true, within: strangerTime},
		"unread reply to nonsense":  {first: "what\r\n\r\n", unread: true, within: strangerTime},
		"token, stalled body":       {first: post("/", withToken, 10), within: bodySpell},
		"token, trickled body":      {first: post("/", withToken, 1000), eachSecond: "x", within: bodySpell},
		"token, endless chunks":     {first: chunked + withToken + "\r\n", eachSecond: "1\r\nx\r\n", within: bodySpell},
		"token, body that none ask": {first: post("/ignore", withToken, 10), within: strangerTime},
		"token, unread reply":       {first: get("/large", withToken), unread: true, within: replySpell},
		"token, short unread reply": {first: get("/", withToken), unread: true, within: replySpell},
		"token, idle":               {first: get("/", withToken), within: idleTime},
	} {
		serving(c, &net.TCPAddr{}, func(l *pipes) {
			conn := l.dial()
			var wg sync.WaitGroup
			defer wg.Wait()
			defer func() { _ = conn.Close() }()
			if !tc.unread {
				wg.Go(func() { _, _ = io.Copy(io.Discard, conn) })
			}
			wg.Go(func() {
				for _, err := io.WriteString(conn, tc.first); err == nil && tc.eachSecond != ""; time.Sleep(time.Second) {
					_, err = io.WriteString(conn, tc.eachSecond)
				}
			})
			time.Sleep(tc.within + time.Second)
			c.Check(l.holding(), check.Equals, 0, check.Commentf(name))
		})
	}
}

// slowly reads a little, then rests.
type slowly struct{ io.Reader }

func (r slowly) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return r.Reader.Read(p[:min(len(p), 4<<10)])
}

func (s *Suite) TestATrustedClientMayTakeLong(c *check.C) {
	serving(c, &net.TCPAddr{}, func(l *pipes) {
		conn := l.dial()
		const size = 100 * paceBytes
		_, _ = io.WriteString(conn, post("/", withToken, size))
		_, _ = io.Copy(conn, slowly{strings.NewReader(strings.Repeat("x", size))})
		c.Check(reply(conn), check.Equals, fmt.Sprint(size))

		_, _ = io.WriteString(conn, get("/large", withToken))
		c.Check(len(reply(slowly{conn})), check.Equals, size)

		c.Check(ask(conn, get("/follow", withToken)), check.Equals, "012")
		c.Check(ask(conn, post("/follow", withToken, 1)+"x"), check.Equals, "12")
	})
}

func (s *Suite) TestThePrivateSocketWaitsForItsUser(c *check.C) {
	serving(c, &net.UnixAddr{Net: "unix"}, func(l *pipes) {
		conn := l.dial()
		_, _ = io.WriteString(conn, post("/", withToken, 1))
		time.Sleep(time.Hour)
		_, _ = io.WriteString(conn, "x")
		time.Sleep(time.Hour)
		c.Check(reply(conn), check.Equals, "1")
	})
}

func (s *Suite) TestStrangersCannotCrowdOutAToken(c *check.C) {
	serving(c, &net.TCPAddr{}, func(l *pipes) {
		earlier := l.dial()
		c.Check(ask(earlier, get("/", withToken)), check.Equals, "0")
		for range 2 * connectionLimit() {
			l.dial()
		}
		c.Check(l.holding(), check.Equals, connectionLimit())
		c.Check(ask(earlier, get("/", withToken)), check.Equals, "0")
		c.Check(ask(l.dial(), get("/", withToken)), check.Equals, "0")
	})
}

func (s *Suite) TestOnlyAnIdleTrustedConnectionMakesRoom(c *check.C) {
	serving(c, &net.TCPAddr{}, func(l *pipes) {
		occupy := func() { _, _ = io.WriteString(l.dial(), get("/hang", withToken)); synctest.Wait() }
		for range connectionLimit() - 1 {
			occupy()
		}
		idle := l.dial()
		c.Check(ask(idle, get("/", withToken)), check.Equals, "0")
		synctest.Wait()
		occupy()
		c.Check(ask(idle, get("/", withToken)), check.Matches, ".*EOF")
		c.Check(ask(l.dial(), get("/", withToken)), check.Matches, ".*EOF")
		c.Check(l.holding(), check.Equals, connectionLimit())
	})
}

func (s *Suite) TestATokenGivesOnlyItsRole(c *check.C) {
	tokens := []Token{{"a", "first", View}, {"b", "second", Run}, {"", "unset", Run}}
	for given, want := range map[string]struct {
		caller Caller
		err    error
	}{"a": {caller: Caller{"first", View}}, "b": {caller: Caller{"second", Run}}, "ab": {err: ErrWrongToken}, "": {err: ErrNoToken}} {
		caller, _, err := Guard{Tokens: tokens}.identify(given)
		c.Check([]any{caller, err}, check.DeepEquals, []any{want.caller, want.err}, check.Commentf("%q", given))
		_, _, err = Guard{Tokens: tokens[2:]}.identify(given)
		c.Check(err, check.Equals, ErrDisabled)
	}
}

func (s *Suite) TestAnUnknownRoleGivesNothingAndAdmitsNobody(c *check.C) {
	c.Check(Role("").Includes(View), check.Equals, false)
	c.Check(Owner.Includes("admin"), check.Equals, false)
}
