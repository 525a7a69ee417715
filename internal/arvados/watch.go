package arvados

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"
)

const (
	subscription = `{"method":"subscribe","filters":[["event_type","in",["create","update"]]]}`
	// feedSilence is three of the empty frames that an idle feed sends.
	feedSilence   = 3 * time.Minute
	feedHandshake = 30 * time.Second
	maxFrame      = 1 << 20
	// maxReconnectPolls is the longest pause between connections, in poll intervals.
	maxReconnectPolls = 6
)

// Watch calls wake for the events on Arvados's websocket that can matter, and
// reconnects until ctx ends. Without a feed it only waits.
func (u *Upstream) Watch(ctx context.Context, wake func()) {
	if u.cluster.Services.Websocket.ExternalURL == "" {
		<-ctx.Done()
		return
	}
	shortest := u.interval / 100
	pause, complained := shortest, false
	for ctx.Err() == nil {
		began, subscribed := time.Now(), false
		err := u.listen(ctx, wake, func() {
			if subscribed = true; complained {
				u.logger.Info("Arvados's event feed is back")
			}
			complained = false
		})
		if ctx.Err() != nil {
			return
		}
		// The error may quote the URL, which holds the token.
		log := u.logger.WithField("error", u.api.redact(err.Error()))
		if subscribed {
			// Arvados disconnects on any burst, just when much has changed.
			wake()
		}
		if subscribed || complained {
			log.Debug("reconnecting to Arvados's event feed")
		} else {
			complained = true
			log.Warn("cannot reach Arvados's event feed; changes are noticed at each poll until it is back")
		}
		if subscribed && time.Since(began) >= pause {
			pause = shortest
		}
		_ = sleep(ctx, pause) // The loop sees the end of ctx.
		pause = min(2*pause, maxReconnectPolls*u.interval)
	}
}

// listen follows one connection until it fails.
func (u *Upstream) listen(ctx context.Context, wake, subscribed func()) error {
	conn, err := u.subscribe(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(feedSilence, cancel)
	defer silence.Stop()
	for {
		_, frame, err := conn.Read(ctx)
		if err != nil {
			return err
		}
		silence.Reset(feedSilence)
		switch e := parseEvent(frame); {
		case e.Status == http.StatusOK:
			subscribed()
			wake() // For what happened while we were not listening.
		case e.Status != 0:
			return fmt.Errorf("the subscription was answered with status %d", e.Status)
		case u.matters(e):
			wake()
		}
	}
}

func (u *Upstream) subscribe(ctx context.Context) (*websocket.Conn, error) {
	feed, err := url.Parse(u.cluster.Services.Websocket.ExternalURL)
	if err != nil {
		return nil, errors.New("the setting Services.Websocket.ExternalURL is not a URL")
	}
	// The feed takes a token nowhere else.
	feed.RawQuery = url.Values{"api_token": {u.api.token}}.Encode()
	ctx, cancel := context.WithTimeout(ctx, feedHandshake)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, feed.String(), &websocket.DialOptions{HTTPClient: u.api.http})
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxFrame)
	if err := conn.Write(ctx, websocket.MessageText, []byte(subscription)); err != nil {
		_ = conn.CloseNow()
		return nil, err
	}
	return conn, nil
}

// event is one frame of the feed: a change to any object, or a status.
type event struct {
	Status     int    `json:"status"`
	Kind       string `json:"object_kind"`
	UUID       string `json:"object_uuid"`
	Properties struct {
		Old struct{ State string } `json:"old_attributes"`
		New struct{ State string } `json:"new_attributes"`
	} `json:"properties"`
}

func parseEvent(frame []byte) (e event) {
	_ = json.Unmarshal(frame, &e) // What was understood is enough for a hint.
	return e
}

// matters reports whether polling at once could give the dispatcher work.
func (u *Upstream) matters(e event) bool {
	was, is := e.Properties.Old.State, e.Properties.New.State
	switch e.Kind {
	case "arvados#container":
		// The end of one with priority 0 is only the result of our own work.
		return is != was && is != "Locked" && is != "Running" && u.Owns(e.UUID) && !u.held.isAtZero(e.UUID)
	case "arvados#containerRequest":
		// This is all that shows of a change in priority. A draft has no
		// container, and a request ends only after its container has.
		return is != "Uncommitted" && is != "Final"
	}
	return false
}
