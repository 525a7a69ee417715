package service

import (
	"net/http"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/tes"
)

// A mount is one API of the built-in queue, and the paths that go to it.
type mount struct {
	serves func(path string) bool
	// router answers the owner, and guarded everyone else.
	router  *httpapi.Router
	guarded http.Handler
}

// apis is all that the built-in queue answers. A request goes to the first mount
// that serves its path. Unlike a ServeMux it never redirects, so every path
// meets one of the guards.
type apis []mount

// mountAPIs joins the APIs. The queue's token, which may be empty, works on those
// that deal in tasks. The management token works on its own API only.
func (s *service) mountAPIs(view *standalone.View, management *manage.Server, sharing access.Server, queueToken string) apis {
	ofTasks := func(router *httpapi.Router, serves func(string) bool) mount {
		return mount{serves, router, api.RequireToken(queueToken, sharing.Keyring, httpapi.LogActions(s.log, router))}
	}
	under := func(prefix string) func(string) bool {
		return func(path string) bool { return strings.HasPrefix(path, prefix) }
	}
	executions, images := s.tesRouters(view)
	all := apis{ofTasks(executions, isTES)}
	if images != nil {
		all = append(all, ofTasks(images, under(tes.ImagesPath)))
	}
	management.AddPageRoutes(api.PageRoutes(view))
	tokens := sharing.Router()
	return append(all,
		ofTasks(api.Handler(view), under(api.Prefix)),
		mount{access.Serves, tokens, sharing.Guarded(tokens)},
		mount{under(""), management.SocketHandler(), management.HandlerWith(sharing.Keyring)})
}

func (all apis) at(path string) mount {
	for _, m := range all[:len(all)-1] {
		if m.serves(path) {
			return m
		}
	}
	return all[len(all)-1]
}

// forOwner is the handler of the private socket.
func (all apis) forOwner() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { all.at(r.URL.Path).router.ServeHTTP(w, r) })
}

// forTokens is the handler of a port.
func (all apis) forTokens() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { all.at(r.URL.Path).guarded.ServeHTTP(w, r) })
}

// forOtherHosts is the handler of the port of [address.ListenRemote], on which
// the owner needs no token.
func (all apis) forOtherHosts() http.Handler {
	owner, others := httpapi.Trust(all.forOwner()), all.forTokens()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if address.IsOwner(r.TLS) {
			owner.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
}
