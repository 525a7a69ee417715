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
	table    []Route
	refusals Refusals
}

// Route is one row of a Router's table.
type Route struct {
	Method, Path string
	// Needs is the least role that may call it.
	Needs Role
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

// Handle adds a route for callers whose role includes needs. The others get a
// [*RoleError]. A step of the path such as ":id" is read with [Param].
func (router *Router) Handle(method, path string, needs Role, handle Handler) {
	router.table = append(router.table, Route{method, path, needs})
	router.routes.Handler(method, path, router.adapt(func(w http.ResponseWriter, r *http.Request) error {
		if caller := CallerOf(r.Context()); !caller.Role.Includes(needs) {
			return &RoleError{caller, needs}
		}
		return handle(w, r)
	}))
}

// Routes returns every route that has been added.
func (router *Router) Routes() []Route { return router.table }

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
