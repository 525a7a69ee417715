package commands

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/client"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

type ServerSuite struct{}

var _ = check.Suite(&ServerSuite{})

func savedAs(c *check.C, text string) string {
	path := filepath.Join(c.MkDir(), "file")
	c.Assert(os.WriteFile(path, []byte(text), 0o600), check.IsNil)
	return path
}

func (*ServerSuite) TestURLs(c *check.C) {
	for given, want := range map[string]string{
		"login1:9443":                       `https://login1:9443 \[\]`,
		"http://localhost:9009/":            `http://localhost:9009/ \[\]`,
		"https://a/queue, b:1,[::1]:2,c":    `https://a/queue \[b:1 \[::1\]:2 c:https\]`,
		"https://a,http://b":                "the servers' URLs mix .*",
		"ftp://a":                           "cannot read the server's URL; write https://HOST:PORT",
		"https://me:secret@a":               "cannot read the server's URL; write https://HOST:PORT",
		"a:1,":                              "cannot read .*",
		"a:port":                            "cannot read .*",
		"http://localhost:1/ui/#sign-in=AB": "cannot read .*",
	} {
		first, standbys, err := parseServers(given)
		got := fmt.Sprint(first, " ", standbys)
		if err != nil {
			got = err.Error()
		}
		c.Check(got, check.Matches, want, check.Commentf(given))
	}
}

func (*ServerSuite) TestATokenFileReadsAsPeopleSaveIt(c *check.C) {
	for _, text := range []string{"ab", "ab\n", " ab \r\n\r\n", "\ufeffab\r\n", "\xff\xfea\x00b\x00\r\x00\n\x00", "\xfe\xff\x00a\x00b"} {
		token, err := readToken(savedAs(c, text), "UNSET")
		c.Check([]any{token, err}, check.DeepEquals, []any{"ab", nil}, check.Commentf("%q", text))
	}
	for _, text := range []string{"", "\n", "a b", "a\nb\n", "\x00"} {
		_, err := readToken(savedAs(c, text), "UNSET")
		c.Check(err, check.ErrorMatches, ".*/file does not hold a token; .*", check.Commentf("%q", text))
	}
	_, err := readToken("", "UNSET")
	c.Check(err, check.ErrorMatches, `a server needs a token; give --token-file FILE or set \$UNSET.*`)
}

func (*ServerSuite) TestATokenIsNeverSentToAnImpostor(c *check.C) {
	var requests atomic.Int32
	serve := func(l net.Listener) *httptest.Server {
		return &httptest.Server{Listener: l, Config: &http.Server{
			ErrorLog: log.New(io.Discard, "", 0),
			Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				fmt.Fprint(w, "{}")
			}),
		}}
	}
	listen := func() net.Listener {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		c.Assert(err, check.IsNil)
		return l
	}
	newQueue := func() (server *httptest.Server, token, caFile string) {
		dir := c.MkDir()
		l, _, err := address.ListenRemote(dir, listen())
		c.Assert(err, check.IsNil)
		identity, err := address.OwnIdentity(dir)
		c.Assert(err, check.IsNil)
		server = serve(l)
		server.Start()
		return server, "lsfd_" + identity.Fingerprint() + "_SECRET", filepath.Join(dir, "remote.crt")
	}
	ours, token, ourCA := newQueue()
	defer ours.Close()
	impostor, _, _ := newQueue()
	defer impostor.Close()
	proxy := serve(listen()) // With a certificate of the site's own.
	proxy.TLS = &tls.Config{}
	proxy.StartTLS()
	defer proxy.Close()
	siteCA := savedAs(c, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))

	for i, tc := range []struct {
		server              *httptest.Server
		host, token, caFile string
		trusted             bool
	}{
		{ours, "any.name", token, "", true},
		{ours, "127.0.0.1", "queue-token", ourCA, true},
		{ours, "127.0.0.1", "queue-token", "", false},
		{impostor, "127.0.0.1", token, "", false},
		{impostor, "127.0.0.1", token, ourCA, false},
		{proxy, "127.0.0.1", token, siteCA, true},
		{proxy, "another.name", token, siteCA, false},
		{proxy, "127.0.0.1", token, "", false},
	} {
		requests.Store(0)
		trust, err := trustFor(tc.host, tc.token, tc.caFile)
		c.Assert(err, check.IsNil)
		queue := client.New(client.Options{URL: "https://" + tc.server.Listener.Addr().String(), TLS: trust, Token: tc.token})
		_, err = queue.List(context.Background(), task.Filter{})
		queue.Close()
		c.Check(requests.Load() > 0, check.Equals, tc.trusted, check.Commentf("case %d: %v", i, err))
		if !tc.trusted {
			c.Check(err, check.ErrorMatches, ".*certificate is not known to be the queue's, so nothing was sent.*")
		}
	}
}
