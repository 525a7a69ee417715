package arvadostest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"
)

// lockPatience is how long a lock request stays in the limiter's queue.
const lockPatience = 2 * time.Second

// Call is a request, as a fault hook sees it.
type Call struct {
	Kind Kind
	Who  Actor
	// UUID is the container in the path, if any.
	UUID string
	// Params holds the parameters, with arrays and objects as JSON text.
	Params map[string]string
}

// Fault is what goes wrong with one request. The zero Fault is nothing.
type Fault struct {
	// Status is answered in place of carrying the request out, with a
	// Retry-After header if RetryAfter is set.
	Status     int
	RetryAfter time.Duration
	// Drop breaks the connection before the request is carried out.
	Drop bool
	// Hang neither carries the request out nor answers, until the client leaves.
	Hang bool
	// Delay passes before the request is carried out. It still is, late, if the
	// client has left by then.
	Delay time.Duration
	// ReplyDelay passes after the request is carried out.
	ReplyDelay time.Duration
	// LoseReply breaks the connection after the request is carried out.
	LoseReply bool
	// PageSize cuts a list short, as MaxIndexDatabaseRead does.
	PageSize int
}

// SetFaults has hook decide the fate of each request to the API. Calls to hook
// never overlap, and it may use the Server's controls. Nil ends all faults.
func (s *Server) SetFaults(hook func(Call) Fault) {
	s.hookMu.Lock()
	defer s.hookMu.Unlock()
	s.hook = hook
}

func (s *Server) faultFor(req *request) Fault {
	s.hookMu.Lock()
	defer s.hookMu.Unlock()
	if s.hook == nil {
		return Fault{}
	}
	return s.hook(Call{req.kind, req.who, req.uuid, req.params})
}

// Stats counts the requests to the API, leaving out crunch-run's.
type Stats struct {
	Requests int
	ByKind   map[Kind]int
	// ReplyBytes is the size of all bodies.
	ReplyBytes int64
	// Limited counts those that the limiter turned away.
	Limited int
	// MaxConcurrent is the most, crunch-run's too, that ran at once.
	MaxConcurrent int
}

// Stats returns the counts since the start, or since [Server.ResetStats].
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.ByKind = maps.Clone(stats.ByKind)
	return stats
}

// ResetStats sets the counts to zero.
func (s *Server) ResetStats() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats = Stats{ByKind: map[Kind]int{}}
}

func (s *Server) count(req *request, add func(*Stats)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.who != CrunchRun {
		add(&s.stats)
	}
}

// ServeHTTP answers the API, and the event feed at /websocket.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == feedPath {
		s.serveFeed(w, r)
		return
	}
	answer, err := s.serve(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), answer.header())
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // The client may have left.
}

// RoundTrip answers as ServeHTTP does, for any host name and with no socket.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer func() { _ = r.Body.Close() }()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if r.URL.Path == feedPath {
		return s.dialFeed(r), nil
	}
	answer, err := s.serve(r.WithContext(r.Context())) // A copy, since reading the form changes it.
	if err != nil {
		return nil, err
	}
	resp := response(r, answer.status, answer.header(), io.NopCloser(bytes.NewReader(answer.body)))
	resp.ContentLength = int64(len(answer.body))
	return resp, nil
}

func response(r *http.Request, status int, header http.Header, body io.ReadCloser) *http.Response {
	return &http.Response{
		Status: fmt.Sprint(status, " ", http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: header, Body: body, Request: r,
	}
}

func (a reply) header() http.Header {
	h := http.Header{
		"Date":           {time.Now().UTC().Format(http.TimeFormat)},
		"Content-Type":   {"application/json; charset=utf-8"},
		"Content-Length": {strconv.Itoa(len(a.body))},
	}
	if a.retryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(int(a.retryAfter.Seconds())))
	}
	return h
}

var errBroken = errors.New("connection reset by peer")

// serve takes a request through its fault and the limiter. An error means that
// no reply gets through.
func (s *Server) serve(r *http.Request) (reply, error) {
	ctx, req := r.Context(), s.readRequest(r)
	s.count(req, func(st *Stats) { st.Requests++; st.ByKind[req.kind]++ })
	fault := s.faultFor(req)
	req.pageSize = fault.PageSize
	if err := s.delay(ctx, fault.Delay, req); err != nil {
		return reply{}, err
	}
	switch {
	case fault.Hang:
		<-ctx.Done()
		return reply{}, ctx.Err()
	case fault.Drop:
		return reply{}, errBroken
	case fault.Status != 0:
		answer := errorReply(fault.Status, http.StatusText(fault.Status))
		if answer.retryAfter = fault.RetryAfter; fault.Status == http.StatusServiceUnavailable {
			answer.body = nil
		}
		return answer, nil
	}
	answer, err := s.limited(ctx, req)
	if err == nil {
		err = sleep(ctx, fault.ReplyDelay)
	}
	if err == nil && fault.LoseReply {
		err = errBroken
	}
	s.count(req, func(st *Stats) { st.ReplyBytes += int64(len(answer.body)) })
	return answer, err
}

// delay waits before a request is carried out. If the client leaves meanwhile,
// the request goes on without it.
func (s *Server) delay(ctx context.Context, d time.Duration, req *request) error {
	due := time.Now().Add(d)
	err := sleep(ctx, d)
	if err != nil {
		time.AfterFunc(time.Until(due), func() { s.carryOut(req) })
	}
	return err
}

// limited carries a request out in one of the limiter's slots.
func (s *Server) limited(ctx context.Context, req *request) (reply, error) {
	if !s.takeSlot(ctx, req.kind) {
		s.count(req, func(st *Stats) { st.Limited++ })
		return reply{status: http.StatusServiceUnavailable}, ctx.Err()
	}
	defer func() { <-s.running }()
	s.count(req, func(st *Stats) { st.MaxConcurrent = max(st.MaxConcurrent, len(s.running)) })
	if err := s.delay(ctx, s.opts.Latency, req); err != nil {
		return reply{}, err
	}
	return s.carryOut(req), nil
}

func (s *Server) takeSlot(ctx context.Context, kind Kind) bool {
	select {
	case s.running <- struct{}{}:
		return true
	default:
	}
	defer s.addWaiting(-1)
	if s.addWaiting(1) > s.opts.MaxQueuedRequests {
		return false
	}
	var impatient <-chan time.Time
	if kind == KindLock {
		impatient = time.After(lockPatience)
	}
	select {
	case s.running <- struct{}{}:
		return true
	case <-impatient:
	case <-ctx.Done():
	}
	return false
}

func (s *Server) addWaiting(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting += n
	return s.waiting
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
