package arvados

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// Reads and writes each get this many requests at once, so that neither
	// starves the other. Together they take half of a default controller's slots.
	concurrency = 4
	maxTries    = 4
	firstPause  = 100 * time.Millisecond
	// idleTime keeps a connection from one usual poll to the next, and soon
	// closes those that only a burst needed.
	idleTime = 15 * time.Second
	// maxRetryAfter bounds how long a proxy can have us stay away.
	maxRetryAfter = 5 * time.Minute
	// maxReply leaves room above the 128 MiB at which Arvados ends a page.
	maxReply = 160 << 20
	// maxQuery stays well inside nginx's 8 kB for a request line.
	maxQuery     = 2 << 10
	maxErrorText = 500
)

var errTooLarge = errors.New("the reply is too large")

// client speaks to the controller. It knows nothing of containers.
type client struct {
	http          *http.Client
	host, token   string
	maxReply      int64
	reads, writes chan struct{}
	tokenRecord   tokenRecord

	mu        sync.Mutex
	notBefore time.Time // From Retry-After, which speaks for all requests.
}

func newClient(host, token string, transport http.RoundTripper) *client {
	return &client{
		http: &http.Client{
			Transport: transport,
			// A redirect would turn a write into a read, or take the token elsewhere.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		host: host, token: token, maxReply: maxReply,
		reads: make(chan struct{}, concurrency), writes: make(chan struct{}, concurrency),
	}
}

// newTransport dials address, if there is one, in place of the controller.
func newTransport(controller *url.URL, address string, insecure bool) *http.Transport {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: insecure},
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 2 * concurrency,
		IdleConnTimeout:     idleTime,
	}
	if address == "" {
		return t
	}
	port := cmp.Or(controller.Port(), "443")
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), port)
	}
	t.Proxy = nil
	t.DialContext = func(ctx context.Context, network, target string) (net.Conn, error) {
		if target == net.JoinHostPort(controller.Hostname(), port) {
			target = address
		}
		return dialer.DialContext(ctx, network, target)
	}
	return t
}

// call is one request to the API. Arrays and objects in params are JSON text.
type call struct {
	method, path string
	params       url.Values
}

// apiError is a reply with a status other than 200.
type apiError struct {
	status int
	text   string
}

func (e *apiError) Error() string {
	s := fmt.Sprintf("Arvados answered %d %s", e.status, http.StatusText(e.status))
	if e.text != "" {
		s += ": " + e.text
	}
	return s
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e.status
	}
	return 0
}

// refused reports whether Arvados itself turned down a write, for good.
func refused(err error) bool {
	status := statusOf(err)
	return status == http.StatusForbidden || status == http.StatusNotFound || status == http.StatusUnprocessableEntity
}

// worthRepeating is true for a write only if it is known not to have happened.
func (c call) worthRepeating(err error) bool {
	status := statusOf(err)
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests || status == http.StatusUnauthorized {
		return true
	}
	return c.method == http.MethodGet && (status == 0 || status >= 500) && !errors.Is(err, errTooLarge)
}

// pause doubles with each try. Its jitter comes from the call itself, which
// spreads out a burst and keeps a simulation repeatable.
func (c call) pause(try int) time.Duration {
	h := fnv.New32a()
	fmt.Fprint(h, try, c.path, c.params)
	base := firstPause << (try - 1)
	return base/2 + time.Duration(h.Sum32())%base
}

// do makes a call, decodes its reply, and returns the time by the server's clock.
func (c *client) do(ctx context.Context, call call, into any) (time.Time, error) {
	for try := 1; ; try++ {
		at, err := c.try(ctx, call, into)
		if err == nil || try == maxTries || !call.worthRepeating(err) || sleep(ctx, call.pause(try)) != nil {
			return at, err
		}
	}
}

