package endpoint

import (
	"crypto/tls"
	"os"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/advice"
)

// certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	files config.TLS

	mu       sync.Mutex
	pair     *tls.Certificate
	modified time.Time
}

// get fails only before the first good read. Later, files that are being
// replaced leave the last good pair in use.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var modified time.Time
	if info, err := os.Stat(c.files.Certificate); err == nil {
		modified = info.ModTime()
	}
	if c.pair != nil && modified.Equal(c.modified) {
		return c.pair, nil
	}
	pair, err := tls.LoadX509KeyPair(c.files.Certificate, c.files.Key)
	if err == nil {
		c.pair, c.modified = &pair, modified
	} else if c.pair == nil {
		return nil, advice.Errorf("cannot load the certificate %s with the key %s: %w", c.files.Certificate, c.files.Key, err).
			Fix("both must be PEM files that the service can read")
	}
	return c.pair, nil
}
