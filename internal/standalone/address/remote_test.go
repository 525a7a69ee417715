package address

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

// visit is what a server saw of its one client.
type visit struct {
	sent    string
	isOwner bool
}

// serveOnce answers one client on loopback.
func serveOnce(c *check.C, config *tls.Config) (Remote, <-chan visit) {
	l, err := tls.Listen("tcp", "127.0.0.1:0", config)
	c.Assert(err, check.IsNil)
	seen := make(chan visit, 1)
	go func() {
		defer func() { _ = l.Close() }()
		conn, err := l.Accept()
		if !c.Check(err, check.IsNil) {
			close(seen)
			return
		}
		defer func() { _ = conn.Close() }()
		sent, _ := io.ReadAll(conn)
		state := conn.(*tls.Conn).ConnectionState()
		seen <- visit{string(sent), state.HandshakeComplete && IsOwner(&state)}
	}()
	return Remote{Hosts: []string{"127.0.0.1"}, Port: l.Addr().(*net.TCPAddr).Port}, seen
}

func greet(conn net.Conn, err error) error {
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "hello")
	return errors.Join(err, conn.Close())
}

func newQueue(c *check.C) (dir string, id Identity, server *tls.Config) {
	dir = c.MkDir()
	id, err := OwnIdentity(dir)
	c.Assert(err, check.IsNil)
	server, err = id.serverConfig([]string{"login1"})
	c.Assert(err, check.IsNil)
	return dir, id, server
}

func (*Suite) TestAClientRefusesAnImpostor(c *check.C) {
	dir, ours, genuine := newQueue(c)
	_, _, otherQueue := newQueue(c)
	// Our certificates are no secret: any client is shown them.
	withChain := func(chain ...[]byte) *tls.Config {
		return &tls.Config{Certificates: []tls.Certificate{{Certificate: chain, PrivateKey: otherQueue.Certificates[0].PrivateKey}}}
	}
	for name, impostor := range map[string]*tls.Config{
		"another queue":                otherQueue,
		"its own, with ours behind it": withChain(otherQueue.Certificates[0].Certificate[0], ours.Leaf.Raw),
		"the service's, with no key":   withChain(genuine.Certificates[0].Certificate...),
		"the identity's, with no key":  withChain(ours.Leaf.Raw),
	} {
		remote, seen := serveOnce(c, impostor)
		c.Check(greet(DialRemote(context.Background(), dir, remote)), check.NotNil, check.Commentf(name))
		c.Check(<-seen, check.Equals, visit{}, check.Commentf(name))
	}
	remote, seen := serveOnce(c, genuine)
	c.Check(greet(DialRemote(context.Background(), dir, remote)), check.IsNil)
	c.Check(<-seen, check.Equals, visit{"hello", true})
}

func (*Suite) TestOnlyTheQueuesOwnKeyMakesAnOwner(c *check.C) {
	_, ours, server := newQueue(c)
	_, theirs, _ := newQueue(c)
	for name, shown := range map[string]tls.Certificate{
		"none":              {},
		"another queue's":   theirs.Certificate,
		"ours, with no key": {Certificate: ours.Certificate.Certificate, PrivateKey: theirs.PrivateKey},
		"a service's":       server.Certificates[0],
	} {
		client := Trusting(ours.Fingerprint(), nil)
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown, nil }
		remote, seen := serveOnce(c, server)
		_ = greet(tls.Dial("tcp", remote.Addresses()[0], client)) // The server may have hung up by then.
		c.Check((<-seen).isOwner, check.Equals, false, check.Commentf(name))
	}
}

func (*Suite) TestTheIdentityIsPrivateAndLasts(c *check.C) {
	dir, first, _ := newQueue(c)
	again, err := OwnIdentity(dir)
	c.Assert(err, check.IsNil)
	c.Check(again.Fingerprint(), check.Equals, first.Fingerprint())
	path := filepath.Join(dir, identityFile)
	info, err := os.Stat(path)
	c.Assert(err, check.IsNil)
	c.Check(info.Mode().Perm(), check.Equals, os.FileMode(0o600))

	c.Assert(os.Truncate(path, 100), check.IsNil)
	_, err = OwnIdentity(dir)
	c.Check(err, check.ErrorMatches, ".*remote.pem is damaged: .*; remove it .*")
}
