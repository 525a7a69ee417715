package arvadostest

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
)

const (
	feedPath = "/websocket"
	// feedBacklog is how far behind a client may fall before it is disconnected.
	feedBacklog = 64
	// feedIdle is how often an idle connection gets an empty frame.
	feedIdle = time.Minute
)

// Feed is what is wrong with the event feed. The zero Feed is nothing.
type Feed struct {
	// Down ends all connections and refuses new ones.
	Down bool
	// Silent keeps connections open and sends no event, as a bad token does.
	Silent bool
	// Loss is the chance, from 0 to 1, that an event is lost.
	Loss float64
	// Delay is how late each event comes.
	Delay time.Duration
	// DisconnectAfter ends each connection after that many events.
	DisconnectAfter int
}

// SetFeed changes the feed's faults.
func (s *Server) SetFeed(f Feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.feed = f
	if f.Down {
		for _, sub := range s.subscribers {
			sub.disconnect()
		}
	}
}

// Subscribers returns how many connections have subscribed to events.
func (s *Server) Subscribers() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.subscribers)
}

type subscriber struct {
	authorized bool
	events     chan feedEvent
	disconnect func()
	sent       int
}

type feedEvent struct {
	ID         int       `json:"id"`
	MsgID      int       `json:"msgID"`
	At         time.Time `json:"event_at"`
	Type       string    `json:"event_type"`
	ObjectKind string    `json:"object_kind"`
	ObjectUUID string    `json:"object_uuid"`
	Properties struct {
		Old *attributes `json:"old_attributes,omitempty"`
		New attributes  `json:"new_attributes"`
	} `json:"properties"`

	due  time.Time
	last bool
}

type attributes struct {
	State string `json:"state,omitempty"`
}

func (s *Server) announceContainer(r *row, from State) {
	eventType := "update"
	if from == "" {
		eventType = "create"
	}
	s.announce(eventType, "container", r.UUID, string(from), string(r.State))
}

func (s *Server) announceRequest(r *row, eventType, state string) {
	if len(s.subscribers) > 0 {
		s.announce(eventType, "containerRequest", strings.Replace(r.UUID, "dz642", "xvhdp", 1), "Committed", state)
	}
}

// announceToken tells of a container's own token, made or expired.
func (s *Server) announceToken(made bool) {
	eventType := "update"
	if made {
		eventType = "create"
	}
	s.announce(eventType, "apiClientAuthorization", s.opts.Cluster+"-gj3su-kye4qipz5j57jex", "", "")
}

func (s *Server) announce(eventType, kind, uuid, from, to string) {
	s.lastLogID++
	if len(s.subscribers) == 0 || s.feed.Silent || s.feed.Loss > 0 && s.rand.Float64() < s.feed.Loss {
		return
	}
	now := time.Now().UTC()
	e := feedEvent{ID: s.lastLogID, At: now, Type: eventType, ObjectKind: "arvados#" + kind, ObjectUUID: uuid, due: now.Add(s.feed.Delay)}
	e.Properties.New.State = to
	if eventType == "update" {
		e.Properties.Old = &attributes{from}
	}
	for _, sub := range s.subscribers {
		if !sub.authorized {
			continue
		}
		sub.sent++
		e.MsgID, e.last = sub.sent, s.feed.DisconnectAfter > 0 && sub.sent >= s.feed.DisconnectAfter
		select {
		case sub.events <- e:
		default:
			sub.disconnect()
		}
	}
}

func (s *Server) serveFeed(w http.ResponseWriter, r *http.Request) {
	if run := s.acceptFeed(w, r); run != nil {
		run()
	}
}

// acceptFeed answers the handshake. It returns what serves the connection until
// either side ends it, or nil if it was refused.
func (s *Server) acceptFeed(w http.ResponseWriter, r *http.Request) func() {
	s.mu.Lock()
	down := s.feed.Down
	s.mu.Unlock()
	if down {
		w.WriteHeader(http.StatusBadGateway)
		return nil
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil
	}
	// As in Arvados, a bad token or one in a header is accepted and gets nothing.
	authorized := r.URL.Query().Get("api_token") == s.opts.Token
	return func() {
		ctx, cancel := context.WithCancel(context.Background())
		sub := &subscriber{authorized: authorized, events: make(chan feedEvent, feedBacklog), disconnect: cancel}
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			defer cancel()
			sub.send(ctx, conn)
		}()
		s.receive(ctx, conn, sub)
		cancel()
		<-sent
		s.subscribe(sub, false)
		_ = conn.CloseNow()
	}
}

func (s *Server) receive(ctx context.Context, conn *websocket.Conn, sub *subscriber) {
	for {
		_, frame, err := conn.Read(ctx)
		if err != nil {
			return
		}
		var message struct{ Method string }
		status := http.StatusBadRequest
		if json.Unmarshal(frame, &message) == nil && (message.Method == "subscribe" || message.Method == "unsubscribe") {
			s.subscribe(sub, message.Method == "subscribe")
			status = http.StatusOK
		}
		if conn.Write(ctx, websocket.MessageText, marshal(object{"status": status})) != nil {
			return
		}
	}
}

func (s *Server) subscribe(sub *subscriber, on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = slices.DeleteFunc(s.subscribers, func(o *subscriber) bool { return o == sub })
	if on {
		s.subscribers = append(s.subscribers, sub)
	}
}

func (sub *subscriber) send(ctx context.Context, conn *websocket.Conn) {
	for {
		frame, last := []byte("{}"), false
		select {
		case <-ctx.Done():
			return
		case <-time.After(feedIdle):
		case e := <-sub.events:
			if sleep(ctx, time.Until(e.due)) != nil {
				return
			}
			frame, last = marshal(e), e.last
		}
		if conn.Write(ctx, websocket.MessageText, frame) != nil || last {
			return
		}
	}
}

// dialFeed answers a handshake in memory, and speaks websocket over a pipe.
func (s *Server) dialFeed(r *http.Request) *http.Response {
	client, server := net.Pipe()
	w := pipeWriter{httptest.NewRecorder(), server}
	if run := s.acceptFeed(w, r); run != nil {
		go run()
		return response(r, w.Code, w.Header(), client)
	}
	return response(r, w.Code, w.Header(), http.NoBody)
}

type pipeWriter struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (w pipeWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return w.conn, bufio.NewReadWriter(bufio.NewReader(w.conn), bufio.NewWriter(w.conn)), nil
}
