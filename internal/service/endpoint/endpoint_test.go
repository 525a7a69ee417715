package endpoint

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func all(c *check.C, variable, urls string) ([]Endpoint, error) {
	rootT.Setenv(Variable, variable)
	cfg, err := config.Parse("f.yml", []byte(
		"Clusters: {zzzzz: {TLS: {Certificate: 'file:///c', Key: /k}, Services: {DispatchLSF: {InternalURLs: {"+urls+"}}}}}"))
	c.Assert(err, check.IsNil)
	return All(cfg)
}

func (*Suite) TestArvadosRules(c *check.C) {
	const urls = `"https://b": {}, "http://a/": {}, "https://c:1": {ListenURL: "http://[::1]:2"}, SAMPLE: {}`
	a := Endpoint{URL: "http://a", Address: "a:80"}
	b := Endpoint{URL: "https://b", Address: "b:443", TLS: config.TLS{Certificate: "/c", Key: "/k"}}
	proxied := Endpoint{URL: "https://c:1", Address: "[::1]:2"}
	for variable, want := range map[string][]Endpoint{
		"":             {a, b, proxied},
		"http://a":     {a},
		"https://c:1/": {proxied},
		"http://d:3":   {{URL: "http://d:3", Address: "d:3", Unlisted: true}},
	} {
		got, err := all(c, variable, urls)
		c.Check(err, check.IsNil)
		c.Check(got, check.DeepEquals, want)
	}
	c.Check(proxied.LocalURL(), check.Equals, "http://[::1]:2")
	c.Check(Endpoint{Address: "0.0.0.0:1", TLS: b.TLS}.LocalURL(), check.Equals, "https://localhost:1")

	_, err := all(c, "", "")
	c.Check(err, check.ErrorMatches, "f.yml:1: Services.DispatchLSF.InternalURLs: there is no address .*")
	_, err = all(c, "", `"localhost:9009": {}`)
	c.Check(err, check.ErrorMatches, "f.yml:1: Services.DispatchLSF.InternalURLs.localhost:9009: not a URL .*")
	_, err = all(c, "d:3", urls)
	c.Check(err, check.ErrorMatches, Variable+": not a URL .*")
}

func (*Suite) TestFirstThatBinds(c *check.C) {
	first, taken, err := Listen([]Endpoint{{Address: "127.0.0.1:0"}})
	c.Assert(err, check.IsNil)
	defer func() { _ = first.Close() }()
	c.Check(taken.Address, check.Equals, first.Addr().String())

	_, _, err = Listen([]Endpoint{taken, {Address: "127.0.0.1:99999"}})
	c.Check(errors.Is(err, syscall.EADDRINUSE), check.Equals, true)
	c.Check(err, check.ErrorMatches, "cannot listen on "+taken.Address+": .* another port. Also cannot listen on 127.0.0.1:99999: .*")

	second, at, err := Listen([]Endpoint{taken, {URL: "second", Address: "127.0.0.1:0"}})
	c.Assert(err, check.IsNil)
	c.Check(at.URL, check.Equals, "second")
	c.Check(second.Close(), check.IsNil)
}

func (*Suite) TestCertificateIsRenewed(c *check.C) {
	dir := c.MkDir()
	files := config.TLS{Certificate: filepath.Join(dir, "crt"), Key: filepath.Join(dir, "key")}
	_, _, err := Listen([]Endpoint{{Address: "127.0.0.1:0", TLS: files}})
	c.Check(err, check.ErrorMatches, "cannot load the certificate .*")

	issue := func(serial int64) {
		public, private, err := ed25519.GenerateKey(rand.Reader)
		c.Assert(err, check.IsNil)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
		c.Assert(err, check.IsNil)
		key, err := x509.MarshalPKCS8PrivateKey(private)
		c.Assert(err, check.IsNil)
		c.Assert(os.WriteFile(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600), check.IsNil)
		c.Assert(os.WriteFile(files.Certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600), check.IsNil)
		c.Assert(os.Chtimes(files.Certificate, time.Time{}, time.Unix(serial, 0)), check.IsNil)
	}
	issue(1)
	l, at, err := Listen([]Endpoint{{Address: "127.0.0.1:0", TLS: files}})
	c.Assert(err, check.IsNil)
	server := &httptest.Server{Listener: l, Config: &http.Server{}}
	server.Start()
	defer server.Close()
	serial := func() int64 {
		conn, err := tls.Dial("tcp", at.Address, &tls.Config{InsecureSkipVerify: true})
		c.Assert(err, check.IsNil)
		defer func() { _ = conn.Close() }()
		return conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64()
	}
	c.Check(serial(), check.Equals, int64(1))
	c.Assert(os.WriteFile(files.Certificate, []byte("half written"), 0o600), check.IsNil)
	c.Check(serial(), check.Equals, int64(1))
	issue(2)
	c.Check(serial(), check.Equals, int64(2))
}
