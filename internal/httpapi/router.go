// Package httpapi is what the service's HTTP APIs share: tokens, routing,
// queries, replies, the limits on connections, and the client's transport.
// Each API keeps its own routes and its own form of error.
package httpapi

import (
	"net/http"

	"github.com/julienschmidt/httprouter"
)

// A Handler either writes the reply or returns why it cannot.
type Handler func(http.ResponseWriter, *http.Request) error

// Refusals is how one API says no.
type Refusals struct {
	// Write sends the error that a Handler returned.
	Write func(http.ResponseWriter, *http.Request, error)
	// NoRoute answers an unknown path.
	NoRoute Handler
	// BadMethod answers a known path that takes other methods, which the reply's
	// Allow header lists. If it is nil, NoRoute answers.
	BadMethod Handler
}

// Router gives each request to the Handler of its route. It never redirects.
type Router struct {
	routes   httprouter.Router
	refusals Refusals
}

// NewRouter returns a Router with no routes.
func NewRouter(refusals Refusals) *Router {
	router := &Router{refusals: refusals}
	router.routes.NotFound = router.adapt(refusals.NoRoute)
	if refusals.BadMethod != nil {
		router.routes.HandleMethodNotAllowed = true
		router.routes.MethodNotAllowed = router.adapt(refusals.BadMethod)
	}
	return router
}

// Handle adds a route. A step of the path such as ":id" is read with [Param].
func (router *Router) Handle(method, path string, handle Handler) {
	router.routes.Handler(method, path, router.adapt(handle))
}

func (router *Router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	router.routes.ServeHTTP(w, r)
}

func (router *Router) adapt(handle Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			router.refusals.Write(w, r, err)
		}
	})
}

// Param returns the step of r's path that its route calls name.
func Param(r *http.Request, name string) string {
	return httprouter.ParamsFromContext(r.Context()).ByName(name)
}

// Params returns every named step of r's path.
func Params(r *http.Request) httprouter.Params { return httprouter.ParamsFromContext(r.Context()) }
