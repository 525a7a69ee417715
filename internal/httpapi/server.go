package httpapi

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
)

const (
	// strangerTime is how long a client that has shown no token has to send its
	// whole request, and again to read the reply.
	strangerTime = 10 * time.Second
	// idleTime is how long a trusted client's connection is kept between requests.
	idleTime       = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// shutdownGrace is how long replies under way may take once the service stops.
	shutdownGrace = time.Second
)

// Serve answers on l until ctx ends.
//
// A Unix socket is taken to be private, so its clients may take their time. Any
// other listener is open to strangers, who get one quick request a connection
// until a [Guard] lets them through. Even then a client must keep up a pace, but
// a reply as a whole has no time limit, since some follow a task's output.
func Serve(ctx context.Context, l net.Listener, handler http.Handler, logger *logrus.Entry) error {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: strangerTime,
		IdleTimeout:       idleTime,
		ErrorLog:          log.New(serverLog{logger}, "", 0),
	}
	if l.Addr().Network() != "unix" {
		limitStrangers(server)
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

// limitStrangers sets the limits that [serveTrusted] lifts.
func limitStrangers(server *http.Server) {
	open, handler := &connections{limit: connectionLimit()}, server.Handler
	server.ConnContext, server.ConnState = open.add, open.track
	server.ReadTimeout, server.WriteTimeout = strangerTime, strangerTime
	server.MaxHeaderBytes = maxHeaderBytes
	server.DisableGeneralOptionsHandler = true // It would keep a stranger's connection open.
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
	})
}

// serveTrusted answers a request that has shown a good token.
func serveTrusted(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	conn, limited := r.Context().Value(connectionKey{}).(*connection)
	if !limited {
		handler.ServeHTTP(w, r)
		return
	}
	conn.trusted.Store(true)
	w.Header().Del("Connection")

	reply, request := &pacedReply{ResponseWriter: w, conn: conn}, *r
	if r.Body != http.NoBody {
		request.Body = &pacedBody{ReadCloser: r.Body, conn: conn}
	}
	reply.renewDeadline() // For "100 Continue".
	handler.ServeHTTP(reply, &request)
	reply.renewDeadline() // For what the server has buffered.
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
