package access

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
)

const (
	tokensPath = "/manage/v1/tokens"
	signInPath = "/manage/v1/sign-in"
	linksPath  = "/manage/v1/sign-in-links"
	// maxBodyBytes is far more than a name and a role take.
	maxBodyBytes = 4 << 10
)

// Serves reports whether the path is one of this package's.
func Serves(path string) bool {
	return strings.HasPrefix(path, tokensPath) || strings.HasPrefix(path, signInPath)
}

// Page is where the page is served, on the loopback of the service's host.
type Page struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

// Link signs one browser in.
type Link struct {
	httpapi.Caller
	Code string `json:"code"`
	// Page is told only to the owner. Others know where they found the service.
	Page Page `json:"page,omitzero"`
}

// URL returns the link for a page at a base such as "http://localhost:9009". The
// code is in the fragment, which a browser sends to no server.
func (l Link) URL(base string) string { return base + "/ui/#sign-in=" + l.Code }

type tokenList struct {
	Tokens []Token `json:"tokens"`
}

type linkRequest struct {
	Role httpapi.Role `json:"role,omitempty"`
}

// Server answers the routes. It needs every field.
type Server struct {
	Keyring *Keyring
	// Fingerprint returns that of the queue's certificate.
	Fingerprint func() (string, error)
	// OpenPage has the page served, if it is not yet.
	OpenPage func() (Page, error)
	Logger   logrus.FieldLogger
}

// Router checks no token by itself: see [Server.Guarded].
func (s Server) Router() *httpapi.Router {
	router := httpapi.NewRouter(httpapi.Refusals{Write: manage.WriteError, NoRoute: func(_ http.ResponseWriter, r *http.Request) error {
		return refusal(manage.CauseNoRoute, "there is no route %s %.200q", r.Method, r.URL.Path)
	}})
	router.Handle(http.MethodGet, tokensPath, httpapi.Owner, s.list)
	router.Handle(http.MethodPost, tokensPath, httpapi.Owner, s.create)
	router.Handle(http.MethodPost, tokensPath+"/:name/revoke", httpapi.Owner, s.revoke)
	router.Handle(http.MethodPost, linksPath, httpapi.View, s.link)
	router.Handle(http.MethodPost, signInPath, httpapi.View, s.signIn)
	return router
}

// Guarded keeps a Router for the keyring's tokens. To sign in, the code of a link
// is all the token that is needed.
func (s Server) Guarded(router http.Handler) http.Handler {
	guarded := httpapi.Guard{Keyring: s.Keyring, Refuse: refuse}.Protect(router)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || r.URL.Path != signInPath {
			guarded.ServeHTTP(w, r)
		} else if err := s.signIn(w, r); err != nil {
			manage.WriteError(w, r, err)
		}
	})
}

// refuse is [manage.Refuse], which would ask for the management token. These
// routes do not take that.
func refuse(w http.ResponseWriter, r *http.Request, why error) {
	if errors.Is(why, httpapi.ErrWrongToken) {
		manage.WriteError(w, r, refusal(manage.CauseWrongToken, "that is not one of this queue's named tokens; its owner makes one with `token create`"))
		return
	}
	manage.Refuse(w, r, why)
}

func (s Server) list(w http.ResponseWriter, _ *http.Request) error {
	return httpapi.Reply(w, tokenList{s.Keyring.Tokens()}, nil)
}

func (s Server) create(w http.ResponseWriter, r *http.Request) error {
	var who httpapi.Caller
	if err := decode(r, &who); err != nil {
		return err
	}
	fingerprint, err := s.Fingerprint()
	if err != nil {
		return err
	}
	grant, err := s.Keyring.Create(who, fingerprint)
	if err == nil {
		s.Logger.WithFields(logrus.Fields{"name": who.Name, "role": who.Role}).Info("made a token")
	}
	return httpapi.Reply(w, grant, err)
}

func (s Server) revoke(w http.ResponseWriter, r *http.Request) error {
	name := httpapi.Param(r, "name")
	if err := s.Keyring.Revoke(name); err != nil {
		return err
	}
	s.Logger.WithField("name", name).Info("revoked a token")
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// link gives the role manage unless another is asked for, since the page needs no more.
func (s Server) link(w http.ResponseWriter, r *http.Request) (err error) {
	var asked linkRequest
	if err := decode(r, &asked); err != nil {
		return err
	}
	caller := httpapi.CallerOf(r.Context())
	usual := httpapi.Manage
	if !caller.Role.Includes(usual) {
		usual = caller.Role
	}
	made := Link{Caller: httpapi.Caller{Name: cmp.Or(caller.Name, ownerName), Role: cmp.Or(asked.Role, usual)}}
	if err := checkRole(made.Role); err != nil {
		return err
	}
	if !caller.Role.Includes(made.Role) {
		return &httpapi.RoleError{Caller: caller, Needs: made.Role}
	}
	byOwner := caller.Role == httpapi.Owner
	if byOwner {
		if made.Page, err = s.OpenPage(); err != nil {
			return err
		}
	}
	if made.Code, err = s.Keyring.newLink(made.Caller, byOwner, httpapi.BearerToken(r)); err != nil {
		return err
	}
	s.Logger.WithFields(logrus.Fields{"by": made.Name, "role": made.Role}).Info("made a sign-in link")
	return httpapi.Reply(w, made, nil)
}

func (s Server) signIn(w http.ResponseWriter, r *http.Request) error {
	grant, err := s.Keyring.signIn(httpapi.BearerToken(r))
	if err == nil {
		s.Logger.WithFields(logrus.Fields{"by": grant.Name, "role": grant.Role, "from": r.RemoteAddr}).Info("a browser signed in")
	}
	return httpapi.Reply(w, grant, err)
}

// decode takes no body for an empty object.
func decode(r *http.Request, into any) error {
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return refusal(manage.CauseBadRequest, "cannot read the body as JSON of at most %d bytes: %v", maxBodyBytes, err)
	}
	return nil
}