func (c *client) try(ctx context.Context, call call, into any) (time.Time, error) {
	release, err := c.admit(ctx, call)
	if err != nil {
		return time.Time{}, err
	}
	defer release()
	req, err := c.request(ctx, call)
	if err != nil {
		return time.Time{}, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		// Leave out the URL, which can be long.
		return time.Time{}, fmt.Errorf("no answer from %s: %w", c.host, cmp.Or(errors.Unwrap(err), err))
	}
	defer func() { _ = resp.Body.Close() }()
	at, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		at = time.Now()
	}
	c.tokenRecord.observe(resp.StatusCode)
	if resp.StatusCode != http.StatusOK {
		c.obey(resp.Header.Get("Retry-After"), at)
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // The status says enough without it.
		refusal := &apiError{resp.StatusCode, c.errorText(body)}
		if refusal.status == http.StatusUnauthorized {
			return at, c.tokenRecord.explain(refusal)
		}
		return at, refusal
	}
	return at, c.decode(resp, into)
}

// admit waits for a free slot, and until the server wants requests again.
func (c *client) admit(ctx context.Context, call call) (release func(), err error) {
	slots := c.writes
	if call.method == http.MethodGet {
		slots = c.reads
	}
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.Lock()
	wait := time.Until(c.notBefore)
	c.mu.Unlock()
	if err := sleep(ctx, wait); err != nil {
		<-slots
		if wait > 0 {
			err = fmt.Errorf("%s asked for a pause of %s: %w", c.host, wait.Round(time.Second), err)
		}
		return nil, err
	}
	return func() { <-slots }, nil
}

func (c *client) obey(retryAfter string, serverTime time.Time) {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(retryAfter); err == nil {
		wait = at.Sub(serverTime)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notBefore = later(c.notBefore, time.Now().Add(min(wait, maxRetryAfter)))
}

func (c *client) request(ctx context.Context, call call) (*http.Request, error) {
	target := url.URL{Scheme: "https", Host: c.host, Path: "/arvados/v1/" + call.path}
	header := http.Header{"Authorization": {"Bearer " + c.token}, "User-Agent": {"lsf-dispatch"}}
	method, form := call.method, call.params.Encode()
	switch {
	case method == http.MethodGet && len(form) <= maxQuery:
		target.RawQuery, form = form, ""
	case method == http.MethodGet:
		method = http.MethodPost
		header.Set("X-Http-Method-Override", http.MethodGet)
	}
	if form != "" {
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), strings.NewReader(form))
	if err == nil {
		req.Header = header
	}
	return req, err
}

// replyBuffers spares each poll new ones.
var replyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A presizer makes room for what a reply holds, before that is decoded into it.
type presizer interface{ presize(reply []byte) }

func (c *client) decode(resp *http.Response, into any) error {
	if resp.ContentLength > c.maxReply {
		return errTooLarge
	}
	body := replyBuffers.Get().(*bytes.Buffer)
	defer replyBuffers.Put(body)
	body.Reset()
	body.Grow(int(max(resp.ContentLength, 0)) + bytes.MinRead)
	n, err := body.ReadFrom(io.LimitReader(resp.Body, c.maxReply+1))
	if n > c.maxReply {
		return errTooLarge
	}
	if list, ok := into.(presizer); ok {
		list.presize(body.Bytes())
	}
	if err == nil {
		err = json.Unmarshal(body.Bytes(), into)
	}
	if err != nil {
		return fmt.Errorf("cannot read the reply from %s: %w", c.host, err)
	}
	return nil
}

// errorText returns Arvados's own words. A proxy's page adds nothing to the status.
func (c *client) errorText(body []byte) string {
	var reply struct{ Errors []string }
	_ = json.Unmarshal(body, &reply)
	return clip(c.redact(strings.Join(reply.Errors, "; ")), maxErrorText)
}

func (c *client) redact(s string) string {
	return strings.NewReplacer(c.token, "[token]", url.QueryEscape(c.token), "[token]").Replace(s)
}

// clip makes s short enough, and fit for PostgreSQL, which cannot store NUL.
func clip(s string, size int) string {
	if len(s) > size {
		s = s[:size] + "..."
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", ""), "")
}

// jsonText encodes a value that always can be.
func jsonText(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
