package manage

import (
	"embed"
	"net/http"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

const pagePath = "/ui/"

// pagePolicy lets the page load only its own files, and forbids every way of
// turning a string into markup or code.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed ui
var pageFiles embed.FS

// AddPageRoutes adds the routes from which the page learns of the built-in
// queue's tasks. Call it before asking for a handler.
func (s *Server) AddPageRoutes(handlers map[httpapi.Route]httpapi.Handler) {
	for rt, handle := range handlers {
		s.pageRoutes = append(s.pageRoutes, route{rt.Method, rt.Path, rt.Needs, s.loggingActions(handle)})
	}
}

// loggingActions logs what changes something, with the filter that chose its tasks.
func (s *Server) loggingActions(handle httpapi.Handler) httpapi.Handler {
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			WriteError(w, r, err)
		}
	})
	return func(w http.ResponseWriter, r *http.Request) error {
		httpapi.LogActions(s.opts.Logger.WithField("filter", r.URL.RawQuery), answer).ServeHTTP(w, r)
		return nil
	}
}

// isForPage reports whether r asks for one of the page's files, which hold no
// data, or is a browser that was given the bare address.
func isForPage(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	return strings.HasPrefix(r.URL.Path+"/", pagePath) ||
		r.URL.Path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html")
}

func pageHandler() http.Handler {
	files := http.FileServerFS(pageFiles)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		if r.URL.Path == "/" {
			// A relative address also holds behind a proxy that adds a prefix.
			w.Header().Set("Location", "."+pagePath)
			w.WriteHeader(http.StatusFound)
			return
		}
		files.ServeHTTP(w, r)
	})
}
