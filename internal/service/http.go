package service

import (
	"context"
	"net"
	"net/http"
	"net/http/pprof"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
)

// httpLoop returns a loop that answers on l.
func (s *service) httpLoop(l net.Listener, handler http.Handler) func(context.Context) error {
	return func(ctx context.Context) error { return httpapi.Serve(ctx, l, handler, s.log) }
}

func (s *service) serveProfiles(address string) error {
	l, at, err := endpoint.Listen([]endpoint.Endpoint{{Address: address}})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	s.loops = append(s.loops, s.httpLoop(l, mux))
	s.log.WithField("URL", at.LocalURL()+"/debug/pprof/").Info("serving profiles, with no token")
	return nil
}
