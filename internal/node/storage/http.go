package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	downloadTries = 5
	// stallLimit is how long a server may send nothing.
	stallLimit = 2 * time.Minute
)

var errStalled = fmt.Errorf("the server sent nothing for %v", stallLimit)

// IsHTTP reports whether a location is for [Download].
func IsHTTP(location string) bool {
	prefix := strings.ToLower(scheme().FindString(location))
	return prefix == "http:" || prefix == "https:"
}

// ParseHTTP checks a URL. Its error does not quote it, since it may hold a secret.
func ParseHTTP(location string) (*url.URL, error) {
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("not a URL with a host")
	}
	return u, nil
}

// Download fetches a file, and tries again after trouble that may pass. Its
// error shows neither the URL's password nor its query.
func Download(ctx context.Context, to Place, location string) error {
	u, err := ParseHTTP(location)
	if err != nil {
		return err
	}
	_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, download(ctx, to, location) }, backoff.WithMaxTries(downloadTries), backoff.WithMaxElapsedTime(0))
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if err != nil {
		return fmt.Errorf("cannot fetch %s://%s%s: %w", u.Scheme, u.Host, u.EscapedPath(), err)
	}
	return nil
}

func download(ctx context.Context, to Place, location string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(errStalled) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return backoff.Permanent(err)
	}
	request.Header.Set("Accept-Encoding", "identity") // Else a .gz file might arrive unpacked.
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if code := response.StatusCode; code != http.StatusOK {
		err := fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
		if !statusMayPass(code) {
			return backoff.Permanent(err)
		}
		return err
	}
	f, err := to.Create(0o666)
	if err != nil {
		return backoff.Permanent(err)
	}
	_, err = io.Copy(io.MultiWriter(f, progress{stall}), response.Body)
	return cmp.Or(err, f.Close())
}

func statusMayPass(code int) bool {
	return code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
}

// progress puts off a timer with each write.
type progress struct{ stall *time.Timer }

func (p progress) Write(data []byte) (int, error) {
	p.stall.Reset(stallLimit)
	return len(data), nil
}
