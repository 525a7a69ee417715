package access

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

var rootT *testing.T

type Suite struct {
	dir string
	Server
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(c *check.C) {
	log := logrus.New()
	log.SetOutput(io.Discard)
	s.dir, s.Server = c.MkDir(), Server{Logger: log, OpenPage: func() (Page, error) { return Page{"login1", 9009}, nil }}
	s.restart(c)
}

func (s *Suite) restart(c *check.C) {
	var err error
	s.Keyring, err = Open(s.dir)
	c.Assert(err, check.IsNil)
}

func (s *Suite) create(c *check.C, name string, role httpapi.Role) string {
	grant, err := s.Keyring.Create(httpapi.Caller{Name: name, Role: role}, "PRINT")
	c.Assert(err, check.IsNil)
	return grant.Secret
}

// who returns "NAME ROLE", or why the secret is no good.
func (s *Suite) who(secret string) string {
	caller, _, err := s.Keyring.Identify(secret)
	if err != nil {
		return err.Error()
	}
	return caller.Name + " " + string(caller.Role)
}

type reply struct{ Code, Token, Error string }

// post makes a request with a secret, or with none as the owner.
func (s *Suite) post(c *check.C, path, secret, body string) (got reply) {
	r, w := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	if secret == "" {
		s.Router().ServeHTTP(w, r)
	} else {
		r.Header.Set("Authorization", "Bearer "+secret)
		s.Guarded(s.Router()).ServeHTTP(w, r)
	}
	c.Check(json.Unmarshal(w.Body.Bytes(), &got), check.IsNil)
	return got
}

func (s *Suite) signedIn(c *check.C, secret, body string) string {
	return s.post(c, signInPath, s.post(c, linksPath, secret, body).Code, "").Token
}

func (s *Suite) TestOnlyHashesAreKeptAndTheyOutlastARestart(c *check.C) {
	token := s.create(c, "ci", httpapi.Run)
	browser, code := s.signedIn(c, "", ""), s.post(c, linksPath, "", "").Code
	c.Check(FingerprintIn(token), check.Equals, "PRINT")
	stored, err := os.ReadFile(filepath.Join(s.dir, keyringFile))
	c.Assert(err, check.IsNil)
	for _, secret := range []string{token[len(token)-26:], browser, code} {
		c.Check(strings.Contains(string(stored), secret), check.Equals, false)
	}
	s.restart(c)
	c.Check([]string{s.who(token), s.who(browser)}, check.DeepEquals, []string{"ci run", "owner manage"})
	c.Check(s.who(hash(token)), check.Equals, httpapi.ErrWrongToken.Error())
}

func (s *Suite) TestBadNamesAndRoles(c *check.C) {
	s.create(c, "a.b_c@d-9", httpapi.View)
	for who, want := range map[httpapi.Caller]string{
		{Name: "", Role: "view"}:                      "a token's name is .*",
		{Name: "two words", Role: "view"}:             "a token's name is .*",
		{Name: "line\n", Role: "view"}:                `.*"line\\n" is not`,
		{Name: "../x", Role: "view"}:                  "a token's name is .*",
		{Name: strings.Repeat("x", 65), Role: "view"}: "a token's name is up to 64 .*",
		{Name: "Management", Role: "view"}:            ".*the service's own.*",
		{Name: "A.B_c@d-9", Role: "run"}:              "there is a token named .* already.*",
		{Name: "x", Role: "owner"}:                    `the role must be view, manage or run, not "owner"`,
		{Name: "x"}:                                   "the role must be .*",
	} {
		_, err := s.Keyring.Create(who, "")
		c.Check(err, check.ErrorMatches, want)
	}
	c.Check(s.Keyring.Tokens(), check.HasLen, 1)
}

func (s *Suite) TestRevokingEndsAllThatCameOfTheToken(c *check.C) {
	token, other := s.create(c, "ci", httpapi.Run), s.create(c, "other", httpapi.View)
	browser, code := s.signedIn(c, token, ""), s.post(c, linksPath, token, "").Code
	_, underWay, err := s.Keyring.Identify(browser)
	c.Assert(err, check.IsNil)

	c.Assert(s.Keyring.Revoke("ci"), check.IsNil)
	c.Check(underWay.Err(), check.NotNil)
	successor := s.create(c, "ci", httpapi.View)
	s.restart(c)
	revoked := httpapi.ErrRevoked.Error()
	c.Check([]string{s.who(token), s.who(browser), s.who(successor), s.who(other)}, check.DeepEquals, []string{revoked, revoked, "ci view", "other view"})
	c.Check(s.post(c, signInPath, code, "").Token, check.Equals, "")
	c.Check(s.Keyring.Revoke("nobody"), check.ErrorMatches, `no token is named "nobody"`)
}

func (s *Suite) TestADiskThatFailsMakesNoTokenButStillRevokes(c *check.C) {
	token := s.create(c, "ci", httpapi.Run)
	c.Assert(os.RemoveAll(s.dir), check.IsNil)
	_, err := s.Keyring.Create(httpapi.Caller{Name: "new", Role: httpapi.View}, "")
	c.Check(err, check.ErrorMatches, "cannot write .*")
	c.Check(s.Keyring.Tokens(), check.HasLen, 1)
	c.Check(s.Keyring.Revoke("ci"), check.ErrorMatches, "it is revoked only until the service stops.*")
	c.Check(s.who(token), check.Equals, httpapi.ErrRevoked.Error())
}

func (s *Suite) TestALinkSignsInOnceAndIsNoToken(c *check.C) {
	code := s.post(c, linksPath, "", `{"role": "view"}`).Code
	c.Check(s.who(code), check.Equals, httpapi.ErrWrongToken.Error())
	var signedIn atomic.Int32
	var browsers sync.WaitGroup
	for range 8 {
		browsers.Go(func() {
			if s.who(s.post(c, signInPath, code, "").Token) == "owner view" {
				signedIn.Add(1)
			}
		})
	}
	browsers.Wait()
	c.Check(signedIn.Load(), check.Equals, int32(1))
	s.restart(c)
	c.Check(s.post(c, signInPath, code, "").Error, check.Matches, "this sign-in link has been used.*")
}

func (s *Suite) TestALinkGivesNoMoreThanItsMakerHas(c *check.C) {
	viewer := s.create(c, "viewer", httpapi.View)
	c.Check(s.who(s.signedIn(c, viewer, "")), check.Equals, "viewer view")
	c.Check(s.post(c, linksPath, viewer, `{"role": "manage"}`).Error, check.Matches, "this needs the role manage.*")
	c.Check(s.post(c, linksPath, "", `{"role": "owner"}`).Error, check.Matches, "the role must be .*")
	c.Check(s.post(c, linksPath, s.signedIn(c, "", ""), "").Error, check.Matches, "only a named token .*")
}

func (s *Suite) TestLinksAndSessionsExpireAndAreBounded(c *check.C) {
	testkit.InBubble(rootT, func(context.Context) {
		token := s.create(c, "ci", httpapi.View)
		browser, code := s.signedIn(c, "", ""), s.post(c, linksPath, "", "").Code
		time.Sleep(LinkLife + time.Second)
		c.Check(s.post(c, signInPath, code, "").Error, check.Matches, ".* too old.*")
		for range 2 * maxSignIns {
			s.post(c, linksPath, token, "")
		}
		c.Check(s.Keyring.current(), check.HasLen, 2+maxSignIns)
		c.Check([]any{s.who(browser), s.Keyring.OwnerIsSignedIn()}, check.DeepEquals, []any{"owner manage", true})
		time.Sleep(sessionLife)
		c.Check([]any{s.who(browser), s.Keyring.OwnerIsSignedIn(), s.who(token)}, check.DeepEquals, []any{httpapi.ErrExpired.Error(), false, "ci view"})
	})
}

func (s *Suite) TestADamagedFileIsRefused(c *check.C) {
	c.Assert(os.WriteFile(filepath.Join(s.dir, keyringFile), []byte(`{"entries": [`), 0o600), check.IsNil)
	_, err := Open(s.dir)
	c.Check(err, check.ErrorMatches, "cannot read the tokens in .*; remove the file, which revokes them all")
}

// These routes do not take the management token, so a refusal must not ask for it.
func (s *Suite) TestAnUnknownTokenIsToldToBeANamedOne(c *check.C) {
	c.Check(s.post(c, linksPath, "some-other-token", "").Error, check.Matches, "that is not one of this queue's named tokens.*")
}

func (s *Suite) TestAReplacedServiceBringsNoRevokedTokenBack(c *check.C) {
	token := s.create(c, "ci", httpapi.Run)
	replaced := s.Keyring
	replaced.CheckHold = func() error { return errors.New("another service holds it") }
	s.restart(c)
	c.Assert(s.Keyring.Revoke("ci"), check.IsNil)

	_, err := replaced.Create(httpapi.Caller{Name: "late", Role: httpapi.View}, "")
	c.Check(err, check.ErrorMatches, ".*another service holds it")
	s.restart(c)
	c.Check(s.who(token), check.Equals, httpapi.ErrRevoked.Error())
}
