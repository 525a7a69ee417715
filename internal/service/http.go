package service

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
)

// shutdownGrace is how long replies under way may take once the service stops.
const shutdownGrace = time.Second

// httpLoop returns a loop that answers on l. There is no limit on the time of a
// reply, since some follow a task's output.
func (s *service) httpLoop(l net.Listener, handler http.Handler) func(context.Context) error {
	return func(ctx context.Context) error {
		server := &http.Server{
			Handler:           handler,
			BaseContext:       func(net.Listener) context.Context { return ctx },
			ReadHeaderTimeout: 10 * time.Second,
			IdleTimeout:       2 * time.Minute,
			ErrorLog:          log.New(serverLog{s.log}, "", 0),
		}
		if l.Addr().Network() == "tcp" {
			server.MaxHeaderBytes = 64 << 10
		}
		ended := make(chan error, 1)
		go func() { ended <- server.Serve(l) }()
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
		}
		grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
		if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
}

// serverLog takes net/http's complaints.
type serverLog struct{ log *logrus.Entry }

func (w serverLog) Write(line []byte) (int, error) {
	level := logrus.ErrorLevel
	if strings.Contains(string(line), "TLS handshake error") {
		level = logrus.DebugLevel // Anyone who can reach the port can cause these.
	}
	w.log.Log(level, strings.TrimSpace(string(line)))
	return len(line), nil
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
