package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/access"
	"github.com/lsf-dispatch/lsf-dispatch/internal/service/endpoint"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/address"
)

// pagePortFile remembers the port, so that a browser and its tunnel outlast a restart.
const pagePortFile = "page.port"

// pagePort is the port on loopback to which the owner's sign-in links lead. It
// is opened when the first is asked for.
type pagePort struct {
	file string
	// opened hands the listener to the loop.
	opened chan net.Listener
	mu     sync.Mutex
	port   int
}

func newPagePort(stateDir string) *pagePort {
	return &pagePort{file: filepath.Join(stateDir, pagePortFile), opened: make(chan net.Listener, 1)}
}

// adopt makes do with a port that is open anyway, if that is plain HTTP on localhost.
func (p *pagePort) adopt(at endpoint.Endpoint) {
	for _, base := range []string{"http://localhost:", "http://127.0.0.1:"} {
		if port, ok := strings.CutPrefix(at.LocalURL(), base); ok {
			p.port, _ = strconv.Atoi(port)
		}
	}
}

func (p *pagePort) open() (access.Page, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.port == 0 {
		text, _ := os.ReadFile(p.file)
		former, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		l, err := listenAgain("127.0.0.1", "0", former)
		if err != nil {
			return access.Page{}, err
		}
		p.port = l.Addr().(*net.TCPAddr).Port
		_ = os.WriteFile(p.file, fmt.Appendln(nil, p.port), 0o600) // Without it, a restart calls for a new link.
		p.opened <- l
	}
	return access.Page{Host: address.Self().Host, Port: p.port}, nil
}

// pageLoop returns a loop that answers on the port once it is open.
func (s *service) pageLoop(p *pagePort, handler http.Handler) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case l := <-p.opened:
			return s.httpLoop(l, handler)(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}
